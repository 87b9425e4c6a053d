"""`npsim.index`, `npsim.search` and `npsim.search_file`: from users' files to an `Index`."""

import logging
from collections.abc import Iterator
from typing import Any

from npsim.errors import NpsimError, UsageError
from npsim.jobs.index import Index, check_search, load_index, lowest_score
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
from npsim.tables.texts import TextSource, second_source

QUERY_BATCH = 5000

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
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Any:
    """The k best rows of a corpus for each query, as lists of `Hit`; one list for one string.

    `corpus` is texts, a file of them, an `Index` or a saved one. Rows that score below `threshold`
    are left out, so an empty list means no match; "auto" is the model's yes/no threshold.
    """
    check_search(k, threshold)
    return _open(corpus, model, Layout.of(layout), threads).search(
        queries, k, threshold, exact, threads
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
    exact: bool = False,
    threads: int | None = None,
    **layout: Any,
) -> Results:
    """`search` for a file of queries: each keeps its columns, on a row per hit or one empty row."""
    if output:
        table_format(output)
    if isinstance(queries, str) and queries == corpus == "-":
        raise UsageError("Only one of the queries and the corpus can be standard input.")
    check_search(k, threshold)
    source = second_source(queries, query_column, "query_column")
    opened = _open(corpus, model, Layout.of(layout), threads)
    floor = lowest_score(opened.model, threshold)
    if threshold:
        log.info(f"Rows that score below {floor:.3f} are no match.")
    added = ["rank", "match_id", "match", *(f"match_{name}" for name in opened.others), "score"]

    def rows() -> Iterator[list[Any]]:
        for batch in progress(chunks(source.table.rows(), QUERY_BATCH), "Searching"):
            if len(batch) == QUERY_BATCH and not exact:
                opened.prepare(threads)
            texts = list(map(source.text_of, batch))
            found = opened.hits(texts, k, floor, exact, thread_count(threads))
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
