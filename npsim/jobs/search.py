"""`npsim.index`, `npsim.search` and `npsim.search_file`: from users' files to an `Index`."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from npsim.errors import NpsimError, UsageError
from npsim.indexing.corpus import Corpus
from npsim.indexing.hits import Search, keys_in
from npsim.indexing.index import Index
from npsim.indexing.stored import is_index
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source
from npsim.runtime.progress import progress
from npsim.runtime.threads import thread_count
from npsim.tables.arriving import Arriving, as_they_come, is_arriving
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import Records, TextSource, second_source

QUERY_BATCH = 5000

Batch = tuple[list[Sequence[Any]], Records]  # Some queries: their cells to write, and their texts.

log = logging.getLogger("npsim")


@writes("output")
def index(
    corpus: Source = None,
    model: Model | PathLike | None = None,
    *,
    output: PathLike | None = None,
    update: PathLike | None = None,
    remove: Any = (),
    threads: int | None = None,
    **layout: Any,
) -> Index:
    """Embed a corpus once, to search it many times; or open an index that was saved.

    With `update`, add the corpus's rows to that saved index, and `remove` some ids from it.
    """
    if update is None:
        if corpus is None or keys_in(remove):
            raise UsageError("Give a corpus to index, or a saved index to [[update]].")
        opened = _open(corpus, model, Layout.of(layout), threads)
        if output:
            opened.save(output)
    else:
        if output or (corpus is None and not keys_in(remove)):
            raise UsageError(
                "[[update]] takes rows to add or ids to [[remove]], and no [[output]]."
            )
        if is_index(corpus):
            raise UsageError(f"{corpus} is an index. Give the file of its rows.")
        opened = Index.open(update, None if model is None else as_model(model))
        opened.change([] if corpus is None else corpus, remove, Layout.of(layout), threads)
    opened.is_kept = True
    return opened


def _open(
    corpus: Source, model: Model | PathLike | None, layout: Layout, threads: int | None
) -> Index:
    given = None if model is None else as_model(model)
    if isinstance(corpus, Index):
        if given and given is not corpus.model and given.fingerprint != corpus.model.fingerprint:
            raise NpsimError("This index was made with another model. Index the corpus again.")
        return corpus
    if is_index(corpus):
        opened = Index.open(corpus, given)
        opened.current()
        return opened
    built = Corpus.of(TextSource(corpus, layout).records(), as_model(given), threads)
    return Index(built.model, built)


def search(
    queries: Source,
    corpus: Source,
    model: Model | PathLike | None = None,
    k: int = 10,
    *,
    threshold: Any = None,
    rank: str | None = None,
    skip_self: bool = False,
    where: Mapping[str, Any] | None = None,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Any:
    """The k best rows of a corpus for each query, as lists of `Hit`; one list for one string.

    `corpus` is texts, a file of them, an `Index` or a saved one. Rows that score below `threshold`
    are left out, so an empty list means no match; "auto" is the model's yes/no threshold.
    `rank` is "both", "meaning" or "words". With `skip_self` a query does not find its own row, and
    if `queries` is None, each row of the corpus is one. `where` maps a column to the value that a
    row must have there, or to a list of such values.
    """
    Search(k, threshold, rank, exact, where)  # A wrong setting is refused before any reading.
    opened = _open(corpus, model, Layout.of(layout), threads)
    asked = None if queries is corpus and skip_self else queries
    return opened.search(
        asked, k, threshold, exact, threads, rank=rank, skip_self=skip_self, where=where
    )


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
    where: Mapping[str, Any] | None = None,
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """`search` for a file of queries: each keeps its columns, on a row per hit or one empty row."""
    if output:
        table_format(output)
    if isinstance(queries, str) and queries == corpus == "-":
        raise UsageError("Only one of the queries and the corpus can be standard input.")
    wish = Search(k, threshold, rank, exact, where)
    read_queries = functools.partial(second_source, column=query_column, setting="query_column")
    is_live = isinstance(queries, str) and queries == "-" and not output and is_arriving()
    asks_itself = queries is None and skip_self
    source = None if asks_itself or is_live else read_queries(queries)
    opened = _open(corpus, model, Layout.of(layout), threads)
    header = opened.current().header
    for name, _ in wish.where:
        header.place_of(name)  # An unknown column is refused before any row is written.
    if is_live:
        opened.prepare(threads)
        source = Arriving().opened(read_queries)
    if threshold:
        log.info(f"Rows that score below {wish.lowest_score(opened.model):.3f} are no match.")
    added = ["rank", "match_id", "match", *(f"match_{name}" for name in header.others), "score"]
    others = slice(1 + len(header.text), len(header.names))

    def rows() -> Iterator[list[Any]]:
        cut = as_they_come if is_live else chunks
        batches = _batches(source, cut) if source else _own_batches(opened.records)
        for batch, asked in batches if is_live else progress(batches, "Searching"):
            opened.is_kept |= len(batch) == QUERY_BATCH
            found = opened.hits(asked, wish, skip_self, thread_count(threads))
            for cells, hits in zip(batch, found, strict=True):
                for place, hit in enumerate(hits, 1):
                    match = [hit.cells[0], hit.text, *hit.cells[others]]
                    yield [*cells, place, *match, rounded(hit.score)]
                if not hits:
                    yield [*cells, *[None] * len(added)]

    if source:
        results = Results(with_added(source.table.columns, added), rows, source.table)
    else:
        results = Results(with_added([], ["id", *header.text, *header.others, *added]), rows)
    if output:
        results.write(output, escape)
    return results


def _batches(source: TextSource, cut: Callable[[Any, int], Any]) -> Iterator[Batch]:
    for rows in cut(enumerate(source.table.rows(), 1), QUERY_BATCH):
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
