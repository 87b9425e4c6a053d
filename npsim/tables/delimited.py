"""Split lines of text into cells: settle the separator, and whether quotes mean anything."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from npsim.errors import NpsimError
from npsim.tables.contents import MAX_LINE
from npsim.tables.headers import Top, header_row, signs_of
from npsim.tables.layout import Layout
from npsim.tables.table import Row, RowSource, sample

SEPARATORS = "\t;|,"  # The rarest in prose comes first.
SAMPLE_LINES = 300
NO_SEPARATOR = "\ud800"  # No decoded line holds this.

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

Lines = Callable[[], Iterator[str]]


def delimited_rows(
    name: str, lines: Lines, layout: Layout, texts: int, plain: bool
) -> RowSource | None:
    """A source of rows. A `plain` file is one text a line, and gives None, unless it has a header.

    `texts` is the number of columns of text that the command needs.
    """
    hint = re.fullmatch(r'(?i)"?sep=(.)"?\r?\n?', next(lines(), ""))  # Excel's way to name it.
    skip = int(bool(hint))
    separator = layout.separator or (hint and hint[1])
    if not separator:
        top = [line[:10_000] for line in itertools.islice(lines(), SAMPLE_LINES)]
        separator = _find_separator(name, top, layout, texts, plain)
    if separator == "none":
        if plain:
            return None
        separator = NO_SEPARATOR
    quoted = separator not in ("\t", NO_SEPARATOR) or _quotes_hold(lines, separator)
    return lambda: _rows(name, lines(), separator, quoted, skip)


def _find_separator(name: str, lines: list[str], layout: Layout, texts: int, plain: bool) -> str:
    """It is the one that gives the earliest header, or else splits most rows alike."""
    readings = {
        separator: sample(enumerate(_reader(lines, separator, separator != "\t", False), 1))
        for separator in SEPARATORS
    }
    text = re.sub(r"\d[,;]\d|[,;] ", "", "".join(lines))
    in_prose = [separator for separator in ",;" if separator not in text]
    header_lines = {}
    for separator, top in readings.items():
        at = header_row(top, layout) if top else None
        if at is not None and len(top[at][1]) > 1:
            needed = 2 if plain or separator in in_prose else 1
            if signs_of(top[at:], layout).header >= needed:
                header_lines[separator] = top[at][0]
    if header_lines:
        return min(header_lines, key=header_lines.__getitem__)
    first_line = [(1, [line.strip()]) for line in lines if line.strip()][:1]
    if texts == 1 and (plain or not first_line or signs_of(first_line, layout).is_header):
        return "none"
    even = [separator for separator, top in readings.items() if _is_even(top, separator)]
    likely = [separator for separator in even if separator not in in_prose]
    if len(likely) > 1 and likely[0] != "\t":
        choices = " or ".join(map(repr, likely))
        raise NpsimError(f"{name}: its columns may be split at {choices}. Pass --separator.")
    return next(iter(likely or (even if texts == 2 else [])), "none")


def _is_even(top: Top, separator: str) -> bool:
    """Most rows have the same number of cells. A tab is no part of prose, so any number will do."""
    widths = Counter(separator == "\t" or len(cells) for _, cells in top if len(cells) > 1)
    return 2 * max(widths.values(), default=0) > len(top)


def _reader(lines: Iterable[str], separator: str, quoted: bool, strict: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict)


def _quotes_hold(lines: Lines, separator: str) -> bool:
    """In most tab-separated files a quote is plain text, but Excel and pandas quote as in CSV.

    Quotes count if the whole file is valid with them, unless they would join lines that are rows.
    """
    try:
        reader = _reader(lines(), separator, True)
        joins_lines = sum(1 for _ in reader) < reader.line_num
    except csv.Error:
        return False
    tabs = {line.count("\t") for line in lines() if line.strip("\r\n")} if joins_lines else {0}
    return len(tabs) > 1 or tabs == {0}


def _rows(
    name: str, lines: Iterator[str], separator: str, quoted: bool, skip: int
) -> Iterator[Row]:
    reader = _reader(itertools.islice(lines, skip, None), separator, quoted)
    number = 1 + skip
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1 + skip
    except csv.Error as error:
        raise NpsimError(
            f"{name}, line {number}: a quoted field is not closed properly ({error}). "
            'Inside quotes, write a quote as "". For a file of one column, pass --separator none.'
        ) from error
