"""`npsim.trace`: one pair through a model's first recurrent layer, forward and backward."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from npsim.errors import NpsimError
from npsim.inspection.one_pair import forward_and_backward
from npsim.model.builtin import as_model, built_in
from npsim.model.model import Model, Trained
from npsim.nn.arrays import Floats
from npsim.nn.cells import Cell, LSTMCell
from npsim.nn.layer import Saved
from npsim.nn.lstm import F, G, I, O
from npsim.nn.packing import Packed
from npsim.reports.figures import check_plot, new_figure, save_figure
from npsim.runtime.files import PathLike
from npsim.tables.overwriting import writes
from npsim.training.config import PRESETS, override

MOST_TOKENS = 300  # A heat map of more tokens could not be read.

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


class _Recorder(Cell):
    """It stands in for a cell, and keeps what passes through it."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.input = cell.input
        self.units: dict[str, Floats] = {}

    def forward(self, wx: Floats, packed: Packed) -> tuple[Floats, Saved]:
        self.node = packed.node
        self.h, saved = self.cell.forward(wx, packed)
        return self.h, saved

    def backward(self, dh: Floats, saved: Saved) -> Floats:
        """The cell completes dh in place."""
        if not isinstance(self.cell, LSTMCell):
            self.units = {"h": self.h, "dh": dh}
            return self.cell.backward(dh, saved)
        gradients = self.cell.gradients(dh, saved)
        gate = saved.states.gate
        places = {"i": I, "f": F, "g": G, "o": O}
        self.units = {name: gate[:, k] for name, k in places.items() if k < gate.shape[1]}
        self.units |= {"c": saved.states.c, "h": self.h, "dh": dh, "dc": gradients.dc}
        return gradients.dwx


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
        check_plot(plot)
    if model is not None and encoder is not None:
        raise NpsimError("A model has its own encoder: give [[model]] or [[encoder]], not both.")
    loaded = built_in("mean") if model is None else as_model(model)
    if model is None:
        settings = override(PRESETS["paper"], {"encoder": encoder})
        log.info(f"No model given: tracing the paper's {settings.encoder} at its initial weights.")
        loaded = Model(settings.spec(), loaded.vectors, [Trained.fresh(settings, loaded.vectors)])
    network = loaded.members[0].network.copy()
    cells = network.encoder.first_cells()
    if not cells:
        raise NpsimError("trace follows only the built-in encoders lstm, rnn, irnn and residual.")
    cells[0] = recorder = _Recorder(cells[0])

    texts = loaded.tokenize([a, b])
    if not texts.keys.all():
        raise NpsimError("A blank text has no tokens to trace.")
    rows, starts = texts.tokens.values, texts.tokens.starts
    x = loaded.members[0].table(loaded.vectors, rows)
    raw, dx = forward_and_backward(network, x, texts)

    names = {row: token for token, row in loaded.vectors.tokenizer.vocabulary().items()}
    tokens = [
        TokenTrace(
            names.get(row, "<unk>"),
            {k: values[node].tolist() for k, values in recorder.units.items()},
            size(dx[n]),
        )
        for n, (row, node) in enumerate(zip(rows.tolist(), recorder.node, strict=True))
    ]
    result = Trace(loaded.spec.encoder, raw, tokens[: starts[1]], tokens[starts[1] :])
    if plot:
        plot_trace(result, plot)
    return result


def size(values: Any) -> float:
    """The Euclidean length, in float64 so that a vanishing gradient does not round to zero."""
    return float(np.linalg.norm(np.asarray(values, float)))


def plot_trace(trace: Trace, path: PathLike) -> None:
    """A panel per quantity: tokens down, hidden units across."""
    tokens = trace.a + trace.b
    if len(tokens) > MOST_TOKENS:
        raise NpsimError(
            f"A heat map shows up to {MOST_TOKENS} tokens; these texts have {len(tokens):,}."
        )
    names = list(tokens[0].units)
    figure = new_figure(2 + 1.5 * max(len(names), 4), 2 + 0.2 * len(tokens))
    panels = figure.subplots(1, len(names), sharey=True)
    for axes, name in zip(panels, names, strict=True):
        values = np.array([token.units[name] for token in tokens])
        if name.startswith("d"):
            values, name = np.log10(abs(values) + 1e-30), f"log₁₀ |{name}|"
            colours = {"cmap": "magma", "vmin": values.max() - 10, "vmax": values.max()}
        elif name in "ifo":
            colours = {"cmap": "Blues", "vmin": 0, "vmax": 1}
        else:
            colours = {"cmap": "RdBu_r", "vmin": -abs(values).max(), "vmax": abs(values).max()}
        image = axes.imshow(values, aspect="auto", interpolation="nearest", **colours)
        figure.colorbar(image, ax=axes, location="bottom", pad=0.01, aspect=10, shrink=0.9)
        axes.axhline(len(trace.a) - 0.5, color="limegreen", linewidth=2)
        axes.set(title=name, xticks=[])
    panels[0].set_yticks(range(len(tokens)), [token.token for token in tokens], parse_math=False)
    figure.suptitle(
        f"{trace.encoder}: tokens down, hidden units across; the line parts the two texts"
    )
    save_figure(figure, path)
