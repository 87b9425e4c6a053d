"""`npsim.search`, and the index that lets a corpus be embedded once."""

import dataclasses
import itertools
import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npsim import storage
from npsim.errors import NpsimError, UsageError
from npsim.files import PathLike, is_path
from npsim.model import Model, as_model
from npsim.nn.arrays import Texts
from npsim.nn.inference import Embedded
from npsim.nn.threads import thread_count
from npsim.progress import progress
from npsim.retrieval.nearest import nearest, scores_every_pair, shortlisted
from npsim.retrieval.shortlist import COMPRESSED_ROWS, Shortlist, can_use_faiss
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.table import plain_value
from npsim.tables.texts import TextSource, batched, second_source
from npsim.text.inputs import as_texts
from npsim.thresholds import check_threshold

QUERY_BATCH = 5000
CANDIDATES_AT_ONCE = 2_000_000  # This bounds the memory that a large k needs.

log = logging.getLogger("npsim")


class Hit(NamedTuple):
    row: int  # in the corpus, from 0
    id: Any  # the corpus's own id, or the row's number from 1
    text: str
    score: float


@dataclass(eq=False, repr=False)
class Index:
    """A corpus embedded by one model. Get one from `model.index`."""

    model: Model
    texts: list[str]
    ids: Sequence[Any]
    others: dict[str, list[Any]]  # the corpus's other columns, such as an FAQ's answers
    embedded: Embedded
    shortlist: Shortlist | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def search(
        self,
        queries: Any,
        k: int = 10,
        threshold: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Any:
        """See `npsim.search`."""
        floor = _floor(self.model, k, threshold)
        hits = list(self._hits(as_texts(queries), k, floor, exact, thread_count(threads)))
        return hits[0] if isinstance(queries, str) else hits

    def _hits(
        self, queries: list[str], k: int, floor: float, exact: bool, threads: int
    ) -> Iterator[list[Hit]]:
        """Each query's hits, found for a block of queries at a time."""
        ensemble = self.model.ensemble
        asked = self.model.embed(queries, threads)
        shortlist = None if exact else self._shortlist_for(len(asked), k, threads)
        per_query = min(shortlisted(ensemble, k) if shortlist else k, len(self))
        size = max(1, CANDIDATES_AT_ONCE // max(per_query, 1))
        for first in range(0, len(asked), size):
            block = asked.take(np.arange(first, min(first + size, len(asked))))
            rows, raw = nearest(ensemble, block, self.embedded, k, threads, shortlist)
            scores = self.model.calibrate(raw)
            found = (rows >= 0) & (scores >= floor)
            kept = rows[found].tolist()
            ids = [plain_value(self.ids[row]) for row in kept]
            texts = [self.texts[row] for row in kept]
            hits = map(Hit._make, zip(kept, ids, texts, scores[found].tolist(), strict=True))
            for count in found.sum(axis=1).tolist():
                yield list(itertools.islice(hits, count))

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
        gains = len(self) >= COMPRESSED_ROWS and not scores_every_pair(
            self.model.ensemble, math.inf
        )
        if gains and self.shortlist is None:
            self.shortlist = Shortlist.of(
                self.model.ensemble, self.embedded, math.inf, thread_count(threads)
            )

    def save(self, path: PathLike) -> None:
        ids = list(map(plain_value, self.ids))
        others = {name: list(map(plain_value, cells)) for name, cells in self.others.items()}
        rows = json.dumps([self.texts, ids, others], ensure_ascii=False, default=str)
        tensors = {"rows": storage.text_tensor(rows)}
        tensors |= {f"vectors.{k}": vectors for k, vectors in enumerate(self.embedded.vectors)}
        if self.shortlist:
            tensors |= self.shortlist.tensors()
        record = {"model": self.model.fingerprint, "text_rules": self.model.vectors.tokenizer.rules}
        storage.write(path, "index", record, tensors)


@writes("output")
def index(
    corpus: Any,
    model: Model | PathLike | None = None,
    *,
    output: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Index:
    """Embed a corpus once, to search it many times; or open an index that was saved."""
    built = _open(corpus, as_model(model), Layout.of(layout), threads)
    built.prepare(threads)
    if output:
        built.save(output)
    return built


def _open(corpus: Any, model: Model, layout: Layout, threads: int | None) -> Index:
    if isinstance(corpus, Index):
        if corpus.model is not model and corpus.model.fingerprint != model.fingerprint:
            raise NpsimError("This index was made with another model. Index the corpus again.")
        return corpus
    if is_path(corpus) and storage.is_stored(corpus):
        return _load(corpus, model, threads)
    source = TextSource(corpus, layout)
    texts, others = list(source.texts()), {}
    if spare := [
        k
        for k in range(len(source.table.columns))
        if k not in (*source.text_columns, source.id_column)
    ]:
        rows = [cells for _, cells in source.table.rows()]
        names = with_added([], [source.table.columns[k] for k in spare])
        others = {name: [cells[k] for cells in rows] for name, k in zip(names, spare, strict=True)}
    return Index(model, texts, source.ids(len(texts)), others, model.embed(texts, threads))


def _load(path: PathLike, model: Model, threads: int | None) -> Index:
    with storage.read(path, "index") as (record, tensors):
        if record["model"] != model.fingerprint:
            raise NpsimError(
                f"{path} was made with another model. Use that model, or index the corpus again."
            )
        if record["text_rules"] != model.vectors.tokenizer.rules:
            # Queries must be read as the corpus was.
            vectors_then = model.vectors.with_rules(record["text_rules"])
            model = dataclasses.replace(model, vectors=vectors_then)
        texts, ids, others = json.loads(storage.tensor_text(tensors["rows"]))
        vectors = [tensors[f"vectors.{k}"] for k in range(len(model.members))]
        if any(y.shape != (len(texts), model.ensemble.width) for y in vectors):
            raise ValueError("its vectors do not fit its texts")
        if any(len(column) != len(texts) for column in (ids, *others.values())):
            raise ValueError("its columns differ in length")
        tokenised = Texts.join(
            [model.tokenize(part) for part in batched(iter(texts), 20_000)] or [model.tokenize([])]
        )
        has_shortlist = "shortlist" in tensors and can_use_faiss()
        shortlist = Shortlist.from_tensors(tensors, vectors) if has_shortlist else None
        return Index(model, texts, ids, others, Embedded(tokenised, vectors), shortlist)


def _floor(model: Model, k: int, threshold: Any) -> float:
    if k < 1:
        raise UsageError(f"k must be at least 1, not {k}.")
    return model.thresholds.match if threshold == "auto" else check_threshold(threshold or 0)


def search(
    queries: Any,
    corpus: Any,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    threshold: Any = None,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Any:
    """The k best rows of a corpus for each query, as lists of `Hit`; one list for one string.

    `corpus` is texts, a file of them, an `Index` or a saved one. Rows that score below `threshold`
    are left out, so an empty list means no match; "auto" is the model's yes/no threshold.
    """
    model = as_model(model)
    _floor(model, k, threshold)
    return _open(corpus, model, Layout.of(layout), threads).search(
        queries, k, threshold, exact, threads
    )


@writes("output")
def search_file(
    queries: Any,
    corpus: Any,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    output: PathLike | None = None,
    escape: bool = True,
    query_column: Any = None,
    threshold: Any = None,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """`search` for a file of queries: each keeps its columns, on a row per hit or one empty row."""
    if output:
        table_format(output)
    if isinstance(queries, str) and queries == corpus == "-":
        raise UsageError("Only one of the queries and the corpus can be standard input.")
    model = as_model(model)
    floor = _floor(model, k, threshold)
    source = second_source(queries, query_column, "--query-column")
    opened = _open(corpus, model, Layout.of(layout), threads)
    if threshold:
        log.info(f"Rows that score below {floor:.3f} are no match.")
    added = ["rank", "match_id", "match", *(f"match_{name}" for name in opened.others), "score"]

    def rows() -> Iterator[list[Any]]:
        for batch in progress(batched(source.table.rows(), QUERY_BATCH), "Searching"):
            if len(batch) == QUERY_BATCH and not exact:
                opened.prepare(threads)
            texts = list(map(source.text_of, batch))
            found = opened._hits(texts, k, floor, exact, thread_count(threads))
            for (_, cells), hits in zip(batch, found, strict=True):
                for rank, hit in enumerate(hits, 1):
                    others = [column[hit.row] for column in opened.others.values()]
                    yield [*cells, rank, opened.ids[hit.row], hit.text, *others, rounded(hit.score)]
                if not hits:
                    yield [*cells, *[None] * len(added)]

    results = Results(with_added(source.table.columns, added), rows, source.table.schema)
    if output:
        results.write(output, escape)
    return results
