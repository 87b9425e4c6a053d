"""Bring the record of an older file up to the current format. Its weights stay as they are.

Each step names its own fields, so that it goes on working however the rest of npsim changes.
"""

import json
from typing import Any

import numpy as np

from npsim.nn.arrays import Tensors

Record = dict[str, Any]


def upgraded(record: Record, what: str, format: int, tensors: Tensors) -> Record:
    """`what` is "model" or "index"."""
    if format == 1:
        record = record | {"text_rules": 1}  # There was only one version of the rules.
        record = (_model_1_to_2 if what == "model" else _index_1_to_2)(record, tensors)
    return record


def _index_1_to_2(record: Record, tensors: Tensors) -> Record:
    """Format 1 ranked by meaning, and had one list of texts where there are now named columns."""
    texts, *rest = json.loads(tensors["rows"].tobytes().decode(errors="surrogatepass"))
    tensors["rows"] = np.frombuffer(json.dumps([{"text": texts}, *rest]).encode(), np.uint8)
    return record | {"rank": "meaning"}


def _model_1_to_2(record: Record, tensors: Tensors) -> Record:
    """Format 1 kept the network's shape and all of training's settings in one list."""
    shape = "encoder head curve hidden layers bidirectional skip_connections output_gate pooling"
    settings = dict(record.pop("settings"))
    spec = {name: settings.pop(name) for name in f"{shape} forget_bias init_scale".split()}
    is_trained = any(array.size for name, array in tensors.items() if name.startswith("0."))
    thresholds = {"precision": settings["precision"], "related": 0.6 if is_trained else 0.0}
    return record | {
        "spec": spec,
        "members": settings["ensemble"],
        "thresholds": record["thresholds"] | thresholds,
        "provenance": {"settings": settings},
        # It left out the parameters that a learner's own piece held in a dict or a tuple.
        "may_lack_parameters": True,
    }
