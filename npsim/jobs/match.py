"""`npsim.match`: find the same thing, described differently, in two tables or within one."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from npsim.errors import UsageError
from npsim.jobs.linked_tables import LinkedTables
from npsim.linking.contests import Grouping
from npsim.linking.evidence import without_gaps
from npsim.linking.linker import FEWEST_LABELS, Check
from npsim.linking.unlabelled import HIGHEST_THRESHOLD, Rule
from npsim.model.builtin import as_model
from npsim.model.file import save_model
from npsim.model.model import Model
from npsim.model.thresholds import check_threshold
from npsim.nn.arrays import Floats, Ints
from npsim.runtime.files import PathLike, Source, is_path
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.tables.layout import Layout
from npsim.tables.output import Results, rounded, table_format, with_added
from npsim.tables.overwriting import writes

BORDERLINE_PAIRS = 300

log = logging.getLogger("npsim")


class Matches:
    """Rows count from 0. In one table, a row's partner is the first row of its group."""

    def __init__(self, tables: LinkedTables, rule: Rule, checks: list[Check]) -> None:
        self._tables, self._rule = tables, rule
        linker = tables.linker
        self.threshold = rule.threshold
        self.weights = dict(zip(linker.evidence.names, rule.weights.tolist(), strict=True))
        self.columns = [(left, right) for left, right, _ in linker.evidence.columns]
        self.checks = checks  # With labels, these give precision and recall at some thresholds.

        ranks = linker.ranks(rule, tables.labels)
        self._partners = self._grouped(ranks) if linker.rows.is_one_table else self._linked(ranks)
        self._matched = np.flatnonzero(self._partners >= 0)
        self._evidence, self._scores = self._weighed(self._matched, self._partners[self._matched])
        self.partners = [None if row < 0 else row for row in self._partners.tolist()]

    def __repr__(self) -> str:
        return f"Matches(rows={len(self.partners)}, matched={len(self._matched)})"

    @functools.cached_property
    def pairs(self) -> list[tuple[int, int, float]]:
        """(left row, right row, score). In one table, these are all the pairs within each group."""
        left, right, scores = self._matched, self._partners[self._matched], self._scores
        if self._tables.linker.rows.is_one_table:
            within = [pair for rows in self.groups for pair in itertools.combinations(rows, 2)]
            left, right = np.array(within, np.int64).reshape(-1, 2).T
            _, scores = self._weighed(left, right)
        return list(zip(left.tolist(), right.tolist(), scores.tolist(), strict=True))

    @property
    def groups(self) -> list[list[int]]:
        """In one table, the rows of each group of two or more."""
        if not self._tables.linker.rows.is_one_table:
            raise UsageError("Only the rows of one table form groups. For two, see `pairs`.")
        groups: dict[int, list[int]] = {}
        for row, first in enumerate(self.partners):
            if first is not None:
                groups.setdefault(first, [first]).append(row)
        return sorted(groups.values())

    @property
    def evidence(self) -> dict[int, dict[str, float]]:
        """For each row that has a partner, how alike each of their filled columns is."""
        rows = zip(self._matched.tolist(), self._evidence.tolist(), strict=True)
        return {
            row: {name: x for name, x in zip(self.weights, found, strict=True) if not math.isnan(x)}
            for row, found in rows
        }

    @property
    def table(self) -> Results:
        """The left rows, with npsim's columns added."""
        left, right = self._tables.left, self._tables.right
        shown = (
            [] if left is right else [k for k in range(len(right.names)) if k != right.id_column]
        )
        added = ["duplicate_of" if left is right else "match_id", "score", "evidence"]
        added += [f"match_{right.names[k]}" for k in shown]

        def rows() -> Iterator[list[Any]]:
            evidence, scores = self.evidence, iter(self._scores.tolist())
            for row, (cells, partner) in enumerate(zip(left.cells, self.partners, strict=True)):
                if partner is None:
                    yield [*cells, *[None] * len(added)]
                    continue
                why = "; ".join(f"{name} {value:.2f}" for name, value in evidence[row].items())
                theirs = [right.cells[partner][k] for k in shown]
                yield [*cells, right.ids[partner], rounded(next(scores)), why, *theirs]

        return Results(with_added(left.table.columns, added), rows, left.table)

    def _linked(self, ranks: Floats) -> Ints:
        """Copies of a row take the copies of its partners in turn."""
        linker = self._tables.linker
        winners, copies = linker.contest.shares(ranks)
        passes = ranks[winners] >= self.threshold
        matches = np.repeat(winners[passes], copies[passes])
        left, right, b = linker.rows.left, linker.rows.right, linker.b[matches]
        partners = np.full(len(self._tables.left), -1)
        partners[left.rows_in_turn(linker.a[matches])] = (
            right.first_row(b) if linker.many else right.rows_in_turn(b)
        )
        return partners

    def _grouped(self, ranks: Floats) -> Ints:
        linker = self._tables.linker
        assert isinstance(linker.contest, Grouping)
        nodes = linker.rows.left.node_of
        groups = linker.contest.groups(ranks, self.threshold)[nodes]
        _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
        firsts = first_rows[group_of]
        is_first = firsts == np.arange(len(nodes))
        return np.where(is_first | linker.rows.says_too_little[nodes], -1, firsts)

    def _weighed(self, left: Ints, right: Ints) -> tuple[Floats, Floats]:
        """-> the evidence of some pairs of rows, and their scores"""
        linker = self._tables.linker
        a, b = linker.rows.left.node_of[left], linker.rows.right.node_of[right]
        evidence = linker.evidence.of(a, b)
        return evidence, np.where(a == b, 1, self._rule.scores(without_gaps(evidence)))


@writes("output", "borderline", "save")
def match(
    left: Source,
    right: Source = None,
    model: Model | PathLike | None = None,
    *,
    many: bool = False,
    column: Any = None,
    labels: Source = None,
    threshold: float | None = None,
    save: PathLike | None = None,
    borderline: PathLike | None = None,
    output: PathLike | None = None,
    escape: bool = True,
    threads: int | None = None,
    **layout: Any,
) -> Matches:
    """Link the rows of two tables one to one, or group the rows of one.

    With `many`, several left rows may share a right row. `column` names the only columns to
    compare, as a list of "LEFT=RIGHT" or a mapping. `labels` is one or more files from `label` or
    `borderline`, or rows of (left row, right row, label).
    """
    for path in filter(None, (output, borderline)):
        table_format(path)
    given = None if threshold is None else check_threshold(threshold)
    with one_blas_thread:
        tables = LinkedTables(
            left,
            right,
            as_model(model),
            many=many,
            column=column,
            labels=_sources(labels),
            threads=thread_count(threads),
            layout=Layout.of(layout),
        )
        rule, checks = tables.linker.learn(tables.labels)
        rule = rule if given is None else rule._replace(threshold=given)
        result = Matches(tables, rule, checks)
    _report(result, tables, given is not None)
    if output:
        result.table.write(output, escape)
    if borderline:
        skipped = [answer.pair for answer in tables.answers]
        pairs = tables.linker.most_telling(tables.labels, skipped, BORDERLINE_PAIRS)
        Results(tables.sheet.columns, lambda: map(tables.sheet.row, pairs)).write(
            borderline, escape
        )
        log.info(
            f"Saved {len(pairs):,} pairs to {borderline}, the most telling first. Fill in yes or "
            "no from the top, as far as you like, and pass it as --labels."
        )
    if save:
        save_model(tables.with_rule(rule), save)
        log.info(f"Saved {save}; pass it as -m to match other files in this way.")
    return result


def _sources(labels: Source) -> list[Source]:
    if labels is None:
        return []
    are_files = isinstance(labels, list | tuple) and all(map(is_path, labels))
    return list(labels) if are_files else [labels]


def _report(result: Matches, tables: LinkedTables, is_given: bool) -> None:
    labels = tables.labels
    if tables.answers:
        yes, blank = sum(labels.values()), sum(each.label is None for each in tables.answers)
        log.info(f"Labels: {yes:,} yes, {len(labels) - yes:,} no, {blank:,} blank.")
    if tables.answers and not result.checks:
        log.info(f"Fewer than {FEWEST_LABELS} labels only settle their own pairs.")
    weights = (f"{name} {weight:.2f}" for name, weight in result.weights.items() if weight >= 0.005)
    log.info(f"Weights: {', '.join(weights)}.")
    if result.checks:
        log.info("threshold  precision  recall")
        for check in result.checks:
            shown = ("-" if math.isnan(share) else f"{share:.0%}" for share in check[1:])
            log.info("{:9.3f}  {:>9}  {:>6}".format(check.threshold, *shown))
        log.info(
            "These are cross-validated on the labelled pairs. Those were picked for being hard, so "
            "they are not typical, and the whole tables will give other figures."
        )

    _report_outcome(result, tables, is_given)


def _report_outcome(result: Matches, tables: LinkedTables, is_given: bool) -> None:
    if is_given:
        basis = "as given"
    elif result.checks:
        basis = "from the labels"
    elif tables.model.matcher:
        basis = "from the saved model"
    elif result.threshold == HIGHEST_THRESHOLD:
        basis = (
            "no matches stand out from chance. If some columns mislead, name the others by --column"
        )
    else:
        basis = "a guess from the scores alone"
    log.info(f"Threshold {result.threshold:.3f}: {basis}.")

    partners = result.partners
    matched = f"{len(partners) - partners.count(None):,} of {len(partners):,} rows"
    if tables.left is tables.right:
        largest = max(map(len, result.groups), default=1)
        log.info(f"{matched} repeat an earlier row. The largest group has {largest:,}.")
        group = [row if first is None else first for row, first in enumerate(partners)]
        unmet = sum(label != (group[a] == group[b]) for (a, b), label in tables.labels.items())
    else:
        log.info(f"{matched} have a match.")
        unmet = sum(label != (partners[a] == b) for (a, b), label in tables.labels.items())
    if unmet:
        log.info(f"Labels that clash with others or with equal rows, and were not met: {unmet:,}.")
