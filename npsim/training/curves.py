"""The learning curves, as a figure."""

import math
from typing import Any

from npsim.reports.figures import new_figure, save_figure
from npsim.runtime.files import PathLike


def plot_history(history: list[dict[str, Any]], path: PathLike) -> None:
    figure = new_figure(9, 3.4)
    titles = {"loss": "Training loss"}
    if history and "dev" in history[0]:
        titles["dev"] = f"Dev {history[0]['metric']}"
    for place, (key, title) in enumerate(titles.items(), 1):
        axes = figure.add_subplot(1, len(titles), place)
        axes.plot([row["epoch"] for row in history], [row[key] for row in history], "o-")
        axes.set(title=title, xlabel="epoch")
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
    if scored := [row for row in history if not math.isnan(row.get("dev", math.nan))]:
        best = max(scored, key=lambda row: row["dev"])
        axes.plot(best["epoch"], best["dev"], "*", markersize=16, label="best epoch")
        axes.legend()
    save_figure(figure, path)
