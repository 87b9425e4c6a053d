"""Decide which rows are duplicates.

Rows are taken in order. Each is compared with the rows kept so far, and joins the best of its
CANDIDATES best that meets the threshold and is not held back. Otherwise it is kept. So every
duplicate names a kept row that it really matches, and nothing chains.
"""

import bisect
import functools
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from npsim.model import Model, untrained
from npsim.nn.arrays import Floats, Ints
from npsim.progress import progress
from npsim.retrieval import nearest
from npsim.retrieval.boilerplate import own_words
from npsim.retrieval.guard import RELATED_COSINE, Facts, facts, held_back
from npsim.retrieval.nearest import Nearest
from npsim.retrieval.shortlist import WIDE, Shortlist
from npsim.text.words import words_of

CANDIDATES = 8
SAME_DIGITS = 200  # the latest rows with the same numbers, to try when those are all held back
BLOCK = {False: 256, True: 24}  # rows compared with each other; by whether the head aligns tokens


class Borderline(NamedTuple):
    row: int
    other: int  # a kept row
    score: float
    reason: str


class Merger:
    def __init__(
        self, model: Model, texts: list[str], threshold: float, guard: bool, threads: int
    ) -> None:
        self.model, self.texts, self.threshold = model, texts, threshold
        self.guard, self.threads = guard, threads
        self.plain = untrained(model.vectors) if model.is_trained else None
        self.near_miss = min(model.thresholds.match, threshold - 0.05)
        keys = model.keys(texts)
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        self.blank, self.first_copy = keys == 0, firsts[copies]
        self.distinct = np.sort(firsts[keys[firsts] != 0])

        # A text with boilerplate is embedded twice: whole, and as its own words alone.
        own = own_words([texts[row] for row in self.distinct.tolist()]) if guard else {}
        self.own_row = np.arange(len(texts))
        self.own_row[self.distinct[list(own)]] = len(texts) + np.arange(len(own))
        self.own_row = self.own_row[self.first_copy]
        self.embedded = model.embed(texts + list(own.values()), threads)
        self.keeper, self.score = np.full(len(texts), -1), np.zeros(len(texts))
        self.references = len(texts)  # only rows before this one can be keepers
        self.borderline: list[Borderline] = []
        self.facts = functools.lru_cache(50_000)(self._facts)

    def among_themselves(self, exact: bool) -> tuple[list[Any], list[Any]]:
        ensemble, embedded, rows = self.model.ensemble, self.embedded, self.distinct
        shortlist = self._shortlist(exact, len(rows), len(rows) ** 2 // 2)
        size = BLOCK[ensemble.needs_tokens]
        for first in progress(range(0, len(rows), size), "Comparing"):
            block = rows[first : first + size]
            earlier = rows[:0] if shortlist else rows[:first][self.keeper[rows[:first]] < 0]
            outside = self._best(block, earlier, shortlist)
            inside = nearest.rescore(
                ensemble, embedded, block, embedded, np.where(block < block[:, None], block, -1)
            )
            self._settle(block, outside, inside)
            if shortlist:
                shortlist.add(embedded, block[self.keeper[block] < 0], self.threads)
        copy = (self.first_copy != np.arange(len(self.texts))) & ~self.blank
        first = self.first_copy[copy]
        self.score[copy] = np.where(self.keeper[first] < 0, 1, self.score[first])
        self.keeper[copy] = np.where(self.keeper[first] < 0, first, self.keeper[first])
        return self._results(0)

    def against(self, references: int, exact: bool) -> tuple[list[Any], list[Any]]:
        """The first `references` texts are all kept, and the rest are compared with those alone."""
        known = self.distinct[self.distinct < references]
        rows = np.arange(references, len(self.texts))
        self.references = references
        shortlist = self._shortlist(exact, len(rows), len(rows) * len(known))
        if shortlist:
            shortlist.add(self.embedded, known, self.threads)
        for first in progress(range(0, len(rows), BLOCK[False]), "Comparing"):
            block = rows[first : first + BLOCK[False]]
            self._settle(block, self._best(block, known, shortlist))
        copy = (self.first_copy < references) & ~self.blank  # the shortlist may have missed it
        copy[:references] = False
        self.keeper[copy], self.score[copy] = self.first_copy[copy], 1
        self.borderline = [pair for pair in self.borderline if not copy[pair.row]]
        return self._results(references)

    def _shortlist(self, exact: bool, queries: int, pairs: int) -> Shortlist | None:
        if exact or nearest.scores_every_pair(self.model.ensemble, pairs):
            return None
        return Shortlist.for_near_rows(self.embedded, queries, self.threads)

    def _best(self, block: Ints, among: Ints, shortlist: Shortlist | None) -> Nearest:
        ensemble, embedded = self.model.ensemble, self.embedded
        if shortlist is None:
            return nearest.exact(ensemble, embedded, block, embedded, among, CANDIDATES)
        count = CANDIDATES * (2 if ensemble.width >= WIDE else 8)  # few columns make rough codes
        rows = shortlist.candidates(embedded, block, count, self.threads)
        return nearest.rescore(ensemble, embedded, block, embedded, rows)

    def _settle(self, block: Ints, *found: Nearest) -> None:
        """Decide a block's rows in order, as each depends on which rows before it were kept."""
        rows, raw = (np.concatenate(arrays, axis=1) for arrays in zip(*found, strict=True))
        best = self.model.calibrate(raw.max(axis=1, initial=-np.inf))
        for k in np.flatnonzero(best >= self.near_miss):
            row = int(block[k])
            others, scores, reasons = self._try(row, rows[k], raw[k])
            if self.keeper[row] < 0 and reasons.count("numbers") > CANDIDATES // 2:
                # Form letters that differ only in their numbers have crowded out any real match.
                alike = self._same_digits[_digits(self.texts[row])]
                end = bisect.bisect_left(alike, min(row, self.references))
                more = np.array([alike[max(0, end - SAME_DIGITS) : end]], np.int64)
                self._try(
                    row,
                    more[0],
                    nearest.rescore(
                        self.model.ensemble, self.embedded, block[k : k + 1], self.embedded, more
                    ).raw[0],
                )
            if self.keeper[row] < 0 and others and scores[0] >= self.near_miss:
                reason = reasons[0] if reasons else "near the threshold"
                self.borderline.append(Borderline(row, others[0], scores[0], reason))

    def _try(self, row: int, rows: Ints, raw: Floats) -> tuple[list[int], list[float], list[str]]:
        """Join the best kept row that will do. -> the best, their scores, and the objections"""
        eligible = np.flatnonzero((raw > -np.inf) & (self.keeper[rows] < 0))
        chosen = eligible[np.lexsort((rows[eligible], -raw[eligible]))[:CANDIDATES]]
        others, scores = rows[chosen].tolist(), self.model.calibrate(raw[chosen]).tolist()
        reasons = []
        for other, score in zip(others, scores, strict=True):
            if score < self.threshold:
                break
            if not (reason := self.guard and self._objection(row, other)):
                self.keeper[row], self.score[row] = other, score
                break
            reasons.append(reason)
        return others, scores, reasons

    @functools.cached_property
    def _same_digits(self) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row in self.distinct.tolist():
            groups[_digits(self.texts[row])].append(row)
        return groups

    def _objection(self, row: int, other: int) -> str | None:
        if self.first_copy[row] == self.first_copy[other]:
            return None
        if reason := held_back(self.facts(row), self.facts(other)):
            return reason
        if self.plain and self.plain.score(self.texts[row], self.texts[other]) < RELATED_COSINE:
            return "other words"
        own = self.own_row[[row, other]]
        if own.max() >= len(self.texts):
            raw = self.model.ensemble.compare(self.embedded, own[:1], self.embedded, own[1:])
            if self.model.calibrate(raw)[0] < self.threshold:
                return "shared text"
        return None

    def _facts(self, row: int) -> Facts:
        tokenizer = self.model.vectors.tokenizer
        (words,) = words_of([self.texts[row]], tokenizer.lower)
        return facts(
            self.texts[row], [word.lower() for word in words], tokenizer.unknown_among(words)
        )

    def _results(self, first: int) -> tuple[list[Any], list[Any]]:
        keepers = [None if row < 0 else row for row in self.keeper[first:].tolist()]
        scores = zip(keepers, self.score[first:].tolist(), strict=True)
        return keepers, [None if keeper is None else score for keeper, score in scores]


def _digits(text: str) -> str:
    return "".join(re.findall(r"\d+", text))
