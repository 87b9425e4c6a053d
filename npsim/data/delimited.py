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
    name: str, lines: Lines, layout: Layout, texts: int, plain: bool
) -> tuple[Callable[[], Iterator[Row]], bool]:
    """The rows, and whether they are a table. A `plain` file may instead hold one text a line."""
    top = list(itertools.islice(lines(), SAMPLE_LINES))
    hint = top[0].strip('\r\n"') if top else ""
    skip = int(len(hint) == 5 and hint.lower().startswith("sep="))  # Excel's way to name it
    separator = layout.separator or (hint[4] if skip else _separator(top, layout, texts, plain))
    if separator is None:
        first = next((line.strip() for line in top if line.strip()), "")
        is_table = not plain or bool(layout.header or layout.text_column) or first.lower() == "text"
        if not plain and _quotes_hold(lines(), "\0"):
            return lambda: _rows(name, lines(), "\0", True, 0), True
        return lambda: ((n, [line.rstrip("\r\n")]) for n, line in enumerate(lines(), 1)), is_table
    quoted = separator != "\t" or _quotes_hold(lines(), separator)
    return lambda: _rows(name, lines(), separator, quoted, skip), True


def _separator(top: list[str], layout: Layout, texts: int, plain: bool) -> str | None:
    """The one under which a row names its columns, or else most rows have the same width."""
    best, best_merit = None, (0, 0.0)
    for separator in SEPARATORS:
        # In prose a space follows. One column of prose may have a comma in every line.
        prose = (
            texts == 1
            and separator != "\t"
            and all(line.count(separator) == line.count(f"{separator} ") for line in top)
        )
        for quoted in (True, False) if separator == "\t" else (True,):
            if not (rows := _cells(top, separator, quoted)):
                continue
            width = Counter(map(len, rows[len(rows) // 3 :])).most_common(1)[0][0]
            regular = sum(
                len(row) == width or (separator == "\t" and len(row) > 1) for row in rows
            ) / len(rows)
            names = max(_names(row, layout) for row in rows[:10])
            if names >= (4 if prose or plain else 2) or (names >= 2 and not prose and width > 1):
                merit = names, regular
            elif width == 1 or prose or (len(rows[0]) == 1 and layout.evidence(rows[0]) >= 2):
                continue
            elif regular >= (0.95 if plain else 0.6) and (
                not plain or separator == "\t" or len(rows) > 2
            ):
                merit = 0, round(regular, 1)
            else:
                continue
            if merit > best_merit:
                best, best_merit = separator, merit
    return best


def _names(row: list[str], layout: Layout) -> int:
    """The evidence that a row is a header of several columns."""
    could_be = len(row) > 1 and all(len(cell.split()) <= 4 for cell in row)
    return layout.evidence(row) if could_be else 0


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
