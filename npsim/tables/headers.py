"""Find where a table starts: below a title, with a header or without one."""

import re
import statistics
from typing import NamedTuple

from npsim.errors import NpsimError
from npsim.tables.labels import parse_label
from npsim.tables.layout import (
    CATEGORY_NAME,
    FIELD_NAME,
    ID_NAME,
    LABEL_NAME,
    PAIR_NAME,
    TEXT_NAME,
    Layout,
    squeezed,
)

TITLE_ROWS = 12
_CODE = re.compile(r"[!-~]*([\d@]|://)[!-~]*|[\d\W]+([T ][\d\W]+)?([AP]M|Z)?", re.ASCII)
_EVERYDAY = set("a b y no first second left right same match gold positive".split())
_MISSING = set("na nan none null unknown tbd".split())

Top = list[tuple[int, list[str]]]  # These are a table's first filled rows.


def kind_of(cell: str) -> str:
    """A `code` is an id, an address or a date."""
    if parse_label(cell) is not None:
        return "yes/no" if cell[0].isalpha() else "number"
    is_code = re.search(r"[\d@]|://", cell) and _CODE.fullmatch(cell)
    return "code" if is_code else "text"


class Signs(NamedTuple):
    """How many cells of a row speak for its being a header, and how many for its being data."""

    header: float
    data: int

    @property
    def is_header(self) -> bool:
        return self.header >= 1 and self.header > 2 * self.data


def signs_of(top: Top, layout: Layout) -> Signs:
    """Compare the first of some rows with those below it."""
    cells = top[0][1]
    numbered = list(filter(None, cells)) == [str(k) for k in range(sum(map(bool, cells)))]
    if layout.given_names & set(map(squeezed, cells)) or (numbered and "1" in cells):
        return Signs(2, 0)  # pandas numbers the columns that have no names.
    header, data = 0.0, 0
    for cell, below in zip(cells, _columns_below(top), strict=True):
        kinds = list(map(kind_of, below[:50]))
        values_below = bool(kinds) and kinds.count("text") <= len(kinds) // 10
        is_word = (cell[:1].isalpha() or _known_name(cell)) and squeezed(cell) not in _MISSING
        header += _known_name(cell)
        if values_below and is_word and kind_of(cell) not in kinds:
            header += 1
        elif cell and (values_below or cell in below or _is_sentence(cell)):
            data += 1
    return Signs(header, data)


def _known_name(cell: str) -> float:
    """1 for a name that npsim knows, or a half if that name is everyday text too."""
    word = squeezed(cell)
    is_everyday = word in _EVERYDAY or FIELD_NAME.fullmatch(word)
    if is_everyday or (" " in cell and (ID_NAME.fullmatch(cell) or word.endswith("label"))):
        return 0.5
    known = any(
        names.fullmatch(word) for names in (PAIR_NAME, TEXT_NAME, LABEL_NAME, CATEGORY_NAME)
    )
    return float(known or bool(ID_NAME.fullmatch(cell))) if cell[-1:] not in ".?!:" else 0


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or len(cell) > 40 or cell[-1] in ".?!。"


def _columns_below(top: Top) -> list[list[str]]:
    below = [cells for _, cells in top[1:]]
    return [[row[k] for row in below if any(row[k : k + 1])] for k in range(len(top[0][1]))]


def header_row(top: Top, layout: Layout) -> int | None:
    """The row that is clearly a header, and has nothing but a title above it."""
    filled = [sum(map(bool, cells)) for _, cells in top[:TITLE_ROWS]]
    wide = next((at for at, count in enumerate(filled) if count > 1), 0)
    for at in (wide, max(wide - 1, 0)):  # A header may name one column of several.
        if signs_of(top[at:], layout).is_header:
            return at
    # A title with a comma has several cells. An empty row and two clear names must set it apart.
    for at in range(1, len(filled)):
        above = [cell for _, cells in top[:at] for cell in cells]
        if any("\n" in cell or "\r" in cell or _known_name(cell) for cell in above):
            break
        is_set_apart = top[at][0] > top[at - 1][0] + 1 and (
            at == 1 or max(filled[:at]) < filled[at]
        )
        has_names = sum(map(_known_name, top[at][1])) >= 2
        if is_set_apart and has_names and signs_of(top[at:], layout).is_header:
            return at
    return None


def find_start(name: str, unit: str, top: Top, layout: Layout) -> tuple[int, bool]:
    """Which of the first rows starts the table, and whether it is the header."""
    if layout.header is False:
        return 0, False
    if (at := header_row(top, layout)) is not None:
        return at, True
    is_wide = [sum(map(bool, cells)) > 1 for _, cells in top]
    at = is_wide.index(True) if 2 * sum(is_wide) > len(top) else 0
    number, cells = top[at]
    # A row that has a place for every column, right above the others, may be a sparse row.
    if at and len(top[at - 1][1]) >= len(cells) and top[at - 1][0] == number - 1:
        if layout.header:
            return (at - 1 if signs_of(top[at:], layout).data else at), True
        raise NpsimError(
            f"{name}: cannot tell whether {unit} {number - 1} is a title, a header or data. "
            "Pass [[header=True]] or [[header=False]], or put an empty row below a title."
        )
    if not layout.header and _may_be_header(top[at:], layout):
        raise NpsimError(
            f"{name}: cannot tell whether {unit} {number} ({', '.join(cells)[:80]}) names the "
            "columns. Pass [[header=True]] or [[header=False]], or put an empty row below a title."
        )
    return at, bool(layout.header)


def _may_be_header(top: Top, layout: Layout) -> bool:
    """A row is data if it looks like the rows below it."""
    signs = signs_of(top, layout)
    if signs.data or signs.header >= 1:
        return signs.header >= signs.data
    cells = top[0][1]
    for below in filter(None, _columns_below(top)):
        much_shorter = 2 * max(map(len, cells)) < statistics.median(map(len, below))
        has_phrases = 2 * sum(" " in cell for cell in below) > len(below)
        if much_shorter or (has_phrases and " " not in "".join(cells)):
            return True
    return False
