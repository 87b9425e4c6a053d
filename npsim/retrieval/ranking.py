"""How well a model finds the right answer among many."""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.nearest import Order, nearest

DEPTH = 20  # a right answer below this rank counts as not found


class Ranked(NamedTuple):
    rank: Floats  # (Q,) of the right answer among the wrong ones, from 1; inf if not found
    right: Floats  # (Q,) its score in that order
    best_wrong: Floats  # (Q,) the score that a search would give without the right answers
    best_wrong_row: Ints  # (Q,) the answer that has that score


def rank_answers(order: Order, answers: Ints, threads: int) -> Ranked:
    """Query q's right answer is row answers[q] of the corpus, whose texts are all distinct."""
    query_keys, corpus_keys = order.queries.texts.keys, order.corpus.texts.keys
    right = order.scored(np.arange(len(answers)), answers[:, None]).raw.ravel()

    # Equal queries are searched for once.
    _, asked, query_of = np.unique(query_keys, return_index=True, return_inverse=True)
    # Neither a query's own text nor any of its answers counts as a wrong answer.
    allowed = [{key} for key in query_keys[asked].tolist()]
    for q, answer in zip(query_of.tolist(), corpus_keys[answers].tolist(), strict=True):
        allowed[q].add(answer)

    depths = np.array([_depth_for(len(keys)) for keys in allowed])
    wrong = np.full((len(asked), DEPTH), -np.inf, np.float32)
    wrong_row = np.zeros(len(asked), np.int64)
    for depth in np.unique(depths).tolist():
        group = np.flatnonzero(depths == depth)
        found = nearest(order, asked[group], depth, threads)
        for q, rows, raw in zip(group, found.rows, found.raw, strict=True):
            is_wrong = [key not in allowed[q] for key in corpus_keys[rows].tolist()]
            best_wrong = raw[is_wrong][:DEPTH]
            wrong[q, : len(best_wrong)] = best_wrong
            wrong_row[q] = rows[np.argmax(is_wrong)]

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
