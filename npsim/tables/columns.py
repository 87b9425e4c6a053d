"""Settle which columns hold the texts, the labels and the ids, or name the option that would."""

import re
from collections.abc import Sequence

from npsim.errors import NpsimError
from npsim.tables.headers import kind_of
from npsim.tables.layout import (
    CATEGORY_NAME,
    ID_NAME,
    LABEL_NAME,
    PAIR_NAME,
    SECOND_NAME,
    TEXT_NAME,
    Layout,
    squeezed,
)
from npsim.tables.table import Table, sample


class Columns:
    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout = table, layout
        self.is_for_categories = False
        self.names = [name.strip() or f"column{k}" for k, name in enumerate(table.columns, 1)]
        rows = [cells for _, cells in sample(table.rows())]
        if not rows:
            problem = "has a header but no rows" if table.has_header else "is empty"
            raise NpsimError(f"{table.name} {problem}.")
        self.cells = [list(filter(None, column)) for column in zip(*rows, strict=True)]
        self.filled = [k for k, column in enumerate(self.cells) if column]

    def set_aside(self, column: int) -> None:
        """This column holds the categories, so it is not one of the texts."""
        self.filled = [k for k in self.filled if k != column]
        self.is_for_categories = True

    def has(self, names: Sequence[str]) -> bool:
        return set(map(squeezed, names)) <= set(map(squeezed, self.names))

    def texts(self, count: int) -> list[int]:
        """Two columns for pairs. For single texts one, or all that the user names."""
        option = "[[text_column]]" if count == 1 else "[[text_column]] for each"
        if given := self.layout.text_columns:
            if count == 2 and len(given) != 2:
                raise NpsimError(f"Pairs need two columns of text: pass {option}.")
            return [self.named(name) for name in given]
        for found in self._candidates(count):
            if len(found) == count:  # In matching pairs the query comes first, wherever it stands.
                return sorted(found, key=lambda k: k in self._called(SECOND_NAME))
        needed = "the two columns" if count == 2 else "the column"
        advice = option if len(self.filled) > 1 else f"{option} or [[separator]]"
        if count == 2 or self.is_for_categories:
            advice += "; to learn categories, pass [[category_column]] too"
        raise self._ask(f"cannot tell {needed} of text", advice)

    def _candidates(self, count: int) -> list[list[int]]:
        """Sets of columns, the likeliest first. Content counts only where names say too little."""
        wordy = [k for k in self.filled if self._mostly(k, "text")]
        named = self._called(TEXT_NAME) | self._called(PAIR_NAME)
        if count == 1 and (exact := self._called("texts?")):
            return [[k for k in exact if k in self.filled]]
        if count == 1 and len(self.filled) == 1 and named <= {*self.filled}:
            return [self.filled]
        surest = self._called(PAIR_NAME)
        if count == 1:
            surest = self._called("questions?") if self._called("answers?") else set()
        if count == 1 and len(named) == 1 and not surest:
            # Beside `subject`, a longer `problem description` may be the real text.
            shortest = min(map(self._length, named & {*wordy}), default=0)
            named |= {k for k in wordy if self._hints_at_text(k) and self._length(k) > shortest}
        if len(named) >= count:
            by_name = [[k for k in wordy if k in names] for names in (surest, named)]
            if count == 1 or by_name[1]:
                return by_name
        spare = [k for k in wordy if k not in self._called(LABEL_NAME) and not self._is_id(k)]
        spare.sort(key=lambda k: (k not in named, -self._length(k)))
        longest, rest = spare[:count], spare[count:]
        unnamed = [self._length(k) for k in longest if k not in named]
        is_clear = all(2 * self._length(k) <= length for k in rest for length in unnamed)
        return [sorted(longest)] if is_clear else []

    def label(self, texts: list[int]) -> int | None:
        """None if the table lists matching pairs only."""
        if self.layout.label_column is not None:
            given = self.layout.label_column
            return None if given == "none" else self.named(given)
        named = sorted(self._called(LABEL_NAME) - {*texts})
        taken = {*texts} | self._called(CATEGORY_NAME)
        rest = [k for k in self.filled if k not in taken and not self._is_id(k)]
        numeric = [k for k in rest if self._mostly(k, "number", "yes/no")]
        choices = [named, [k for k in named if k in numeric]]
        # Beside questions and answers, a spare column of numbers is seldom a label.
        if not named and not self._called("(answer|faq).*") & {*texts}:
            choices.append(numeric)
        for found in choices:
            if len(found) == 1:
                return found[0]
        if rest or named:
            option = "[[label_column]] (or `none`, if all pairs match)"
            raise self._ask("cannot tell the column of labels", option)
        return None

    def category(self, expected: bool = False) -> int | None:
        """None if there is none, or if the table holds pairs and categories are not `expected`."""
        if self.layout.category_column is not None:
            return self.named(self.layout.category_column)
        named = sorted(self._called(CATEGORY_NAME))
        is_told_of_pairs = len(self.layout.text_columns) == 2 and not expected
        if not named or is_told_of_pairs or self.layout.label_column or self._is_named_as_pairs():
            return None
        if len(named) > 1:
            raise self._ask("cannot tell the column of categories", "[[category_column]]")
        return named[0]

    def _is_named_as_pairs(self) -> bool:
        seconds = self._called(SECOND_NAME)
        firsts = (self._called(PAIR_NAME) | self._called(TEXT_NAME)) - seconds
        return bool(firsts and seconds)

    def id(self) -> int | None:
        """The column that the user names, or else the likeliest one by its name."""
        if self.layout.id_column is not None:
            return None if self.layout.id_column == "none" else self.named(self.layout.id_column)
        found = [k for k in self.filled if ID_NAME.fullmatch(self.names[k])]
        found.sort(key=lambda k: (self._repeats(k), squeezed(self.names[k]) != "id"))
        return found[0] if found else None

    def named(self, name: str | int) -> int:
        for spelling in (str, squeezed):
            wanted = spelling(str(name))
            found = [k for k, column in enumerate(self.names) if spelling(column) == wanted]
            if len(found) == 1:
                return found[0]
        if str(name).isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise self._ask(f"no single column is called {name!r}", "one of those names, or its number")

    def _ask(self, problem: str, option: str) -> NpsimError:
        names = ", ".join(self.names)
        return NpsimError(f"{self.table.name}: {problem}. It has: {names}. Pass {option}.")

    def _called(self, pattern: re.Pattern[str] | str) -> set[int]:
        return {k for k, name in enumerate(self.names) if re.fullmatch(pattern, squeezed(name))}

    def _mostly(self, k: int, *kinds: str) -> bool:
        return 2 * sum(kind_of(cell) in kinds for cell in self.cells[k]) > len(self.cells[k])

    def _hints_at_text(self, k: int) -> bool:
        words = re.findall(r"[a-z]+", self.names[k].lower())
        return any(TEXT_NAME.fullmatch(word) or word in ("note", "notes") for word in words)

    def _length(self, k: int) -> float:
        return sum(map(len, self.cells[k])) / len(self.cells[k])

    def _repeats(self, k: int) -> bool:
        return len(set(self.cells[k])) < len(self.cells[k])

    def _is_id(self, k: int) -> bool:
        """It is one by its name, or by holding distinct codes, or large or rising numbers."""
        cells = self.cells[k]
        if ID_NAME.fullmatch(self.names[k]):
            return True
        if all(cell.isdecimal() for cell in cells):
            rising = len(cells) > 6 and cells == sorted(cells, key=int)
            return not self._repeats(k) and (rising or min(map(int, cells)) > 100)
        return not self._repeats(k) and self._mostly(k, "code")
