"""`npsim.index`, `npsim.search` and `npsim.search_file`: from users' files to an `Index`."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from npsim.errors import NpsimError, UsageError
from npsim.jobs.index import Index, Search, load_index
from npsim.model import storage
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source, is_path
from npsim.runtime.progress import progress
from npsim.runtime.threads import thread_count
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import Records, TextSource, second_source

QUERY_BATCH = 5000

Batch = tuple[list[Sequence[Any]], Records]  # Some queries: their cells to write, and their texts.

log = logging.getLogger("npsim")


@writes("output")
def index(
    corpus: Source,
    model: Model | PathLike | None = None,
    *,
    output: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Index:
    """Embed a corpus once, to search it many times; or open an index that was saved."""
    built = _open(corpus, model, Layout.of(layout), threads)
    built.prepare(threads)
    if output:
        built.save(output)
    return built


def _open(
    corpus: Source, model: Model | PathLike | None, layout: Layout, threads: int | None
) -> Index:
    given = None if model is None else as_model(model)
    if isinstance(corpus, Index):
        if given and given is not corpus.model and given.fingerprint != corpus.model.fingerprint:
            raise NpsimError("This index was made with another model. Index the corpus again.")
        return corpus
    if is_path(corpus) and storage.is_stored(corpus):
        return load_index(corpus, given)
    return Index.of(TextSource(corpus, layout).records(), as_model(given), threads)


def search(
    queries: Source,
    corpus: Source,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    threshold: Any = None,
    rank: str | None = None,
    skip_self: bool = False,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Any:
    """The k best rows of a corpus for each query, as lists of `Hit`; one list for one string.

    `corpus` is texts, a file of them, an `Index` or a saved one. Rows that score below `threshold`
    are left out, so an empty list means no match; "auto" is the model's yes/no threshold.
    `rank` is "both", "meaning" or "words". With `skip_self` a query does not find its own row, and
    if `queries` is None, each row of the corpus is one.
    """
    Search(k, threshold, rank)  # A wrong setting is refused before the corpus is read.
    opened = _open(corpus, model, Layout.of(layout), threads)
    asked = None if queries is corpus and skip_self else queries
    return opened.search(asked, k, threshold, exact, threads, rank=rank, skip_self=skip_self)


@writes("output")
def search_file(
    queries: Source,
    corpus: Source,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    output: PathLike | None = None,
    escape: bool = True,
    query_column: Any = None,
    threshold: Any = None,
    rank: str | None = None,
    skip_self: bool = False,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """`search` for a file of queries: each keeps its columns, on a row per hit or one empty row."""
    if output:
        table_format(output)
    if isinstance(queries, str) and queries == corpus == "-":
        raise UsageError("Only one of the queries and the corpus can be standard input.")
    wish = Search(k, threshold, rank, exact)
    asks_itself = queries is None and skip_self
    source = None if asks_itself else second_source(queries, query_column, "query_column")
    opened = _open(corpus, model, Layout.of(layout), threads)
    if threshold:
        log.info(f"Rows that score below {wish.lowest_score(opened.model):.3f} are no match.")
    added = ["rank", "match_id", "match", *(f"match_{name}" for name in opened.others), "score"]

    def rows() -> Iterator[list[Any]]:
        batches = _batches(source) if source else _own_batches(opened.records)
        for batch, asked in progress(batches, "Searching"):
            if len(batch) == QUERY_BATCH and not exact:
                opened.prepare(threads)
            found = opened.hits(asked, wish, skip_self, thread_count(threads))
            for cells, hits in zip(batch, found, strict=True):
                for place, hit in enumerate(hits, 1):
                    others = [column[hit.row] for column in opened.others.values()]
                    match = [opened.ids[hit.row], hit.text, *others]
                    yield [*cells, place, *match, rounded(hit.score)]
                if not hits:
                    yield [*cells, *[None] * len(added)]

    if source:
        results = Results(with_added(source.table.columns, added), rows, source.table.schema)
    else:
        results = Results(
            with_added([], ["id", *opened.records.text_fields, *opened.others, *added]), rows
        )
    if output:
        results.write(output, escape)
    return results


def _batches(source: TextSource) -> Iterator[Batch]:
    for rows in chunks(enumerate(source.table.rows(), 1), QUERY_BATCH):
        column = source.id_column
        ids = [count if column is None else cells[column] for count, (_, cells) in rows]
        fields = source.fields_of([row for _, row in rows])
        yield [cells for _, (_, cells) in rows], Records(ids, fields, {})


def _own_batches(corpus: Records) -> Iterator[Batch]:
    for first in range(0, len(corpus), QUERY_BATCH):
        rows = slice(first, first + QUERY_BATCH)
        fields = {name: column[rows] for name, column in corpus.text_fields.items()}
        asked = Records(corpus.ids[rows], fields, {})
        others = (column[rows] for column in corpus.other_fields.values())
        yield list(zip(asked.ids, *asked.columns, *others, strict=True)), asked
