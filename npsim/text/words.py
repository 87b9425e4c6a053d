"""Split many texts into words in one pass over their bytes, and number the distinct words.

Tokenising is the slowest part of inference. After this pass Python handles each distinct word once,
not each occurrence.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npsim.errors import NpsimError
from npsim.nn.arrays import Ints, Ragged
from npsim.nn.jit import kernel
from npsim.text.limits import MAX_CHARACTERS

MARKS = '.,;:!?()[]"'  # each is a word by itself, except between two digits
LETTER, DIGIT, MARK, SPACE, END = range(5)

_KINDS = np.full(256, LETTER, np.uint8)
_KINDS[list(b"0123456789")] = DIGIT
_KINDS[list(MARKS.encode())] = MARK
_KINDS[:33] = _KINDS[127] = SPACE  # control characters too
_KINDS[0] = END

PLAIN = {"‘": "'", "’": "'", "“": '"', "”": '"', "。": ".", "、": ",", "\ufeff": "", "\u200b": ""}
ODD_SPACES = "\x85\u1680\u2028\u2029▁"  # those that NFKC leaves, and the tokeniser's own mark
_FANCY = re.compile(f"[{''.join(PLAIN)}{ODD_SPACES}\ud800-\udfff]")


class Words(NamedTuple):
    distinct: list[bytes]
    of_text: Ragged  # each text's words, as places in `distinct`; a blank text has the word b""
    keys: Ints  # as in `Texts`


def normalise(text: str) -> str:
    """One spelling for what looks alike: accents, full-width forms, curly quotes, odd spaces."""
    if text.isascii():
        return text
    return _FANCY.sub(lambda found: PLAIN.get(found[0], " "), unicodedata.normalize("NFKC", text))


def split(texts: Sequence[str], lower: bool) -> Words:
    joined = "\0".join(texts)
    if len(joined) > MAX_CHARACTERS and (longest := max(map(len, texts))) > MAX_CHARACTERS:
        raise NpsimError(f"A text has {longest:,} characters; the limit is {MAX_CHARACTERS:,}.")
    if not joined.isascii():
        joined = "\0".join([text if text.isascii() else normalise(text) for text in texts])
    data = (joined.lower().replace("ς", "σ") if lower else joined).encode()
    spelling, words, starts, keys = _scan(np.frombuffer(data + b"\0", np.uint8), _KINDS)
    if len(keys) > len(texts) > 0:  # a text held the byte that ends a text
        return split([text.replace("\0", " ") for text in texts], lower)
    distinct = spelling.tobytes().split(b" ")
    return Words(distinct, Ragged(words, starts).cut(0, len(texts)), keys[: len(texts)])


def words_of(texts: Sequence[str], lower: bool = True) -> list[list[str]]:
    """Each text as a list of words and marks."""
    distinct, of_text, _ = split(texts, lower)
    spelt = np.array([word.decode() for word in distinct], object)[of_text.values].tolist()
    starts = of_text.starts.tolist()
    return [spelt[a:b] if spelt[a] else [] for a, b in zip(starts, starts[1:], strict=False)]


@kernel
def _scan(data: Ints, kinds: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """-> the distinct words with spaces between, then the fields of `of_text`, then `keys`."""
    size, texts = len(data), 0
    for byte in data:
        texts += byte == 0
    spelling, words = np.empty(2 * size, np.uint8), np.empty(size, np.int64)
    starts, keys = np.zeros(texts + 1, np.int64), np.zeros(texts, np.int64)
    hashes = np.empty(size + 1, np.uint64)  # of each distinct word; word 0 is the empty one
    slots = np.zeros(256, np.int32)  # an open-addressing table of word numbers
    prime, mix = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)
    at = text = count = spelt = 0
    known, key = 1, np.uint64(0)
    while at < size:
        kind = kinds[data[at]]
        if kind == END:
            if count == starts[text]:
                words[count] = 0
                count += 1
            keys[text], key = key, np.uint64(0)
            text += 1
            starts[text] = count
        if kind >= SPACE:
            at += 1
            continue

        first, state = at, (np.uint64(0xCBF29CE484222325) ^ np.uint64(data[at])) * prime
        at += 1
        while kind != MARK:
            following = kinds[data[at]]
            if following > DIGIT and not (
                following == MARK and kinds[data[at - 1]] == kinds[data[at + 1]] == DIGIT
            ):
                break
            state = (state ^ np.uint64(data[at])) * prime
            at += 1
        key = (key ^ (key >> np.uint64(31)) ^ state) * mix

        slot = _find(slots, hashes, state)
        if slots[slot] == 0:
            slots[slot], hashes[known] = known, state
            known += 1
            spelling[spelt] = 32
            for j in range(at - first):
                spelling[spelt + 1 + j] = data[first + j]
            spelt += 1 + at - first
        words[count] = slots[slot]
        count += 1
        if 4 * known > len(slots):
            slots = np.zeros(4 * len(slots), np.int32)
            for word in range(1, known):
                slots[_find(slots, hashes, hashes[word])] = word
    return spelling[:spelt], words[:count], starts, keys


@kernel
def _find(slots: Ints, hashes: Ints, state: np.uint64) -> int:
    """The slot that holds the word with this 64-bit hash, or the empty one where it belongs."""
    slot = np.int64((state * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(36)) & (len(slots) - 1)
    while slots[slot] != 0 and hashes[slots[slot]] != state:
        slot = (slot + 1) & (len(slots) - 1)
    return slot  # type: ignore[return-value]
