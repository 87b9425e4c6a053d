"""`npsim.dedupe`: keep the first row of each group of duplicates."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npsim.errors import UsageError
from npsim.files import PathLike
from npsim.model import Model, as_model
from npsim.nn.threads import thread_count
from npsim.retrieval.guard import Guard
from npsim.retrieval.merger import Borderline, Merger
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes
from npsim.tables.texts import TextSource, batched, second_source
from npsim.text.differences import ORDINARY, difference, left_over
from npsim.text.wording import read
from npsim.text.words import words_of
from npsim.thresholds import check_threshold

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


@dataclass(repr=False)
class Duplicates:
    """Rows count from 0. With `against`, the rows that `duplicate_of` names are that file's."""

    duplicate_of: list[int | None]  # None for a kept row
    scores: list[float | None]
    borderline: list[Borderline]  # near misses and held-back merges, highest first
    threshold: float  # This is infinite if only harmless differences were merged.
    table: Results  # the input's rows, with npsim's columns added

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
    texts: Any,
    model: Model | PathLike | None = None,
    *,
    threshold: float | None = None,
    precision: float | None = None,
    against: Any = None,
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
    reference = (
        None if against is None else second_source(against, against_column, "--against-column")
    )
    strings = list(source.texts())
    others = strings if reference is None else list(reference.texts())
    ids = source.ids(len(strings))
    other_ids = ids if reference is None else reference.ids(len(others))
    log.info(basis)

    offset = 0 if reference is None else len(others)
    judge = Guard(model) if guard else None
    merger = Merger(model, others[:offset] + strings, threshold, judge, thread_count(threads))
    if reference is None:
        merger.among_themselves(exact)
    else:
        merger.against(offset, exact)
    keepers, scores = merger.keeper[offset:], merger.score[offset:]
    close = [pair._replace(row=pair.row - offset) for pair in merger.borderline]
    close.sort(key=lambda pair: -pair.score)

    def rows() -> Iterator[list[Any]]:
        for batch in batched(
            zip(source.table.rows(), strings, keepers, scores, strict=True), 10_000
        ):
            merged = [(others[keeper], text) for _, text, keeper, _ in batch if keeper is not None]
            differences = _differing_words(merged)
            for (_, cells), _, keeper, score in batch:
                if keeper is None:
                    yield [*cells, *[None] * len(added)]
                elif not kept_only:
                    yield [*cells, other_ids[keeper], rounded(score), next(differences)]

    def borderline_rows() -> Iterator[list[Any]]:
        for row, other, score, reason in close:
            a, b = others[other], strings[row]
            found = difference(read(a), read(b))
            differs = _shown(found.only_a, found.only_b) if found else ""
            yield [other_ids[other], ids[row], a, b, None, rounded(score), reason, differs]

    added = [] if kept_only else ["duplicate_of", "score", "differs"]
    table = Results(with_added(source.table.columns, added), rows, source.table.schema)
    if output:
        table.write(output, escape)
    if borderline:
        Results(BORDERLINE_COLUMNS, borderline_rows).write(borderline, escape)
    result = Duplicates(keepers, scores, close, threshold, table)
    _report(result, model)
    return result


def _threshold(
    model: Model, threshold: float | None, precision: float | None, guard: bool
) -> tuple[float, str]:
    """The score from which rows may differ in ordinary words, and a note on where it comes from."""
    if threshold is not None and precision is not None:
        raise UsageError("Give threshold or precision, not both.")
    if threshold is not None:
        threshold = check_threshold(threshold)
        return threshold, f"Threshold {threshold:.3f}: as given."
    wanted = model.settings.precision if precision is None else precision
    if precision is None and guard and not model.thresholds.has_shown(wanted):
        return math.inf, "Rows merge only if all that differs is harmless."
    threshold, basis = model.thresholds.dedupe(wanted)
    return threshold, f"Threshold {threshold:.3f}: {basis}{'' if guard else ', with the guard on'}."


def _differing_words(pairs: list[tuple[str, str]]) -> Iterator[str]:
    words = iter(words_of([text for pair in pairs for text in pair]))
    for kept, duplicate in zip(words, words, strict=True):
        yield _shown(left_over(kept, duplicate), left_over(duplicate, kept))


def _shown(only_a: list[str], only_b: list[str]) -> str:
    return f"[{' '.join(only_a)}] -> [{' '.join(only_b)}]" if only_a or only_b else ""


def _report(result: Duplicates, model: Model) -> None:
    rows, kept = len(result.scores), len(result.kept)
    log.info(
        f"{rows:,} rows: {kept:,} kept, {rows - kept:,} repeated. "
        f"Borderline pairs: {len(result.borderline):,}; --borderline FILE lists them."
    )
    if result.threshold < math.inf:
        return
    precision = model.settings.precision
    threshold, basis = model.thresholds.dedupe(precision)
    alike = sum(pair.score >= threshold and pair.reason in ORDINARY for pair in result.borderline)
    log.info(
        f"More pairs that look alike in meaning: {alike:,}. To merge such pairs, pass "
        f"--precision {precision:g} (threshold {threshold:.3f}: {basis}), or a --threshold."
    )
