"""From matching pairs, learn how much a search should heed shared words beside the meaning."""

import logging

import numpy as np

from npsim.model.model import Model
from npsim.nn.arrays import Floats
from npsim.nn.linear import Prior, fit_logistic, folds, mert, mrr_line
from npsim.retrieval.hybrid import Hybrid, WordIndex
from npsim.retrieval.nearest import nearest, quick_order, without_repeats
from npsim.training.dev import Dev

FEWEST_QUERIES = 100
RIVALS = 10  # A right answer meets so many of the best wrong ones by meaning, and by words.
# Before any pair is seen, meaning and words are taken to count alike.
PRIOR = Prior(mean=np.array([20.0, 20.0]), deviation=np.array([10, 20]), lowest=np.array([1, 0]))

log = logging.getLogger("npsim")


def word_weight(model: Model, dev: Dev, threads: int) -> float:
    """1 is the usual weight. MERT's is kept only if it does no worse than the logistic fit's."""
    if dev.pairs.kind != "matching" or len(dev.pairs) < FEWEST_QUERIES:
        return 1.0
    meaning, words = _leads(model, dev, threads)

    def logistic(rows: Floats) -> float:
        x = np.stack([meaning[rows], words[rows]], axis=-1).reshape(-1, 2)
        x = x[np.isfinite(x[:, 0])]
        for_meaning, for_words = fit_logistic(x, np.ones(len(x)), PRIOR)
        return for_words / for_meaning

    def tuned(rows: Floats) -> float:
        start, lead, slope = np.array([logistic(rows)]), meaning[rows], words[rows]
        return mert(start, np.zeros(1), lambda w, _: mrr_line(lead + w[0] * slope, slope))[0]

    def reciprocal_ranks(weight: float, rows: Floats) -> Floats:
        return 1 / (1 + (meaning[rows] + weight * words[rows] <= 0).sum(axis=1))

    mrr = {
        fit: np.concatenate([reciprocal_ranks(fit(seen), held) for seen, held in folds(len(words))])
        for fit in (tuned, logistic)
    }
    best = max(mrr, key=lambda fit: mrr[fit].mean())
    weight = round(float(best(np.ones(len(words), bool))), 3)
    log.info(f"In a search, words get {weight:.2f} times their usual weight.")
    return weight


def _leads(model: Model, dev: Dev, threads: int) -> tuple[Floats, Floats]:
    """How far each right answer is ahead of its rivals, by meaning and by words.

    -> two of (Q, 2 RIVALS). Where there is no rival, the lead in meaning is infinite.
    """
    pairs = dev.pairs
    place = {text: k for k, text in enumerate(dict.fromkeys(pairs.b + dev.more_answers))}
    queries, corpus = model.embed(pairs.a, threads), model.embed(list(place), threads)
    by_meaning = quick_order(model.ensemble, queries, corpus, threads)
    index = WordIndex([list(place)])
    by_words = Hybrid(
        **vars(by_meaning), uses_meaning=False, words=index, terms=index.weigh([pairs.a])
    )
    orders, asked = (by_meaning, by_words), np.arange(len(pairs))
    rivals = without_repeats(
        np.hstack([nearest(each, asked, RIVALS, threads).rows for each in orders])
    )

    right_for: dict[str, list[int]] = {}
    for query, answer in zip(pairs.a, pairs.b, strict=True):
        right_for.setdefault(query, [place.get(query, -1)]).append(place[answer])
    for row, query in zip(rivals, pairs.a, strict=True):
        row[np.isin(row, right_for[query])] = -1
    rows = np.column_stack([[place[answer] for answer in pairs.b], rivals])
    meaning, words = (each.scored(asked, rows).raw.clip(0, 2) for each in orders)
    lead_in_meaning = meaning[:, :1] - meaning[:, 1:]
    lead_in_words = words[:, :1] - words[:, 1:]
    return np.where(rivals < 0, np.inf, lead_in_meaning), lead_in_words
