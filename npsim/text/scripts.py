"""Give meaningful rows to words in a script that the default vectors lack.

The tokeniser spells such a word in single letters or in bytes. All texts of a script use the same
few, so their mean vectors would be nearly equal. Each of these tokens therefore takes a row that is
picked by a hash of the tokens around it. Two texts then share rows only where they share a run of
letters. Chinese and Japanese are left alone, because their characters have vectors with a meaning.
"""

import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npsim.nn.arrays import Ints

# How many neighbours on each side go into a token's hash. A letter takes up to three bytes.
LETTER_REACH, BYTE_REACH = 2, 6
MULTIPLIER, MODULUS = 40_009, 2**31 - 1
FIRST_WORDPIECE = 259  # The rows below it are special tokens and bytes.

_COVERED = ("LATIN", "CYRILLIC", "CJK", "HIRAGANA", "KATAKANA", "COMBINING", "MODIFIER")
# In UTF-8, these bytes begin the letters from Greek to Khmer, without Cyrillic, and of Korean.
_FIRST_BYTES = {*range(0xCE, 0xD0), *range(0xD5, 0xE2), *range(0xEA, 0xEE)}


class Pieces(NamedTuple):
    """What is known of each token of the vocabulary, by its row."""

    begins_word: NDArray[np.bool_]
    reach: Ints  # It is 0 for a token that is never hashed.
    foreign: NDArray[np.bool_]  # The token begins a letter of a script that the vectors lack.

    @classmethod
    def of(cls, vocabulary: dict[str, int]) -> Pieces:
        begins_word, foreign = np.zeros((2, len(vocabulary)), bool)
        reach = np.zeros(len(vocabulary), np.int64)
        begins_word[[row for piece, row in vocabulary.items() if piece[0] == "▁"]] = True
        reach[vocabulary["▁"]] = BYTE_REACH
        for byte in range(0x80, 0x100):
            row = vocabulary[f"<0x{byte:02X}>"]
            reach[row], foreign[row] = BYTE_REACH, byte in _FIRST_BYTES
        for piece, row in vocabulary.items():
            if len(piece) == 1 and _is_foreign_letter(piece):
                reach[row], foreign[row] = LETTER_REACH, True
        return cls(begins_word, reach, foreign)

    def hashed(self, rows: Ints) -> Ints:
        """The tokens of some words, with those of a foreign script replaced.  (N,) -> (N,)"""
        is_foreign = self.foreign[rows]
        if not is_foreign.any():
            return rows
        word = np.cumsum(self.begins_word[rows])
        in_foreign_word = np.isin(word, word[is_foreign], kind="table")
        rows = rows.copy()
        rows[in_foreign_word] = self._hashed(rows[in_foreign_word])
        return rows

    def _hashed(self, rows: Ints) -> Ints:
        reach = self.reach[rows]
        # A run is a stretch of letters and bytes within one word.
        run = np.cumsum(self.begins_word[rows] | (reach == 0))
        padded_run = np.pad(np.where(reach > 0, run, -1), BYTE_REACH, constant_values=-1)
        padded_rows = np.pad(rows, BYTE_REACH)
        code, near_foreign = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        for offset in range(-BYTE_REACH, BYTE_REACH + 1):
            window = slice(BYTE_REACH + offset, BYTE_REACH + offset + len(rows))
            counts = (padded_run[window] == run) & (abs(offset) <= reach)
            neighbour = np.where(counts, padded_rows[window], 0)
            code = (code * MULTIPLIER + neighbour) % MODULUS
            near_foreign |= self.foreign[neighbour]
        picked = FIRST_WORDPIECE + code % (len(self.reach) - FIRST_WORDPIECE)
        return np.where(near_foreign, picked, rows)


def _is_foreign_letter(character: str) -> bool:
    is_letter = unicodedata.category(character)[0] in "LM"
    return is_letter and not unicodedata.name(character, "").startswith(_COVERED)
