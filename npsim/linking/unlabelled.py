"""Find the weights and the threshold from the tables alone."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from npsim.linking.contests import Contest
from npsim.nn.arrays import Floats

ROUNDS = 2
# The matches that teach the weights were found by those very weights. So this share of them stays
# plain, or one column that agrees by chance could silence all the others.
PLAIN_SHARE = 0.25
SURE = 0.6  # A winner with a lower score is too doubtful to learn from.
FEWEST_TO_LEARN, SAMPLE = 10, 100_000
STEADY_VARIANCE = 0.2  # Without this, a column that hardly varies would take all the weight.

THRESHOLDS = np.linspace(0, 1, 201)
LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.3, 0.95
BLUR = 0.03
TIE = 0.01  # Expected F1s that are this close cannot be told apart.
# Small tables give few decoys, so this many more are imagined, with this mean and deviation.
IMAGINED, IMAGINED_MEAN, IMAGINED_DEVIATION = 10, 0.35, 0.15
LOW_SHARE = 0.6  # Hardly any true match scores as low as this share of the decoys.


class Rule(NamedTuple):
    """A pair's score is the weighted mean of its evidence."""

    weights: Floats  # They add up to 1.
    threshold: float

    def scores(self, evidence: Floats) -> Floats:
        return (evidence @ self.weights.astype(np.float32)).clip(0, 1)


def guess_rule(contest: Contest, evidence: Floats, filled: Floats, row_entry: int) -> Rule:
    """Match with plain weights, and then weigh each entry by how well it told those matches."""
    weights = np.isfinite(evidence).any(axis=0).astype(float)
    weights[row_entry] = max(1, weights.sum() / 3)
    plain = weights / weights.sum()
    rule = with_threshold(plain, contest, filled, SURE)
    for _ in range(ROUNDS):
        scores = rule.scores(filled)
        winners = contest.winners(scores)
        matches = winners[scores[winners] >= rule.threshold]
        others = np.flatnonzero(scores < rule.threshold)
        if min(len(matches), len(others)) < FEWEST_TO_LEARN:
            break
        weights = _separations(evidence[matches], evidence[others[:: 1 + len(others) // SAMPLE]])
        weights = PLAIN_SHARE * plain + (1 - PLAIN_SHARE) * weights / weights.sum()
        rule = with_threshold(weights, contest, filled, rule.threshold)
    return rule


def _separations(matches: Floats, others: Floats) -> Floats:
    """How far apart an entry's means are, in units of its deviation."""
    both = [np.ma.masked_invalid(each) for each in (matches, others)]
    gap = (both[0].mean(axis=0) - both[1].mean(axis=0)).clip(0)
    variance = both[0].var(axis=0) + both[1].var(axis=0) + STEADY_VARIANCE
    return (gap / np.ma.sqrt(variance)).filled(0) + 1e-9


def with_threshold(weights: Floats, contest: Contest, filled: Floats, earlier: float) -> Rule:
    scores = Rule(weights, 0).scores(filled)
    winners = contest.winners(scores)
    decoys = contest.decoys(scores, winners, max(earlier, SURE))
    return Rule(weights, best_threshold(scores[winners], decoys))


def best_threshold(winners: Floats, decoys: Floats) -> float:
    """The threshold with the highest expected F1.

    The winners are true matches mixed with chance ones, which score as the decoys do. Nearly all
    low winners are by chance, so their number tells how many there are in all.
    """
    imagined = IMAGINED * ndtr((IMAGINED_MEAN - THRESHOLDS) / IMAGINED_DEVIATION)
    chance_to_pass = (_passing(decoys) + imagined) / (len(decoys) + IMAGINED)
    accepted = _passing(winners)
    low = np.argmax(chance_to_pass <= 1 - LOW_SHARE)
    by_chance = min(len(winners), (len(winners) - accepted[low]) / (1 - chance_to_pass[low]))

    right = (accepted - by_chance * chance_to_pass).clip(0)
    true_matches = max(len(winners) - by_chance, right.max())
    f1 = 2 * right / (accepted + true_matches + 1)
    is_usable = (THRESHOLDS >= LOWEST_THRESHOLD) & (2 * right > accepted)
    if not is_usable.any():
        return HIGHEST_THRESHOLD
    # Where a wide gap parts the matches from the rest, the middle of that gap is safest.
    is_best = is_usable & (f1 >= f1[is_usable].max() - TIE)
    best = min(float(np.median(THRESHOLDS[is_best])), HIGHEST_THRESHOLD)
    trust = len(winners) / (len(winners) + IMAGINED)  # A few rows cannot move it far.
    return round(SURE + trust * (best - SURE), 3)


def _passing(scores: Floats) -> Floats:
    """How many scores pass each threshold. Each is blurred, so that no single one decides."""
    counts = np.bincount(np.rint(scores * (len(THRESHOLDS) - 1)).astype(int), None, len(THRESHOLDS))
    return ndtr((THRESHOLDS - THRESHOLDS[:, None]) / BLUR) @ counts
