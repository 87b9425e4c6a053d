"""Tables of which every column counts, as it does in matching records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.output import with_added
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Table
from npsim.tables.texts import Records, TextSource, cell_text, row_ids

_NUMBER_OF_A_THING = re.compile(r".*(no|nr|number)\W*", re.IGNORECASE)


@dataclass
class RecordTable:
    table: Table
    columns: Columns
    names: list[str]  # These are the columns' names, made distinct.
    id_column: int | None
    ids: Sequence[Any]
    cells: list[Sequence[Any]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def data_columns(self) -> list[int]:
        """An id tells nothing of a record, but a phone number or a part number does."""
        is_telling = self.id_column is not None and _NUMBER_OF_A_THING.fullmatch(
            self.names[self.id_column]
        )
        others = [k for k in range(len(self.names)) if is_telling or k != self.id_column]
        return others or [0]

    def records(self, columns: Sequence[int]) -> Records:
        rows = list(zip(self.lines, self.cells, strict=True))
        fields = {
            self.names[k]: [cell_text(self.table, line, cells[k]) for line, cells in rows]
            for k in columns
        }
        return Records(self.ids, fields, {})


def read_records(source: Source, layout: Layout) -> RecordTable:
    """`source` is a path, a data frame, or a sequence of texts."""
    table = read_table(source, layout, 1) if is_table(source) else TextSource(source, layout).table
    columns = Columns(table, layout)
    rows, id_column = list(table.rows()), columns.id()
    ids = row_ids(table, rows, id_column, layout) or range(1, len(rows) + 1)
    lines, cells = map(list, zip(*rows, strict=True))
    return RecordTable(table, columns, with_added([], columns.names), id_column, ids, cells, lines)
