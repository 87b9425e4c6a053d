"""`npsim.dedupe`: keep the first row of each group of duplicates."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npsim.data.layout import Layout
from npsim.data.output import Results, check_table_output, rounded, with_added
from npsim.data.texts import TextSource, batched, second_source
from npsim.errors import UsageError
from npsim.files import PathLike
from npsim.model import Model, as_model
from npsim.nn.threads import thread_count
from npsim.retrieval.guard import differing_words
from npsim.retrieval.merger import Borderline, Merger
from npsim.text.words import words_of
from npsim.thresholds import check_threshold

log = logging.getLogger("npsim")


@dataclass(repr=False)
class Duplicates:
    """Rows count from 0. With `against`, the rows that `duplicate_of` names are that file's."""

    duplicate_of: list[int | None]  # None for a kept row
    scores: list[float | None]
    borderline: list[Borderline]  # near misses and held-back merges, highest first
    threshold: float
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
    kept_only: bool = False,
    borderline: PathLike | None = None,
    threads: int | None = None,
    **layout: Any,
) -> Duplicates:
    """Find the duplicates among texts or in a file; or with `against`, those of another's rows."""
    for path in filter(None, (output, borderline)):
        check_table_output(path, texts, against, model)
    if output and borderline and Path(output).resolve() == Path(borderline).resolve():
        raise UsageError("The results and the borderline pairs need a file each.")
    if threshold is not None and precision is not None:
        raise UsageError("Give threshold or precision, not both.")
    model, basis = as_model(model), "as given"
    if threshold is None:
        threshold, basis = model.thresholds.dedupe(
            model.settings.precision if precision is None else precision
        )
    threshold = check_threshold(threshold)
    source = TextSource(texts, Layout.of(layout))
    reference = (
        None if against is None else second_source(against, against_column, "--against-column")
    )
    strings = list(source.texts())
    others = strings if reference is None else list(reference.texts())
    ids = source.ids(len(strings))
    other_ids = ids if reference is None else reference.ids(len(others))
    log.info(f"Threshold {threshold:.3f}: {basis}.")

    offset = 0 if reference is None else len(others)
    merger = Merger(model, others[:offset] + strings, threshold, guard, thread_count(threads))
    keepers, scores = (
        merger.among_themselves(exact) if reference is None else merger.against(offset, exact)
    )
    close = sorted(
        (pair._replace(row=pair.row - offset) for pair in merger.borderline),
        key=lambda pair: -pair.score,
    )

    def rows() -> Iterator[list[Any]]:
        for batch in batched(enumerate(source.rows()), 10_000):
            merged = [row for row, _ in batch if keepers[row] is not None and not kept_only]
            sides = (
                words_of([others[keepers[row]] for row in merged]),
                words_of([strings[row] for row in merged]),
            )
            differences = map(differing_words, *sides)
            for row, (_, cells) in batch:
                if keepers[row] is None:
                    yield [*cells, *[None] * len(added)]
                elif not kept_only:
                    yield [*cells, other_ids[keepers[row]], rounded(scores[row]), next(differences)]

    added = [] if kept_only else ["duplicate_of", "score", "differs"]
    table = Results(with_added(source.table.columns, added), rows).written(output)
    Results(
        ["id_a", "id_b", "text_a", "text_b", "label", "model_score", "reason"],
        lambda: (
            [other_ids[other], ids[row], others[other], strings[row], None, rounded(score), reason]
            for row, other, score, reason in close
        ),
    ).written(borderline)
    result = Duplicates(keepers, scores, close, threshold, table)
    held = sum(pair.score >= threshold for pair in close)
    log.info(
        f"{len(strings):,} rows: {len(result.kept):,} kept, {len(strings) - len(result.kept):,} "
        f"repeated. Borderline pairs: {len(close):,}, of which the guard held back {held:,}."
    )
    return result
