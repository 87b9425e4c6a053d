"""An index: records that have been embedded once, to be searched many times."""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.model import storage
from npsim.model.builtin import BUILT_IN, built_in, is_built_in
from npsim.model.model import Model
from npsim.model.thresholds import check_threshold
from npsim.nn.arrays import Floats
from npsim.nn.inference import Embedded
from npsim.nn.ops import unit_forward
from npsim.retrieval.hybrid import Hybrid, WordIndex
from npsim.retrieval.nearest import Order, nearest, scores_every_pair, shortlisted
from npsim.retrieval.shortlist import COMPRESSED_ROWS, Shortlist, can_use_faiss
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import thread_count
from npsim.tables.table import plain_value
from npsim.tables.texts import Records, as_records

RANKINGS = ("both", "meaning", "words")
CANDIDATES_AT_ONCE = 2_000_000  # This bounds the memory that a large k needs.


class Hit(NamedTuple):
    row: int  # in the corpus, from 0
    id: Any  # the corpus's own id, or the row's number from 1
    text: str
    score: float


@dataclass(frozen=True)
class Search:
    """What a user asks of a search, apart from the queries."""

    k: int = 10
    threshold: Any = None  # This is a score, or "auto" for the model's yes/no threshold.
    rank: str | None = None  # None leaves it to the index.
    exact: bool = False

    def __post_init__(self) -> None:
        if self.k < 1:
            raise UsageError(f"k must be at least 1, not {self.k}.")
        if self.rank not in (None, *RANKINGS):
            raise UsageError(f"rank must be one of {', '.join(RANKINGS)}, not {self.rank!r}.")
        if self.threshold != "auto":
            object.__setattr__(self, "threshold", check_threshold(self.threshold or 0))

    def lowest_score(self, model: Model) -> float:
        return model.thresholds.match if self.threshold == "auto" else self.threshold


@dataclass(eq=False, repr=False)
class Index:
    """A corpus embedded by one model. Get one from `model.index`."""

    model: Model
    records: Records
    embedded: Embedded
    by_column: Floats | None = None  # With several columns of text, it has their `column_means`.
    shortlist: Shortlist | None = None
    rank: str = "both"  # A search goes by this, unless it is told otherwise.

    @classmethod
    def of(cls, records: Records, model: Model, threads: int | None = None) -> "Index":
        embedded = model.embed(records.texts, threads)
        by_column = column_means(records, model, threads) if len(records.columns) > 1 else None
        return cls(model, records, embedded, by_column)

    def __len__(self) -> int:
        return len(self.records)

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

    @functools.cached_property
    def words(self) -> WordIndex:
        """Counting words is quick, so an index's file does not hold them."""
        return WordIndex(self.records.columns)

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
    ) -> Any:
        """See `npsim.search`."""
        wish = Search(k, threshold, rank, exact)
        asked = self.records if queries is None and skip_self else as_records(queries)
        hits = list(self.hits(asked, wish, skip_self, thread_count(threads)))
        return hits[0] if isinstance(queries, str) else hits

    def hits(
        self, queries: Records, wish: Search, skip_self: bool, threads: int
    ) -> Iterator[list[Hit]]:
        """Each query's hits, found for a block of queries at a time."""
        ensemble = self.model.ensemble
        k = wish.k + 1 if skip_self else wish.k
        order = self.order(queries, dataclasses.replace(wish, k=k), threads)
        own_rows = np.full(len(queries), -1)
        if skip_self:
            own_rows[:] = list(map(self._own_row, queries.ids, queries.texts))
        per_query = min(shortlisted(ensemble, k) if order.shortlist else k, len(self))
        size = max(1, CANDIDATES_AT_ONCE // max(per_query, 1))
        for first in range(0, len(queries), size):
            asked = np.arange(first, min(first + size, len(queries)))
            rows = nearest(order, asked, k, threads).rows
            scores = self.model.calibrate(order.raw(asked, rows))
            found = (rows >= 0) & (rows != own_rows[asked, None])
            found &= found.cumsum(axis=1) <= wish.k
            kept = rows[found].tolist()
            ids = map(plain_value, map(self.ids.__getitem__, kept))
            texts = map(self.texts.__getitem__, kept)
            hits = map(Hit._make, zip(kept, ids, texts, scores[found].tolist(), strict=True))
            for count in found.sum(axis=1).tolist():
                yield list(itertools.islice(hits, count))

    def order(self, queries: Records, wish: Search, threads: int) -> Order:
        """How this index ranks its rows for some queries."""
        model, rank = self.model, wish.rank or self.rank
        asked = model.embed(queries.texts, threads)
        shortlist = None if wish.exact else self._shortlist_for(len(asked), wish.k, threads)
        floor = wish.lowest_score(model)
        passes = (lambda raw: model.calibrate(raw) >= floor) if floor else None
        plain = model.ensemble, asked, self.embedded, shortlist, passes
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

    def _own_row(self, id: Any, text: str) -> int:
        """The row with a query's id, if it holds the query's words; or the first with its text."""
        by_id, by_text = self._rows_by
        row = by_id.get(str(id))
        if row is not None and set(text.split()) <= set(self.texts[row].split()):
            return row
        return by_text.get(text, -1)

    @functools.cached_property
    def _rows_by(self) -> tuple[dict[str, int], dict[str, int]]:
        by_id = {str(id): row for row, id in enumerate(self.ids)}
        return by_id, {self.texts[row]: row for row in reversed(range(len(self)))}

    def _shortlist_for(self, queries: int, k: int, threads: int) -> Shortlist | None:
        """A shortlist gains nothing for a small job, or if it would list the whole corpus."""
        ensemble = self.model.ensemble
        if self.shortlist is None and scores_every_pair(ensemble, queries * len(self)):
            return None
        if shortlisted(ensemble, k) >= len(self):
            return None
        return self.shortlist or Shortlist.of(ensemble, self.embedded, queries, threads)

    def prepare(self, threads: int | None) -> None:
        """Build the shortlist now, if the corpus is large enough to gain from one."""
        ensemble = self.model.ensemble
        can_gain = len(self) >= COMPRESSED_ROWS and not scores_every_pair(ensemble, math.inf)
        if can_gain and self.shortlist is None:
            self.shortlist = Shortlist.of(ensemble, self.embedded, math.inf, thread_count(threads))

    def save(self, path: PathLike) -> None:
        ids = list(map(plain_value, self.ids))
        others = {name: list(map(plain_value, cells)) for name, cells in self.others.items()}
        rows = json.dumps([self.records.text_fields, ids, others], ensure_ascii=False, default=str)
        tensors = {"rows": storage.text_tensor(rows)}
        tensors |= {f"vectors.{k}": vectors for k, vectors in enumerate(self.embedded.vectors)}
        if self.by_column is not None:
            tensors["by_column"] = self.by_column
        if self.shortlist:
            tensors |= self.shortlist.tensors()
        record = {
            "model": self.model.fingerprint,
            "text_rules": self.model.vectors.tokenizer.rules,
            "built_in": is_built_in(self.model),
            "rank": self.rank,
        }
        storage.write(path, "index", record, tensors)


def column_means(records: Records, model: Model, threads: int | None) -> Floats:
    """Each column is encoded by itself, so that a title is not drowned by a long description."""
    vectors = (unit_forward(model.encode(column, threads))[0] for column in records.columns)
    return unit_forward(functools.reduce(np.add, vectors))[0]


def load_index(path: PathLike, model: Model | None) -> Index:
    """Without a model, take the built-in one that made the index."""
    with storage.read(path, "index") as (record, tensors):
        names = BUILT_IN if record.get("built_in", True) else ()  # An old index does not say.
        candidates = [model] if model else map(built_in, names)
        model = next((each for each in candidates if each.fingerprint == record["model"]), None)
        if model is None:
            raise NpsimError(
                f"{path} was made with another model. Use that model, or index the corpus again."
            )
        if record["text_rules"] != model.vectors.tokenizer.rules:
            # Queries must be read as the corpus was.
            vectors_then = model.vectors.with_rules(record["text_rules"])
            model = dataclasses.replace(model, vectors=vectors_then)
        fields, ids, others = json.loads(storage.tensor_text(tensors["rows"]))
        if any(len(column) != len(ids) for column in (*fields.values(), *others.values())):
            raise ValueError("its columns differ in length")
        records = Records(ids, fields, others)
        vectors = [tensors[f"vectors.{k}"] for k in range(len(model.members))]
        by_column, width = tensors.get("by_column"), model.ensemble.width
        fits = by_column is None or by_column.shape == (len(ids), width * len(vectors))
        if not fits or any(y.shape != (len(ids), width) for y in vectors):
            raise ValueError("its vectors do not fit its texts")
        has_shortlist = "shortlist" in tensors and can_use_faiss()
        shortlist = Shortlist.from_tensors(tensors, vectors) if has_shortlist else None
        embedded = Embedded(model.tokenize(records.texts), vectors)
        return Index(model, records, embedded, by_column, shortlist, record["rank"])
