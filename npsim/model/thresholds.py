"""The two thresholds that a model stores: one for yes/no answers, and a stricter one for dedupe."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import UsageError
from npsim.nn.arrays import Floats, Ints

USUAL_MATCH = 0.79  # This is the yes/no threshold of the untrained mean.
FEWEST_TO_TELL = 20  # dev pairs above a threshold, for its precision to mean anything


class Thresholds(NamedTuple):
    match: float  # This is the most accurate yes/no threshold.
    cautious: float  # Dedupe takes this one where `curve` cannot tell.
    curve: list[list[float]]  # Each row is a threshold, its precision and its recall.
    source: str  # This names the pairs that they were measured on.
    precision: float = 0.9  # Dedupe aims for this, unless it is told another.
    related: float = 0.0  # Dedupe distrusts the score where the table's mean gives less than this.
    own: bool = False  # The model was trained and measured on the user's own labels.

    def has_shown_its_precision(self) -> bool:
        """Whether `dedupe` may go by the score without being asked to."""
        return self.own and any(measured >= self.precision for _, measured, _ in self.curve)

    def describe(self) -> str:
        threshold, expectation = self.dedupe(self.precision)
        when = "" if self.has_shown_its_precision() else f" (with --precision {self.precision:g})"
        return f"yes/no {self.match:.3f}; dedupe {threshold:.3f}{when}, {expectation}"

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
    except TypeError, ValueError:
        pass
    raise UsageError(f"threshold must be a score from 0 to 1, not {threshold!r}.")


def choose_thresholds(
    scores: Floats,
    same: Floats,
    nearly_equal: float,
    source: str,
    floor: float = 0,
    strengths: Callable[[float], Floats] | None = None,
    usual: float = USUAL_MATCH,
) -> Thresholds:
    """same: (P,) bool. Only near-copies reach `nearly_equal`; unrelated texts reach `floor`.

    `strengths(lowest)` gives what dedupe's guard makes of each score. If the pairs cannot tell,
    the yes/no threshold is the `usual` one.
    """
    cautious = min(1.0, max(nearly_equal, floor + 1e-4))
    if len(scores) < 10 or same.all() or not same.any():
        return Thresholds(usual, cautious, [], source)
    cuts = _cuts(scores, same)
    # The right answers are the hits and the rejected non-matches. Up to a constant, that is this:
    right_answers = cuts.hits - (cuts.accepted - cuts.hits)
    match = float(cuts.thresholds[np.argmax(right_answers)])

    # A harmless pair merges at any threshold, and a pair with a grave difference at none.
    guarded = np.nan_to_num(strengths(match) if strengths else scores, posinf=1, neginf=-1)
    cuts = _cuts(guarded, same)
    curve: list[list[float]] = []
    for cut, accepted, hits in reversed(list(zip(*cuts, strict=True))):
        precision = float(100 * hits // accepted / 100)  # It is rounded down.
        is_usable = accepted >= FEWEST_TO_TELL and cut >= match and cut > floor
        beats_every_looser = not curve or precision > curve[0][1]
        if is_usable and beats_every_looser:
            curve.insert(0, [float(cut), precision, round(float(hits / same.sum()), 3)])
    return Thresholds(match, cautious, curve, source)


class _Cuts(NamedTuple):
    thresholds: Floats  # These lie halfway between two scores, from the highest down.
    accepted: Ints  # So many pairs pass each threshold,
    hits: Ints  # and so many of those are matches.


def _cuts(scores: Floats, same: Floats) -> _Cuts:
    order = np.argsort(-scores, kind="stable")
    falling = scores[order].astype(float)
    following = np.append(falling[1:], falling[-1])
    last_of_its_score = np.append(np.flatnonzero(falling > following), len(falling) - 1)
    halfway = (falling + following) / 2
    hits = np.cumsum(same[order])
    return _Cuts(halfway[last_of_its_score], last_of_its_score + 1, hits[last_of_its_score])


# From `python -m benchmarks.accuracy duplicates`, with its curve thinned.
UNTRAINED_THRESHOLDS = Thresholds(
    USUAL_MATCH,
    0.98,
    [
        [0.9717, 1.0, 0.101],
        [0.9643, 0.95, 0.125],
        [0.9613, 0.91, 0.128],
        [0.9514, 0.86, 0.145],
        [0.9322, 0.8, 0.177],
        [0.8928, 0.7, 0.284],
        [0.7904, 0.61, 0.542],
    ],
    "1,000 Quora question pairs",
)
