"""Rank rows by the words that they share with a query, beside their meaning.

    tf(t) = n / (n + 2)                      where n counts term t in a text, as in BM25
    length = sqrt(Σ idf(t) tf(t)²)
    words = Σ idf(t)² tf_query(t) tf_row(t) / (length of the query · length of the row)

Only rare words count for much, so short paraphrases are still ranked by their meaning.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.nearest import Nearest, Order, without_repeats
from npsim.retrieval.postings import Postings, divide, lengths, overlap, rarity, with_values
from npsim.retrieval.shortlist import Shortlist
from npsim.runtime.growing import extended
from npsim.runtime.jit import kernel
from npsim.text.terms import Counts, is_code, word_counts

SATURATION = 2
PIVOT = 0.15  # A row's length is drawn this far towards the mean, or long rows would seldom win.
# One vector says less of a long text than of a short one. So beside the meaning, the words get
# this weight for each word of the mean row.
WEIGHT_PER_WORD = 1 / 400
LEAST_FOR_A_CODE = 0.3  # Vectors cannot tell codes apart, however short the texts are.
CANDIDATES_PER_HIT, VISITS_PER_TERM = 4, 500


class WordIndex:
    def __init__(self, columns: Sequence[Sequence[str]]) -> None:
        self.vocabulary: dict[str, int] = {}
        counts = self._counted(columns)
        sizes = np.array([max(each.sum(), 1) for each in counts])
        # A word in a short column, such as a title, counts as several.
        self.emphasis = np.sqrt(sizes.max() / sizes).clip(max=4).tolist()
        self.weight = WEIGHT_PER_WORD * sizes.sum() / max(len(columns[0]), 1)
        self.weights = self._weights_of(self.vocabulary)

        joined = self._joined(counts)
        self.rarity = rarity(joined)
        self.rows = self._weighted(joined)
        own_lengths = lengths(self.rows.data, self.rows.indptr)
        self.mean_length = own_lengths.sum() / max(len(own_lengths), 1)
        self._divide_by_lengths(self.rows)
        self.first_rows = self.rows.shape[0]
        self._postings: dict[int, Postings] = {}  # Each is known by the row at which it starts.

    def extend(self, columns: Sequence[Sequence[str]]) -> None:
        """Add rows. The terms that it knows keep their rarity, so no other row need change."""
        known, rows = len(self.vocabulary), self.rows
        joined = self._joined(self._counted(columns))
        new_terms = list(itertools.islice(reversed(self.vocabulary), joined.shape[1] - known))
        self.weights = extended(self.weights, self._weights_of(new_terms[::-1]))
        self.rarity = extended(self.rarity, rarity(joined[:, known:], rows.shape[0]))
        new = self._weighted(joined)
        self._divide_by_lengths(new)
        starts = extended(rows.indptr, new.indptr[1:] + rows.nnz)
        entries = extended(rows.data, new.data), extended(rows.indices, new.indices), starts
        self.rows = Counts(entries, (len(starts) - 1, len(self.vocabulary)))
        self._postings.pop(self.first_rows, None)

    def candidates(
        self, terms: Counts, asked: Ints, count: int, threads: int, allowed: Ints | None
    ) -> Ints:
        """Rows that were added have postings of their own, which are quick to make again."""
        found = []
        for first, last in itertools.pairwise(sorted({0, self.first_rows, self.rows.shape[0]})):
            if first not in self._postings:
                self._postings[first] = Postings(self.rows[first:last], VISITS_PER_TERM)
            among = None if allowed is None else allowed[first:last]
            rows = self._postings[first].candidates(terms, asked, count, threads, among)
            found.append(np.where(rows < 0, -1, rows + first))
        return np.hstack(found)

    def _counted(self, columns: Sequence[Sequence[str]]) -> list[Counts]:
        counts = [word_counts(column, self.vocabulary, grows=True) for column in columns]
        for each in counts:
            each.resize(each.shape[0], len(self.vocabulary))
        return counts

    def _weights_of(self, terms: Iterable[str]) -> Floats:
        codes = np.fromiter(map(is_code, terms), bool)
        return np.where(codes, max(self.weight, LEAST_FOR_A_CODE), self.weight)

    def _divide_by_lengths(self, rows: Counts) -> None:
        own_lengths = lengths(rows.data, rows.indptr)
        divide(rows, own_lengths + PIVOT * (self.mean_length - own_lengths))

    def weigh(self, columns: Sequence[Sequence[str]]) -> Counts:
        """Queries, as terms whose product with `rows` is the formula above, with its weight."""
        counts = [word_counts(column, self.vocabulary, grows=False) for column in columns]
        queries = self._weighted(self._joined(counts))
        divide(queries, lengths(queries.data, queries.indptr))
        terms = queries.indices
        return with_values(queries, queries.data * self.rarity[terms] * self.weights[terms])

    def _joined(self, counts: list[Counts]) -> Counts:
        """Queries with as many columns as the corpus are taken to have the same columns."""
        emphasis = self.emphasis if len(counts) == len(self.emphasis) else [1] * len(counts)
        weighted = [each * factor for each, factor in zip(counts, emphasis, strict=True)]
        return functools.reduce(Counts.__add__, weighted)

    def _weighted(self, counts: Counts) -> Counts:
        tf = counts.data / (counts.data + SATURATION)
        return with_values(counts, tf * np.sqrt(self.rarity[counts.indices]))


@dataclass(kw_only=True)
class Hybrid(Order):
    uses_meaning: bool  # If not, a row must share a word with the query.
    # For records of several columns, the queries' and the rows' `column_means`. Their cosine then
    # stands for the meaning.
    by_column: tuple[Floats, Floats] | None = None
    words: WordIndex
    terms: Counts  # These are the queries, from `words.weigh`.

    def scored(self, asked: Ints, rows: Ints) -> Nearest:
        real = rows >= 0
        left, right = asked.repeat(real.sum(axis=1)), rows[real]
        shared = overlap(self.terms, left, self.words.rows, right).product
        raw = functools.cache(lambda: self.raw(asked, rows)[real])  # It is not always needed.

        if not self.uses_meaning:
            meaning = np.full(len(left), -np.inf)
        elif self.by_column:
            meaning = _cosines(self.by_column[0], left, self.by_column[1], right)
        else:
            meaning = raw()
        # Where the meaning says nothing, a row can still be found by its words.
        values = shared + np.where((meaning == -np.inf) & (shared > 0), 0, meaning)
        if self.passes:
            values[~self.passes(raw())] = -np.inf
        ranked = np.full(rows.shape, -np.inf, np.float32)
        ranked[real] = values
        return Nearest(rows, ranked)

    def candidates(self, shortlist: Shortlist, asked: Ints, k: int, threads: int) -> Ints:
        count = CANDIDATES_PER_HIT * (k + 6)
        by_words = self.words.candidates(self.terms, asked, count, threads, self.allowed)
        by_meaning = super().candidates(shortlist, asked, k, threads)
        return without_repeats(np.hstack([by_meaning, by_words]))


@kernel
def _cosines(a: Floats, left: Ints, b: Floats, right: Ints) -> Floats:
    """The rows have length 1. A blank record's is zero, and it gets -inf."""
    cosines = np.zeros(len(left), a.dtype)
    for p in range(len(left)):
        total = a.dtype.type(0)
        for j in range(a.shape[1]):
            total += a[left[p], j] * b[right[p], j]
        cosines[p] = total if total != 0 else -np.inf
    return cosines
