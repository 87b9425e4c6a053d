"""Labelled pairs of texts, from a file, a data frame or rows."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npsim.errors import NpsimError
from npsim.nn.arrays import Floats, interleaved
from npsim.tables.columns import Columns
from npsim.tables.labels import parse_label, settle_range
from npsim.tables.layout import Layout
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import Table, is_filled
from npsim.tables.texts import cell_text
from npsim.text.inputs import as_text

SAME = 0.7  # a graded label from here up, on the scale of 0 to 1, counts as a yes

log = logging.getLogger("npsim")


@dataclass(frozen=True)
class Pairs:
    name: str
    a: list[str]
    b: list[str]
    values: Floats  # (P,) the labels as they were written
    range: tuple[float, float]
    kind: str  # "graded", "binary", or "matching" where every pair is a yes
    groups: Any = None  # (P,) each pair's category, where a benchmark is scored by category
    range_is_known: bool = False  # It was given, and not taken from the labels themselves.

    def __len__(self) -> int:
        return len(self.a)

    @property
    def labels(self) -> Floats:
        """Rescaled to 0..1."""
        low, high = self.range
        return ((self.values - low) / (high - low or 1)).astype(np.float32)

    @property
    def same(self) -> NDArray[np.bool_]:
        return self.labels >= SAME

    def take(self, rows: Any) -> Pairs:
        rows = np.arange(len(self))[rows]
        a, b = [self.a[k] for k in rows], [self.b[k] for k in rows]
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(self, a=a, b=b, values=self.values[rows], groups=groups)

    def texts(self) -> list[str]:
        """The two texts of each pair in turn."""
        return interleaved(self.a, self.b)

    def describe(self) -> str:
        labels = {
            "graded": "labels {:g} to {:g}",
            "binary": "yes/no labels ({:g} and {:g})",
            "matching": "all matching",
        }
        return f"{len(self):,} pairs, {labels[self.kind].format(*self.range)}"


def pair_table(
    source: Any, layout: Layout, labelled: bool = True
) -> tuple[Table, int, int, int | None]:
    """The table, and its columns of first texts, second texts and labels."""
    if not is_table(source):
        table = table_of_rows(source)
        return table, 0, 1, 2 if len(table.columns) == 3 else None
    table = read_table(source, layout, texts=2)
    columns = Columns(table, layout)
    names = columns.names
    if labelled and columns.category() is not None:
        raise NpsimError(
            f"{table.name} holds categories, and pairs are needed here. To read it as pairs, "
            "pass [[text_column]] for each of two columns."
        )
    first, second = columns.texts(2)
    label = columns.label([first, second]) if labelled else None
    taken = "" if label is None else f", labels from {names[label]}"
    log.info(f"{table.name}: texts from {names[first]} and {names[second]}{taken}.")
    return table, first, second, label


def read_pairs(source: Any, layout: Layout, label_range: Any = None) -> Pairs:
    """`source` is a path, a data frame, or rows of (a, b, label) or (a, b)."""
    if isinstance(source, Pairs):
        return source
    table, first, second, label = pair_table(source, layout)
    a, b, values, numbers = [], [], [], []
    for number, cells in filter(is_filled, table.rows()):
        value = 1.0 if label is None else parse_label(cells[label])
        if value is None:
            written = as_text(cells[label or 0]).strip()
            problem = (
                f"the label {written[:40]!r} is not a number, yes or no"
                if written
                else "the label is missing"
            )
            raise NpsimError(f"{table.place(number)}: {problem}.")
        a.append(cell_text(table, number, cells[first]))
        b.append(cell_text(table, number, cells[second]))
        values.append(value)
        numbers.append(number)
    if not a:
        raise NpsimError(f"There are no pairs in {table.name}.")

    if blank := [
        n for n, *texts in zip(numbers, a, b, strict=True) if not all(map(str.strip, texts))
    ]:
        log.info(
            f"{table.place(blank[0])}: a text is blank, so the pair scores 0 ({len(blank):,} in "
            "all)."
        )

    labels = np.array(values)
    if label is None or (label_range is None and (labels == 1).all()):
        return Pairs(table.name, a, b, labels, (0.0, 1.0), "matching")
    low, high = settle_range(labels, label_range, lambda k: table.place(numbers[k]))
    binary = low < high and np.isin(labels, (low, high)).all()
    kind = "binary" if binary else "graded"
    return Pairs(table.name, a, b, labels, (low, high), kind, None, label_range is not None)


def table_of_rows(source: Any) -> Table:
    rows = list(source) if isinstance(source, Iterable) else [source]
    rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]
    for number, row in enumerate(rows, 1):
        if (
            isinstance(row, str)
            or not isinstance(row, Sequence)
            or len(row) not in (2, 3)
            or len(row) != len(rows[0])
        ):
            raise NpsimError(
                f"Row {number}: expected (text, text, label) or (text, text), the same in every "
                "row."
            )
    columns = ["text_a", "text_b", "label"][: len(rows[0]) if rows else 3]
    return Table("the data", columns, False, lambda: enumerate(rows, 1), "row")
