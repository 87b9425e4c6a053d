"""All that speaks for two rows being the same thing, as numbers from 0 to 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npsim.linking.fields import Comparison, shared_kind
from npsim.linking.rows import Rows
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints, distinct
from npsim.nn.heads import dot_forward
from npsim.nn.ops import unit_forward


class Column(NamedTuple):
    left: str
    right: str
    kind: str | None = None  # None leaves it to the cells.


class Evidence:
    """It has an entry for each pair of columns, and four for the rows as wholes."""

    def __init__(self, rows: Rows, columns: Sequence[Column], model: Model) -> None:
        self.rows, self.model = rows, model
        self.comparisons = []
        for column in columns:
            left, right = rows.left.fields[column.left], rows.right.fields[column.right]
            kind = column.kind or shared_kind(left, right)
            self.comparisons.append(Comparison(left, right, kind, rows.threads))
        self.names = [each.name for each in self.comparisons]
        self.names += ["(row)", "(codes)", "(numbers)", "(meaning)"]

    @property
    def columns(self) -> list[Column]:
        return [Column(each.left.name, each.right.name, each.kind) for each in self.comparisons]

    def of(self, a: Ints, b: Ints) -> Floats:
        """a: nodes of the left table, b: of the right.  -> (P, E), with NaN where there is none"""
        rows = self.rows
        found = [compare(a, b - rows.right.first_node) for compare in self.comparisons]
        found += [rows.spelling(a, b), rows.shared_codes(a, b), rows.shared_numbers(a, b)]
        found.append(self._meaning(a, b))
        return np.stack(found, axis=1, dtype=np.float32)

    def _meaning(self, a: Ints, b: Ints) -> Floats:
        """The model reads the first column of phrases, which is mostly a name or a title."""
        phrases = next(filter(_holds_phrases, self.comparisons), None)
        if phrases is None:
            return np.full(len(a), np.nan)
        places = phrases.places(a, b - self.rows.right.first_node)
        used, sides = distinct(np.concatenate(places), len(phrases.values))
        vectors = self.model.encode([phrases.values[k] for k in used], self.rows.threads)
        if not self.model.ensemble.head.unit:
            vectors, _ = unit_forward(vectors)
        cosines = dot_forward(vectors, sides[: len(a)], sides[len(a) :])
        return np.where(cosines == 0, np.nan, cosines.clip(0, 1))  # A blank cell's vector is zero.


def _holds_phrases(columns: Comparison) -> bool:
    return columns.kind == "text" and columns.left.mean(lambda cell: len(cell.split())) >= 2


def without_gaps(evidence: Floats) -> Floats:
    """What is missing should not decide. It is put halfway between the rest's mean and 0.5."""
    is_missing = np.isnan(evidence)
    means = np.nansum(evidence, axis=1) / (~is_missing).sum(axis=1, dtype=np.float32)
    return np.where(is_missing, (means[:, None] + 0.5) / 2, evidence)
