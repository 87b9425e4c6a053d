"""`npsim.dedupe`: keep the first row of each group of duplicates.

Rows are taken in order. Each is compared with the rows kept so far, and joins the best of its
CANDIDATES best that meets the threshold and is not held back. Otherwise it is kept. So every
duplicate names a kept row that it really matches, and nothing chains.
"""

import functools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npsim.data.layout import Layout
from npsim.data.output import Results, check_table_output, rounded, with_added
from npsim.data.texts import TextSource, batched, second_source
from npsim.errors import UsageError
from npsim.files import PathLike
from npsim.model import Model, as_model
from npsim.nn.arrays import Ints
from npsim.nn.threads import thread_count
from npsim.progress import progress
from npsim.retrieval import nearest
from npsim.retrieval.boilerplate import own_words
from npsim.retrieval.guard import Facts, differing_words, facts, held_back
from npsim.retrieval.nearest import Nearest
from npsim.retrieval.shortlist import Shortlist
from npsim.text.words import words_of
from npsim.thresholds import check_threshold

CANDIDATES = 8
BLOCK = {False: 256, True: 24}  # rows compared with each other; by whether the head aligns tokens

log = logging.getLogger("npsim")


class Borderline(NamedTuple):
    row: int
    other: int  # a kept row
    score: float
    reason: str


@dataclass(repr=False)
class Duplicates:
    """Rows count from 0. With `against`, the rows that `duplicate_of` names are that file's."""

    duplicate_of: list[int | None]  # None for a kept row
    scores: list[float | None]
    borderline: list[Borderline]  # near misses and held-back merges, highest first
    threshold: float
    table: Results  # the input's rows, with npsim's columns added

    def __repr__(self) -> str:
        return f"Duplicates(rows={len(self.scores)}, kept={len(self.kept)})"

    @property
    def kept(self) -> list[int]:
        return [row for row, keeper in enumerate(self.duplicate_of) if keeper is None]

    @property
    def groups(self) -> dict[int, list[int]]:
        """The duplicates of each kept row that has any."""
        groups: dict[int, list[int]] = {}
        for row, keeper in enumerate(self.duplicate_of):
            if keeper is not None:
                groups.setdefault(keeper, []).append(row)
        return groups


def dedupe(
    texts: Any,
    model: Model | PathLike | None = None,
    *,
    threshold: float | None = None,
    precision: float | None = None,
    against: Any = None,
    against_column: Any = None,
    guard: bool = True,
    exact: bool = False,
    output: PathLike | None = None,
    kept_only: bool = False,
    borderline: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Duplicates:
    """Find the duplicates among texts or in a file; or with `against`, those of another's rows."""
    for path in filter(None, (output, borderline)):
        check_table_output(path, texts, against, model)
    if output and borderline and Path(output).resolve() == Path(borderline).resolve():
        raise UsageError("The results and the borderline pairs need a file each.")
    if threshold is not None and precision is not None:
        raise UsageError("Give threshold or precision, not both.")
    model, basis = as_model(model), "as given"
    if threshold is None:
        threshold, basis = model.thresholds.dedupe(
            model.settings.precision if precision is None else precision
        )
    threshold = check_threshold(threshold)
    source = TextSource(texts, Layout(**layout))
    reference = (
        None if against is None else second_source(against, against_column, "--against-column")
    )
    strings = list(source.texts())
    others = strings if reference is None else list(reference.texts())
    ids = source.ids(len(strings))
    other_ids = ids if reference is None else reference.ids(len(others))
    log.info(f"Threshold {threshold:.3f}: {basis}.")

    offset = 0 if reference is None else len(others)
    merger = _Merger(model, others[:offset] + strings, threshold, guard, thread_count(threads))
    keepers, scores = (
        merger.among_themselves(exact) if reference is None else merger.against(offset, exact)
    )
    close = sorted(
        (pair._replace(row=pair.row - offset) for pair in merger.borderline),
        key=lambda pair: -pair.score,
    )

    def rows() -> Iterator[list[Any]]:
        for batch in batched(enumerate(source.rows()), 10_000):
            merged = [row for row, _ in batch if keepers[row] is not None and not kept_only]
            sides = (
                words_of([others[keepers[row]] for row in merged]),
                words_of([strings[row] for row in merged]),
            )
            differences = map(differing_words, *sides)
            for row, (_, cells) in batch:
                if keepers[row] is None:
                    yield [*cells, *[None] * len(added)]
                elif not kept_only:
                    yield [*cells, other_ids[keepers[row]], rounded(scores[row]), next(differences)]

    added = [] if kept_only else ["duplicate_of", "score", "differs"]
    table = Results(with_added(source.table.columns, added), rows).written(output)
    Results(
        ["id_a", "id_b", "text_a", "text_b", "label", "model_score", "reason"],
        lambda: (
            [other_ids[other], ids[row], others[other], strings[row], None, rounded(score), reason]
            for row, other, score, reason in close
        ),
    ).written(borderline)
    result = Duplicates(keepers, scores, close, threshold, table)
    held = sum(pair.score >= threshold for pair in close)
    log.info(
        f"{len(strings):,} rows: {len(result.kept):,} kept, {len(strings) - len(result.kept):,} "
        f"duplicates. {len(close):,} pairs are borderline, {held:,} of them held back by the guard."
    )
    return result


class _Merger:
    def __init__(
        self, model: Model, texts: list[str], threshold: float, guard: bool, threads: int
    ) -> None:
        self.model, self.texts, self.threshold, self.guard, self.threads = (
            model,
            texts,
            threshold,
            guard,
            threads,
        )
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
        known, rows = (
            self.distinct[self.distinct < references],
            np.arange(references, len(self.texts)),
        )
        shortlist = self._shortlist(exact, len(rows), len(rows) * len(known))
        if shortlist:
            shortlist.add(self.embedded, known, self.threads)
        for first in progress(range(0, len(rows), BLOCK[False]), "Comparing"):
            block = rows[first : first + BLOCK[False]]
            self._settle(block, self._best(block, known, shortlist))
        return self._results(references)

    def _shortlist(self, exact: bool, queries: int, pairs: int) -> Shortlist | None:
        if exact or nearest.is_small(self.model.ensemble, pairs):
            return None
        return Shortlist.empty(self.embedded, queries, self.threads, near=True)

    def _best(self, block: Ints, among: Ints, shortlist: Shortlist | None) -> Nearest:
        ensemble, embedded = self.model.ensemble, self.embedded
        if shortlist is None:
            return nearest.exact(ensemble, embedded, block, embedded, among, CANDIDATES)
        rows = shortlist.candidates(embedded, block, 2 * CANDIDATES, self.threads)
        return nearest.rescore(ensemble, embedded, block, embedded, rows)

    def _settle(self, block: Ints, *found: Nearest) -> None:
        """Decide a block's rows in order, as each depends on which rows before it were kept."""
        rows, raw = (np.concatenate(arrays, axis=1) for arrays in zip(*found, strict=True))
        best = self.model.calibrate(raw.max(axis=1, initial=-np.inf))
        for k in np.flatnonzero(best >= self.near_miss):
            eligible = np.flatnonzero((raw[k] > -np.inf) & (self.keeper[rows[k]] < 0))
            chosen = eligible[np.lexsort((rows[k, eligible], -raw[k, eligible]))[:CANDIDATES]]
            self._decide(
                int(block[k]),
                rows[k, chosen].tolist(),
                self.model.calibrate(raw[k, chosen]).tolist(),
            )

    def _decide(self, row: int, others: list[int], scores: list[float]) -> None:
        reasons = []
        for other, score in zip(others, scores, strict=True):
            if score < self.threshold:
                break
            if not (reason := self.guard and self._objection(row, other)):
                self.keeper[row], self.score[row] = other, score
                return
            reasons.append(reason)
        if others and scores[0] >= self.near_miss:
            self.borderline.append(
                Borderline(row, others[0], scores[0], (reasons or ["near the threshold"])[0])
            )

    def _objection(self, row: int, other: int) -> str | None:
        if self.first_copy[row] == self.first_copy[other]:
            return None
        if reason := held_back(self.facts(row), self.facts(other)):
            return reason
        own = self.own_row[[row, other]]
        if own.max() >= len(self.texts):
            raw = self.model.ensemble.compare(self.embedded, own[:1], self.embedded, own[1:])
            if self.model.calibrate(raw)[0] < self.threshold:
                return "shared text"
        return None

    def _facts(self, row: int) -> Facts:
        tokenizer = self.model.vectors.tokenizer
        (words,) = words_of([self.texts[row]], tokenizer.lower)
        return facts([word.lower() for word in words], tokenizer.unknown_among(words))

    def _results(self, first: int) -> tuple[list[Any], list[Any]]:
        keepers = [None if row < 0 else row for row in self.keeper[first:].tolist()]
        scores = zip(keepers, self.score[first:].tolist(), strict=True)
        return keepers, [None if keeper is None else score for keeper, score in scores]
