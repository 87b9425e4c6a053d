"""Figures. They need the `plot` extra."""

import io
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from npsim.errors import NpsimError, UsageError, missing_extra
from npsim.files import PathLike, write_bytes

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise missing_extra("plot", "Plotting") from error

if TYPE_CHECKING:
    from npsim.tracing import Trace

FORMATS = (".png", ".svg", ".pdf")
MOST_TOKENS = 300  # in a heat map


def check_plot(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise UsageError(f"{path}: a plot's extension must be one of {', '.join(FORMATS)}.")


def render(figure: Figure, kind: str = "png") -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format=kind, dpi=110)
    return content.getvalue()


def _save(figure: Figure, path: PathLike) -> None:
    write_bytes(path, render(figure, Path(path).suffix[1:].lower()))


def plot_history(history: list[dict[str, Any]], path: PathLike) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    metric = history[0]["metric"] if history else "score"
    for axes, key, title in zip(
        figure.subplots(1, 2), ("loss", "dev"), ("Training loss", f"Dev {metric}"), strict=True
    ):
        axes.plot([row["epoch"] for row in history], [row[key] for row in history], "o-")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    if scored := [row for row in history if not math.isnan(row["dev"])]:
        best = max(scored, key=lambda row: row["dev"])
        axes.plot(best["epoch"], best["dev"], "*", markersize=16, label="best epoch")
        axes.legend()
    _save(figure, path)


def plot_step_sizes(curves: dict[str, list[tuple[float, float]]], path: PathLike) -> None:
    from npsim.checking.finite import STEP, TOLERANCE

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.loglog(*zip(*points, strict=True), ".-", label=name)
    axes.axhline(TOLERANCE, color="grey", linestyle="--", label="the checker's tolerance")
    axes.axvline(STEP, color="grey", linestyle=":", label="the checker's step")
    axes.set(
        xlabel="step size",
        ylabel="error, relative to the largest entry",
        title="Central differences against the LSTM's dU",
    )
    axes.legend()
    _save(figure, path)


def plot_trace(trace: "Trace", path: PathLike) -> None:
    """A panel per quantity: tokens down, hidden units across."""
    tokens = trace.a + trace.b
    if len(tokens) > MOST_TOKENS:
        raise NpsimError(
            f"A heat map shows up to {MOST_TOKENS} tokens; these texts have {len(tokens):,}."
        )
    names = list(tokens[0].units)
    figure = Figure((2 + 1.5 * max(len(names), 4), 2 + 0.2 * len(tokens)), layout="constrained")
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
    _save(figure, path)


def bar_chart(groups: list[str], series: dict[str, list[float]], ylabel: str) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(series)
    for k, (name, values) in enumerate(series.items()):
        axes.bar(
            np.arange(len(groups)) + (k - (len(series) - 1) / 2) * width, values, width, label=name
        )
    axes.set_xticks(range(len(groups)), groups)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(ylabel=ylabel, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center")
    return figure
