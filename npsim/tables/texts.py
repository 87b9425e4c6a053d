"""Files of single texts."""

import functools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from npsim.errors import NpsimError
from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.output import with_added
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Row, Table, is_filled, key_of, plain_value
from npsim.text.inputs import as_text, as_texts
from npsim.text.limits import MAX_CHARACTERS

log = logging.getLogger("npsim")


def cell_text(table: Table, number: int, cell: Any) -> str:
    if isinstance(plain_value(cell), list | dict):
        raise NpsimError(f"{table.place(number)}: expected a text, not a list or an object.")
    text = as_text(cell)
    if len(text) > MAX_CHARACTERS:
        raise NpsimError(
            f"{table.place(number)}: a text has {len(text):,} characters; the limit is "
            f"{MAX_CHARACTERS:,}."
        )
    return text


def column_texts(table: Table, rows: Sequence[Row], column: int) -> list[str]:
    cells = [cells[column] for _, cells in rows]
    if set(map(type, cells)) <= {str, int, float, type(None)}:  # Then one check serves them all.
        texts = [cell if type(cell) is str else as_text(cell) for cell in cells]
        if max(map(len, texts), default=0) <= MAX_CHARACTERS:
            return texts
    return [cell_text(table, number, cells[column]) for number, cells in rows]


@dataclass
class Records:
    """Rows in memory, as named fields. The jobs work on these, and know nothing of files."""

    ids: Sequence[Any]
    text_fields: dict[str, list[str]]
    other_fields: dict[str, list[Any]]  # These are only carried, as an FAQ's answers are.
    id_name: str | None = None  # This is the column that the ids came from.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def columns(self) -> list[list[str]]:
        return list(self.text_fields.values())

    @functools.cached_property
    def texts(self) -> list[str]:
        """Each record as one text."""
        if len(self.columns) == 1:
            return self.columns[0]
        return list(map(" ".join, zip(*self.columns, strict=True)))

    @property
    def cells(self) -> list[Sequence[Any]]:
        """Every column: the ids, the texts, and the others."""
        return [self.ids, *self.columns, *self.other_fields.values()]

    def take(self, rows: Any) -> Records:
        """A copy of the rows that an array names."""
        chosen = rows.tolist()

        def cut(fields: dict[str, list[Any]]) -> dict[str, list[Any]]:
            return {name: list(map(cells.__getitem__, chosen)) for name, cells in fields.items()}

        ids = list(map(self.ids.__getitem__, chosen))
        return Records(ids, cut(self.text_fields), cut(self.other_fields), self.id_name)

    def extend(self, new: Records) -> None:
        """`new` has these columns first, and may have more."""
        for name in new.other_fields:
            if name not in self.other_fields:
                self.other_fields[name] = [None] * len(self)
        if len(self.columns) > 1:
            self.texts.extend(new.texts)
        for column, more in zip(self.cells, new.cells, strict=True):
            cast(list[Any], column).extend(more)


def as_records(texts: Any) -> Records:
    """Texts in memory, numbered from 1."""
    strings = as_texts(texts)
    return Records(range(1, len(strings) + 1), {"text": strings}, {})


class TextSource:
    """A path, "-", a data frame or a sequence of texts, as a table with a column of text."""

    def __init__(
        self, source: Source, layout: Layout, without: int | None = None, usual: Sequence[str] = ()
    ) -> None:
        """The column `without` is no text. The `usual` ones are, if the table has them."""
        self.layout = layout
        self.given: list[str] | None = None
        self.id_column: int | None = None
        if is_table(source):
            self.table = read_table(source, layout, texts=1)
            columns = Columns(self.table, layout)
            if without is not None:
                columns.set_aside(without)
            is_usual = (
                usual and self.table.has_header and not layout.text_columns and columns.has(usual)
            )
            self.text_columns = list(map(columns.named, usual)) if is_usual else columns.texts(1)
            self.id_column = columns.id()
            if self.table.has_header or len(self.table.columns) > 1:
                names = " and ".join(columns.names[k] for k in self.text_columns)
                log.info(f"{self.table.name}: texts from {names}.")
        else:
            self.given = given = as_texts(source)
            self.text_columns = [0]
            self.table = Table(
                "the list of texts", ["text"], False, lambda: enumerate(zip(given), 1)
            )

    def texts(self) -> Iterator[str]:
        return map(self.text_of, self.table.rows()) if self.given is None else iter(self.given)

    def text_of(self, row: Row) -> str:
        number, cells = row
        if len(self.text_columns) == 1:
            return cell_text(self.table, number, cells[self.text_columns[0]])
        return cell_text(self.table, number, " ".join(as_text(cells[k]) for k in self.text_columns))

    def fields_of(self, rows: list[Row]) -> dict[str, list[str]]:
        """The columns of text of some rows, by their names."""
        table = self.table
        if len(self.text_columns) > 1:
            for row in rows:
                self.text_of(row)  # The limit on length holds for the joined text too.
        names = with_added([], [table.columns[k] for k in self.text_columns])
        return {
            name: column_texts(table, rows, k)
            for name, k in zip(names, self.text_columns, strict=True)
        }

    def records(self) -> Records:
        table = self.table
        if self.given is not None:
            return as_records(self.given)
        rows = list(table.rows())
        taken = (*self.text_columns, self.id_column)
        spare = [k for k in range(len(table.columns)) if k not in taken]
        spare_names = with_added([], [table.columns[k] for k in spare])
        other_fields = {
            name: [cells[k] for _, cells in rows]
            for name, k in zip(spare_names, spare, strict=True)
        }
        ids = row_ids(table, rows, self.id_column, self.layout)
        id_name = None
        if self.id_column is not None and ids[0] is rows[0][1][self.id_column]:
            id_name = table.columns[self.id_column]
        return Records(ids or range(1, len(rows) + 1), self.fields_of(rows), other_fields, id_name)

    def ids(self, count: int) -> Sequence[Any]:
        """Each row's id, or its number from 1."""
        return row_ids(self.table, self.table.rows(), self.id_column, self.layout) or range(
            1, count + 1
        )


def row_ids(table: Table, rows: Iterable[Row], column: int | None, layout: Layout) -> list[Any]:
    """Each row's id, if a column holds them. Beside ids that cannot be used, it is `row 1`."""
    if column is None:
        return []
    ids, seen, name = [], set(), table.columns[column]
    problem = ""
    for number, cells in rows:
        key = key_of(cells[column])
        if not problem and (not key or key in seen) and is_filled((number, cells)):
            problem = f"{table.place(number)}: the {name} {key!r} is empty or repeated"
        seen.add(key)
        ids.append(cells[column])
    if not problem:
        log.info(f"{table.name}: ids from {name}.")
        return ids
    if layout.id_column is not None:
        raise NpsimError(f"{problem}. Pass [[id_column=none]] to number the rows.")
    log.info(f"{problem}, so rows are named by their number, as in `row 1`.")
    return [f"row {k}" for k in range(1, len(ids) + 1)]


def second_source(source: Source, column: Any, setting: str) -> TextSource:
    """A command's second file, for which only the column can be named, by a setting of its own."""
    try:
        return TextSource(source, Layout(column))
    except NpsimError as error:
        message = error.args[0].replace("[[text_column]]", f"[[{setting}]]")
        if re.search(r"\[\[(sheet|encoding|separator|header)", message):
            message += " That is for the main file only: save this one as UTF-8 CSV with a header."
        raise NpsimError(message) from error
