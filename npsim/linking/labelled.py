"""Let labels set the weights and the threshold, and choose the pairs that are worth a label.

The chance of a match is σ(z), with z = w · (evidence - threshold) + b + c · loses. A pair that
loses its row to a better one is seldom a match at any score, and c keeps such pairs from raising
the threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from npsim.linking.unlabelled import Rule
from npsim.nn.arrays import Floats
from npsim.nn.linear import REPEATS, Prior, f1_line, fit_logistic, folds, mert

SLOPE = 15  # Before any label, z is taken to rise this fast with the score.
WEIGHT_DEVIATION, OFFSET_DEVIATION = 2, 2
# The first guess may be far off. So in choosing pairs z is divided by this, which spreads them
# over the whole range of scores.
DOUBT = 2.5

Fitter = Callable[[Floats, Floats, Prior], Floats]


def inputs(filled: Floats, loses: Floats, rule: Rule) -> Floats:
    return np.column_stack([filled - rule.threshold, np.ones(len(filled)), loses])


def prior_of(rule: Rule) -> Prior:
    """No evidence may count against a match, so only b and c can be negative."""
    entries = len(rule.weights)
    return Prior(
        mean=np.append(SLOPE * rule.weights, [0, -1]),
        deviation=np.append(np.full(entries, WEIGHT_DEVIATION), [OFFSET_DEVIATION] * 2),
        lowest=np.append(np.zeros(entries), [-np.inf] * 2),
    )


def fit_to_f1(x: Floats, y: Floats, prior: Prior) -> Floats:
    start = fit_logistic(x, y, prior)
    return mert(start, prior.lowest, lambda w, k: f1_line(x @ w, x[:, k], y))


class Trial(NamedTuple):
    """One way to fit the weights, and how it did on labels that it had not seen."""

    name: str
    weights: Floats
    f1: float
    unseen_scores: Floats


def best_trial(filled: Floats, loses: Floats, y: Floats, guess: Rule) -> tuple[Trial, Trial]:
    """-> the way to keep, and the other. MERT is kept only if it does no worse."""
    x, prior = inputs(filled, loses, guess), prior_of(guess)

    def trial(name: str, fit: Fitter) -> Trial:
        scores, accepted, hits = np.zeros(len(y)), 0, 0
        for seen, held in folds(len(y)):
            w = fit(x[seen], y[seen], prior)
            scores[held] += filled[held] @ _shares(w, guess) / REPEATS
            says_yes = x[held] @ w > 0
            accepted += int(says_yes.sum())
            hits += int((says_yes & y[held]).sum())
        f1 = 2 * hits / max(accepted + REPEATS * y.sum(), 1)
        return Trial(name, _shares(fit(x, y, prior), guess), float(f1), scores)

    logistic, tuned = trial("a logistic fit", fit_logistic), trial("MERT", fit_to_f1)
    return (tuned, logistic) if tuned.f1 >= logistic.f1 else (logistic, tuned)


def _shares(w: Floats, guess: Rule) -> Floats:
    weights = w[:-2].clip(0)
    return weights / weights.sum() if weights.any() else guess.weights


def labelled_threshold(scores: Floats, y: Floats, guess: float) -> float:
    """The score at which a winner is as likely to be a match as not.

    Labelled pairs are not typical, so their own best F1 would mislead. The chance at a given score
    depends far less on how they were picked.
    """
    x = np.column_stack([scores - guess, np.ones(len(y))])
    prior = Prior(
        mean=np.array([SLOPE, 0.0]),
        deviation=np.array([SLOPE / 4, OFFSET_DEVIATION]),
        lowest=np.array([1, -np.inf]),
    )
    slope, offset = fit_logistic(x, y, prior)
    return round(float(np.clip(guess - offset / slope, 0, 1)), 3)


def most_telling(pool: Floats, x: Floats, y: Floats, prior: Prior, count: int) -> list[int]:
    """The rows of `pool` whose labels would teach the most beside those of x, best first.

    A label teaches most where the answer is in doubt, and the weights that it bears on are too.
    How far it would settle them does not depend on the answer, so each pick allows for the last.
    """
    w = fit_logistic(x, y, prior)

    def doubt(rows: Floats) -> Floats:
        chance = expit(rows @ w / DOUBT)
        return chance * (1 - chance)

    covariance = np.linalg.inv(np.diag(prior.deviation**-2.0) + (x.T * doubt(x)) @ x)
    in_doubt = doubt(pool)
    variance = ((pool @ covariance) * pool).sum(axis=1)  # This is the variance of each z.
    chosen: list[int] = []
    for _ in range(min(count, len(pool))):
        gain = in_doubt * variance
        gain[chosen] = -1
        best = int(gain.argmax())
        chosen.append(best)
        # Sherman and Morrison's formula gives the covariance after this label.
        direction = covariance @ pool[best]
        shrink = in_doubt[best] / (1 + gain[best])
        covariance -= shrink * np.outer(direction, direction)
        variance -= shrink * (pool @ direction) ** 2
    return chosen
