"""How well a model finds the right answer among many."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats
from npsim.nn.inference import Embedded, Ensemble
from npsim.retrieval.nearest import is_small, nearest
from npsim.retrieval.shortlist import Shortlist

DEPTH = 20  # a right answer below this rank counts as not found


class Ranked(NamedTuple):
    rank: Floats  # (Q,) of the right answer among the wrong ones, from 1; inf if not found
    right: Floats  # (Q,) its raw score
    best_wrong: Floats  # (Q,) the raw score that a search would give without the right answers


def rank_answers(ensemble: Ensemble, queries: Embedded, answers: Embedded, threads: int) -> Ranked:
    """Query q's right answer is answer q. Any further answers only compete."""
    own = np.arange(len(queries))
    right = ensemble.compare(queries, own, answers, own)
    asked, keys = queries.texts.keys.tolist(), answers.texts.keys.tolist()
    allowed: dict[int, set[int]] = defaultdict(set)
    for query, answer in zip(asked, keys, strict=False):
        allowed[query] |= {query, answer}

    corpus = answers.take(np.unique(answers.texts.keys, return_index=True)[1])
    shortlist = (
        None
        if is_small(ensemble, len(queries) * len(corpus))
        else Shortlist.of(corpus, len(queries), threads)
    )
    found = nearest(
        ensemble, queries, corpus, DEPTH + max(map(len, allowed.values())), threads, shortlist
    )
    known = [
        [key in allowed[query] for key in row]
        for query, row in zip(asked, corpus.texts.keys[found.rows].tolist(), strict=True)
    ]
    wrong = np.where(known, -np.inf, found.raw)
    rank = (
        1.0
        + (wrong >= right[:, None]).sum(axis=1)
        - ((wrong == -np.inf) & (right[:, None] == -np.inf)).sum(axis=1)
    )
    return Ranked(
        np.where((rank > DEPTH) | (right == -np.inf), np.inf, rank), right, wrong.max(axis=1)
    )
