"""Link one or two tables in memory. This file puts the other steps in order."""

import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npsim.linking import labelled
from npsim.linking.contests import NO_LIMIT, Contest, Grouping
from npsim.linking.evidence import Evidence, without_gaps
from npsim.linking.unlabelled import SURE, Rule, guess_rule, with_threshold
from npsim.nn.arrays import Floats, Ints

CANDIDATES_BETWEEN, CANDIDATES_WITHIN = 10, 25
FEWEST_LABELS = 10
POOL = 50_000  # Pairs to label are chosen from at most so many.
YES, NO = 1e6, -1e12  # A label outranks every score, and a no keeps two groups apart in any case.

Labels = dict[tuple[int, int], bool]  # The key is a left row and a right row, from 0.

log = logging.getLogger("npsim")


class Check(NamedTuple):
    """What a threshold gives. Precision and recall are on labels that the weights had not seen."""

    threshold: float
    precision: float
    recall: float


class Linker:
    """Pair p is node a[p] of the left table and node b[p] of the right."""

    def __init__(
        self, evidence: Evidence, many: bool, known: Sequence[tuple[int, int]], guess: Rule | None
    ) -> None:
        """`known` pairs of rows join the candidates, as they have labels."""
        self.evidence, self.many = evidence, many
        self.rows = rows = evidence.rows
        # One to one, the smaller table asks, so that the order of the two files does not matter.
        left_asks = many or len(rows.left.nodes) <= len(rows.right.nodes)
        asking, among = (rows.left, rows.right) if left_asks else (rows.right, rows.left)
        count = CANDIDATES_WITHIN if rows.is_one_table else CANDIDATES_BETWEEN
        candidates = self._keys(*rows.candidates(asking.nodes, among, count))
        self.keys = np.unique(np.append(candidates, self._keys_of_rows(known)))
        self.a, self.b = np.divmod(self.keys, len(rows.copies))

        room = rows.copies.copy()
        if many:
            room[rows.right.nodes] = NO_LIMIT
        sides = (self.a, self.b) if left_asks else (self.b, self.a)
        self.contest = (Grouping if rows.is_one_table else Contest)(*sides, room)
        found = evidence.of(self.a, self.b)
        self.filled = without_gaps(found)
        row_entry = len(evidence.comparisons)
        self.guess = guess or guess_rule(self.contest, found, self.filled, row_entry)

    def learn(self, labels: Labels) -> tuple[Rule, list[Check]]:
        if len(labels) < FEWEST_LABELS:
            return self.guess, []
        pairs, y = self._labelled(labels)
        kept, other = labelled.best_trial(
            self.filled[pairs], self._losers(self.guess)[pairs], y, self.guess
        )
        log.info(
            f"The weights are from {kept.name}, whose cross-validated F1 on the labels is "
            f"{kept.f1:.3f}; {other.name} has {other.f1:.3f}."
        )
        rule = with_threshold(kept.weights, self.contest, self.filled, SURE)
        unseen, can_match = kept.unseen_scores, ~self._losers(rule)[pairs]
        threshold = labelled.labelled_threshold(unseen[can_match], y[can_match], rule.threshold)

        def check(at: float) -> Check:
            accepted = can_match & (unseen >= at)
            hits = (accepted & y).sum()
            with np.errstate(invalid="ignore"):
                return Check(round(at, 3), float(hits / accepted.sum()), float(hits / y.sum()))

        nearby = threshold + np.array([-0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2])
        return Rule(kept.weights, threshold), [check(at) for at in nearby.tolist() if 0 <= at <= 1]

    def ranks(self, rule: Rule, labels: Labels) -> Floats:
        """Each pair's score, or its label where it has one."""
        scores = rule.scores(self.filled)
        pairs, y = self._labelled(labels)
        scores[pairs] = np.where(y, YES, NO)
        return scores

    def most_telling(
        self, labels: Labels, skipped: Sequence[tuple[int, int]], count: int
    ) -> list[tuple[int, int]]:
        """Pairs of rows to label next, best first."""
        loses, pool = self._pool
        pairs, y = self._labelled(labels)
        seen = np.append(self.keys[pairs], self._keys_of_rows(skipped))
        pool = pool[~np.isin(self.keys[pool], seen)]
        x, candidates = (
            labelled.inputs(self.filled[each], loses[each], self.guess) for each in (pairs, pool)
        )
        chosen = pool[labelled.most_telling(candidates, x, y, labelled.prior_of(self.guess), count)]
        left, right = (
            self.rows.left.first_row(self.a[chosen]),
            self.rows.right.first_row(self.b[chosen]),
        )
        return list(zip(left.tolist(), right.tolist(), strict=True))

    @functools.cached_property
    def _pool(self) -> tuple[Floats, Ints]:
        """-> which pairs lose under the first guess, and those to choose from"""
        loses = self._losers(self.guess)
        distance = abs(self.guess.scores(self.filled) - self.guess.threshold)
        return loses, np.argsort(loses + distance, kind="stable")[:POOL]

    def _losers(self, rule: Rule) -> Floats:
        """Within one table, a pair takes no row from another."""
        loses = np.full(len(self.keys), not self.rows.is_one_table)
        loses[self.contest.winners(rule.scores(self.filled))] = False
        return loses

    def _labelled(self, labels: Labels) -> tuple[Ints, Floats]:
        pairs = self.keys.searchsorted(self._keys_of_rows(list(labels)))
        return pairs, np.array(list(labels.values()), bool)

    def _keys_of_rows(self, pairs: Sequence[tuple[int, int]]) -> Ints:
        left, right = np.array(pairs, np.int64).reshape(-1, 2).T
        return self._keys(self.rows.left.node_of[left], self.rows.right.node_of[right])

    def _keys(self, a: Ints, b: Ints) -> Ints:
        return np.minimum(a, b) * len(self.rows.copies) + np.maximum(a, b)
