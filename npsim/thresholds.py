"""The two thresholds that a model stores: one for yes/no answers, and a stricter one for dedupe."""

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
    scores: Floats, same: Floats, nearly_equal: float, source: str, floor: float = 0
) -> Thresholds:
    """same: (P,) bool. Only near-copies reach `nearly_equal`; unrelated texts reach `floor`."""
    order = np.argsort(-scores, kind="stable")
    scores, hits = scores[order].astype(float), np.cumsum(same[order])
    cautious = min(1.0, max(nearly_equal, floor + 1e-4))
    if len(scores) < 10 or not 0 < hits[-1] < len(scores):
        return Thresholds(UNTRAINED_THRESHOLDS.match, cautious, [], source)

    last = np.flatnonzero(np.append(scores[:-1] > scores[1:], True))  # cut only between scores
    cuts = (scores + np.append(scores[1:], scores[-1]))[last] / 2
    accepted, hits = last + 1, hits[last]
    best = int(np.argmax(2 * hits - accepted))  # accuracy, less a constant
    curve: list[list[float]] = []
    for k in range(best, -1, -1):  # keep each threshold that beats every looser one
        precision = np.floor(100 * hits[k] / accepted[k]) / 100
        if (
            accepted[k] >= FEWEST_TO_TELL
            and cuts[k] > floor
            and (not curve or precision > curve[0][1])
        ):
            curve.insert(0, [float(cuts[k]), float(precision), round(float(hits[k] / hits[-1]), 3)])
    return Thresholds(float(cuts[best]), cautious, curve, source)


# From `python -m benchmarks.accuracy duplicates`, with its curve thinned.
UNTRAINED_THRESHOLDS = Thresholds(
    0.79,
    0.98,
    [
        [0.9717, 0.97, 0.096],
        [0.9643, 0.91, 0.122],
        [0.9613, 0.86, 0.125],
        [0.9449, 0.8, 0.162],
        [0.9118, 0.7, 0.246],
        [0.8232, 0.6, 0.557],
    ],
    "1,000 Quora question pairs",
)
