"""Texts with a category each, from a file, a data frame or rows."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from npsim.errors import NpsimError, UsageError
from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.pairs import table_of_rows
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Table, is_filled
from npsim.tables.texts import TextSource, cell_text
from npsim.text.unicode import CURRENT

log = logging.getLogger("npsim")


class Categorised(NamedTuple):
    name: str
    texts: list[str]
    categories: list[str]
    text_columns: list[str]
    places: list[str]  # Each is a row's line or number in its file.


def category_key(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are one category."""
    return " ".join(CURRENT.normalize(name).casefold().split())


def pairs_or_categories(
    source: Source, layout: Layout, usual: Sequence[str] = ()
) -> Source | Categorised:
    """A table of categories, read; or else a source of pairs, which is not read twice."""
    if not is_table(source) and layout.category_column is None:
        return source
    table = _table(source, layout)
    if Columns(table, layout).category(expected=bool(usual)) is None:
        return table
    return read_categorised(table, layout, usual)


def _table(source: Source, layout: Layout) -> Table:
    return read_table(source, layout, texts=2) if is_table(source) else table_of_rows(source)


def read_categorised(source: Source, layout: Layout, usual: Sequence[str] = ()) -> Categorised:
    """Rows that lack a text or a category are left out. `usual` is as in `TextSource`."""
    if layout.label_column is not None:
        raise UsageError("Give [[label_column]] for pairs or [[category_column]], not both.")
    table = _table(source, layout)
    column = Columns(table, layout).category(expected=True)
    if column is None:
        raise NpsimError(f"{table.name} has no column of categories. Pass [[category_column]].")
    reader = TextSource(table, layout, without=column, usual=usual)
    log.info(f"{table.name}: categories from {table.columns[column]}.")
    texts, written, numbers, lacking = [], [], [], 0
    for number, cells in filter(is_filled, table.rows()):
        text = reader.text_of((number, cells))
        category = cell_text(table, number, cells[column]).strip()
        if text.strip() and category:
            texts.append(text)
            written.append(category)
            numbers.append(number)
        else:
            lacking += 1
    if not texts:
        raise NpsimError(f"No row of {table.name} has both a text and a category.")
    if lacking:
        log.info(f"Rows that lack a text or a category, and are left out: {lacking:,}.")
    commonest = {category_key(name): name for name, _ in reversed(Counter(written).most_common())}
    return Categorised(
        table.name,
        texts,
        [commonest[category_key(name)] for name in written],
        [table.columns[k] for k in reader.text_columns],
        [f"{table.unit} {number}" for number in numbers],
    )
