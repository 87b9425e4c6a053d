"""Train sentence-similarity models on a CPU in seconds.

Each name is imported on first use, so `import npsim` and `npsim --help` stay quick.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from npsim.errors import Interrupted, NpsimError

if TYPE_CHECKING:
    from npsim.api.model import Model, load
    from npsim.api.training import distill, train, tune
    from npsim.inspection.explanation import explain
    from npsim.inspection.finite import check_gradients
    from npsim.inspection.pieces import gradcheck
    from npsim.inspection.register import register_encoder, register_head
    from npsim.inspection.tracing import trace
    from npsim.jobs.classify import classify
    from npsim.jobs.cluster import cluster
    from npsim.jobs.dedupe import dedupe
    from npsim.jobs.evaluation import evaluate
    from npsim.jobs.labelling import label
    from npsim.jobs.match import match
    from npsim.jobs.search import index, search, search_file
    from npsim.jobs.streams import embed, score_pairs
    from npsim.onnx.export import export
    from npsim.server.running import serve
    from npsim.study.reproduce import reproduce

__version__ = "0.1.0"
__all__ = [
    "Interrupted",
    "Model",
    "NpsimError",
    "check_gradients",
    "classify",
    "cluster",
    "dedupe",
    "distill",
    "embed",
    "evaluate",
    "explain",
    "export",
    "gradcheck",
    "index",
    "label",
    "load",
    "match",
    "register_encoder",
    "register_head",
    "reproduce",
    "score_pairs",
    "search",
    "search_file",
    "serve",
    "trace",
    "train",
    "tune",
]

_HOMES = {
    "Model": "api.model",
    "check_gradients": "inspection.finite",
    "classify": "jobs.classify",
    "cluster": "jobs.cluster",
    "dedupe": "jobs.dedupe",
    "distill": "api.training",
    "embed": "jobs.streams",
    "evaluate": "jobs.evaluation",
    "explain": "inspection.explanation",
    "export": "onnx.export",
    "gradcheck": "inspection.pieces",
    "index": "jobs.search",
    "label": "jobs.labelling",
    "load": "api.model",
    "match": "jobs.match",
    "register_encoder": "inspection.register",
    "register_head": "inspection.register",
    "reproduce": "study.reproduce",
    "score_pairs": "jobs.streams",
    "search": "jobs.search",
    "search_file": "jobs.search",
    "serve": "server.running",
    "trace": "inspection.tracing",
    "train": "api.training",
    "tune": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'npsim' has no attribute {name!r}")
    return pkgutil.resolve_name(f"npsim.{_HOMES[name]}:{name}")
