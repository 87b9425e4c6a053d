"""Decide which rows are duplicates.

Rows are taken in order. Each is compared with the rows kept so far, and joins the best one that the
guard lets it merge with. Otherwise it is kept. So every duplicate names a kept row that it really
matches, and nothing chains.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz

from npsim.model.guard import Guard
from npsim.model.model import Model
from npsim.nn.arrays import Ints
from npsim.nn.heads import dot_forward
from npsim.nn.inference import blocks
from npsim.retrieval import nearest
from npsim.retrieval.nearest import Nearest
from npsim.retrieval.shortlist import WIDE, Shortlist
from npsim.runtime.progress import progress
from npsim.runtime.threads import one_blas_thread
from npsim.text.wording import sketches

CANDIDATES = 8  # A row is tried against this many neighbours, and as many twins of each kind.
BLOCK = 256  # rows
ALIGNED_ROWS, ALIGNED_TOKENS = 24, 2400  # These limit a block if the head aligns.
MOST_TOKEN_PAIRS = 1_000_000  # Only long texts come near this.
WORTH_ALIGNING = 0.8  # This is a cosine.
NEAR_COPY = 0.93  # From this score up, the guard always has a look.
LETTERS, INITIALS = 0, 3  # These are columns of the sketches.
_DIGITS = re.compile(r"\d+")


class Borderline(NamedTuple):
    row: int
    other: int  # a kept row
    score: float
    reason: str


@dataclass
class Merges:
    """Rows count from 0. With `against`, a keeper is one of those texts."""

    keepers: list[int | None]  # A kept row has None.
    scores: list[float | None]
    near_misses: list[tuple[int, int, float]]  # Each is a row, a kept row and their score.
    reason: Callable[[int, int, float], str]  # It tells why a near miss stayed apart.

    def borderline(self, lowest: float = 0) -> list[Borderline]:
        """The reasons take time to find, so they are found only for those who ask."""
        wanted = [pair for pair in self.near_misses if pair[2] >= lowest]
        return [Borderline(*pair, self.reason(*pair)) for pair in wanted]


def find_duplicates(
    texts: list[str],
    model: Model,
    threshold: float,
    against: list[str] | None,
    guard: bool,
    exact: bool,
    threads: int,
) -> Merges:
    """`threshold` is infinite if only harmless differences may merge."""
    offset = len(against or [])
    both = (against or []) + texts
    judge = Guard(model) if guard else None
    merger = _Merger(model, both, threshold, judge, exact, threads)
    with one_blas_thread:  # Its idle threads would spin on the cores that FAISS needs.
        if against is None:
            merger.among_themselves()
        else:
            merger.against(offset)

    def reason(row: int, other: int, score: float) -> str:
        if judge is None:
            return "near the threshold"
        return judge.verdict(both[other], texts[row], score, threshold).reason()

    near_misses = [(row - offset, other, score) for row, other, score in merger.near_misses]
    near_misses.sort(key=lambda pair: -pair[2])
    return Merges(merger.keeper[offset:], merger.score[offset:], near_misses, reason)


class _Merger:
    def __init__(
        self,
        model: Model,
        texts: list[str],
        threshold: float,
        guard: Guard | None,
        exact: bool,
        threads: int,
    ) -> None:
        self.model, self.texts, self.threshold = model, texts, threshold
        self.guard, self.exact, self.threads = guard, exact, threads
        self.near_miss = min(model.thresholds.match, threshold - 0.05)
        # Where no score merges rows, only the nearest neighbour matters.
        self.candidates = CANDIDATES if threshold < math.inf else 2
        self.embedded = model.embed(texts, threads)
        self.lengths = self.embedded.texts.tokens.lengths
        self.keeper: list[int | None] = [None] * len(texts)
        self.score: list[float | None] = [None] * len(texts)
        self.near_misses: list[tuple[int, int, float]] = []

        first_rows: dict[str, int] = {}
        self.first_copy = [first_rows.setdefault(text, row) for row, text in enumerate(texts)]
        self.filled = np.flatnonzero(self.embedded.texts.keys)
        self.distinct = np.intersect1d(self.filled, list(first_rows.values())).astype(np.int64)
        self.sketches = sketches(texts if guard else [])
        self.twin_keys = self._twin_keys()
        self.kept_twins: dict[int, list[int]] = defaultdict(list)

    def _twin_keys(self) -> dict[int, list[int]]:
        """Twins are rows with a key in common. They are compared whatever their score.

        Among form letters, a row's nearest neighbours have other numbers. So their digits are a
        key too.
        """
        if self.guard:
            digits = [hash(tuple(_DIGITS.findall(text))) for text in self.texts]
            keys = np.column_stack([self.sketches[:, :INITIALS], np.array(digits, np.int64)])
        else:
            keys = self.embedded.texts.keys[:, None]
        shared_keys = defaultdict(list)
        for column in keys[self.distinct].T:
            _, groups, sizes = np.unique(column, return_inverse=True, return_counts=True)
            is_shared = sizes[groups] > 1
            for row, key in np.column_stack([self.distinct, column])[is_shared].tolist():
                shared_keys[row].append(key)
        return shared_keys

    def among_themselves(self) -> None:
        ensemble, embedded, rows = self.model.ensemble, self.embedded, self.distinct
        shortlist = self._shortlist(len(rows), len(rows) ** 2 // 2)
        kept: list[int] = []
        for block in progress(self._blocks(rows), "Comparing"):
            earlier = np.array([] if shortlist else kept, np.int64)
            in_block = np.where(block < block[:, None], block, -1)
            outside = self._best(block, earlier, shortlist)
            inside = nearest.rescore(ensemble, embedded, block, embedded, in_block, self.threads)
            newly_kept = self._settle(block, [outside, inside], may_keep=True)
            kept += newly_kept
            if shortlist:
                shortlist.add(embedded, np.array(newly_kept, np.int64), self.threads)
        self._follow_first_copies(start=0, keepers_end=len(self.texts))

    def _blocks(self, rows: Ints) -> list[Ints]:
        """Every two rows of a block are compared. To align them is slow, so then it is short."""
        starts = np.arange(len(rows) + 1)
        size = BLOCK
        if self.model.ensemble.needs_tokens:
            lengths = self.lengths[rows].clip(min=ALIGNED_TOKENS // ALIGNED_ROWS)
            starts, size = np.append(0, lengths.cumsum()), ALIGNED_TOKENS
        return [rows[first:last] for first, last in blocks(starts, size)]

    def against(self, references: int) -> None:
        """The first `references` texts are all kept, and the rest are compared with those alone."""
        known, rows = np.split(self.distinct, [self.distinct.searchsorted(references)])
        for row in known.tolist():
            self._keep(row)
        shortlist = self._shortlist(len(rows), len(rows) * len(known))
        if shortlist:
            shortlist.add(self.embedded, known, self.threads)
        for first in progress(range(0, len(rows), BLOCK), "Comparing"):
            block = rows[first : first + BLOCK]
            self._settle(block, [self._best(block, known, shortlist)], may_keep=False)
        self._follow_first_copies(start=references, keepers_end=references)

    def _follow_first_copies(self, start: int, keepers_end: int) -> None:
        """An exact copy goes where its first copy went, or joins it if that is a keeper."""
        for row in self.filled[self.filled >= start].tolist():
            first = self.first_copy[row]
            if self.keeper[first] is not None:
                self.keeper[row], self.score[row] = self.keeper[first], self.score[first]
            elif first < min(row, keepers_end):
                self.keeper[row], self.score[row] = first, 1.0

    def _shortlist(self, queries: int, pairs: int) -> Shortlist | None:
        if self.exact or nearest.scores_every_pair(self.model.ensemble, pairs):
            return None
        return Shortlist.for_near_rows(self.embedded, queries, self.threads)

    def _best(self, block: Ints, among: Ints, shortlist: Shortlist | None) -> Nearest:
        ensemble, embedded = self.model.ensemble, self.embedded
        spare = 2 if ensemble.width >= WIDE else 8  # Few columns make rough codes.
        if shortlist is not None:
            rows = shortlist.candidates(embedded, block, spare * self.candidates, self.threads)
        elif ensemble.needs_tokens:
            rows = np.tile(among, (len(block), 1))
        else:
            order = nearest.Order(ensemble, embedded, embedded)
            return nearest.exact(order, block, among, self.candidates)
        if ensemble.needs_tokens and not self.exact:
            rows = self._worth_aligning(block, rows)[:, : spare * CANDIDATES]
        return nearest.rescore(ensemble, embedded, block, embedded, rows, self.threads)

    def _worth_aligning(self, block: Ints, rows: Ints) -> Ints:
        """Each row's candidates, the nearest by vector first, as many as fit in MOST_TOKEN_PAIRS.

        The first may go beyond that, if it is near.
        """
        left, right = block.repeat(rows.shape[1]), rows.ravel()
        cosines = dot_forward(self.embedded.vectors[0], left, right).reshape(rows.shape)
        nearest_first = np.argsort(np.where(rows < 0, np.inf, -cosines), kind="stable")
        rows, cosines = (np.take_along_axis(each, nearest_first, 1) for each in (rows, cosines))
        costs = self.lengths[block, None] * self.lengths[rows]
        is_worth = costs.cumsum(axis=1) <= MOST_TOKEN_PAIRS
        is_worth[:, :1] |= cosines[:, :1] >= WORTH_ALIGNING
        return np.where(is_worth, rows, -1)

    def _settle(self, block: Ints, found: list[Nearest], may_keep: bool) -> list[int]:
        """Decide a block's rows in order, and return those that later rows may join."""
        rows, raw = (np.concatenate(arrays, axis=1) for arrays in zip(*found, strict=True))
        scores = np.where(raw > -np.inf, self.model.calibrate(raw), -np.inf)
        is_near = scores >= self.near_miss
        kept = []
        has_near = np.count_nonzero(is_near, axis=1).tolist()
        for k, row in enumerate(block.tolist()):
            neighbours = {}
            if has_near[k]:
                near = zip(
                    rows[k, is_near[k]].tolist(), scores[k, is_near[k]].tolist(), strict=True
                )
                neighbours = {other: score for other, score in near if self.keeper[other] is None}
            twins = self._twins(row)
            if neighbours or twins:
                self._decide(row, neighbours, twins)
            if may_keep and self.keeper[row] is None:
                self._keep(row)
                kept.append(row)
        return kept

    def _keep(self, row: int) -> None:
        for key in self.twin_keys.get(row, ()):
            self.kept_twins[key].append(row)

    def _decide(self, row: int, neighbours: dict[int, float], twins: set[int]) -> None:
        """Join the best row that will do, or else note the best neighbour as borderline."""
        ranked = sorted(neighbours, key=lambda other: (-neighbours[other], other))
        passing = [other for other in ranked[:CANDIDATES] if neighbours[other] >= self.threshold]
        candidates = twins.union(ranked[:1], passing)
        if self.threshold == math.inf:
            candidates = {
                other
                for other in candidates
                if self._may_be_harmless(row, other, neighbours.get(other, 0))
            }
        scores = {other: neighbours[other] for other in candidates & neighbours.keys()}
        if unscored := sorted(candidates - neighbours.keys()):
            scores |= self._scores(row, np.array(unscored))
        for other in sorted(scores, key=lambda other: (-scores[other], other)):
            if self._strength(row, other, scores[other]) >= self.threshold:
                self.keeper[row], self.score[row] = other, scores[other]
                return
        if ranked:
            self.near_misses.append((row, ranked[0], neighbours[ranked[0]]))

    def _may_be_harmless(self, row: int, other: int, score: float) -> bool:
        """This is a quick look, which spares the guard most pairs."""
        own, others = self.sketches[row], self.sketches[other]
        if score >= NEAR_COPY or own[LETTERS] == others[LETTERS]:
            return True
        a, b = self.texts[row][:1000], self.texts[other][:1000]
        return (
            own[INITIALS] == others[INITIALS] and fuzz.token_set_ratio(a.lower(), b.lower()) >= 70
        )

    def _twins(self, row: int) -> set[int]:
        """A key that many kept rows share says nothing, so it gives no twins."""
        twins: set[int] = set()
        for key in self.twin_keys.get(row, ()):
            if len(self.kept_twins[key]) <= CANDIDATES:
                twins.update(self.kept_twins[key])
        return twins

    def _scores(self, row: int, others: Ints) -> dict[int, float]:
        raw = self.model.ensemble.compare(
            self.embedded, np.full_like(others, row), self.embedded, others
        )
        return dict(zip(others.tolist(), self.model.calibrate(raw).tolist(), strict=True))

    def _strength(self, row: int, other: int, score: float) -> float:
        if self.guard is None:
            return score
        a, b = self.texts[other], self.texts[row]
        return self.guard.verdict(a, b, score, self.threshold).strength
