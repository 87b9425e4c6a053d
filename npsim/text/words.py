"""Split many texts into words in one pass over their bytes, and number the distinct words.

Tokenising is the slowest part of inference. After this pass Python sees only the words that
are new, not each occurrence.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npsim.errors import NpsimError
from npsim.nn.arrays import Ints, Ragged
from npsim.runtime.chunks import chunks
from npsim.runtime.jit import kernel
from npsim.text.limits import MAX_CHARACTERS
from npsim.text.unicode import CURRENT, Normalizer

MARKS = '.,;:!?()[]"'  # each is a word by itself, except between two digits
LETTER, DIGIT, MARK, SPACE, END = range(5)

_KINDS = np.full(256, LETTER, np.uint8)
_KINDS[list(b"0123456789")] = DIGIT
_KINDS[list(MARKS.encode())] = MARK
_KINDS[:33] = _KINDS[127] = SPACE  # control characters too
_KINDS[0] = END
_FNV_START, _FNV_PRIME, _MIX = map(
    np.uint64, (0xCBF29CE484222325, 0x100000001B3, 0x9E3779B97F4A7C15)
)


class Words(NamedTuple):
    distinct: list[bytes]
    of_text: Ragged  # each text's words, as places in `distinct`; a blank text has the word b""
    keys: Ints  # These are hashes of the texts, of either sign. A blank text has 0.


class WordNumbers:
    """Numbers words in the order in which they first come, over any number of calls.

    Word 0 is the empty word, which stands in a blank text. Words are known by a 64-bit hash.
    """

    def __init__(self) -> None:
        self.count = 1
        self.slots = np.zeros((1024, 2), np.int64)  # an open-addressing table of (hash, number)

    def read(
        self, texts: Sequence[str], lower: bool, normalizer: Normalizer
    ) -> tuple[bytes, Ragged, Ints]:
        """-> the new words, each after a space; each text's word numbers; `Texts.keys`"""
        data = _as_bytes(texts, lower, normalizer)
        if len(data) - np.count_nonzero(np.frombuffer(data, np.uint8)) > len(texts):
            data = _as_bytes([text.replace("\0", " ") for text in texts], lower, normalizer)
        new, words, starts, keys, self.slots, self.count = _scan(
            np.frombuffer(data, np.uint8), _KINDS, self.slots, self.count
        )
        return new.tobytes(), Ragged(words, starts), keys


def _as_bytes(texts: Sequence[str], lower: bool, normalizer: Normalizer) -> bytes:
    """Normalised, in UTF-8, with a zero after each text."""
    joined = "\0".join([*texts, ""])
    if len(joined) > MAX_CHARACTERS and (longest := max(map(len, texts))) > MAX_CHARACTERS:
        raise NpsimError(f"A text has {longest:,} characters; the limit is {MAX_CHARACTERS:,}.")
    joined = normalizer.normalize(joined)
    return (normalizer.lower(joined) if lower else joined).encode(errors="replace")


def split(texts: Sequence[str], lower: bool, normalizer: Normalizer = CURRENT) -> Words:
    new, of_text, keys = WordNumbers().read(texts, lower, normalizer)
    return Words(new.split(b" "), of_text, keys)


def keys_of(texts: Iterable[str]) -> Ints:
    """Equal for texts that differ only in case and spacing, and 0 for a blank one."""
    keys = [split(chunk, lower=True).keys for chunk in chunks(texts)]
    return np.concatenate([np.zeros(0, np.int64), *keys])


def words_of(
    texts: Sequence[str], lower: bool = True, normalizer: Normalizer = CURRENT
) -> list[list[str]]:
    """Each text as a list of words and marks."""
    distinct, of_text, _ = split(texts, lower, normalizer)
    spelt = np.array([word.decode() for word in distinct], object)[of_text.values].tolist()
    starts = of_text.starts.tolist()
    return [spelt[a:b] if spelt[a] else [] for a, b in zip(starts, starts[1:], strict=False)]


@kernel
def _scan(
    data: Ints, kinds: Ints, slots: Ints, known: int
) -> tuple[Ints, Ints, Ints, Ints, Ints, int]:
    size, texts = len(data), 0
    for byte in data:
        texts += byte == 0
    new, words = np.empty(2 * size, np.uint8), np.empty(size, np.int64)
    starts, keys = np.zeros(texts + 1, np.int64), np.zeros(texts, np.int64)
    at = text = count = spelt = 0
    key = np.uint64(0)
    while at < size:  # growing `slots` inside the inner loop would cost a reference count per word
        if 2 * known > len(slots):
            slots = _grown(slots)
        while at < size and 2 * known <= len(slots):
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

            # `state` is the hash of the word so far, and `key` that of the text so far.
            first = at
            state = (_FNV_START ^ np.uint64(data[at])) * _FNV_PRIME
            at += 1
            while kind != MARK:
                following = kinds[data[at]]
                if following != LETTER and following != DIGIT:
                    is_inside_number = (
                        following == MARK and kinds[data[at - 1]] == kinds[data[at + 1]] == DIGIT
                    )
                    if not is_inside_number:
                        break
                state = (state ^ np.uint64(data[at])) * _FNV_PRIME
                at += 1
            key = (key ^ (key >> np.uint64(31)) ^ state) * _MIX

            slot = _find(slots, np.int64(state))
            if slots[slot, 1] == 0:
                slots[slot, 0], slots[slot, 1] = np.int64(state), known
                known += 1
                new[spelt] = 32
                for j in range(at - first):
                    new[spelt + 1 + j] = data[first + j]
                spelt += 1 + at - first
            words[count] = slots[slot, 1]
            count += 1
    return new[:spelt], words[:count], starts, keys, slots, known


@kernel
def _find(slots: Ints, hashed: Any) -> Any:
    """The slot that holds the word with this hash, or the empty one where it belongs."""
    slot = np.int64((np.uint64(hashed) * _MIX) >> np.uint64(34)) & (len(slots) - 1)
    while slots[slot, 1] != 0 and slots[slot, 0] != hashed:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _grown(slots: Ints) -> Ints:
    larger = np.zeros((2 * len(slots), 2), np.int64)
    for old in range(len(slots)):
        if slots[old, 1] != 0:
            slot = _find(larger, slots[old, 0])
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]
    return larger
