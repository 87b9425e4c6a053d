"""How well a model finds the right answer among many."""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.inference import Embedded, Ensemble
from npsim.retrieval.nearest import nearest, scores_every_pair
from npsim.retrieval.shortlist import Shortlist

DEPTH = 20  # a right answer below this rank counts as not found


class Ranked(NamedTuple):
    rank: Floats  # (Q,) of the right answer among the wrong ones, from 1; inf if not found
    right: Floats  # (Q,) its raw score
    best_wrong: Floats  # (Q,) the raw score that a search would give without the right answers
    best_wrong_row: Ints  # (Q,) the answer that has that score


def rank_answers(ensemble: Ensemble, queries: Embedded, answers: Embedded, threads: int) -> Ranked:
    """Query q's right answer is answer q. Any further answers only compete."""
    own = np.arange(len(queries))
    right = ensemble.compare(queries, own, answers, own)

    # Equal queries are searched for once, among the distinct answers.
    _, first_askers, query_of = np.unique(
        queries.texts.keys, return_index=True, return_inverse=True
    )
    _, distinct_answers = np.unique(answers.texts.keys, return_index=True)
    asked, corpus = queries.take(first_askers), answers.take(distinct_answers)
    # Neither a query's own text nor any of its answers counts as a wrong answer.
    allowed = [{key} for key in asked.texts.keys.tolist()]
    for q, answer in zip(query_of.tolist(), answers.texts.keys.tolist(), strict=False):
        allowed[q].add(answer)

    exact = scores_every_pair(ensemble, len(asked) * len(corpus))
    shortlist = None if exact else Shortlist.of(ensemble, corpus, len(asked), threads)
    depths = np.array([_depth_for(len(keys)) for keys in allowed])
    wrong = np.full((len(asked), DEPTH), -np.inf, np.float32)
    wrong_row = np.zeros(len(asked), np.int64)
    for depth in np.unique(depths).tolist():
        group = np.flatnonzero(depths == depth)
        found = nearest(ensemble, asked.take(group), corpus, depth, threads, shortlist)
        for q, rows, raw in zip(group, found.rows, found.raw, strict=True):
            is_wrong = [key not in allowed[q] for key in corpus.texts.keys[rows].tolist()]
            best_wrong = raw[is_wrong][:DEPTH]
            wrong[q, : len(best_wrong)] = best_wrong
            wrong_row[q] = distinct_answers[rows[np.argmax(is_wrong)]]

    rank = 1.0 + (wrong[query_of] >= right[:, None]).sum(axis=1)
    rank[rank > DEPTH] = np.inf
    return Ranked(rank, right, wrong[query_of, 0], wrong_row[query_of])


def _depth_for(right_answers: int) -> int:
    """How deep a query must look to see DEPTH wrong answers beside its right ones.

    The room for right ones is a power of 4, so that a few searches serve all queries.
    """
    room = 4
    while room <= right_answers:
        room *= 4
    return DEPTH + room
