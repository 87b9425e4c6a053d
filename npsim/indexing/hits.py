"""What a search is asked, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npsim.errors import UsageError
from npsim.indexing.header import Header
from npsim.model.model import Model
from npsim.model.thresholds import check_threshold
from npsim.tables.table import key_of, plain_value

RANKINGS = ("both", "meaning", "words")


@dataclass(frozen=True)
class Search:
    """What a user asks of a search, apart from the queries."""

    k: int = 10
    threshold: Any = None  # This is a score, or "auto" for the model's yes/no threshold.
    rank: str | None = None  # None leaves it to the index.
    exact: bool = False
    where: Any = None  # It is given as a mapping, and kept as pairs of a column and its values.

    def __post_init__(self) -> None:
        if self.k < 1:
            raise UsageError(f"k must be at least 1, not {self.k}.")
        if self.rank not in (None, *RANKINGS):
            raise UsageError(f"rank must be one of {', '.join(RANKINGS)}, not {self.rank!r}.")
        if self.threshold != "auto":
            object.__setattr__(self, "threshold", check_threshold(self.threshold or 0))
        if not isinstance(self.where, frozenset):
            object.__setattr__(self, "where", _conditions(self.where))

    def lowest_score(self, model: Model) -> float:
        return model.thresholds.match if self.threshold == "auto" else self.threshold


def _conditions(where: Any) -> frozenset[tuple[str, frozenset[str]]]:
    if not isinstance(where, Mapping | None):
        raise UsageError('where must map columns to values, as in {"team": "billing"}.')
    return frozenset(
        (str(name), frozenset(keys_in(value))) for name, value in (where or {}).items()
    )


def keys_in(values: Any) -> list[str]:
    """One value, or any collection of them."""
    if isinstance(values, Mapping):
        raise UsageError("Expected a value or a list of values, not a mapping.")
    is_one = isinstance(values, str | bytes) or not hasattr(values, "__iter__")
    return list(map(key_of, [values] if is_one else values))


class _Found(NamedTuple):
    row: int  # in the corpus as it is now, from 0
    id: Any  # the corpus's own id, or the row's number from 1
    text: str
    score: float


class Hit(_Found):
    """It unpacks as (row, id, text, score)."""

    header: Header
    cells: Sequence[Any]  # These follow `header.names`.

    @property
    def fields(self) -> dict[str, Any]:
        """The whole row, by the names of its columns."""
        named = list(zip(self.header.names, map(plain_value, self.cells), strict=True))
        return dict(named if self.header.id else named[1:])
