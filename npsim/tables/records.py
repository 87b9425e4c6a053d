"""Tables of which every column counts, as it does in matching records."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.output import with_added
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Row, Table
from npsim.tables.texts import Records, TextSource, column_texts, row_ids

_NUMBER_OF_A_THING = re.compile(r".*(no|nr|number)\W*", re.IGNORECASE)


@dataclass
class RecordTable:
    table: Table
    columns: Columns
    names: list[str]  # These are the columns' names, made distinct.
    id_column: int | None
    ids: Sequence[Any]
    rows: list[Row]

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def cells(self) -> list[Sequence[Any]]:
        return [cells for _, cells in self.rows]

    @property
    def data_columns(self) -> list[int]:
        """An id tells nothing of a record, but a phone number or a part number does."""
        is_telling = self.id_column is not None and _NUMBER_OF_A_THING.fullmatch(
            self.names[self.id_column]
        )
        others = [k for k in range(len(self.names)) if is_telling or k != self.id_column]
        return others or [0]

    def name_of(self, given: str | int) -> str:
        """A column's own name, from a number or a name as a user types it."""
        return self.names[self.columns.named(given)]

    def records(self, columns: Sequence[int]) -> Records:
        fields = {self.names[k]: column_texts(self.table, self.rows, k) for k in columns}
        return Records(self.ids, fields, {})


def read_records(source: Source, layout: Layout) -> RecordTable:
    """`source` is a path, a data frame, or a sequence of texts."""
    table = read_table(source, layout, 1) if is_table(source) else TextSource(source, layout).table
    columns = Columns(table, layout)
    rows, id_column = list(table.rows()), columns.id()
    ids = row_ids(table, rows, id_column, layout) or range(1, len(rows) + 1)
    return RecordTable(table, columns, with_added([], columns.names), id_column, ids, rows)
