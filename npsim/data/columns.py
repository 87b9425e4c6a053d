"""Settle which columns hold the texts, the labels and the ids, or name the option that would."""

import re
from collections.abc import Callable

from npsim.data.labels import parse_label
from npsim.data.layout import LABEL_NAME, PAIR_NAME, TEXT_NAME, Layout, is_id_name, squeezed
from npsim.data.tables import Table
from npsim.errors import NpsimError

_CODE = re.compile(r"\S*\d\S*|\S+@\S+|[\d\W]+([T ][\d\W]+)?([AP]M|Z)?")  # ids, addresses, dates


class Columns:
    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout = table, layout
        self.cells = [[cell for cell in column if cell] for column in table.sample()]
        if not any(self.cells):
            problem = "has a header but no rows" if table.has_header else "is empty"
            raise NpsimError(f"{table.name} {problem}.")
        self.filled = [k for k, column in enumerate(self.cells) if column]

    def texts(self, count: int) -> list[int]:
        """Two columns for pairs. For single texts one, or all that the user names."""
        option = " ".join(["--text-column NAME"] * count)
        if given := self.layout.text_columns:
            if count == 2 and len(given) != 2:
                raise NpsimError(f"Pairs need two columns of text: pass {option}.")
            return [self._named(name) for name in given]
        wordy = [k for k in self.filled if self._share(k, self._is_text) > 0.5]
        spare = [k for k in wordy if not self._matches(k, LABEL_NAME) and not self._is_id(k)]
        prose = [k for k in spare if self._is_prose(k)]
        paired = [k for k in self.filled if self._matches(k, PAIR_NAME)]
        named = [k for k in spare if self._matches(k, TEXT_NAME) or k in paired]
        exact = [k for k in self.filled if squeezed(self.table.columns[k]) == "text"]
        question = [k for k in named if squeezed(self.table.columns[k]).startswith("question")]
        answers = [k for k in named if squeezed(self.table.columns[k]).startswith("answer")]
        faq = question if count == 1 and len(named) == 2 and answers else []
        # With no better sign, a file of one column, or of two, holds nothing but the texts.
        last = [
            k
            for k in self.filled
            if not self._matches(k, LABEL_NAME) and (count == 1 or k in wordy)
        ]
        last = last if len(self.cells) == count else []
        varied = [
            k for k in spare if count == 2 or 2 * len(set(self.cells[k])) > len(self.cells[k])
        ]  # not a category
        sure = named if set(prose) <= set(named) or count == 2 else []
        for found in (paired if count == 2 else exact, faq, sure, prose, varied, last):
            if len(found) == count:
                return found
        needed = "the two columns" if count == 2 else "the column"
        raise self._ask(
            f"cannot tell {needed} of text", option if len(self.filled) > 1 else "--separator"
        )

    def label(self, texts: list[int]) -> int | None:
        """None if the table lists matching pairs only."""
        if self.layout.label_column == "none":
            return None
        if self.layout.label_column is not None:
            return self._named(self.layout.label_column)
        others = [k for k in range(len(self.cells)) if k not in texts]
        named = [k for k in others if self._matches(k, LABEL_NAME)]
        rest = [k for k in others if k in self.filled and not self._is_id(k)]
        numeric = [
            k for k in rest if self._share(k, lambda cell: parse_label(cell) is not None) > 0.5
        ]
        for found in (named, [k for k in named if k in numeric], numeric if not named else []):
            if len(found) == 1:
                return found[0]
        if not rest and not named:
            return None
        raise self._ask(
            "cannot tell the column of labels",
            "--label-column NAME (or `none`, if all pairs match)",
        )

    def id(self) -> int | None:
        """The column that the user names, or else the first that may be an id."""
        if self.layout.id_column == "none":
            return None
        if self.layout.id_column is not None:
            return self._named(self.layout.id_column)
        found = [k for k in self.filled if is_id_name(self.table.columns[k])]
        found.sort(key=lambda k: squeezed(self.table.columns[k]) != "id")
        return next((k for k in found if len(set(self.cells[k])) == len(self.cells[k])), None)

    def _named(self, name: str | int) -> int:
        columns = self.table.columns
        for spelling in (str, squeezed):
            found = [
                k for k, column in enumerate(columns) if spelling(column) == spelling(str(name))
            ]
            if len(found) == 1:
                return found[0]
        if str(name).isdecimal() and 1 <= int(name) <= len(columns):
            return int(name) - 1
        raise self._ask(f"no single column is called {name!r}", "one of those names, or its number")

    def _ask(self, problem: str, option: str) -> NpsimError:
        return NpsimError(
            f"{self.table.name}: {problem}. It has: {', '.join(self.table.columns)}. Pass {option}."
        )

    def _matches(self, k: int, names: re.Pattern[str]) -> bool:
        return bool(names.fullmatch(squeezed(self.table.columns[k])))

    def _share(self, k: int, test: Callable[[str], bool]) -> float:
        return sum(map(test, self.cells[k])) / len(self.cells[k])

    @staticmethod
    def _is_text(cell: str) -> bool:
        return parse_label(cell) is None and not (
            cell.isascii() and len(cell) < 80 and _CODE.fullmatch(cell)
        )

    def _is_prose(self, k: int) -> bool:
        """Several words (or a run of Chinese), where a category or a name has one or two."""
        return (
            self._share(
                k,
                lambda cell: (
                    len(cell.split()) > 2 or len(cell.encode(errors="replace")) > 2 * len(cell) > 8
                ),
            )
            > 0.5
        )

    def _is_id(self, k: int) -> bool:
        """By its name; or, with no name to go by, distinct codes or whole numbers that count up."""
        cells = self.cells[k]
        if is_id_name(self.table.columns[k]):
            return True
        if len(set(cells)) < len(cells):
            return False
        if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
            return len(cells) > 6 and cells == sorted(cells, key=int)
        return all(parse_label(cell) is None and not self._is_text(cell) for cell in cells)
