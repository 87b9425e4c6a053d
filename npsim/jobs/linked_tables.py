"""From the files and options of `match` and `label` to a `Linker`."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.jobs.pair_sheet import PairSheet, labels_of
from npsim.linking.evidence import Column, Evidence
from npsim.linking.linker import Linker
from npsim.linking.pairing import paired_columns
from npsim.linking.rows import Rows
from npsim.linking.unlabelled import Rule
from npsim.model.model import Model
from npsim.runtime.files import Source
from npsim.tables.layout import Layout, squeezed
from npsim.tables.records import RecordTable, read_records
from npsim.tables.texts import Records

MOST_COLUMNS, MOST_CHARACTERS = 100, 200_000_000

log = logging.getLogger("npsim")


class LinkedTables:
    def __init__(
        self,
        left: Source,
        right: Source,
        model: Model,
        *,
        many: bool,
        column: Any,
        labels: Sequence[Source],
        threads: int,
        layout: Layout,
    ) -> None:
        if layout.text_column or layout.label_column:
            raise UsageError("Records are compared by all their columns; name some by [[column]].")
        if many and right is None:
            raise UsageError("[[many]] is for two tables. In one, a group may have any size.")
        if column and model.matcher:
            raise UsageError("This model was saved with its columns, so leave out [[column]].")
        if isinstance(left, str) and isinstance(right, str) and left == right == "-":
            raise UsageError("Only one of the two tables can be standard input.")
        self.model = model
        self.left = read_records(left, _for_side(layout, 0))
        self.right = self.left if right is None else read_records(right, _for_side(layout, 1))
        self.tables = [self.left] if right is None else [self.left, self.right]
        self.sheet = PairSheet(self.left, self.right)
        self.answers = [answer for source in labels for answer in self.sheet.answers(source)]
        self.labels = labels_of(self.answers, right is None)

        saved = model.matcher
        if saved and saved["tables"] != len(self.tables):
            raise NpsimError(
                "A model that was saved for one table does not suit two, nor the reverse."
            )
        columns = self._saved_columns(saved) if saved else self._given(column)
        named = [[each.left for each in columns], [each.right for each in columns]]
        records = list(
            map(_records, self.tables, saved["fields"] if saved else named, strict=False)
        )
        rows = Rows(records[0], None if right is None else records[1], threads)
        has_names = self.left.table.has_header and self.right.table.has_header
        columns = columns or paired_columns(rows, by_name=has_names)
        evidence = Evidence(rows, columns, model)
        rule = Rule(np.array(saved["weights"]), saved["threshold"]) if saved else None
        self.linker = Linker(evidence, many, list(self.labels), rule)
        self._describe(evidence)

    def with_rule(self, rule: Rule) -> Model:
        """The model, with all that it takes to match other files in the same way."""
        rows = self.linker.rows
        matcher = {
            "tables": len(self.tables),
            "fields": [list(rows.left.fields), list(rows.right.fields)],
            "columns": self.linker.evidence.columns,
            "weights": rule.weights.tolist(),
            "threshold": rule.threshold,
        }
        return dataclasses.replace(self.model, matcher=matcher)

    def _given(self, column: Any) -> list[Column]:
        """`column` is a name or LEFT=RIGHT, several of those, or a mapping."""
        if isinstance(column, Mapping):
            column = list(column.items())
        given = [column] if isinstance(column, str | int) else column or []
        names = [each if isinstance(each, tuple) else _both(each) for each in given]
        pairs = [
            Column(self.left.name_of(left), self.right.name_of(right)) for left, right in names
        ]
        if self.left is self.right and any(each.left != each.right for each in pairs):
            raise UsageError("In one table, [[column]] takes one name.")
        return list(dict.fromkeys(pairs))

    def _saved_columns(self, matcher: dict[str, Any]) -> list[Column]:
        def own_name(table: RecordTable, name: str) -> str:
            for own in table.names:
                if squeezed(own) == squeezed(name):
                    return own
            raise NpsimError(
                f"{table.table.name} has no column {name}, which the saved model compares. "
                f"It has: {', '.join(table.names)}."
            )

        return [
            Column(own_name(self.left, left), own_name(self.right, right), kind)
            for left, right, kind in matcher["columns"]
        ]

    def _describe(self, evidence: Evidence) -> None:
        compared = [f"{each.name} ({each.kind})" for each in evidence.comparisons]
        log.info(f"Comparing {', '.join(compared) or 'only the whole rows'}.")
        rows = evidence.rows
        for table, side, used in (
            (self.left, rows.left, {each.left.name for each in evidence.comparisons}),
            (self.right, rows.right, {each.right.name for each in evidence.comparisons}),
        ):
            spare = [
                name for name, field in side.fields.items() if name not in used and field.sample
            ]
            if spare:
                log.info(
                    f"{table.table.name}: found no partner for {', '.join(spare)}. "
                    "--column LEFT=RIGHT names the pairs."
                )


def _records(table: RecordTable, names: list[str]) -> Records:
    """The named columns, or with no names all that hold data."""
    wanted = set(map(squeezed, names))
    used = [k for k, name in enumerate(table.names) if squeezed(name) in wanted]
    records = table.records(used or table.data_columns)
    characters = sum(sum(map(len, cells)) for cells in records.columns)
    if len(records.columns) > MOST_COLUMNS or characters > MOST_CHARACTERS:
        raise NpsimError(
            f"{table.table.name} is over the limit of {MOST_COLUMNS} columns or "
            f"{MOST_CHARACTERS:,} characters. Name fewer columns by [[column]]."
        )
    return records


def _both(name: Any) -> tuple[str, str]:
    left, _, right = str(name).partition("=")
    return left, right or left


def _for_side(layout: Layout, side: int) -> Layout:
    """The two tables may differ in these settings, which are then given as LEFT=RIGHT."""
    given = {name: getattr(layout, name) for name in ("id_column", "sheet")}
    own: dict[str, Any] = {name: _both(value)[side] for name, value in given.items() if value}
    return dataclasses.replace(layout, **own)
