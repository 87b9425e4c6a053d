"""Figures. They need the `plot` extra."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from npsim.errors import UsageError, missing_extra
from npsim.runtime.files import PathLike, write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")


def new_figure(width: float, height: float) -> Figure:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise missing_extra("plot", "Plotting") from error
    return Figure((width, height), layout="constrained")


def check_plot(path: PathLike) -> None:
    """Refuse before any work is done, if the plot could not be drawn."""
    new_figure(1, 1)
    if Path(path).suffix.lower() not in FORMATS:
        raise UsageError(f"{path}: a plot's extension must be one of {', '.join(FORMATS)}.")


def render(figure: Figure, kind: str = "png") -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format=kind, dpi=110)
    return content.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    write_bytes(path, render(figure, Path(path).suffix[1:].lower()))


def bar_chart(groups: list[str], series: dict[str, list[float]], ylabel: str) -> Figure:
    figure = new_figure(10, 4)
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
