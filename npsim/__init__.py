"""Train sentence-similarity models on a CPU in seconds.

Each name is imported on first use, so `import npsim` and `npsim --help` stay quick.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from npsim.errors import Interrupted, NpsimError

if TYPE_CHECKING:
    from npsim.checking.finite import check_gradients
    from npsim.checking.pieces import gradcheck
    from npsim.checking.register import register_encoder, register_head
    from npsim.evaluation import evaluate
    from npsim.explanation import explain
    from npsim.model import Model, load
    from npsim.onnx_export import export
    from npsim.retrieval.dedupe import dedupe
    from npsim.retrieval.search import index, search, search_file
    from npsim.retrieval.streams import embed, score_pairs
    from npsim.study.reproduce import reproduce
    from npsim.tracing import trace
    from npsim.training.train import train
    from npsim.training.tune import tune

__version__ = "0.1.0"
__all__ = [
    "Interrupted",
    "Model",
    "NpsimError",
    "check_gradients",
    "dedupe",
    "embed",
    "evaluate",
    "explain",
    "export",
    "gradcheck",
    "index",
    "load",
    "register_encoder",
    "register_head",
    "reproduce",
    "score_pairs",
    "search",
    "search_file",
    "trace",
    "train",
    "tune",
]

_HOMES = {
    "Model": "model",
    "check_gradients": "checking.finite",
    "dedupe": "retrieval.dedupe",
    "embed": "retrieval.streams",
    "evaluate": "evaluation",
    "explain": "explanation",
    "export": "onnx_export",
    "gradcheck": "checking.pieces",
    "index": "retrieval.search",
    "load": "model",
    "register_encoder": "checking.register",
    "register_head": "checking.register",
    "reproduce": "study.reproduce",
    "score_pairs": "retrieval.streams",
    "search": "retrieval.search",
    "search_file": "retrieval.search",
    "trace": "tracing",
    "train": "training.train",
    "tune": "training.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'npsim' has no attribute {name!r}")
    return pkgutil.resolve_name(f"npsim.{_HOMES[name]}:{name}")
