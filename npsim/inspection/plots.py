"""The figure of the checker's step sizes."""

from npsim.inspection.finite import STEP, TOLERANCE
from npsim.reports.figures import new_figure, save_figure
from npsim.runtime.files import PathLike


def plot_step_sizes(curves: dict[str, list[tuple[float, float]]], path: PathLike) -> None:
    figure = new_figure(7, 4)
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
    save_figure(figure, path)
