"""Split lines of text into cells: settle the separator, and whether quotes mean anything."""

import csv
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from npsim.data.layout import Layout, Row
from npsim.errors import NpsimError

SEPARATORS = "\t;|,"  # the rarest in prose first, as that one wins a tie
SAMPLE_LINES = 300

csv.field_size_limit(max(csv.field_size_limit(), 2**27))

Lines = Callable[[], Iterator[str]]


def delimited_rows(
    name: str, lines: Lines, layout: Layout, plain: bool
) -> tuple[Callable[[], Iterator[Row]], bool]:
    """The rows, and whether they are a table. A `plain` file may instead hold one text a line."""
    top = list(itertools.islice(lines(), SAMPLE_LINES))
    hint = top[0].strip('\r\n"') if top else ""
    skip = int(len(hint) == 5 and hint.lower().startswith("sep="))  # Excel's way to name it
    separator = layout.separator or (hint[4] if skip else _separator(top, layout, plain))
    if separator is None:
        first = next((line.strip() for line in top if line.strip()), "")
        is_table = not plain or bool(layout.header or layout.text_column) or first.lower() == "text"
        if not plain and _quotes_hold(lines(), "\0"):
            return lambda: _rows(name, lines(), "\0", True, 0), True
        return lambda: ((n, [line.rstrip("\r\n")]) for n, line in enumerate(lines(), 1)), is_table
    quoted = separator != "\t" or _quotes_hold(lines(), separator)
    return lambda: _rows(name, lines(), separator, quoted, skip), True


def _separator(top: list[str], layout: Layout, plain: bool) -> str | None:
    """The one under which a row names its columns, or else most rows have the same width."""
    best, best_merit = None, (0, 0.0)
    for separator in SEPARATORS:
        readings = [
            _cells(top, separator, quoted) for quoted in (True, False)[: 1 + (separator == "\t")]
        ]
        for rows in filter(None, readings):
            width, count = Counter(len(row) for row in rows[len(rows) // 3 :]).most_common(1)[0]
            regular = sum(len(row) == width for row in rows) / len(rows)
            tabbed = sum(len(row) > 1 for row in rows) / len(rows) if separator == "\t" else 0
            names = max(
                _names(row, layout) for row in rows[: 1 if plain and separator != "\t" else 10]
            )
            if len(rows[0]) == 1 and layout.names(rows[0][0].strip()) and not names:
                continue  # one named column, whose texts hold this character
            if not names and (width == 1 or max(regular, tabbed) < 0.6 or (plain and tabbed < 0.9)):
                continue
            if (merit := (names, round(max(regular, tabbed), 1))) > best_merit:
                best, best_merit = separator, merit
    return best


def _names(row: list[str], layout: Layout) -> int:
    """How many usual column names a row has, if it could be a header of several columns."""
    could_be = len(row) > 1 and all(len(cell.split()) <= 3 for cell in row)
    return sum(layout.names(cell.strip()) for cell in row) if could_be else 0


def _cells(lines: list[str], separator: str, quoted: bool) -> list[list[str]]:
    try:
        return [
            row for row in _reader(lines, separator, quoted, strict=False) if "".join(row).strip()
        ]
    except csv.Error:
        return []


def _reader(lines: Iterable[str], separator: str, quoted: bool, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=quoting,
        strict=strict,
        skipinitialspace=separator == ",",
    )


def _quotes_hold(lines: Iterable[str], separator: str) -> bool:
    """In most tab-separated files a quote is plain text, but Excel and pandas quote as in CSV.

    Quotes count only if the whole file is valid with them and none swallows another row.
    """
    try:
        return not any(
            "\t" in cell and ("\n" in cell or "\r" in cell)
            for row in _reader(lines, separator, True)
            for cell in row
        )
    except csv.Error:
        return False


def _rows(
    name: str, lines: Iterator[str], separator: str, quoted: bool, skip: int
) -> Iterator[Row]:
    reader, start = _reader(itertools.islice(lines, skip, None), separator, quoted), 1 + skip
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1 + skip
    except csv.Error as error:
        raise NpsimError(
            f"{name}, line {start}: a quoted field is not closed properly ({error}). "
            'Inside quotes, write a quote as "".'
        ) from error
