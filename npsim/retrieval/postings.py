"""Rows of weighted terms: their products for chosen pairs, and the rows that share rare terms."""

from typing import NamedTuple

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.runtime.jit import kernel
from npsim.runtime.threads import run_all
from npsim.text.terms import Counts

QUERY_BLOCK, PAIR_BLOCK = 1024, 100_000


def rarity(counts: Counts, other_rows: int = 0) -> Floats:
    """Each term's inverse document frequency, as BM25 has it."""
    rows_with_term = _tally(counts.indices, counts.shape[1])
    return np.log((counts.shape[0] + other_rows + 1) / (rows_with_term + np.float32(0.5)))


@kernel
def _tally(terms: Ints, width: int) -> Floats:
    """np.bincount would first copy all the terms."""
    counts = np.zeros(width, np.float32)
    for term in terms:
        counts[term] += 1
    return counts


def with_values(weights: Counts, values: Floats) -> Counts:
    """The same entries, with other numbers in them."""
    return Counts(
        (values.astype(np.float32, copy=False), weights.indices, weights.indptr), weights.shape
    )


@kernel
def lengths(values: Floats, starts: Ints) -> Floats:
    found = np.zeros(len(starts) - 1, np.float32)
    for row in range(len(found)):
        found[row] = np.sqrt(np.square(values[starts[row] : starts[row + 1]]).sum())
    return found


def divide(weights: Counts, divisors: Floats) -> None:
    weights.data /= divisors.repeat(np.diff(weights.indptr))


def tf_idf(counts: Counts) -> Counts:
    """Rows of length 1, in only those columns that are used. It overwrites `counts`."""
    is_used = _tally(counts.indices, counts.shape[1]) > 0
    counts.indices[:] = (is_used.cumsum(dtype=np.int32) - 1)[counts.indices]
    shape = counts.shape[0], max(is_used.sum(), 1)
    weights = Counts((counts.data, counts.indices, counts.indptr), shape)
    weights.data *= rarity(weights)[weights.indices]
    divide(weights, lengths(weights.data, weights.indptr))
    return weights


class Overlap(NamedTuple):
    """Sums over the terms that a pair of rows shares. Each is (P,)."""

    product: Floats
    left_squares: Floats
    right_squares: Floats


def overlap(a: Counts, left: Ints, b: Counts, right: Ints, threads: int = 1) -> Overlap:
    """Row a[left] against row b[right]."""

    def work(first: int) -> Floats:
        pairs = slice(first, first + PAIR_BLOCK)
        one, other = (a.data, a.indices, a.indptr), (b.data, b.indices, b.indptr)
        return _overlap(*one, left[pairs], *other, right[pairs], np.zeros(a.shape[1], np.float32))

    return Overlap(*np.hstack(run_all(work, range(0, max(len(left), 1), PAIR_BLOCK), threads)))


@kernel
def _overlap(
    a: Floats,
    a_terms: Ints,
    a_starts: Ints,
    left: Ints,
    b: Floats,
    b_terms: Ints,
    b_starts: Ints,
    right: Ints,
    dense: Floats,
) -> Floats:
    """A left row is spread out in `dense` once, for all of its pairs that follow each other."""
    found = np.empty((3, len(left)), np.float32)
    for p, row in enumerate(left):
        if p == 0 or row != left[p - 1]:
            for n in range(a_starts[row], a_starts[row + 1]):
                dense[a_terms[n]] = a[n]
        product = left_squares = right_squares = np.float32(0)
        for n in range(b_starts[right[p]], b_starts[right[p] + 1]):
            x, y = dense[b_terms[n]], b[n]
            product += x * y
            left_squares += x * x
            right_squares += y * y * np.float32(x != 0)
        found[0, p], found[1, p], found[2, p] = product, left_squares, right_squares
        if p + 1 == len(left) or row != left[p + 1]:
            for n in range(a_starts[row], a_starts[row + 1]):
                dense[a_terms[n]] = 0
    return found


class Postings:
    """For each term, the rows that hold it.

    A query looks up its rarest terms, until it has met `visits` rows for each term that it has.
    So its cost does not grow with the number of rows.
    """

    def __init__(self, rows: Counts, visits: int) -> None:
        self.visits = visits
        self.by_term = rows.T.tocsr()
        self.sizes = np.diff(self.by_term.indptr)

    def candidates(
        self, queries: Counts, asked: Ints, count: int, threads: int, allowed: Ints | None = None
    ) -> Ints:
        """The rows with the highest product over each query's rarest terms.

        -> (len(asked), count), padded with -1
        """
        visits = self.visits
        if allowed is not None:  # It must meet as many rows that are allowed.
            visits = visits * len(allowed) // max(int(np.count_nonzero(allowed)), 1)
        if queries.shape[1] > len(self.sizes):  # Terms that came later have no rows here.
            queries = queries[:, : len(self.sizes)]

        def work(first: int) -> Ints:
            block = queries[asked[first : first + QUERY_BLOCK]]
            kept = _rarest(self.sizes[block.indices], block.indptr, visits)
            block.data *= kept
            block.eliminate_zeros()
            shared = block @ self.by_term
            if allowed is not None:
                shared.data *= allowed[shared.indices]
            return _highest(shared.data, shared.indices, shared.indptr, count)

        firsts = range(0, max(len(asked), 1), QUERY_BLOCK)
        return np.concatenate(run_all(work, firsts, threads))


@kernel
def _rarest(sizes: Ints, starts: Ints, visits: int) -> Floats:
    """1 for each of a query's terms that it looks up. The rarest of those with rows always is."""
    kept = np.zeros(len(sizes), np.float32)
    for q in range(len(starts) - 1):
        visited, allowed = 0, visits * (starts[q + 1] - starts[q])
        for n in starts[q] + np.argsort(sizes[starts[q] : starts[q + 1]], kind="mergesort"):
            if visited and visited + sizes[n] > allowed:
                break
            visited += sizes[n]
            kept[n] = 1
    return kept


@kernel
def _highest(values: Floats, rows: Ints, starts: Ints, count: int) -> Ints:
    """Each query's best rows, by insertion into a sorted list. Among equals the earliest wins."""
    best = np.full((len(starts) - 1, count), -1)
    best_values = np.empty(count, values.dtype)
    for q in range(len(starts) - 1):
        best_values[:] = 0
        for n in range(starts[q], starts[q + 1]):
            place = count
            while place and (values[n], -rows[n]) > (best_values[place - 1], -best[q, place - 1]):
                if place < count:
                    best_values[place], best[q, place] = best_values[place - 1], best[q, place - 1]
                place -= 1
            if place < count:
                best_values[place], best[q, place] = values[n], rows[n]
    return best
