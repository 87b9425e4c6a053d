"""A table as every reader gives it, whatever the file's format."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from npsim.errors import NpsimError
from npsim.text.inputs import as_text

SAMPLE_ROWS = 1000

Row = tuple[int, Sequence[Any]]  # A row is its line number in the file, from 1, and its cells.
RowSource = Callable[[], Iterator[Row]]  # Each call starts again from the top.


@dataclass(slots=True)
class Typed:
    """A cell with what its own format knows beyond the value, for a writer of that format."""

    value: Any
    number_format: Callable[[], str | None] | None = None  # Only a sheet's cell has one.
    arrow: Any = None  # A Parquet cell keeps its exact scalar.

    def __str__(self) -> str:
        return as_text(self.value)


def plain_value(cell: Any) -> Any:
    return cell.value if type(cell) is Typed else cell


def key_of(cell: Any) -> str:
    """Ids, and the values of a filter, are compared as text, whichever program wrote them.

    So 7, "7" and "7.0" are one. So are True and "TRUE", and a date and its midnight.
    """
    text = as_text(plain_value(cell)).strip().removesuffix(" 00:00:00")
    if text.endswith(".0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


def is_filled(row: Row) -> bool:
    return any(map(str.strip, map(as_text, row[1])))


@dataclass
class Table:
    name: str
    columns: list[str]
    has_header: bool
    source: RowSource  # It gives the rows below the header.
    unit: str = "line"
    schema: Any = None  # A Parquet file has one.
    frame: Any = None  # A data frame is kept, so that results can take its form.

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def rows(self) -> Iterator[Row]:
        """Each row, with exactly one cell per column."""
        width = len(self.columns)
        for number, cells in self.source():
            if len(cells) != width:
                if is_filled((number, cells[width:])):
                    raise NpsimError(
                        f"{self.place(number)}: {len(cells)} fields, but the table has {width}. "
                        "Put quotes around a text that holds the separator, or pass [[separator]]."
                    )
                cells = [*cells[:width], *[""] * (width - len(cells))]
            yield number, cells


def sample(rows: Iterator[Row]) -> list[tuple[int, list[str]]]:
    """The first filled rows, as short texts. They are for looking at, never for results."""
    top = itertools.islice(filter(is_filled, rows), SAMPLE_ROWS)
    return [(number, [as_text(cell).strip()[:200] for cell in cells]) for number, cells in top]
