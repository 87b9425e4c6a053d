"""An index: records that have been embedded once, to be searched and changed many times.

If it has a file, the file is the truth. A change goes there alone, and before each search the rows
in memory catch up with it. So a process sees its own changes just as it sees another's.
"""

import dataclasses
import itertools
import logging
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npsim.errors import UnknownId
from npsim.indexing import database, stored
from npsim.indexing.corpus import Corpus
from npsim.indexing.header import Header
from npsim.indexing.hits import Hit, Search, keys_in
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.nearest import nearest, shortlisted
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import thread_count
from npsim.tables.layout import Layout
from npsim.tables.table import key_of, plain_value
from npsim.tables.texts import Records, as_records

CANDIDATES_AT_ONCE = 2_000_000  # This bounds the memory that a large k needs.

log = logging.getLogger("npsim")


class Index:
    """A corpus embedded by one model. Get one from `npsim.index`. Threads take turns at it."""

    def __init__(self, model: Model, corpus: Corpus | None, rank: str = "both") -> None:
        self.model = model
        self.rank = rank  # A search goes by this, unless it is told otherwise.
        self.path: Path | None = None
        self.is_kept = False  # It will be searched often enough to repay a shortlist.
        self._corpus = corpus  # An index that is only changed never reads its rows.
        self._version: database.Version | None = None
        self._lock = threading.RLock()

    @classmethod
    def open(cls, path: PathLike, model: Model | None) -> Index:
        if database.is_database(path):
            with database.transaction(path) as file:
                about = file.about()
                index = cls(stored.model_of(path, about, model), None, about["rank"])
        else:
            corpus, rank = stored.read_earlier_format(path, model)
            index = cls(corpus.model, corpus, rank)
        index.path = Path(path).absolute()
        return index

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __len__(self) -> int:
        with self._lock:
            if self._corpus is None and self.path:
                with database.transaction(self.path) as file:
                    return file.about()["count"]
            return len(self.current())

    @property
    def records(self) -> Records:
        with self._lock:
            return self.current().rows

    @property
    def texts(self) -> list[str]:
        return self.records.texts

    @property
    def ids(self) -> Sequence[Any]:
        return self.records.ids

    @property
    def others(self) -> dict[str, list[Any]]:
        """The corpus's other columns, such as an FAQ's answers."""
        return self.records.other_fields

    def search(
        self,
        queries: Source,
        k: int = 10,
        threshold: Any = None,
        exact: bool = False,
        threads: int | None = None,
        *,
        rank: str | None = None,
        skip_self: bool = False,
        where: Mapping[str, Any] | None = None,
    ) -> Any:
        """See `npsim.search`."""
        wish = Search(k, threshold, rank, exact, where)
        asked = self.records if queries is None and skip_self else as_records(queries)
        hits = self.hits(asked, wish, skip_self, thread_count(threads))
        return hits[0] if isinstance(queries, str) else hits

    def hits(
        self, queries: Records, wish: Search, skip_self: bool, threads: int
    ) -> list[list[Hit]]:
        """Each query's hits, found for a block of queries at a time."""
        k = wish.k + 1 if skip_self else wish.k
        with self._lock:
            corpus = self.current(is_settled=wish.exact)
            if self.is_kept and not wish.exact:
                corpus.prepare(threads)
            asking = dataclasses.replace(wish, k=k, rank=wish.rank or self.rank)
            order = corpus.order(queries, asking, threads)
            own_slots = np.full(len(queries), -1)
            if skip_self:
                asked_rows = zip(queries.ids, queries.texts, strict=True)
                own_slots[:] = [_own_slot(corpus, id, text) for id, text in asked_rows]
            per_query = min(shortlisted(order.ensemble, k) if order.shortlist else k, len(corpus))
            size = max(1, CANDIDATES_AT_ONCE // max(per_query, 1))
            hits = []
            for first in range(0, len(queries), size):
                asked = np.arange(first, min(first + size, len(queries)))
                slots = nearest(order, asked, k, threads).rows
                scores = self.model.calibrate(order.raw(asked, slots))
                is_hit = (slots >= 0) & (slots != own_slots[asked, None])
                is_hit &= is_hit.cumsum(axis=1) <= wish.k
                found = iter(_as_hits(corpus, slots[is_hit], scores[is_hit]))
                hits += [list(itertools.islice(found, n)) for n in is_hit.sum(axis=1).tolist()]
            return hits

    def prepare(self, threads: int | None = None) -> None:
        """Do now what the first search would have to: read the rows, and build the shortlist."""
        with self._lock:
            self.is_kept = True
            self.current().prepare(thread_count(threads))

    def add(self, rows: Source, threads: int | None = None, **layout: Any) -> list[Any]:
        """Add rows, each in the place of any that has its id.  -> their ids"""
        return self.change(rows, (), Layout.of(layout), threads)

    def remove(self, ids: Any) -> None:
        """Remove the row with an id, or several. If any of them is unknown, none is removed."""
        self.change([], ids, Layout(), None)

    def change(self, rows: Source, ids: Any, layout: Layout, threads: int | None) -> list[Any]:
        """Remove some ids and add some rows, all at once.  -> the ids of those rows"""
        removed = list(dict.fromkeys(keys_in(ids)))
        header = self._header()
        records = header.read(rows, layout)
        if not records and not removed:
            return []
        # It is embedded before any lock is taken. Its ids and columns are settled under the lock.
        new = Corpus.of(header.taking(records)[1], self.model, threads)
        with self._lock:
            if self.path:
                self._change_file(self.path, new, records, removed)
            else:
                self._change_memory(new, records, removed, thread_count(threads))
        return list(map(plain_value, new.records.ids))

    def _header(self) -> Header:
        if self.path and database.is_database(self.path):
            with database.transaction(self.path) as file:
                return Header(**file.about()["header"])
        return self.current().header

    def _change_file(self, path: Path, new: Corpus, records: Records, removed: list[str]) -> None:
        if not database.is_database(path):
            stored.migrate(path, self.model)
        with database.transaction(path, writes=True) as file:
            about = file.about()
            self.model = stored.model_of(path, about, self.model)
            new.header, new.records = Header(**about["header"]).taking(records)
            replaced = file.change(about, new, removed)
        counts = len(new) - replaced, replaced, len(removed)
        log.info("Rows added: {:,}. Replaced: {:,}. Removed: {:,}.".format(*counts))

    def _change_memory(
        self, new: Corpus, records: Records, removed: list[str], threads: int
    ) -> None:
        corpus = self.current()
        new.header, new.records = corpus.header.taking(records)
        slot_of = corpus.slot_of_id
        if unknown := [key for key in removed if key not in slot_of]:
            raise UnknownId(unknown[0])
        keys = [*removed, *map(key_of, new.records.ids)]
        corpus.remove(np.array([slot_of[key] for key in keys if key in slot_of], np.int64))
        new.places += corpus.places[-1:].sum()
        corpus.append(new, threads)

    def current(self, is_settled: bool = False) -> Corpus:
        """The rows in memory, with every change that the file has had."""
        with self._lock:
            if self.path and (self._corpus is None or self._can_follow(self.path)):
                with database.transaction(self.path) as file:
                    self._catch_up(file)
            assert self._corpus is not None
            if is_settled or self._corpus.is_worn:
                self._corpus = self._corpus.settled()
            return self._corpus

    def _can_follow(self, path: Path) -> bool:
        """If the file is gone, or is of an earlier format, the rows in memory stand."""
        return os.path.exists(path) if self._version else database.is_database(path)

    def _catch_up(self, file: database.Database) -> None:
        version = file.version()
        if version == self._version:
            return
        about, corpus = file.about(), self._corpus
        self.model, self.rank = stored.model_of(file.path, about, self.model), about["rank"]
        removed = file.removed_since(self._version) if self._version else None
        self._version = None  # If what follows is interrupted, the next search reads every row.
        if corpus is None or removed is None:
            self._corpus = file.rows_after(0, about, self.model)
        else:
            last_place = int(corpus.places[-1:].sum())
            new = file.rows_after(last_place, about, self.model)
            # A row that came and went since the last look was never in memory.
            corpus.remove(corpus.places.searchsorted([p for p in removed if p <= last_place]))
            corpus.append(new, thread_count(None))
        self._version = version

    def save(self, path: PathLike) -> None:
        """Write the index. If it has no file yet, this one takes its changes from now on."""
        with self._lock:
            corpus = self.current(is_settled=True)
            is_own = self.path and Path(path).resolve() == self.path.resolve()
            if is_own and database.is_database(path):
                return  # Writing it again could only undo another process's change.
            version = database.create(path, corpus, stored.about(self.model, self.rank))
            if self.path is None:
                self.path, self._version = Path(path).absolute(), version


def _as_hits(corpus: Corpus, slots: Ints, scores: Floats) -> list[Hit]:
    records, kept = corpus.records, slots.tolist()
    columns = [list(map(column.__getitem__, kept)) for column in records.cells]
    rows = slots - corpus.gaps.searchsorted(slots)
    texts = map(records.texts.__getitem__, kept)
    found = zip(rows.tolist(), map(plain_value, columns[0]), texts, scores.tolist(), strict=True)
    hits = list(map(Hit._make, found))
    for hit, cells in zip(hits, zip(*columns, strict=True), strict=True):
        hit.header, hit.cells = corpus.header, cells
    return hits


def _own_slot(corpus: Corpus, id: Any, text: str) -> int:
    """The row with a query's id, if it holds the query's words; or the first with its text."""
    slot = corpus.slot_of_id.get(key_of(id))
    if slot is not None and set(text.split()) <= set(corpus.records.texts[slot].split()):
        return slot
    return corpus.slot_of_text.get(text, -1)
