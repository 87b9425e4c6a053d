"""The rows of one or two tables as wholes: which are worth comparing, and which codes they share.

Equal rows of a table are compared once. Each distinct row is a node, and the left table's nodes
come first.
"""

import functools
import re
from collections import Counter

import numpy as np
from scipy import sparse

from npsim.linking.fields import Field
from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.nearest import without_repeats
from npsim.retrieval.postings import Postings, overlap, tf_idf, with_values
from npsim.tables.texts import Records
from npsim.text.terms import Counts, word_counts

USUAL_LENGTH = 80  # A column with more characters than this counts for less in the whole row.
VISITS_PER_GRAM, VISITS_PER_WORD = 20, 200
MOST_ROWS_OF_A_CODE, MOST_CODES = 8, 12
CONVINCING_CODE = 7  # Two rows may share a shorter code by chance.

_NUMBER = re.compile(r"\d+")
_CODE = re.compile(r"\b(?=\w*\d)\w{4,40}\b")


class Side:
    """A table's distinct rows."""

    def __init__(self, records: Records, first_node: int) -> None:
        places: dict[tuple[str, ...], int] = {}
        rows = zip(*records.columns, strict=True)
        place_of = np.array([places.setdefault(row, len(places)) for row in rows], np.int64)
        columns = zip(records.text_fields, zip(*places, strict=True), strict=True)
        self.fields = {name: Field(name, cells) for name, cells in columns}
        self.first_node = first_node
        self.nodes = first_node + np.arange(len(places))
        self.node_of = first_node + place_of  # This has an entry for each row of the table.
        _, self._first_rows = np.unique(place_of, return_index=True)

    def first_row(self, nodes: Ints) -> Ints:
        return self._first_rows[nodes - self.first_node]

    def spelt_fields(self) -> list[Field]:
        """Two amounts that share some digits are not alike, so amounts are left out."""
        fields = list(self.fields.values())
        return [field for field in fields if field.kind != "amount"] or fields

    def grams(self) -> Counts:
        def of_rows(field: Field) -> Counts:
            share = USUAL_LENGTH / max(field.mean(len), USUAL_LENGTH)
            return field.grams[field.value_of] * share

        return functools.reduce(Counts.__add__, map(of_rows, self.spelt_fields()))

    def texts(self, fields: list[Field]) -> list[str]:
        """Each row's cells in some columns, as one text."""
        columns = [np.array(field.plain, object)[field.value_of] for field in fields]
        return list(map(" ".join, zip(*columns, strict=True))) or [""] * len(self.nodes)

    def named_fields(self) -> list[Field]:
        """A code in a long description may well be that of some other thing."""
        texts = (field for field in self.fields.values() if field.kind == "text")
        return [field for field in texts if field.mean(len) <= 2 * USUAL_LENGTH]


class Rows:
    def __init__(self, left: Records, right: Records | None, threads: int) -> None:
        self.threads = threads
        self.left = Side(left, 0)
        self.right = self.left if right is None else Side(right, len(self.left.nodes))
        self.is_one_table = right is None
        sides = [self.left] if right is None else [self.left, self.right]
        self.copies = np.bincount(np.concatenate([side.node_of for side in sides]))
        self.grams = tf_idf(sparse.vstack([side.grams() for side in sides], format="csr"))
        self.is_blank = np.diff(self.grams.indptr) == 0
        self.texts = [text for side in sides for text in side.texts(side.spelt_fields())]
        names = [text for side in sides for text in side.texts(side.named_fields())]
        self.codes = _rare_codes(names)
        numbers = [" ".join(_NUMBER.findall(text)) for text in names]
        self.numbers = tf_idf(word_counts(numbers, {}, grows=True))

    def spelling(self, a: Ints, b: Ints) -> Floats:
        """The cosine of two rows' runs of letters, in whichever columns those stand."""
        return overlap(self.grams, a, self.grams, b, self.threads).product.clip(max=1)

    def shared_numbers(self, a: Ints, b: Ints) -> Floats:
        """A size or a house number is short, but tells much. It is NaN unless both have one."""
        cosines = overlap(self.numbers, a, self.numbers, b, self.threads).product.clip(max=1)
        has_number = np.diff(self.numbers.indptr) > 0
        return np.where(has_number[a] & has_number[b], cosines, np.nan)

    def shared_codes(self, a: Ints, b: Ints) -> Floats:
        """Whether a rare code of one row stands in the other. It is NaN unless both have one."""
        codes, unspaced = self.codes, self._unspaced
        has_code = np.array(list(map(bool, codes)))
        both = np.flatnonzero(has_code[a] & has_code[b])

        def longest(x: int, y: int) -> int:
            found = [len(code) for code in codes[x] if code in unspaced[y]]
            found += [len(code) for code in codes[y] if code in unspaced[x]]
            return max(found) if found else 0

        shared = np.full(len(a), np.nan, np.float32)
        shared[both] = np.fromiter(map(longest, a[both].tolist(), b[both].tolist()), float)
        return (shared / CONVINCING_CODE).clip(max=1)

    def candidates(self, asking: Ints, among: Side, count: int) -> tuple[Ints, Ints]:
        """Pair each of some nodes with the nodes of a side that are spelt most like it."""
        nodes = slice(among.first_node, among.first_node + len(among.nodes))
        # Runs of letters get past typos. Words reach further, as each takes only one visit.
        found = [
            Postings(terms[nodes], visits).candidates(terms, asking, 2 * count, self.threads)
            for terms, visits in ((self.grams, VISITS_PER_GRAM), (self._words(), VISITS_PER_WORD))
        ]
        partners = without_repeats(np.hstack(found))
        is_new = partners >= 0
        partners += among.first_node
        is_new &= partners != asking[:, None]

        spelling = np.zeros(partners.shape, np.float32)
        spelling[is_new] = self.spelling(asking.repeat(is_new.sum(axis=1)), partners[is_new])
        best = np.argsort(-spelling, axis=1, kind="stable")[:, :count]
        is_kept = np.take_along_axis(spelling, best, 1) > 0
        return asking.repeat(is_kept.sum(axis=1)), np.take_along_axis(partners, best, 1)[is_kept]

    @functools.cached_property
    def _unspaced(self) -> list[str]:
        return [text.replace(" ", "") for text in self.texts]

    def _words(self) -> Counts:
        counts = word_counts(self.texts, {}, grows=True)
        return tf_idf(with_values(counts, np.ones_like(counts.data)))


def _rare_codes(texts: list[str]) -> list[list[str]]:
    codes = [dict.fromkeys(_CODE.findall(text)) for text in texts]
    rows_with = Counter(code for each in codes for code in each)
    return [
        [code for code in each if rows_with[code] <= MOST_ROWS_OF_A_CODE][:MOST_CODES]
        for each in codes
    ]
