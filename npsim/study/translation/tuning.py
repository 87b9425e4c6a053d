"""Five ways to tune a linear score of candidates, so that each source's best has a high BLEU."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU

from npsim.nn.arrays import Floats, Ints
from npsim.nn.linear import Line, Prior, fit_logistic, mert
from npsim.nn.losses import maximum
from npsim.nn.optimizers import Adam
from npsim.nn.stepper import ONE_ROW

ORDERS = 4  # BLEU counts runs of up to so many words.
COST = 5.0  # A candidate with no BLEU at all costs as much as this much log chance.
RAMP_STEPS, RAMP_BATCH = 400, 50
PAIRS, LEAST_GAP = 5000, 0.05


class Lists(NamedTuple):
    """Q sources with K candidates each."""

    features: Floats  # (Q, K, F)
    counts: Ints  # (Q, K, 10) what BLEU counts: runs that match, all runs, and the two lengths
    quality: Floats  # (Q, K) each candidate's own BLEU, from 0 to 1

    @classmethod
    def of(cls, features: Floats, candidates: list[list[str]], references: list[str]) -> Lists:
        measure, shape = BLEU(effective_order=True), features.shape[:2]
        found = [
            measure.sentence_score(text, [reference])
            for texts, reference in zip(candidates, references, strict=True)
            for text in texts
        ]
        counts = [[*each.counts, *each.totals, each.sys_len, each.ref_len] for each in found]
        quality = np.reshape([each.score / 100 for each in found], shape)
        return cls(features, np.reshape(counts, (*shape, -1)), quality)

    def bleu(self, w: Floats) -> float:
        """The corpus BLEU of the candidates that these weights choose."""
        chosen = (self.features @ w).argmax(axis=1)
        return bleu_of(self.counts[np.arange(len(chosen)), chosen].sum(axis=0))


def bleu_of(counts: Ints) -> float:
    *runs, length, reference_length = counts.tolist()
    return BLEU.compute_bleu(runs[:ORDERS], runs[ORDERS:], length, reference_length, "exp").score


def bleu_line(lists: Lists, w: Floats, k: int) -> Line:
    """Along weight k each candidate's score is a line. BLEU changes where a new line is on top."""
    edges, changes, at_first = [], [], np.zeros_like(lists.counts[0, 0])
    for heights, slopes, counts in zip(
        lists.features @ w, lists.features[:, :, k], lists.counts, strict=True
    ):
        top = np.lexsort((-heights, slopes))[0]  # Far to the left, the least slope is on top.
        at_first += counts[top]
        while len(steeper := np.flatnonzero(slopes > slopes[top])):
            crossings = (heights[top] - heights[steeper]) / (slopes[steeper] - slopes[top])
            overtaking = steeper[crossings.argmin()]
            edges.append(crossings.min())
            changes.append(counts[overtaking] - counts[top])
            top = overtaking
    order = np.argsort(edges, kind="stable")
    totals = np.cumsum([at_first, *(changes[edge] for edge in order)], axis=0)
    return Line(np.array(edges)[order], np.array(list(map(bleu_of, totals))))


def by_mert(lists: Lists, w: Floats, rng: np.random.Generator) -> Floats:
    return mert(w, np.full(len(w), -np.inf), functools.partial(bleu_line, lists))


def ramp_loss(
    w: Floats, features: Floats, cost: Floats, fear: int, hope: int
) -> tuple[float, Floats]:
    """Σ max(score + fear · cost) - max(score - hope · cost), and its gradient (F,)

    `fear` and `hope` are 0 or 1. Fear pushes down a bad candidate that scores high, and hope pulls
    up a good one.
    """
    scores = features @ w
    feared, dfeared = maximum(scores + fear * cost)
    hoped, dhoped = maximum(scores - hope * cost)
    return float((feared - hoped).sum()), np.einsum("qk,qkf->f", dfeared - dhoped, features)


def by_ramp(fear: int, hope: int, lists: Lists, w: Floats, rng: np.random.Generator) -> Floats:
    optimizer, cost = Adam(w[None].copy()), COST * (1 - lists.quality)
    for step in range(RAMP_STEPS):
        rows = rng.integers(len(cost), size=RAMP_BATCH)
        _, dw = ramp_loss(optimizer.values[0], lists.features[rows], cost[rows], fear, hope)
        optimizer.step(ONE_ROW, dw[None], 1 / RAMP_BATCH, 0.02 * (1 - step / RAMP_STEPS))
    return optimizer.values[0]


def by_pairs(lists: Lists, w: Floats, rng: np.random.Generator) -> Floats:
    """A logistic fit tells the better of two candidates from the difference of their features."""
    first, second = np.array(list(itertools.combinations(range(lists.quality.shape[1]), 2))).T
    gaps = (lists.quality[:, first] - lists.quality[:, second]).ravel()
    differences = (lists.features[:, first] - lists.features[:, second]).reshape(len(gaps), -1)
    chosen = rng.permutation(np.flatnonzero(abs(gaps) > LEAST_GAP))[:PAIRS]
    prior = Prior(w, np.full(len(w), 10.0), np.full(len(w), -np.inf))
    return fit_logistic(differences[chosen], gaps[chosen] > 0, prior)


TUNERS: dict[str, Callable[[Lists, Floats, np.random.Generator], Floats]] = {
    "MERT": by_mert,
    "fear": functools.partial(by_ramp, 1, 0),
    "hope": functools.partial(by_ramp, 0, 1),
    "hope-fear": functools.partial(by_ramp, 1, 1),
    "pairwise": by_pairs,
}
