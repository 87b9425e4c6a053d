"""Measures of agreement with labels, and their uncertainty. An undefined measure is NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints

RESAMPLES = 400


def pearson(x: Floats, y: Floats) -> float:
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return np.nan
    x, y = x - x.mean(dtype=float), y - y.mean(dtype=float)
    return float((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()))


def grouped_pearson(x: Floats, y: Floats, groups: Ints | None) -> float:
    """With groups, the mean of their correlations weighted by size, as SemEval reports it."""
    if groups is None:
        return pearson(x, y)
    members = [groups == group for group in np.unique(groups)]
    return sum(pearson(x[inside], y[inside]) * inside.mean() for inside in members)


def ranks(x: Floats) -> Floats:
    """Ranks start at 1, and ties share their mean. Importing SciPy's would slow every command."""
    _, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def spearman(x: Floats, y: Floats) -> float:
    return pearson(ranks(x), ranks(y))


def auc(x: Floats, same: Floats) -> float:
    """The chance that a yes pair outscores a no pair."""
    yes, no = int(same.sum()), int((same == 0).sum())
    return ratio(ranks(x)[same > 0].sum() - yes * (yes + 1) / 2, yes * no)


def hardest(scores: Floats, labels: Floats, count: int) -> list[int]:
    """The pairs with the largest errors, the worst first."""
    return np.argsort(-abs(scores - labels), kind="stable")[:count].tolist()


def yes_no(said: Floats, same: Floats) -> dict[str, float]:
    hits = (said & same).sum()
    return {
        "accuracy": float((said == same).mean()),
        "precision": ratio(hits, said.sum()),
        "recall": ratio(hits, same.sum()),
        "f1": ratio(2 * hits, said.sum() + same.sum()),
    }


def ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else np.nan


def bounded(raw: Floats) -> Floats:
    """Raw scores, with the infinities of equal and blank texts moved to the ends of the rest."""
    finite = raw[np.isfinite(raw)]
    return raw.clip(finite.min(initial=0), finite.max(initial=1))


def bootstrap(measure: Callable[[Ints], Any], count: int) -> Floats:
    """A measure of some rows, over resamples with replacement.  -> (RESAMPLES, ...)"""
    rng = np.random.default_rng(0)
    return np.array([measure(rng.integers(count, size=count)) for _ in range(RESAMPLES)])
