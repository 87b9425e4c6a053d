"""The columns of an index, and how new rows are fitted to them."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npsim.errors import NpsimError
from npsim.runtime.files import Source
from npsim.tables.columns import Columns
from npsim.tables.layout import Layout
from npsim.tables.reader import is_table, read_table
from npsim.tables.table import is_filled, key_of
from npsim.tables.texts import Records, TextSource, as_records

MOST_COLUMNS = 16_384


def _loosely(name: str) -> str:
    """Letter case and spacing do not count in a name, but signs do: `C#` is not `C++`."""
    return re.sub(r"[\s_-]", "", name.casefold())


@dataclass(frozen=True)
class Header:
    id: str | None  # Without a column of ids, npsim numbers the rows.
    text: list[str]
    others: list[str]
    last_number: int  # No row has ever had a higher number as its id.
    knows_names: bool = True  # An index of format 1 or 2 does not know what its file called them.
    lost_ids: bool = False  # Its file's ids were empty or repeated, so its rows are `row 1` and on.

    @classmethod
    def of(cls, records: Records) -> Header:
        names = list(records.text_fields), list(records.other_fields)
        lost_ids = records.id_name is None and list(records.ids[:1]) == ["row 1"]
        return cls(records.id_name, *names, _highest_number(records.ids), lost_ids=lost_ids)

    @property
    def names(self) -> list[str]:
        """The id comes first, whether or not it has a column."""
        return [self.id or "id", *self.text, *self.others]

    def place_of(self, name: str) -> int:
        """Where a column stands in `names`. A user's own `id` comes before the row's number."""
        for spelling in (str, _loosely):
            found = [k for k, each in enumerate(self.names) if spelling(each) == spelling(name)]
            if found:
                return found[-1]
        if name == "id":
            return 0
        raise NpsimError(f"The index has no column {name!r}. It has: {', '.join(self.names)}.")

    def read(self, source: Source, layout: Layout) -> Records:
        """New rows. Those that come without ids have None in their place."""
        source = [source] if isinstance(source, Mapping) else source
        if not is_table(source):
            records = TextSource(source, layout).records()
            return dataclasses.replace(records, ids=[None] * len(records))
        is_one_text = len(self.names) == 2 and self.id is None
        if self.knows_names and not is_one_text and not layout.text_columns:
            layout = dataclasses.replace(layout, text_column=self.text)
        table = read_table(source, layout, texts=1)
        rows = list(filter(is_filled, table.rows()))
        if not rows:
            return as_records([])
        table = dataclasses.replace(table, source=rows.__iter__)
        id_column = self._id_column(Columns(table, layout))
        layout = dataclasses.replace(layout, id_column=id_column or "none")
        found = TextSource(table, layout, usual=self.text)
        records = found.records()
        if not layout.text_columns and set(records.text_fields) & set(self.others):
            raise NpsimError(
                f"{table.name} lacks the index's column of text. Pass [[text_column]]."
            )
        for number, cells in rows:
            if all(cells[k] is None for k in found.text_columns):
                raise NpsimError(
                    f"{table.place(number)} lacks its {' and '.join(records.text_fields)}. "
                    "A new row replaces the whole of an old one."
                )
        if not any(map(str.strip, records.texts)):
            raise NpsimError(f"{table.name}: every text is blank, so nothing was changed.")
        if not self.knows_names and len(self.text) == 1:  # Format 1 joined its columns of text.
            records = dataclasses.replace(records, text_fields={"text": records.texts})
        return records if id_column else dataclasses.replace(records, ids=[None] * len(records))

    def _id_column(self, columns: Columns) -> str | None:
        """A numbered index takes ids from `id` alone. Another column's would replace its rows."""
        if columns.layout.id_column is not None or (self.id and not self.knows_names):
            found = columns.id()
            name = None if found is None else columns.names[found]
            if name and self.id is None and _loosely(name) in map(_loosely, self.others):
                raise NpsimError(f"The index numbers its rows, so {name} cannot serve as their id.")
            return name
        wanted = self.id or "id"
        is_carried = _loosely(wanted) in map(_loosely, self.others) and self.id is None
        return wanted if columns.has([wanted]) and not is_carried else None

    def taking(self, new: Records) -> tuple[Header, Records]:
        """The header with any new columns, and the rows with all its columns and with ids."""
        if not new:
            nothing: Any = ({name: [] for name in names} for names in (self.text, self.others))
            return self, Records([], *nothing)
        if len(new.columns) != len(self.text):
            raise NpsimError(f"New rows need the index's columns of text: {', '.join(self.text)}.")
        if self.lost_ids:
            raise NpsimError(
                "This index was made from a file with empty or repeated ids, so a new row cannot "
                "tell which one it replaces. Mend that file's ids, and index it again."
            )
        ids = new.ids
        if ids[0] is None:
            if self.id:
                raise NpsimError(f"New rows need ids, in a column {self.id!r}.")
            ids = range(self.last_number + 1, self.last_number + 1 + len(new))
        others: dict[str, list[Any]] = {name: [None] * len(new) for name in self.others}
        unclaimed = {_loosely(name): name for name in self.others if name not in new.other_fields}
        for name, cells in new.other_fields.items():
            if not name and not any(map(key_of, cells)):
                continue  # A separator at the end of each line makes such a column.
            others[name if name in others else unclaimed.pop(_loosely(name), name)] = cells
        if len(others) > MOST_COLUMNS:
            raise NpsimError(f"An index has at most {MOST_COLUMNS:,} columns.")
        last_number = max(self.last_number, _highest_number(ids))
        header = dataclasses.replace(self, others=list(others), last_number=last_number)
        return header, Records(ids, dict(zip(self.text, new.columns, strict=True)), others, self.id)


def _highest_number(ids: Sequence[Any]) -> int:
    if isinstance(ids, range):
        return ids.stop - 1
    numbers = (int(key) for key in map(key_of, ids) if key.isdecimal() and len(key) < 16)
    return max(numbers, default=0)
