"""How well a model finds the right answer among many."""

from collections import defaultdict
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
    asked, keys = queries.texts.keys.tolist(), answers.texts.keys.tolist()
    allowed: dict[int, set[int]] = defaultdict(set)
    for query, answer in zip(asked, keys, strict=False):
        allowed[query] |= {query, answer}

    distinct = np.unique(answers.texts.keys, return_index=True)[1]
    corpus = answers.take(distinct)
    _, firsts, query_of = np.unique(queries.texts.keys, return_index=True, return_inverse=True)
    exact = scores_every_pair(ensemble, len(firsts) * len(corpus))
    shortlist = None if exact else Shortlist.of(ensemble, corpus, len(firsts), threads)
    # A query with many right answers must look deeper to see DEPTH wrong ones.
    # Depths are rounded up to a power of 4, so that a few searches serve all queries.
    right_counts = np.array([len(allowed[asked[q]]) for q in firsts])
    depths = DEPTH + 4 ** np.ceil(np.log2(right_counts + 1) / 2).astype(int)
    wrong = np.full((len(firsts), DEPTH), -np.inf, np.float32)
    wrong_row = np.zeros(len(firsts), np.int64)
    for depth in np.unique(depths).tolist():
        group = np.flatnonzero(depths == depth)
        found = nearest(ensemble, queries.take(firsts[group]), corpus, depth, threads, shortlist)
        for q, rows, raw in zip(group, found.rows, found.raw, strict=True):
            found_keys = corpus.texts.keys[rows].tolist()
            is_wrong = [key not in allowed[asked[firsts[q]]] for key in found_keys]
            others = raw[is_wrong][:DEPTH]
            wrong[q, : len(others)] = others
            wrong_row[q] = distinct[rows[np.argmax(is_wrong)]]
    rank = 1.0 + (wrong[query_of] >= right[:, None]).sum(axis=1)
    rank[rank > DEPTH] = np.inf
    return Ranked(rank, right, wrong[query_of, 0], wrong_row[query_of])
