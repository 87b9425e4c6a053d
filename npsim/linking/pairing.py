"""Find which column of one table holds the same fact as which column of the other."""

import numpy as np

from npsim.linking.evidence import Column
from npsim.linking.fields import Comparison, Field, shared_kind
from npsim.linking.rows import Rows
from npsim.nn.arrays import Floats, Ints
from npsim.tables.layout import squeezed

ASKING_ROWS, SUREST_PAIRS = 1000, 100
# Two columns are a pair if their cells are this much more alike in matching rows than in others.
LEAST_GAIN = 0.25


def paired_columns(rows: Rows, by_name: bool) -> list[Column]:
    """Columns of the same name are a pair. The others are paired by what they hold."""
    left, right = (
        [name for name, field in side.fields.items() if field.sample]
        for side in (rows.left, rows.right)
    )
    if rows.is_one_table:
        return [Column(name, name) for name in left]
    named = {squeezed(name): name for name in reversed(right)} if by_name else {}
    partners = {name: named.pop(squeezed(name)) for name in left if squeezed(name) in named}
    spare_left = [name for name in left if name not in partners]
    spare_right = [name for name in right if name not in partners.values()]
    if spare_left and spare_right:
        partners |= _by_content(rows, spare_left, spare_right)
    return [Column(name, partners[name]) for name in left if name in partners]


def _by_content(rows: Rows, left: list[str], right: list[str]) -> dict[str, str]:
    from scipy.optimize import linear_sum_assignment

    a, b = _surest_pairs(rows)
    firsts = [_taken(rows.left.fields[name], a) for name in left]
    seconds = [_taken(rows.right.fields[name], b - rows.right.first_node) for name in right]
    gains = np.array([[_gain(first, second) for second in seconds] for first in firsts])
    chosen = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return {left[k]: right[j] for k, j in chosen if gains[k, j] >= LEAST_GAIN}


def _surest_pairs(rows: Rows) -> tuple[Ints, Ints]:
    """Rows that are spelt much alike as wholes, and so are likely to match."""
    small, large = sorted((rows.left, rows.right), key=lambda side: len(side.nodes))
    asking = small.nodes[:: 1 + len(small.nodes) // ASKING_ROWS]
    a, b = rows.candidates(asking, large, 1)
    count = min(SUREST_PAIRS, max(len(a) // 3, 10))
    surest = np.argsort(-rows.spelling(a, b), kind="stable")[:count]
    return np.minimum(a, b)[surest], np.maximum(a, b)[surest]


def _taken(field: Field, places: Ints) -> Field:
    taken = Field(field.name, [field.values[k] for k in field.value_of[places]])
    taken.kind = field.kind
    return taken


def _gain(left: Field, right: Field) -> float:
    """Row k of one column goes with row k of the other."""
    compare, rows = Comparison(left, right, shared_kind(left, right)), np.arange(len(left.value_of))
    by_chance = _mean(compare(rows, np.roll(rows, 1))) if len(rows) > 1 else 0
    return _mean(compare(rows, rows)) - by_chance


def _mean(similarities: Floats) -> float:
    """A few filled cells among many blank ones prove little, so the mean is drawn towards 0."""
    return np.nansum(similarities) / (np.isfinite(similarities).sum() + 1)
