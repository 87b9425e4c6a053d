"""A model's file. Its record has what loading needs, and apart from that, where it came from."""

import dataclasses
from types import SimpleNamespace
from typing import cast

import numpy as np

from npsim.errors import NpsimError
from npsim.model import storage
from npsim.model.categories import Categories
from npsim.model.migrations import Record
from npsim.model.model import Model, Trained
from npsim.model.thresholds import Thresholds
from npsim.nn.arrays import Tensors
from npsim.nn.registry import ENCODERS, HEADS
from npsim.nn.spec import SPEC_FIELDS, ModelSpec
from npsim.runtime.files import PathLike
from npsim.text.tokenizers import TOKENIZERS
from npsim.text.vectors import Vectors


def save_model(model: Model, path: PathLike) -> None:
    tokenizer = model.vectors.tokenizer
    record = {
        "spec": dataclasses.asdict(model.spec),
        "members": len(model.members),
        "vectors": model.vectors.name,
        "tokenizer": tokenizer.kind,
        "text_rules": tokenizer.rules,
        "label_range": model.label_range,
        "thresholds": model.thresholds._asdict(),
        "provenance": model.provenance,
        "word_weight": model.word_weight,
        "matcher": model.matcher,
    }
    tensors = model.tensors() | {"calibration": model.calibration}
    if model.categories:
        facts = model.categories._asdict()
        tensors["centres"] = facts.pop("centres")
        record["categories"] = facts
    storage.write(path, "model", record, tensors)


def load_model(path: PathLike) -> Model:
    with storage.read(path, "model") as (record, tensors):
        spec = _spec(path, record["spec"])
        if not all(np.isfinite(tensors[name]).all() for name in tensors.keys() - {"table"}):
            raise ValueError("a weight is not finite")
        vectors = _vectors(record, tensors)
        members = [_member(k, spec, vectors, record, tensors) for k in range(record["members"])]
        if not members:
            raise ValueError("it has no network")
        return Model(
            spec,
            vectors,
            members,
            calibration=tensors["calibration"].reshape(2, -1),
            thresholds=Thresholds(**record["thresholds"]),
            label_range=record["label_range"] and tuple(record["label_range"]),
            provenance=record["provenance"],
            word_weight=record.get("word_weight", 1.0),
            categories=_categories(record, tensors),
            matcher=record.get("matcher", {}),
        )


def _categories(record: Record, tensors: Tensors) -> Categories | None:
    if "categories" not in record:
        return None
    return Categories(centres=tensors["centres"], **record["categories"])


def _spec(path: PathLike, stored: Record) -> ModelSpec:
    for kind, table in (("encoder", ENCODERS), ("head", HEADS)):
        if (name := stored[kind]) not in table:
            raise NpsimError(
                f"{path} uses the {kind} {name!r}, which is not built in. "
                f"Call npsim.register_{kind}({name!r}, ...) before loading it."
            )
    if unknown := sorted(stored.keys() - set(SPEC_FIELDS)):
        raise NpsimError(
            f"{path} has the setting {unknown[0]}, which this npsim does not know. Upgrade npsim."
        )
    return ModelSpec(**stored)


def _vectors(record: Record, tensors: Tensors) -> Vectors:
    definition = storage.tensor_text(tensors["tokenizer"])
    tokenizer = TOKENIZERS[record["tokenizer"]](definition, record["text_rules"])
    table = tensors["table"]
    # The kernels check no bounds, so every row number must be checked here.
    if table.ndim != 2 or len(table) <= max(tokenizer.vocabulary().values()):
        raise ValueError("the table lacks rows")
    return Vectors(record["vectors"], tokenizer, table)


def _member(k: int, spec: ModelSpec, vectors: Vectors, record: Record, tensors: Tensors) -> Trained:
    # Built-in pieces read only the spec, but a learner's own may read any setting.
    settings = record["provenance"].get("settings", {}) | dataclasses.asdict(spec)
    network = Trained.fresh(cast(ModelSpec, SimpleNamespace(**settings)), vectors).network
    names = list(network.parameters())
    if record.get("may_lack_parameters"):
        names = [name for name in names if f"{k}.{name}" in tensors]
    network.load_values({name: tensors[f"{k}.{name}"] for name in names})
    rows, values = tensors[f"{k}.rows"], tensors[f"{k}.values"]
    if vectors.table[rows].shape != values.shape:
        raise ValueError("the tuned vectors do not fit the table")
    return Trained(network, rows, values)
