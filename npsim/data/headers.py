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

    def evidence(at: int) -> int:
        cells, found = rows[at], layout.evidence(rows[at])
        if found < 4 and not (_short(cells) and filled[at] >= min(2, usual) and not _values(cells)):
            return 0
        # A title is narrower than the table. Above a single column, a gap must set it apart.
        apart = at == 1 and top[1][0] > top[0][0] + 1
        return found if at == 0 or apart or max(filled[:at]) < filled[at] or found >= 4 else 0

    at = max(range(min(len(rows), TITLE_ROWS)), key=evidence)
    if evidence(at) >= 2:
        return at
    at = next(k for k, count in enumerate(filled) if count >= min(2, usual))
    cells, body = rows[at], rows[at + 1 :]
    numbered = [cell for cell in cells if cell] == [str(k) for k in range(filled[at])]  # pandas
    if layout.header or (numbered and filled[at] > 1):
        return at
    if not body or not _short(cells) or any(parse_label(cell) is not None for cell in cells):
        return None

    columns = [[row[k] for row in body if k < len(row) and row[k]] for k in range(len(cells))]
    columns = [column for cell, column in zip(cells, columns, strict=True) if cell and column]
    if any(_share_of_values(column) > 0.9 for column in columns):
        return at  # a word above a column of numbers
    longest = max((statistics.median(map(len, column)) for column in columns), default=0)
    wordy = any(statistics.median(len(cell.split()) for cell in column) > 1 for column in columns)
    unlike = longest > 2 * max(map(len, cells)) or (wordy and " " not in "".join(cells))
    if unlike and not any(cell[-1:] in tuple(".?!。") for cell in cells):
        raise NpsimError(
            f"{name}: cannot tell whether line {top[at][0]} ({', '.join(cells)}) names the "
            "columns. Pass --header or --no-header."
        )
    return None


def _values(cells: list[str]) -> bool:
    return any(parse_label(cell) is not None and cell.lower() not in "yntf" for cell in cells)


def _short(cells: list[str]) -> bool:
    return all(len(cell.split()) <= 4 and len(cell) <= 40 for cell in cells)


def _share_of_values(column: list[str]) -> float:
    return sum(parse_label(cell) is not None for cell in column) / len(column)
