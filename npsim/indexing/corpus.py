"""Embedded rows in memory, which can be searched, added to and thinned out.

Each row has a slot. A new row takes a new slot at the end, and a removed one leaves a gap. So a
change costs the same in a corpus of any size. `settled` closes the gaps, and counts words afresh.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npsim.indexing.header import Header
from npsim.indexing.hits import Search
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints
from npsim.nn.inference import Embedded
from npsim.nn.ops import unit_forward
from npsim.retrieval.hybrid import Hybrid, WordIndex
from npsim.retrieval.nearest import Order, scores_every_pair, shortlisted
from npsim.retrieval.shortlist import COMPRESSED_ROWS, Shortlist
from npsim.runtime.growing import extended
from npsim.tables.table import key_of
from npsim.tables.texts import Records

ALWAYS_SETTLED = 1000  # A corpus of up to so many rows is settled after every change.


@dataclass(eq=False, repr=False)
class Corpus:
    model: Model
    header: Header
    records: Records
    embedded: Embedded
    by_column: Floats | None  # With several columns of text, it has their `column_means`.
    places: Ints  # These are the rows' numbers in the index's file, and they rise.
    shortlist: Shortlist | None = None
    gaps: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # These rise too.
    changes: int = 0  # So many rows have come or gone since it was settled.
    _values: dict[int, _Values] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Records, model: Model, threads: int | None = None) -> Corpus:
        embedded = model.embed(records.texts, threads)
        by_column = column_means(records, model, threads) if len(records.columns) > 1 else None
        places = np.arange(1, len(records) + 1)
        return cls(model, Header.of(records), records, embedded, by_column, places)

    def __len__(self) -> int:
        return len(self.records) - len(self.gaps)

    @functools.cached_property
    def words(self) -> WordIndex:
        """Counting words is quick, so an index's file does not hold them."""
        return WordIndex(self.records.columns)

    @functools.cached_property
    def slot_of_id(self) -> dict[str, int]:
        slots = self._filled_slots().tolist()
        return {key: slot for slot in slots if (key := key_of(self.records.ids[slot]))}

    @functools.cached_property
    def slot_of_text(self) -> dict[str, int]:
        return {self.records.texts[slot]: slot for slot in self._filled_slots()[::-1].tolist()}

    @functools.cached_property
    def rows(self) -> Records:
        """The records without their gaps. Later changes leave these as they are."""
        return self.records.take(self._filled_slots()) if self.changes else self.records

    def _filled_slots(self) -> Ints:
        return np.delete(np.arange(len(self.records)), self.gaps)

    def append(self, new: Corpus, threads: int) -> None:
        """`new` has all the columns of this corpus, and none of its ids."""
        slots = np.arange(len(new)) + len(self.records)
        if not self.changes:  # A caller may hold the lists.
            self.records = self.records.take(np.arange(len(self.records)))
        self.header = new.header
        self.records.extend(new.records)
        self.embedded = self.embedded.extended(new.embedded)
        self.places = extended(self.places, new.places)
        if self.by_column is not None:
            self.by_column = extended(self.by_column, new.by_column)
        if self.shortlist:
            self.shortlist.add(self.embedded, slots, threads)
        if "words" in vars(self):
            self.words.extend(new.records.columns)
        if "slot_of_id" in vars(self):
            self.slot_of_id.update(zip(map(key_of, new.records.ids), slots.tolist(), strict=True))
        for column, values in self._values.items():
            values.extend(new.records.cells[column])
        self._count_changes(len(new))

    def remove(self, slots: Ints) -> None:
        slots = np.unique(slots)
        if not self.changes:
            self.records = self.records.take(np.arange(len(self.records)))
        self.gaps = np.insert(self.gaps, self.gaps.searchsorted(slots), slots)
        if "slot_of_id" in vars(self):
            for slot in slots.tolist():
                self.slot_of_id.pop(key_of(self.records.ids[slot]), None)
        self._count_changes(len(slots))

    def _count_changes(self, count: int) -> None:
        self.changes += count
        for outdated in ("rows", "slot_of_text"):
            vars(self).pop(outdated, None)

    @property
    def is_worn(self) -> bool:
        """Settling costs as much as the corpus is large, so it waits until a tenth has changed."""
        return self.changes > max(len(self) - ALWAYS_SETTLED, 0) // 10

    def settled(self) -> Corpus:
        """The corpus that its rows would make afresh."""
        if not self.changes:
            return self
        slots = self._filled_slots()
        by_column = None if self.by_column is None else self.by_column[slots]
        embedded = self.embedded.take(slots)
        return Corpus(self.model, self.header, self.rows, embedded, by_column, self.places[slots])

    def prepare(self, threads: int) -> None:
        """Build the shortlist now, if the corpus is large enough to gain from one."""
        ensemble = self.model.ensemble
        can_gain = len(self) >= COMPRESSED_ROWS and not scores_every_pair(ensemble, math.inf)
        if can_gain and self.shortlist is None:
            self.shortlist = Shortlist.of(ensemble, self.embedded, math.inf, threads)

    def order(self, queries: Records, wish: Search, threads: int) -> Order:
        """How the slots rank for some queries."""
        model, rank = self.model, wish.rank or "both"
        asked = model.embed(queries.texts, threads)
        allowed = self._allowed(wish)
        count = len(self) if allowed is None else int(np.count_nonzero(allowed))
        shortlist = None if wish.exact else self._shortlist(len(asked), count, wish.k, threads)
        floor = wish.lowest_score(model)
        passes = (lambda raw: model.calibrate(raw) >= floor) if floor else None
        plain = model.ensemble, asked, self.embedded, shortlist, passes, allowed
        if rank == "meaning":
            return Order(*plain)
        by_column = None
        if self.by_column is not None:
            by_column = column_means(queries, model, threads), self.by_column
        return Hybrid(
            *plain,
            uses_meaning=rank == "both",
            by_column=by_column,
            words=self.words,
            terms=self.words.weigh(queries.columns) * (model.word_weight if rank == "both" else 1),
        )

    def _allowed(self, wish: Search) -> Ints | None:
        """Which slots may be hits. None stands for all."""
        if not wish.where and not len(self.gaps):
            return None
        allowed = np.ones(len(self.records), bool)
        allowed[self.gaps] = False
        for name, keys in wish.where:
            column = self.header.place_of(name)
            if column not in self._values:
                self._values[column] = _Values(self.records.cells[column])
            allowed &= self._values[column].among(keys)
        return allowed

    def _shortlist(self, queries: int, rows: int, k: int, threads: int) -> Shortlist | None:
        """A shortlist gains nothing for a small job, or if it would list all the rows."""
        ensemble = self.model.ensemble
        is_ready = self.shortlist is not None and rows >= COMPRESSED_ROWS
        if not is_ready and scores_every_pair(ensemble, queries * rows):
            return None
        if shortlisted(ensemble, k) >= rows:
            return None
        return self.shortlist or Shortlist.of(ensemble, self.embedded, queries, threads)


class _Values:
    """A column's cells as numbers, which a filter can compare all at once."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self.number_of: dict[str, int] = {}
        self.numbers = np.zeros(0, np.int32)
        self.extend(cells)

    def extend(self, cells: Sequence[Any]) -> None:
        known = self.number_of
        numbers = [known.setdefault(key, len(known)) for key in map(key_of, cells)]
        self.numbers = extended(self.numbers, numbers)

    def among(self, keys: Iterable[str]) -> Ints:
        return np.isin(self.numbers, [self.number_of.get(key, -1) for key in keys])


def column_means(records: Records, model: Model, threads: int | None) -> Floats:
    """Each column is encoded by itself, so that a title is not drowned by a long description."""
    vectors = (unit_forward(model.encode(column, threads))[0] for column in records.columns)
    return unit_forward(functools.reduce(np.add, vectors))[0]
