"""`npsim.label`: ask about the pair of rows that would teach the most, and save each answer."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from npsim.errors import UsageError
from npsim.jobs.linked_tables import LinkedTables
from npsim.jobs.pair_sheet import Answer, Pair, labels_of, read_sheet
from npsim.linking.linker import Labels
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.tables.layout import Layout, squeezed
from npsim.tables.output import Results, table_format
from npsim.tables.overwriting import writes
from npsim.tables.table import is_filled
from npsim.text.inputs import as_text


class Question(NamedTuple):
    pair: Pair
    cells: list[tuple[str, str, str]]  # Each is a column's name, its left cell and its right cell.


class Labelling:
    """The file keeps all that it held, such as a column of notes. Answers go below that."""

    def __init__(self, tables: LinkedTables, output: PathLike) -> None:
        self._tables, self._output = tables, output
        self._new: list[Answer] = []

    @property
    def labels(self) -> Labels:
        return labels_of(self._tables.answers + self._new, self._tables.linker.rows.is_one_table)

    def question(self) -> Question | None:
        """None if no pair is left."""
        asked = [answer.pair for answer in self._tables.answers + self._new]
        with one_blas_thread:
            pairs = self._tables.linker.most_telling(self.labels, asked, 1)
        return Question(pairs[0], self._cells(pairs[0])) if pairs else None

    def answer(self, question: Question, label: bool | None) -> None:
        """None skips the pair, and it is not asked about again."""
        sheet = self._tables.sheet
        cells = dict(
            zip(map(squeezed, sheet.columns), sheet.row(question.pair, label), strict=True)
        )
        columns, rows = self._saved()
        rows.append([cells.get(squeezed(name)) for name in columns])
        Results(columns, lambda: rows).write(self._output)
        self._new.append(Answer(question.pair, label, "An answer"))

    def undo(self) -> bool:
        """Take back the last answer of this sitting, if there is one."""
        if not self._new:
            return False
        columns, rows = self._saved()
        pairs = [answer.pair for answer in self._tables.sheet.answers(self._output)]
        kept = [row for row, pair in zip(rows, pairs, strict=True) if pair != self._new[-1].pair]
        Results(columns, lambda: kept).write(self._output)
        self._new.pop()
        return True

    def _saved(self) -> tuple[list[str], list[Sequence[Any]]]:
        """The file is read again each time, as someone else may have changed it."""
        if not _has_content(self._output):
            return self._tables.sheet.columns, []
        table = read_sheet(self._output)
        return table.columns, [cells for _, cells in filter(is_filled, table.rows())]

    def _cells(self, pair: Pair) -> list[tuple[str, str, str]]:
        left, right = (
            {table.names[k]: as_text(table.cells[row][k]) for k in range(len(table.names))}
            for table, row in zip(self._tables.sheet.sides, pair, strict=True)
        )
        compared = self._tables.linker.evidence.comparisons
        lines = [(each.name, left[each.left.name], right[each.right.name]) for each in compared]
        for each in compared:
            left.pop(each.left.name, None)
            right.pop(each.right.name, None)
        return lines + [(name, left.get(name, ""), right.get(name, "")) for name in left | right]


@writes("output", adds_labels=True)
def label(
    left: Source,
    right: Source = None,
    model: Model | PathLike | None = None,
    *,
    output: PathLike,
    many: bool = False,
    column: Any = None,
    threads: int | None = None,
    **layout: Any,
) -> Labelling:
    """Begin to label pairs for `match`, or go on with the labels that `output` already holds."""
    if table_format(output) not in (".csv", ".tsv"):
        raise UsageError(f"{output}: labels are saved as .csv or .tsv.")
    tables = LinkedTables(
        left,
        right,
        as_model(model),
        many=many,
        column=column,
        labels=[output] if _has_content(output) else [],
        threads=thread_count(threads),
        layout=Layout.of(layout),
    )
    return Labelling(tables, output)


def _has_content(path: PathLike) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0
