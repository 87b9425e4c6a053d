"""Split lines of text into cells: settle the separator, and whether quotes mean anything."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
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
    quoted = separator not in ("\t", NO_SEPARATOR) or _quotes_hold(name, lines, separator, layout)
    dialect = _dialect(separator, quoted)
    # Where the header has a space after every separator, that space is a part of the separator.
    first_rows = itertools.islice(_rows(name, lines(), dialect | {"strict": False}, skip), 1)
    for _, cells in first_rows:
        is_spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        names = [(1, [cell.strip() for cell in cells])]
        dialect["skipinitialspace"] = is_spaced and signs_of(names, layout).is_header
    return lambda: _rows(name, lines(), dialect, skip)


def _find_separator(name: str, lines: list[str], layout: Layout, texts: int, plain: bool) -> str:
    """It is the one that gives the earliest header, or else splits most rows alike."""
    readings = {
        separator: sample(
            enumerate(csv.reader(lines, **_dialect(separator, separator != "\t", False)), 1)
        )
        for separator in SEPARATORS
    }
    # A mark that stands only inside numbers or before spaces may be a part of prose.
    outside_prose = re.sub(r"\d[,;]\d|[,;|] ", "", "".join(lines))
    doubtful = {separator for separator in ",;|" if separator not in outside_prose}
    header_lines = {}
    for separator, top in readings.items():
        at = header_row(top, layout) if top else None
        if at is not None and len(top[at][1]) > 1:
            may_be_prose = separator in doubtful or (plain and separator != "\t")
            names_needed = 2 if may_be_prose else 1
            fits = at == 0 or _is_even(top[at:], separator, 2)
            if fits and signs_of(top[at:], layout).header >= names_needed:
                header_lines[separator] = top[at][0]
    if header_lines:
        return min(header_lines, key=header_lines.__getitem__)
    first_line = [(1, [line.strip()]) for line in lines if line.strip()][:1]
    if texts == 1 and (plain or not first_line or signs_of(first_line, layout).is_header):
        return "none"
    even = [separator for separator, top in readings.items() if _is_even(top, separator, texts)]
    likely = [separator for separator in even if separator not in doubtful]
    if len(likely) > 1 and likely[0] != "\t":
        choices = " or ".join(map(repr, likely))
        raise NpsimError(f"{name}: its columns may be split at {choices}. Pass [[separator]].")
    return next(iter(likely or (even if texts == 2 else [])), "none")


def _is_even(top: Top, separator: str, texts: int) -> bool:
    """Most rows have the same number of cells. A tab is no part of prose, so any number will do.

    Single texts need no separator, so there every row must agree, but for a title above a gap.
    """
    widths = Counter(len(cells) for _, cells in top if len(cells) > 1)
    if separator == "\t":
        return 2 * widths.total() > len(top)
    agreeing = max(widths.values(), default=0)
    if texts == 2:
        return 2 * agreeing > len(top)
    has_title = len(top) > 1 and top[1][0] > top[0][0] + 1
    return agreeing >= max(1, len(top) - has_title)


def _dialect(separator: str, quoted: bool, strict: bool = True) -> dict[str, Any]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return {"delimiter": separator, "quoting": quoting, "strict": strict}


def _quotes_hold(name: str, lines: Lines, separator: str, layout: Layout) -> bool:
    """In most tab-separated files a quote is plain text, but Excel and pandas quote as in CSV.

    Quotes count if the whole file is valid with them, unless they would swallow rows.
    """
    try:
        cells = itertools.chain.from_iterable(csv.reader(lines(), **_dialect(separator, True)))
        swallowing = sum(separator in cell and "\n" in cell for cell in cells)
    except csv.Error:
        return False
    if not swallowing:
        return True
    if len({line.count("\t") for line in lines() if line.strip("\r\n")}) == 1:
        return False
    if layout.separator:
        return True
    raise NpsimError(
        f"{name}: quotes enclose what look like several rows. If they are one cell, pass "
        "[[separator=tab]]. Otherwise give each row all its tabs."
    )


def _rows(name: str, lines: Iterator[str], dialect: dict[str, Any], skip: int) -> Iterator[Row]:
    reader = csv.reader(itertools.islice(lines, skip, None), **dialect)
    number = 1 + skip
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1 + skip
    except csv.Error as error:
        raise NpsimError(
            f"{name}, line {number}: a quoted field is not closed properly ({error}). "
            'Inside quotes, write a quote as "". For a file of one column, pass [[separator=none]].'
        ) from error
