"""Texts with a category each, from a file, a data frame or rows."""

import logging
from collections import Counter
from typing import NamedTuple

from npsim.errors import NpsimError, UsageError
from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.pairs import table_of_rows
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Table, is_filled
from npsim.tables.texts import TextSource, cell_text

log = logging.getLogger("npsim")


class Categorised(NamedTuple):
    name: str
    texts: list[str]
    categories: list[str]
    text_columns: list[str]
    places: list[str]  # Each is a row's line or number in its file.


def category_key(name: str) -> str:
    """Names that differ only in letter case or spacing are one category."""
    return " ".join(name.casefold().split())


def pairs_or_categories(source: Source, layout: Layout) -> Source | Categorised:
    """A table of categories, read; or else a source of pairs, which is not read twice."""
    if not is_table(source) and layout.category_column is None:
        return source
    table = _table(source, layout)
    return table if Columns(table, layout).category() is None else read_categorised(table, layout)


def _table(source: Source, layout: Layout) -> Table:
    return read_table(source, layout, texts=2) if is_table(source) else table_of_rows(source)


def read_categorised(source: Source, layout: Layout) -> Categorised:
    """Rows that lack a text or a category are left out."""
    if layout.label_column is not None:
        raise UsageError("Give [[label_column]] for pairs or [[category_column]], not both.")
    table = _table(source, layout)
    column = Columns(table, layout).category()
    if column is None:
        raise NpsimError(f"{table.name} has no column of categories. Pass [[category_column]].")
    reader = TextSource(table, layout, without=column)
    log.info(f"{table.name}: categories from {table.columns[column]}.")
    rows = [
        (reader.text_of(row), cell_text(table, row[0], row[1][column]).strip(), row[0])
        for row in filter(is_filled, table.rows())
    ]
    whole = [row for row in rows if row[0].strip() and row[1]]
    if not whole:
        raise NpsimError(f"No row of {table.name} has both a text and a category.")
    if len(whole) < len(rows):
        log.info(f"Leaving out {len(rows) - len(whole):,} rows that lack a text or a category.")
    texts, written, numbers = map(list, zip(*whole, strict=True))
    usual = {category_key(name): name for name, _ in reversed(Counter(written).most_common())}
    return Categorised(
        table.name,
        texts,
        [usual[category_key(name)] for name in written],
        [table.columns[k] for k in reader.text_columns],
        [f"{table.unit} {number}" for number in numbers],
    )
