"""The rows of one or two tables as wholes: which are worth comparing, and which codes they share.

Equal rows of a table are compared once. Each distinct row is a node, and the left table's nodes
come first.
"""

import functools
import re

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from npsim.linking.fields import Field
from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.nearest import without_repeats
from npsim.retrieval.postings import Postings, overlap, tf_idf
from npsim.runtime.threads import run_all
from npsim.tables.texts import Records
from npsim.text.terms import Counts, exact_word_counts, is_code

USUAL_LENGTH = 80  # A column with more characters than this counts for less in the whole row.
VISITS_PER_GRAM, VISITS_PER_WORD = 20, 200
MOST_ROWS_OF_A_CODE, MOST_CODES = 8, 12
MOST_LOOKALIKES = 5
CONVINCING_CODE = 7  # Two rows may share a shorter code by chance.

_NUMBER = re.compile(r"\d+")


class Side:
    """A table's distinct rows."""

    def __init__(self, records: Records, first_node: int) -> None:
        places: dict[tuple[str, ...], int] = {}
        rows = zip(*records.columns, strict=True)
        place_of = np.array([places.setdefault(row, len(places)) for row in rows], np.int64)
        columns = zip(records.text_fields, zip(*places, strict=True), strict=True)
        self.fields = {name: Field(name, cells) for name, cells in columns}
        self.spelt_fields = [field.as_words() for field in self.fields.values()]
        self.first_node = first_node
        self.nodes = first_node + np.arange(len(places))
        self.node_of = first_node + place_of  # This has an entry for each row of the table.
        self._by_node = np.argsort(place_of, kind="stable")
        self._starts = np.append(0, np.bincount(place_of).cumsum())

    def first_row(self, nodes: Ints) -> Ints:
        return self._by_node[self._starts[nodes - self.first_node]]

    def rows_in_turn(self, nodes: Ints) -> Ints:
        """A node that comes for the second time gives its second row, and so on."""
        order = np.argsort(nodes, kind="stable")
        turns = np.empty_like(order)
        turns[order] = np.arange(len(nodes)) - nodes[order].searchsorted(nodes[order])
        return self._by_node[self._starts[nodes - self.first_node] + turns]

    def grams(self, threads: int) -> Counts:
        def of_rows(field: Field) -> Counts:
            share = USUAL_LENGTH / max(field.mean(len), USUAL_LENGTH)
            return field.grams()[field.value_of] * share

        return functools.reduce(Counts.__add__, run_all(of_rows, self.spelt_fields, threads))

    def is_vague(self) -> Floats:
        """Whether a row has blanks, and holds only what several others would share by chance."""
        expected = np.full(len(self.nodes), float(len(self.nodes)))
        has_blank = np.zeros(len(self.nodes), bool)
        for field in (field for field in self.fields.values() if field.sample):
            is_blank = field.is_blank[field.value_of]
            share = np.bincount(field.value_of)[field.value_of] / len(self.nodes)
            expected *= np.where(is_blank, 1, share)
            has_blank |= is_blank
        return has_blank & (expected > MOST_LOOKALIKES)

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
        self.grams = tf_idf(sparse.vstack([side.grams(threads) for side in sides], format="csr"))
        is_vague = np.concatenate([side.is_vague() for side in sides])
        self.says_too_little = is_vague | (np.diff(self.grams.indptr) == 0)
        self.texts = [text for side in sides for text in side.texts(side.spelt_fields)]
        names = [text for side in sides for text in side.texts(side.named_fields())]
        words, spellings = exact_word_counts(names)
        self.codes, self.code_spellings = _rare_codes(words, spellings)
        self.numbers = _numbers(words, spellings)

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
        has_code = np.diff(self.codes.indptr) > 0
        both = np.flatnonzero(has_code[a] & has_code[b])
        starts = self.codes.indptr.tolist()
        codes = self.code_spellings[self.codes.indices].tolist()

        @functools.lru_cache(1024)
        def read(node: int) -> tuple[list[str], str]:
            return codes[starts[node] : starts[node + 1]][:MOST_CODES], self.texts[node].replace(
                " ", ""
            )

        def longest(x: int, y: int) -> int:
            (codes_x, text_x), (codes_y, text_y) = read(x), read(y)
            found = [len(code) for code in codes_x if code in text_y]
            found += [len(code) for code in codes_y if code in text_x]
            return max(found) if found else 0

        shared = np.full(len(a), np.nan, np.float32)
        shared[both] = np.fromiter(
            map(longest, a[both].tolist(), b[both].tolist(), strict=True), float
        )
        return (shared / CONVINCING_CODE).clip(max=1)

    def candidates(self, asking: Ints, among: Side, count: int) -> tuple[Ints, Ints]:
        """Pair each of some nodes with the nodes of a side that are spelt most like it."""
        nodes = slice(among.first_node, among.first_node + len(among.nodes))
        words = tf_idf(exact_word_counts(self.texts)[0])
        # Runs of letters get past typos. Words reach further, as each takes only one visit.
        found = [
            Postings(terms[nodes], visits).candidates(terms, asking, 2 * count, self.threads)
            for terms, visits in ((self.grams, VISITS_PER_GRAM), (words, VISITS_PER_WORD))
        ]
        partners = without_repeats(np.hstack(found))
        is_new = partners >= 0
        partners += among.first_node
        is_new &= partners != asking[:, None]
        is_new &= ~(self.says_too_little[partners] | self.says_too_little[asking, None])

        spelling = np.zeros(partners.shape, np.float32)
        spelling[is_new] = self.spelling(asking.repeat(is_new.sum(axis=1)), partners[is_new])
        best = np.argsort(-spelling, axis=1, kind="stable")[:, :count]
        is_kept = np.take_along_axis(spelling, best, 1) > 0
        return asking.repeat(is_kept.sum(axis=1)), np.take_along_axis(partners, best, 1)[is_kept]


def _rare_codes(words: Counts, spellings: list[bytes]) -> tuple[Counts, NDArray[np.object_]]:
    """-> the columns of `words` that are rare codes, and their spellings"""
    rare = np.flatnonzero(
        np.bincount(words.indices, minlength=len(spellings)) <= MOST_ROWS_OF_A_CODE
    )
    columns = [k for k in rare.tolist() if is_code(spellings[k].decode())]
    return words[:, columns], np.array([spellings[k].decode() for k in columns], object)


def _numbers(words: Counts, spellings: list[bytes]) -> Counts:
    """The runs of digits in each row's words, so that `4gb` and `4 gb` share one."""
    in_words, _ = exact_word_counts(
        [" ".join(_NUMBER.findall(word.decode())) for word in spellings]
    )
    return tf_idf(words @ in_words)
