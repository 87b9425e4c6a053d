"""The two thresholds that a model stores: one for yes/no answers, and a stricter one for dedupe."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Floats

FEWEST_TO_TELL = 20  # dev pairs above a threshold, for its precision to mean anything


class Thresholds(NamedTuple):
    match: float  # the most accurate yes/no threshold
    cautious: float  # for dedupe, where `curve` cannot tell
    curve: Any  # rows of (threshold, precision, recall), strictest first
    source: str  # the pairs that they were measured on
    own: bool = False  # The model was trained and measured on the user's own labels.

    def has_shown(self, precision: float) -> bool:
        """Whether `dedupe` may trust the score without being asked to."""
        return self.own and any(row[1] >= precision for row in self.curve)

    def dedupe(self, precision: float) -> tuple[float, str]:
        """The lowest threshold that reaches a precision on dev, and what to expect of it."""
        if not 0 < precision <= 1:
            raise UsageError(f"precision must be above 0 and at most 1, not {precision}.")
        reached = [row for row in self.curve if row[1] >= precision]
        if reached:
            threshold, measured, recall = reached[-1]
            return threshold, f"precision {measured:.0%} and recall {recall:.0%} on {self.source}"
        why = f"{self.source} are too few or too hard to show precision {precision:.0%}"
        return max(self.cautious, self.match), f"a cautious guess, as {why}"


def check_threshold(threshold: Any) -> float:
    try:
        if 0 <= float(threshold) <= 1:
            return float(threshold)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"threshold must be a score from 0 to 1, not {threshold!r}.")


def choose_thresholds(
    scores: Floats,
    same: Floats,
    nearly_equal: float,
    source: str,
    floor: float = 0,
    strengths: Callable[[float], Floats] | None = None,
) -> Thresholds:
    """same: (P,) bool. Only near-copies reach `nearly_equal`; unrelated texts reach `floor`.

    `strengths(lowest)` gives what dedupe's guard makes of each score.
    """
    cautious = min(1.0, max(nearly_equal, floor + 1e-4))
    if len(scores) < 10 or same.all() or not same.any():
        return Thresholds(UNTRAINED_THRESHOLDS.match, cautious, [], source)
    cuts, accepted, hits = _cuts(scores, same)
    match = float(cuts[np.argmax(2 * hits - accepted)])  # accuracy, less a constant

    # A harmless pair merges at any threshold, and a pair with a grave difference at none.
    guarded = np.nan_to_num(strengths(match) if strengths else scores, posinf=1, neginf=-1)
    curve: list[list[float]] = []
    rising = (column[::-1] for column in _cuts(guarded, same))
    for cut, count, right in zip(*rising, strict=True):  # keep each that beats every looser one
        precision = float(100 * right // count / 100)
        if (
            count >= FEWEST_TO_TELL
            and cut >= match
            and cut > floor
            and (not curve or precision > curve[0][1])
        ):
            curve.insert(0, [float(cut), precision, round(float(right / same.sum()), 3)])
    return Thresholds(match, cautious, curve, source)


def _cuts(scores: Floats, same: Floats) -> tuple[Floats, Floats, Floats]:
    """Each threshold between two scores, falling; how many pairs pass it; how many rightly."""
    order = np.argsort(-scores, kind="stable")
    scores, hits = scores[order].astype(float), np.cumsum(same[order])
    last = np.flatnonzero(np.append(scores[:-1] > scores[1:], True))
    return (scores + np.append(scores[1:], scores[-1]))[last] / 2, last + 1, hits[last]


# From `python -m benchmarks.accuracy duplicates`, with its curve thinned.
UNTRAINED_THRESHOLDS = Thresholds(
    0.79,
    0.98,
    [
        [0.9717, 1.0, 0.101],
        [0.9643, 0.95, 0.125],
        [0.9613, 0.91, 0.128],
        [0.9514, 0.86, 0.145],
        [0.9322, 0.8, 0.174],
        [0.8928, 0.7, 0.284],
        [0.7904, 0.61, 0.542],
    ],
    "1,000 Quora question pairs",
)
