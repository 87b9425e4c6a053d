"""Count what texts are spelt with: their words, or their runs of letters."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import regex
import Stemmer
from scipy import sparse

from npsim.nn.arrays import Ints, Ragged
from npsim.runtime.chunks import chunks
from npsim.runtime.jit import kernel
from npsim.text.english import may_be_misspelt, slips
from npsim.text.unicode import CURRENT
from npsim.text.words import split

# It has a row for each text, and a column for each term. A `type` alias could not be called.
Counts: TypeAlias = sparse.csr_array  # noqa: UP040

GRAM_BITS = 20  # The column of a run of letters is a hash of so many bits.
GRAM_SIZES = (3, 4)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A script without spaces has no words to find, so each of its letters is a part.
_PART = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)
# In a name, two such letters tell more than one, and `don't` must stay whole.
_NAMING_PART = regex.compile(
    rf"[{_UNSPACED}]{{1,2}}|[\w--[{_UNSPACED}]]{{2,30}}(?:'\w+)?", regex.V1
)
_INSIDE_A_WORD = re.compile(r"[-/.'](?<=\w.)(?=\w)")
_NEEDLESS_SPACE = regex.compile(rf" +(?<=[{_UNSPACED}] +)(?=[{_UNSPACED}])")
_STROKED = {ord(letter): bare for letter, bare in zip("łøđħı", "lodhi", strict=True)}
_ACCENTS = range(0x300, 0x370)
_MIX = np.uint64(0x9E3779B97F4A7C15)


def is_code(term: str) -> bool:
    """A code is a word of four characters or more that holds a digit."""
    return len(term) >= 4 and not term.isalpha() and any(map(str.isdigit, term))


def terms_of(word: str, stemmer: Stemmer.Stemmer) -> list[str]:
    """The stems of a word's parts. A code such as `kx-1032` also counts as `kx1032`."""
    parts = [word] if word.isascii() and word.isalnum() else _PART.findall(word)
    whole = "".join(parts)
    return stemmer.stemWords(parts) + [whole] * (len(parts) > 1 and is_code(whole))


def spelt_stems(texts: Sequence[str]) -> list[dict[str, str]]:
    """Each text's stems, with a way in which it spells each."""
    stemmer = Stemmer.Stemmer("english")
    parts = (_NAMING_PART.findall(CURRENT.normalize(text).lower()) for text in texts)
    return [dict(zip(stemmer.stemWords(words), words, strict=True)) for words in parts]


def word_counts(texts: Sequence[str], vocabulary: dict[str, int], grows: bool) -> Counts:
    """`vocabulary` has each term's column. If it `grows`, it takes in new terms.

    Otherwise a new term is left out, unless it is a misspelling of a known one.
    """
    stemmer = Stemmer.Stemmer("english", 0)  # It cannot be shared between threads.

    def columns_of(word: bytes) -> list[int]:
        terms = terms_of(word.decode(), stemmer)
        if grows:
            return [vocabulary.setdefault(term, len(vocabulary)) for term in terms]
        if len(terms) == 1 and terms[0] not in vocabulary and may_be_misspelt(word.decode()):
            terms = [slip for slip in slips(terms[0]) if slip in vocabulary][:1]
        return [vocabulary[term] for term in terms if term in vocabulary]

    parts = []
    for chunk in chunks(texts):
        distinct, words, _ = split(chunk, lower=True)
        columns = list(map(columns_of, distinct))
        values = np.fromiter(itertools.chain.from_iterable(columns), np.int64)
        found = Ragged(values, np.cumsum([0, *map(len, columns)])).take(words.values)
        parts.append(_counts(found.values, found.starts[words.starts], len(vocabulary)))
    return _stacked(parts, len(vocabulary))


def exact_word_counts(texts: Sequence[str]) -> tuple[Counts, list[bytes]]:
    """The words of `plain` texts as they are spelt.  -> their counts, and each column's word"""
    distinct, words, _ = split(texts, lower=False)
    counts = _counts(words.values, words.starts, len(distinct))
    counts.data[counts.indices == 0] = 0  # Word 0 only stands in for a blank text.
    counts.eliminate_zeros()
    return counts, distinct


class _PlainLetters(dict[int, str]):
    """A table for `str.translate` that drops accents, and turns signs into spaces."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        is_kept = category[0] in "LMN" or code == 0
        self[code] = "" if code in _ACCENTS else chr(code) if is_kept else " "
        return self[code]


def plain(texts: Sequence[str]) -> list[str]:
    """In lower case, with only letters, digits and single spaces. `KX-1032` becomes `kx1032`."""
    joined = "\0".join(text.replace("\0", " ") for text in texts)
    joined = unicodedata.normalize("NFD", CURRENT.lower(CURRENT.normalize(joined)))
    joined = _INSIDE_A_WORD.sub("", joined).translate(_PlainLetters(_STROKED))
    if not joined.isascii():
        joined = _NEEDLESS_SPACE.sub("", joined)
    return [" ".join(text.split()) for text in joined.split("\0")][: len(texts)]


def gram_counts(texts: Sequence[str]) -> Counts:
    """The runs of letters in `plain` texts. A run may begin or end with a space."""
    parts = []
    for chunk in chunks(texts):
        joined = "".join(f" {text} \0" for text in chunk)
        letters = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        parts.append(_counts(*_grams(letters, len(chunk)), 2**GRAM_BITS))
    return _stacked(parts, 2**GRAM_BITS)


@kernel
def _grams(letters: Ints, texts: int) -> tuple[Ints, Ints]:
    """Each text ends with a zero.  -> the column of every run, and where each text's runs start"""
    columns = np.empty(len(GRAM_SIZES) * len(letters), np.int64)
    starts = np.zeros(texts + 1, np.int64)
    count = text = 0
    for first in range(len(letters)):
        if letters[first] == 0:
            text += 1
            starts[text] = count
        state = np.uint64(0)
        for size in range(1, max(GRAM_SIZES) + 1):
            letter = letters[first + size - 1]
            if letter == 0:
                break
            state = (state + np.uint64(letter)) * _MIX
            state ^= state >> np.uint64(29)
            if size in GRAM_SIZES:
                columns[count] = (state * _MIX) >> np.uint64(64 - GRAM_BITS)
                count += 1
            if letter == 32 and size > 1:
                break
    return columns[:count], starts


def _counts(columns: Ints, starts: Ints, width: int) -> Counts:
    """Text k has the terms columns[starts[k]:starts[k + 1]]."""
    entries = np.ones(len(columns), np.float32), columns.astype(np.int32), starts.astype(np.int32)
    counts = Counts(entries, (len(starts) - 1, width))
    counts.sum_duplicates()
    return counts


def _stacked(parts: list[Counts], width: int) -> Counts:
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        part.resize(part.shape[0], width)
    return sparse.vstack([Counts((0, width), dtype=np.float32), *parts], format="csr")
