"""Settle which columns hold the texts, the labels and the ids, or name the option that would."""

import functools
import re
import statistics
from collections.abc import Callable

from npsim.data.labels import parse_label
from npsim.data.layout import (
    LABEL_NAME,
    PAIR_NAME,
    SECOND_NAME,
    TEXT_NAME,
    Layout,
    is_id_name,
    squeezed,
)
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
        rules = self._by_usual_name, self._by_likely_name, self._by_length, self._by_no_choice
        for rule in rules:
            if len(found := rule(count)) == count:
                # In matching pairs the query comes first, wherever it stands.
                return sorted(found, key=lambda k: self._matches(k, SECOND_NAME))
        needed = "the two columns" if count == 2 else "the column"
        raise self._ask(
            f"cannot tell {needed} of text", option if len(self.filled) > 1 else "--separator"
        )

    def _by_usual_name(self, count: int) -> list[int]:
        if count == 2:
            return [k for k in self._wordy if self._matches(k, PAIR_NAME)]
        called = {squeezed(self.table.columns[k]).removesuffix("s"): k for k in self.filled}
        if "text" in called:
            return [called["text"]]
        return [called["question"]] if {"question", "answer"} <= called.keys() else []

    def _by_likely_name(self, count: int) -> list[int]:
        """A single text is not taken on such a name alone if another column is far longer."""
        varied, length = self._varied(count), self._lengths
        named = [k for k in varied if self._matches(k, TEXT_NAME) or self._matches(k, PAIR_NAME)]
        if count == len(named) == 1 and 2 * length[named[0]] <= max(
            map(length.__getitem__, varied)
        ):
            return []
        return named

    def _by_length(self, count: int) -> list[int]:
        """The longest, unless another column is too near in length to rule out."""
        varied, length = self._varied(count), self._lengths
        longest = sorted(sorted(length, key=length.__getitem__)[-count:])
        if any(2 * length[k] > min(length[j] for j in longest) for k in varied if k not in longest):
            return []
        return [k for k in longest if k in varied or length[k] > 15]

    def _by_no_choice(self, count: int) -> list[int]:
        only = len(self.cells) == count and (count == 1 or self._wordy == self.filled)
        return self.filled if only else []

    @functools.cached_property
    def _wordy(self) -> list[int]:
        return [k for k in self.filled if self._share(k, self._is_text) > 0.5]

    @functools.cached_property
    def _lengths(self) -> dict[int, float]:
        """The median length of each column that may hold the texts."""
        spare = [k for k in self._wordy if not self._matches(k, LABEL_NAME) and not self._is_id(k)]
        return {k: statistics.median(map(len, self.cells[k])) for k in spare}

    def _varied(self, count: int) -> list[int]:
        """A column that repeats itself is a category, unless it is one side of a pair."""
        cells = self.cells
        return [k for k in self._lengths if count == 2 or 2 * len(set(cells[k])) > len(cells[k])]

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
        # Beside questions and answers, a spare column of numbers is seldom a label.
        answers = any(re.match("answer|faq", squeezed(self.table.columns[k])) for k in texts)
        for found in (
            named,
            [k for k in named if k in numeric],
            [] if named or answers else numeric,
        ):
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

    def _is_id(self, k: int) -> bool:
        """By its name; or, with none to go by, distinct codes or large or rising numbers."""
        cells = self.cells[k]
        if is_id_name(self.table.columns[k]):
            return True
        if len(set(cells)) < len(cells):
            return False
        if all(cell.isdecimal() and len(cell) < 20 for cell in cells):
            return min(map(int, cells)) > 100 or (
                len(cells) > 6 and cells == sorted(cells, key=int)
            )
        return all(parse_label(cell) is None and not self._is_text(cell) for cell in cells)
