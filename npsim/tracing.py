"""`npsim.trace`: one pair through a model's first recurrent layer, forward and backward."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from npsim.errors import NpsimError
from npsim.files import PathLike
from npsim.model import Model, Trained, as_model
from npsim.nn.arrays import Batch
from npsim.nn.cells import LSTMCell
from npsim.nn.layer import Layer
from npsim.nn.packing import Packed
from npsim.settings import PRESETS, override
from npsim.tables.overwriting import writes

log = logging.getLogger("npsim")


@dataclass(frozen=True)
class TokenTrace:
    token: str
    # By name, one value per hidden unit: the gates i, f, g and o, the states c and h, and the
    # gradients dh and dc of the raw score. A plain RNN has h and dh only.
    units: dict[str, list[float]]
    dx: float  # the length of the gradient at the token's vector


@dataclass(frozen=True)
class Trace:
    encoder: str
    raw: float  # the first member's raw score
    a: list[TokenTrace]
    b: list[TokenTrace]


class _Recorder(Layer):
    """Stands in for a cell, and keeps what passes through it."""

    def __init__(self, cell: Any) -> None:
        self.cell, self.input = cell, cell.input

    def forward(self, wx: Any, packed: Packed) -> Any:
        h, saved = self.cell.forward(wx, packed)
        self.node, self.units = packed.node, {"h": h}
        return h, saved

    def backward(self, dh: Any, saved: Any) -> Any:
        if not isinstance(self.cell, LSTMCell):
            self.units["dh"] = dh  # the cell completes it in place
            return self.cell.backward(dh, saved)
        (c, _, gates), (dwx, dc) = saved[0], self.cell.backward_states(dh, saved)
        named = dict(zip("gifo", gates.swapaxes(0, 1), strict=False))
        self.units = {k: named[k] for k in "ifgo" if k in named} | {
            "c": c,
            **self.units,
            "dh": dh,
            "dc": dc,
        }
        return dwx


@writes("plot")
def trace(
    a: str,
    b: str,
    model: Model | PathLike | None = None,
    encoder: str | None = None,
    plot: PathLike | None = None,
) -> Trace:
    """Follow the cell that reads forwards. Without a model, trace the paper's, untrained."""
    if plot:
        from npsim.plots import check_plot, plot_trace

        check_plot(plot)
    if model is not None and encoder is not None:
        raise NpsimError("A model has its own encoder: give --model or --encoder, not both.")
    loaded = as_model(model)
    if model is None:
        settings = override(PRESETS["paper"], {"encoder": encoder})
        log.info(f"No model given: tracing the paper's {settings.encoder} at its initial weights.")
        loaded = Model(settings, loaded.vectors, [Trained.fresh(settings, loaded.vectors)])
    network = loaded.members[0].network.copy()
    if not hasattr(network.encoder, "stack"):
        raise NpsimError("trace follows only the built-in encoders lstm, rnn, irnn and residual.")
    cells = network.encoder.stack.levels[0].cells
    cells[0] = recorder = _Recorder(cells[0])

    texts = loaded.tokenize([a, b])
    if not texts.keys.all():
        raise NpsimError("A blank text has no tokens to trace.")
    rows, starts = texts.tokens.values, texts.tokens.starts
    x = loaded.members[0].table(loaded.vectors, rows)  # a row for each token, so none share a node
    batch = Batch(x, np.arange(len(x)), starts, network.head.needs_tokens)
    raw, saved = network.forward(batch, texts, np.array([0]), np.array([1]))
    dx = network.backward(np.ones_like(raw), saved)

    names = {row: token for token, row in loaded.vectors.tokenizer.vocabulary().items()}
    tokens = [
        TokenTrace(
            names.get(row, "<unk>"),
            {k: values[node].tolist() for k, values in recorder.units.items()},
            size(dx[n]),
        )
        for n, (row, node) in enumerate(zip(rows.tolist(), recorder.node, strict=True))
    ]
    result = Trace(loaded.settings.encoder, float(raw[0]), tokens[: starts[1]], tokens[starts[1] :])
    if plot:
        plot_trace(result, plot)
    return result


def size(values: Any) -> float:
    """The Euclidean length, in float64 so that a vanishing gradient does not round to zero."""
    return float(np.linalg.norm(np.asarray(values, float)))
