"""`npsim.dedupe`: keep the first row of each group of duplicates."""

import functools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from npsim.errors import UsageError
from npsim.jobs.merger import Borderline, Merges, find_duplicates
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.model.thresholds import check_threshold
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, Source
from npsim.runtime.threads import thread_count
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import TextSource, second_source
from npsim.text.differences import ORDINARY, difference, left_over
from npsim.text.wording import read
from npsim.text.words import words_of

BORDERLINE_COLUMNS = [
    "id_a",
    "id_b",
    "text_a",
    "text_b",
    "label",
    "model_score",
    "reason",
    "differs",
]

log = logging.getLogger("npsim")


class Duplicates:
    """Rows count from 0. With `against`, the rows that `duplicate_of` names are that file's."""

    def __init__(self, merges: Merges, threshold: float, table: Results) -> None:
        self.duplicate_of = merges.keepers  # A kept row has None.
        self.scores = merges.scores
        self.threshold = threshold  # This is infinite if only harmless differences were merged.
        self.table = table  # This has the input's rows, with npsim's columns added.
        self._merges = merges

    @functools.cached_property
    def borderline(self) -> list[Borderline]:
        """The near misses and the merges that were held back, the highest score first."""
        return self._merges.borderline()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"borderline": self.borderline, "_merges": None}

    def __repr__(self) -> str:
        return f"Duplicates(rows={len(self.scores)}, kept={len(self.kept)})"

    @property
    def kept(self) -> list[int]:
        return [row for row, keeper in enumerate(self.duplicate_of) if keeper is None]

    @property
    def groups(self) -> dict[int, list[int]]:
        """The duplicates of each kept row that has any."""
        groups: dict[int, list[int]] = {}
        for row, keeper in enumerate(self.duplicate_of):
            if keeper is not None:
                groups.setdefault(keeper, []).append(row)
        return groups


@writes("output", "borderline")
def dedupe(
    texts: Source,
    model: Model | PathLike | None = None,
    *,
    threshold: float | None = None,
    precision: float | None = None,
    against: Source = None,
    against_column: Any = None,
    guard: bool = True,
    exact: bool = False,
    output: PathLike | None = None,
    escape: bool = True,
    kept_only: bool = False,
    borderline: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Duplicates:
    """Find the duplicates among texts or in a file; or with `against`, those of another's rows."""
    for path in filter(None, (output, borderline)):
        table_format(path)
    model = as_model(model)
    threshold, basis = _threshold(model, threshold, precision, guard)
    source = TextSource(texts, Layout.of(layout))
    own = _Side.of(source)
    other = (
        own
        if against is None
        else _Side.of(second_source(against, against_column, "against_column"))
    )
    log.info(basis)

    known = None if against is None else other.texts
    merges = find_duplicates(
        own.texts, model, threshold, known, guard, exact, thread_count(threads)
    )
    table = _kept_table(source, merges) if kept_only else _marked_table(source, own, other, merges)
    result = Duplicates(merges, threshold, table)
    if output:
        table.write(output, escape)
    if borderline:
        _borderline_table(own, other, result.borderline).write(borderline, escape)
    _report(merges, threshold, model)
    return result


class _Side(NamedTuple):
    """The texts and ids of one file. Its other cells stay in the file until they are written."""

    texts: list[str]
    ids: Sequence[Any]

    @classmethod
    def of(cls, source: TextSource) -> _Side:
        texts = list(source.texts())
        return cls(texts, source.ids(len(texts)))


def _kept_table(source: TextSource, merges: Merges) -> Results:
    def rows() -> Iterator[Sequence[Any]]:
        pairs = zip(source.table.rows(), merges.keepers, strict=True)
        return (cells for (_, cells), keeper in pairs if keeper is None)

    return Results(source.table.columns, rows, source.table)


def _marked_table(source: TextSource, own: _Side, other: _Side, merges: Merges) -> Results:
    def rows() -> Iterator[list[Any]]:
        pairs = zip(merges.keepers, own.texts, strict=True)
        merged = ((other.texts[keeper], text) for keeper, text in pairs if keeper is not None)
        differences = _differing_words(merged)
        for (_, cells), keeper, score in zip(
            source.table.rows(), merges.keepers, merges.scores, strict=True
        ):
            if keeper is None or score is None:
                yield [*cells, None, None, None]
            else:
                yield [*cells, other.ids[keeper], rounded(score), next(differences)]

    columns = with_added(source.table.columns, ["duplicate_of", "score", "differs"])
    return Results(columns, rows, source.table)


def _borderline_table(own: _Side, other: _Side, pairs: list[Borderline]) -> Results:
    def rows() -> Iterator[list[Any]]:
        for row, kept, score, reason in pairs:
            a, b = other.texts[kept], own.texts[row]
            found = difference(read(a), read(b))
            differs = _shown(found.only_a, found.only_b) if found else ""
            yield [other.ids[kept], own.ids[row], a, b, None, rounded(score), reason, differs]

    return Results(BORDERLINE_COLUMNS, rows)


def _threshold(
    model: Model, threshold: float | None, precision: float | None, guard: bool
) -> tuple[float, str]:
    """The score from which rows may differ in ordinary words, and a note on where it comes from."""
    if threshold is not None and precision is not None:
        raise UsageError("Give threshold or precision, not both.")
    if threshold is not None:
        threshold = check_threshold(threshold)
        return threshold, f"Threshold {threshold:.3f}: as given."
    wanted = model.thresholds.precision if precision is None else precision
    if precision is None and guard and not model.thresholds.has_shown_its_precision():
        return math.inf, "Rows merge only if all that differs is harmless."
    threshold, basis = model.thresholds.dedupe(wanted)
    return threshold, f"Threshold {threshold:.3f}: {basis}{'' if guard else ', with the guard on'}."


def _differing_words(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    for chunk in chunks(pairs):
        kept, duplicates = (words_of(side) for side in zip(*chunk, strict=True))
        for a, b in zip(kept, duplicates, strict=True):
            yield _shown(left_over(a, b), left_over(b, a))


def _shown(only_a: list[str], only_b: list[str]) -> str:
    return f"[{' '.join(only_a)}] -> [{' '.join(only_b)}]" if only_a or only_b else ""


def _report(merges: Merges, used: float, model: Model) -> None:
    if not log.isEnabledFor(logging.INFO):
        return
    rows, kept = len(merges.keepers), merges.keepers.count(None)
    log.info(
        f"{rows:,} rows: {kept:,} kept, {rows - kept:,} repeated. "
        f"Borderline pairs: {len(merges.near_misses):,}; --borderline FILE lists them."
    )
    if used < math.inf:
        return
    precision = model.thresholds.precision
    threshold, basis = model.thresholds.dedupe(precision)
    alike = sum(pair.reason in ORDINARY for pair in merges.borderline(threshold))
    log.info(
        f"More pairs that look alike in meaning: {alike:,}. To merge such pairs, pass "
        f"--precision {precision:g} (threshold {threshold:.3f}: {basis}), or a --threshold."
    )
