"""`npsim.search`, and the index that lets a corpus be embedded once."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npsim import storage
from npsim.data.layout import Layout
from npsim.data.output import Results, check_table_output, rounded, with_added
from npsim.data.texts import TextSource, batched, second_source
from npsim.errors import NpsimError, UsageError
from npsim.files import PathLike, check_output, is_path
from npsim.model import Model, as_model
from npsim.nn.arrays import Texts
from npsim.nn.inference import Embedded
from npsim.nn.threads import thread_count
from npsim.progress import progress
from npsim.retrieval.nearest import nearest, scores_every_pair
from npsim.retrieval.shortlist import COMPRESSED_ROWS, Shortlist
from npsim.text.inputs import as_texts
from npsim.thresholds import check_threshold

QUERY_BATCH = 5000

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
        model, threads, floor = self.model, thread_count(threads), _floor(self.model, k, threshold)
        asked, shortlist = model.embed(as_texts(queries), threads), None
        pairs = len(asked) * len(self)
        if not exact and (self.shortlist or not scores_every_pair(model.ensemble, pairs)):
            shortlist = self.shortlist or Shortlist.of(
                model.ensemble, self.embedded, len(asked), threads
            )
        rows, raw = nearest(model.ensemble, asked, self.embedded, k, threads, shortlist)
        scores = model.calibrate(raw)
        found = (rows >= 0) & (scores >= floor)
        kept, ends = rows[found].tolist(), found.sum(axis=1).cumsum().tolist()
        fields = zip(
            kept,
            map(self.ids.__getitem__, kept),
            map(self.texts.__getitem__, kept),
            scores[found].tolist(),
            strict=True,
        )
        flat = list(map(Hit._make, fields))
        hits = [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return hits[0] if isinstance(queries, str) else hits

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
        rows = json.dumps(
            [self.texts, list(self.ids), self.others], ensure_ascii=False, default=str
        )
        tensors = {"rows": storage.text_tensor(rows)}
        tensors |= {f"vectors.{k}": vectors for k, vectors in enumerate(self.embedded.vectors)}
        if self.shortlist:
            tensors |= self.shortlist.tensors()
        storage.write(path, "index", {"model": self.model.fingerprint}, tensors)


def index(
    corpus: Any,
    model: Model | PathLike | None = None,
    *,
    output: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Index:
    """Embed a corpus once, to search it many times; or open an index that was saved."""
    if output:
        check_output(output, corpus, model)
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
        rows = [cells for _, cells in source.rows()]
        names = with_added([], [source.table.columns[k] for k in spare])
        others = {name: [cells[k] for cells in rows] for name, k in zip(names, spare, strict=True)}
    return Index(model, texts, source.ids(len(texts)), others, model.embed(texts, threads))


def _load(path: PathLike, model: Model, threads: int | None) -> Index:
    with storage.read(path, "index") as (record, tensors):
        if record["model"] != model.fingerprint:
            raise NpsimError(
                f"{path} was made with another model. Use that model, or index the corpus again."
            )
        texts, ids, others = json.loads(storage.tensor_text(tensors["rows"]))
        vectors = [tensors[f"vectors.{k}"] for k in range(len(model.members))]
        if any(y.shape != (len(texts), model.ensemble.width) for y in vectors):
            raise ValueError("its vectors do not fit its texts")
        tokenised = Texts.join(
            [model.tokenize(part) for part in batched(iter(texts), 20_000)] or [model.tokenize([])]
        )
        shortlist = Shortlist.from_tensors(tensors) if "shortlist" in tensors else None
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


def search_file(
    queries: Any,
    corpus: Any,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    output: PathLike | None = None,
    query_column: Any = None,
    threshold: Any = None,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """`search` for a file of queries: each keeps its columns, on a row per hit or one empty row."""
    if output:
        check_table_output(output, queries, corpus, model)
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
        for batch in progress(
            batched(zip(source.rows(), source.texts(), strict=True), QUERY_BATCH), "Searching"
        ):
            if len(batch) == QUERY_BATCH and not exact:
                opened.prepare(threads)
            found = opened.search([text for _, text in batch], k, threshold, exact, threads)
            for ((_, cells), _), hits in zip(batch, found, strict=True):
                for rank, hit in enumerate(hits, 1):
                    others = [column[hit.row] for column in opened.others.values()]
                    yield [*cells, rank, hit.id, hit.text, *others, rounded(hit.score)]
                if not hits:
                    yield [*cells, *[None] * len(added)]

    return Results(with_added(source.table.columns, added), rows).written(output)
