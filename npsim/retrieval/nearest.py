"""Find each query's best rows. Small jobs score every pair; large ones rescore a shortlist."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.inference import Embedded, Ensemble
from npsim.retrieval.shortlist import Shortlist, can_use_faiss
from npsim.runtime.threads import run_all

EXACT_PAIRS = {False: 5_000_000, True: 20_000}  # by whether the head aligns tokens, which is slow
QUERY_BLOCK, CORPUS_BLOCK = 64, 2048


class Nearest(NamedTuple):
    """Best first, and among equals the earliest. A missing row is -1, with a raw score of -inf."""

    rows: Ints  # (Q, k)
    raw: Floats  # (Q, k)


def scores_every_pair(ensemble: Ensemble, pairs: float) -> bool:
    """A small job does. So does a learner's own head, which need not prefer close vectors."""
    is_small = pairs <= EXACT_PAIRS[ensemble.needs_tokens]
    return is_small or ensemble.head.metric is None or not can_use_faiss()


def without_repeats(rows: Ints) -> Ints:
    """Each query's rows in rising order, with -1 in place of a repeat."""
    rows = np.sort(rows)
    return np.where(np.diff(rows, prepend=-1) == 0, -1, rows)


def shortlisted(ensemble: Ensemble, k: int, per_hit: int | None = None) -> int:
    """How many candidates hold 99% of the head's best k."""
    return (per_hit or ensemble.head.candidates_per_hit) * (k + 6)


def best_of(k: int, *parts: Nearest) -> Nearest:
    rows, raw = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    if rows.shape[1] > 4 * k:  # Sorting all of them by score and row would be slow.
        if _has_tie_at(raw, k):  # Only a stable sort keeps the earliest of a tie.
            order = np.argsort(-raw, axis=1, kind="stable")[:, :k]
        else:
            order = np.argpartition(-raw, k, axis=1)[:, :k]
        rows, raw = np.take_along_axis(rows, order, 1), np.take_along_axis(raw, order, 1)
    order = np.lexsort((rows, -raw))[:, :k]
    raw = np.take_along_axis(raw, order, 1)
    return Nearest(np.where(raw == -np.inf, -1, np.take_along_axis(rows, order, 1)), raw)


def _has_tie_at(raw: Floats, k: int) -> bool:
    """Whether some query's k-th best score is also its next best."""
    edge = np.partition(-raw, (k - 1, k), axis=1)
    return bool(((edge[:, k - 1] == edge[:, k]) & (edge[:, k] < np.inf)).any())


def rescore(
    ensemble: Ensemble,
    queries: Embedded,
    asked: Ints,
    corpus: Embedded,
    rows: Ints,
    threads: int = 1,
) -> Nearest:
    """The head's raw score of each query in `asked` against its own row of candidates, unsorted."""
    raw, real = np.full(rows.shape, -np.inf, np.float32), rows >= 0
    raw[real] = ensemble.compare(
        queries, asked.repeat(real.sum(axis=1)), corpus, rows[real], threads
    )
    return Nearest(rows, raw)


@dataclass
class Order:
    """It ranks the rows of a corpus for some queries. This one goes by the head's raw score."""

    ensemble: Ensemble
    queries: Embedded
    corpus: Embedded
    shortlist: Shortlist | None = None  # Without one, every pair is scored.
    passes: Callable[[Floats], Floats] | None = None  # It says which raw scores may be hits.
    allowed: Ints | None = None  # It is True for each row that may be a hit. None allows all.
    candidates_per_hit: int | None = None  # None leaves it to the head.

    def scored(self, asked: Ints, rows: Ints) -> Nearest:
        """What each query's rows are ranked by. A row that may not be a hit gets -inf."""
        raw = self.raw(asked, rows)
        return Nearest(rows, np.where(self.passes(raw), raw, -np.inf) if self.passes else raw)

    def raw(self, asked: Ints, rows: Ints) -> Floats:
        return rescore(self.ensemble, self.queries, asked, self.corpus, rows).raw

    def candidates(self, shortlist: Shortlist, asked: Ints, k: int, threads: int) -> Ints:
        """Distinct rows for each query, among which its best k should be."""
        count = shortlisted(self.ensemble, k, self.candidates_per_hit)
        if self.allowed is None:
            found = shortlist.candidates(self.queries, asked, count, threads)
        else:
            found = shortlist.candidates_among(self.allowed, self.queries, asked, count, threads)
        own = shortlist.copies(self.queries, self.corpus)[asked]
        missed = (own >= 0) & (found != own[:, None]).all(axis=1)
        if self.allowed is not None:
            missed &= self.allowed[own]
        found[missed, -1] = own[missed]
        return found


def quick_order(ensemble: Ensemble, queries: Embedded, corpus: Embedded, threads: int) -> Order:
    """Training judges every epoch, so there a head that aligns sees only the nearest vectors."""
    pairs = math.inf if ensemble.needs_tokens else len(queries) * len(corpus)
    if scores_every_pair(ensemble, pairs):
        return Order(ensemble, queries, corpus)
    shortlist = Shortlist.of(ensemble, corpus, len(queries), threads)
    per_hit = 1 if ensemble.needs_tokens else None
    return Order(ensemble, queries, corpus, shortlist, candidates_per_hit=per_hit)


def exact(order: Order, asked: Ints, among: Ints, k: int) -> Nearest:
    best = Nearest(np.zeros((len(asked), 0), np.int64), np.zeros((len(asked), 0), np.float32))
    size = max(CORPUS_BLOCK, k)  # Smaller blocks would sort the best k again and again.
    for first in range(0, len(among), size):
        rows = np.tile(among[first : first + size], (len(asked), 1))
        best = best_of(k, best, order.scored(asked, rows))
    return best


def nearest(order: Order, asked: Ints, k: int, threads: int) -> Nearest:
    """The best k rows for each of the queries that are `asked`."""
    k, allowed = min(k, len(order.corpus)), order.allowed
    candidates = order.candidates(order.shortlist, asked, k, threads) if order.shortlist else None

    def work(first: int) -> Nearest:
        block = slice(first, first + QUERY_BLOCK)
        if candidates is None:
            among = np.arange(len(order.corpus))
            return exact(order, asked[block], among if allowed is None else among[allowed], k)
        return best_of(k, order.scored(asked[block], candidates[block]))

    parts = run_all(work, range(0, max(len(asked), 1), QUERY_BLOCK), threads)
    return Nearest(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
