"""All that speaks for two rows being the same thing, as numbers from 0 to 1."""

from collections.abc import Sequence

import numpy as np

from npsim.linking.fields import Comparison, shared_kind
from npsim.linking.rows import Rows
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Ints
from npsim.nn.heads import dot_forward
from npsim.nn.ops import unit_forward

Column = Sequence[str]  # This is the name on the left, the name on the right, and perhaps the kind.


class Evidence:
    """It has an entry for each pair of columns, and four for the rows as wholes."""

    def __init__(self, rows: Rows, columns: Sequence[Column], model: Model) -> None:
        self.rows = rows
        self.comparisons = []
        for left_name, right_name, *kind in columns:
            left, right = rows.left.fields[left_name], rows.right.fields[right_name]
            kind = kind or [shared_kind(left, right)]
            self.comparisons.append(Comparison(left, right, kind[0], rows.threads))
        self.names = [each.name for each in self.comparisons]
        self.names += ["(row)", "(codes)", "(numbers)", "(meaning)"]
        self.vectors, self.vector_of = self._meanings(model)

    @property
    def columns(self) -> list[Column]:
        return [[each.left.name, each.right.name, each.kind] for each in self.comparisons]

    def of(self, a: Ints, b: Ints) -> Floats:
        """a: nodes of the left table, b: of the right.  -> (P, E), with NaN where there is none"""
        rows = self.rows
        found = [compare(a, b - rows.right.first_node) for compare in self.comparisons]
        found += [rows.spelling(a, b), rows.shared_codes(a, b), rows.shared_numbers(a, b)]
        found.append(self._meaning(a, b))
        return np.stack(found, axis=1, dtype=np.float32)

    def _meaning(self, a: Ints, b: Ints) -> Floats:
        cosines = dot_forward(self.vectors, self.vector_of[a], self.vector_of[b])
        return np.where(cosines == 0, np.nan, cosines.clip(0, 1))  # A blank cell's vector is zero.

    def _meanings(self, model: Model) -> tuple[Floats, Ints]:
        """The model reads the first column of phrases, which is mostly a name or a title.

        -> vectors, and each node's place among them
        """
        for each in self.comparisons:
            if each.kind == "text" and each.left.mean(lambda cell: len(cell.split())) >= 2:
                left, right = each.left, each.right
                texts = left.values if left is right else left.values + right.values
                vectors = model.encode(texts, self.rows.threads)
                if not model.ensemble.head.unit:
                    vectors, _ = unit_forward(vectors)
                return vectors, np.append(left.value_of, right.value_of + each.right_start)
        return np.zeros((1, 1), np.float32), np.zeros(len(self.rows.copies), np.int64)


def filled(evidence: Floats) -> Floats:
    """What is missing should not decide. It is put halfway between the rest's mean and 0.5."""
    is_missing = np.isnan(evidence)
    means = np.nansum(evidence, axis=1) / (~is_missing).sum(axis=1, dtype=np.float32)
    return np.where(is_missing, (means[:, None] + 0.5) / 2, evidence)
