"""Find a table's header: it may be absent, or stand below a title."""

import statistics
from collections.abc import Sequence

from npsim.data.labels import parse_label
from npsim.data.layout import Layout
from npsim.errors import NpsimError

TITLE_ROWS = 12


def find_header(name: str, top: Sequence[tuple[int, list[str]]], layout: Layout) -> int | None:
    """Which of a table's first rows, none of them empty, is the header."""
    if layout.header is False:
        return None
    rows = [cells for _, cells in top]
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = statistics.median_high(filled[len(filled) // 3 :])
    for at, cells in enumerate(rows[:TITLE_ROWS]):
        values = any(parse_label(cell) is not None and not layout.names(cell) for cell in cells)
        names = sum(map(layout.names, cells))
        plausible = (
            filled[at] >= min(2, usual)
            and _short(cells)
            and max(filled[:at], default=0) < max(filled[at], 2)
        )
        if not values and (names > 1 or (names and plausible)):
            return at
    at = next(
        k
        for k, count in enumerate(filled)
        if count >= usual or (count > 1 and count == usual - 1 and not rows[k][0])
    )
    if layout.header:
        return at
    cells, body = rows[at], rows[at + 1 :]
    if not body or not _short(cells) or any(parse_label(cell) is not None for cell in cells):
        return None

    columns = [[row[k] for row in body if k < len(row) and row[k]] for k in range(len(cells))]
    named = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell and column]
    if any(_share_of_values(column) > 0.9 for _, column in named):
        return at  # a word above a column of numbers
    longest = max((statistics.median(map(len, column)) for _, column in named), default=0)
    if longest > 2 * max(map(len, cells)) and not any(
        cell[-1:] in (".", "?", "!") for cell in cells
    ):
        raise NpsimError(
            f"{name}: cannot tell whether line {top[at][0]} ({', '.join(cells)}) names the "
            "columns. "
            "Pass --header or --no-header."
        )
    return None


def _short(cells: list[str]) -> bool:
    return all(len(cell.split()) <= 4 and len(cell) <= 40 for cell in cells)


def _share_of_values(column: list[str]) -> float:
    return sum(parse_label(cell) is not None for cell in column) / len(column)
