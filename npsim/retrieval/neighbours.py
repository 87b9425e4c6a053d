"""The nearest rows by cosine, for choosing examples to learn from.

This needs only NumPy, because a teacher may have loaded PyTorch, and FAISS cannot always join it.
"""

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.nn.ops import gather_backward, unit_forward
from npsim.runtime.threads import run_all

EXACT_ROWS = 20_000
ROWS_PER_CELL = 2000
BLOCK = 256


def nearest_among(queries: Floats, corpus: Floats, count: int, threads: int = 1) -> Ints:
    """Both have rows of length 1.  -> (Q, count) rows of the corpus, in no order"""

    def find(first: int) -> Ints:
        cosines = queries[first : first + BLOCK] @ corpus.T
        if count == 1:
            return cosines.argmax(axis=1)[:, None]
        return np.argpartition(cosines, -count, axis=1)[:, -count:].copy()

    return np.concatenate(run_all(find, range(0, len(queries), BLOCK), threads))


def nearest_others(vectors: Floats, count: int, threads: int) -> Ints:
    """Each row's nearest other rows. Among many, only its own cell is searched.  -> (N, count)"""
    found = np.random.default_rng(0).integers(len(vectors), size=(len(vectors), count))
    for rows in _cells(vectors, threads):
        if len(rows) > count:  # The rows of a smaller cell keep their random neighbours.
            inside = vectors[rows]
            nearest = nearest_among(inside, inside, count + 1, threads)
            is_itself = nearest == np.arange(len(rows))[:, None]
            itself_last = np.argsort(is_itself, axis=1, kind="stable")
            found[rows] = rows[np.take_along_axis(nearest, itself_last[:, :count], axis=1)]
    return found


def _cells(vectors: Floats, threads: int) -> list[Ints]:
    """Groups of similar rows, by three rounds of k-means on a sample."""
    if len(vectors) <= EXACT_ROWS:
        return [np.arange(len(vectors))]
    count = len(vectors) // ROWS_PER_CELL
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: 100 * count]]
    centres = sample[:count]
    for _ in range(3):
        cell = nearest_among(sample, centres, 1, threads).ravel()
        centres, _ = unit_forward(gather_backward(sample, cell, count))  # This sums by cell.
    cell = nearest_among(vectors, centres, 1, threads).ravel()
    return np.split(np.argsort(cell, kind="stable"), np.bincount(cell).cumsum()[:-1])
