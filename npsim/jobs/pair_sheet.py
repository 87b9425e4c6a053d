"""The sheet of pairs that `match --borderline` and `label` write, and that `--labels` reads."""

import logging
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rapidfuzz import fuzz

from npsim.errors import NpsimError, UsageError
from npsim.linking.linker import Labels
from npsim.runtime.files import Source
from npsim.tables.headers import kind_of
from npsim.tables.labels import parse_label
from npsim.tables.layout import Layout, squeezed
from npsim.tables.output import with_added
from npsim.tables.reader import is_table, read_table
from npsim.tables.records import RecordTable
from npsim.tables.table import Table, is_filled
from npsim.text.inputs import as_text
from npsim.text.terms import plain

Pair = tuple[int, int]  # A left row and a right row, from 0.

NEEDED = ("left_id", "right_id", "label")
UNSURE = ("", "?", "skip", "unsure", "maybe")
SAME_CELL = 80  # This is a ratio out of 100, which allows for a typo that was mended since.

log = logging.getLogger("npsim")


class Answer(NamedTuple):
    pair: Pair
    label: bool | None  # None stands for a pair that was skipped.
    place: str


class PairSheet:
    def __init__(self, left: RecordTable, right: RecordTable) -> None:
        self.sides = left, right
        # Columns of the same name stand side by side, to be easy to compare.
        cells = [(side, k) for side in (0, 1) for k in self.sides[side].data_columns]
        order = list(dict.fromkeys(squeezed(self.sides[side].names[k]) for side, k in cells))
        self.shown = sorted(cells, key=lambda at: order.index(squeezed(self._name(*at))))
        names = [f"{('left', 'right')[side]}_{self._name(side, k)}" for side, k in self.shown]
        self.cell_names = with_added(NEEDED, names)[len(NEEDED) :]
        self.columns = ["left_id", "right_id", *self.cell_names, "label"]

    def _name(self, side: int, column: int) -> str:
        return self.sides[side].names[column]

    def row(self, pair: Pair, label: bool | None = None) -> list[Any]:
        ids = [table.ids[row] for table, row in zip(self.sides, pair, strict=True)]
        cells = [self.sides[side].cells[pair[side]][k] for side, k in self.shown]
        return [*ids, *cells, {True: "yes", False: "no", None: None}[label]]

    def answers(self, source: Source) -> list[Answer]:
        """From a sheet, or from rows of (left row, right row, label)."""
        if is_table(source):
            return list(self._in_table(read_sheet(source)))
        return [self._in_memory(row, f"Label {k}") for k, row in enumerate(source, 1)]

    def _in_memory(self, row: Any, place: str) -> Answer:
        has_three = isinstance(row, Sequence) and len(row) == 3
        if not has_three or not all(
            isinstance(k, numbers.Integral) and 0 <= int(k) < len(table)
            for k, table in zip(row, self.sides, strict=False)
        ):
            raise UsageError(f"{place}: expected (left row, right row, label), with rows from 0.")
        return Answer((int(row[0]), int(row[1])), _label(row[2], place), place)

    def _in_table(self, table: Table) -> Iterator[Answer]:
        column_of = {squeezed(name): k for k, name in reversed(list(enumerate(table.columns)))}
        copy_of = {
            at: column_of.get(squeezed(name))
            for at, name in zip(self.shown, self.cell_names, strict=True)
        }
        left, right = (
            _RowFinder(
                own,
                column_of[squeezed(NEEDED[side])],
                [copy_of.get((side, k)) for k in range(len(own.names))],
            )
            for side, own in enumerate(self.sides)
        )
        for number, cells in filter(is_filled, table.rows()):
            place = table.place(number)
            pair = left.row(cells, place), right.row(cells, place)
            yield Answer(pair, _label(cells[column_of["label"]], place), place)


class _RowFinder:
    """It finds a table's row from a row of the sheet, and checks that it is still the same row."""

    def __init__(self, table: RecordTable, id_column: int, copies: list[int | None]) -> None:
        """`copies` has the sheet's column for each of the table's, if it has one."""
        self.table, self.id_column = table, id_column
        keys = [as_text(id).strip() for id in table.ids]
        # A spreadsheet drops leading zeros. That is harmless where it leaves the ids distinct.
        bare = {key.lstrip("0"): row for row, key in enumerate(keys)}
        self.rows = (bare if len(bare) == len(keys) else {}) | {
            key: row for row, key in enumerate(keys)
        }
        # The column with the most distinct words is checked. A spreadsheet may rewrite numbers.
        worded = {
            (k, copy): len({cell for cell in table.columns.cells[k] if kind_of(cell) == "text"})
            for k, copy in enumerate(copies)
            if copy is not None
        }
        self.checked = max(worded, key=worded.__getitem__) if any(worded.values()) else None

    def row(self, cells: Sequence[Any], place: str) -> int:
        name, id = self.table.table.name, as_text(cells[self.id_column]).strip()
        row = self.rows.get(id, self.rows.get(id.removeprefix("'")))  # A formula is written so.
        if row is None:
            raise NpsimError(f"{place}: no row of {name} has the id {id!r}.")
        if self.checked:
            own, copy = (
                as_text(self.table.cells[row][self.checked[0]]),
                as_text(cells[self.checked[1]]),
            )
            if own and kind_of(own) == "text" and fuzz.ratio(*plain([own, copy])) < SAME_CELL:
                raise NpsimError(
                    f"{place}: the row {id} of {name} is not the one that was labelled. Give the "
                    "same files in the same order; for new files, use a saved model."
                )
        return row


def read_sheet(source: Source) -> Table:
    layout = Layout(text_column=NEEDED[:2], header=True)
    table = read_table(source, layout, texts=2)
    if missing := [name for name in NEEDED if squeezed(name) not in map(squeezed, table.columns)]:
        raise NpsimError(
            f"{table.name} has no column {missing[0]}. A file of labels needs {', '.join(NEEDED)}."
        )
    return table


def labels_of(answers: list[Answer], is_one_table: bool) -> Labels:
    labels: Labels = {}
    for pair, label, place in answers:
        key = (min(pair), max(pair)) if is_one_table else pair
        if label is not None and labels.setdefault(key, label) != label:
            raise NpsimError(f"{place}: this pair has the opposite label further up.")
    return labels


def _label(cell: Any, place: str) -> bool | None:
    written = as_text(cell).strip()
    if written.lower() in UNSURE:
        return None
    if (value := parse_label(written)) not in (0, 1):
        raise NpsimError(f"{place}: the label {written[:40]!r} is not yes, no or blank.")
    return bool(value)
