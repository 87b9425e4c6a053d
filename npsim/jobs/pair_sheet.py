"""The sheet of pairs that `match --borderline` and `label` write, and that `--labels` reads."""

import logging
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from npsim.errors import NpsimError, UsageError
from npsim.linking.linker import Labels
from npsim.runtime.files import Source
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
        *id_columns, label_column = (column_of[squeezed(name)] for name in NEEDED)
        rows_by_id = [{_key(id): row for row, id in enumerate(side.ids)} for side in self.sides]
        copied = [
            (side, k, column_of[squeezed(name)])
            for (side, k), name in zip(self.shown, self.cell_names, strict=True)
            if squeezed(name) in column_of
        ]
        for number, cells in filter(is_filled, table.rows()):
            place, rows = table.place(number), []
            for side, column in enumerate(id_columns):
                row = rows_by_id[side].get(_key(cells[column]))
                name, id = self.sides[side].table.name, as_text(cells[column])
                if row is None:
                    raise NpsimError(f"{place}: no row of {name} has the id {id!r}.")
                own = self.sides[side].cells[row]
                if _differ([(own[k], cells[at]) for each, k, at in copied if each == side]):
                    raise NpsimError(
                        f"{place}: the row {id} of {name} is not the one that was labelled. Give "
                        "the same files in the same order; for new files, use a saved model."
                    )
                rows.append(row)
            yield Answer((rows[0], rows[1]), _label(cells[label_column], place), place)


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


def _key(id: Any) -> str:
    """A formula is written with an apostrophe before it."""
    return as_text(id).strip().removeprefix("'")


def _differ(cells: list[tuple[Any, Any]]) -> bool:
    """Whether a row's cells and their copies differ in words. A spreadsheet may rewrite numbers."""
    own, copies = (plain([as_text(pair[side]) for pair in cells]) for side in (0, 1))
    worded = [(a, b) for a, b in zip(own, copies, strict=True) if any(map(str.isalpha, a))]
    return 2 * sum(a != b for a, b in worded) >= len(worded) > 0
