"""The binary files of word2vec and fastText. gensim reads them too, but not on today's Pythons."""

import struct
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from npsim.nn.arrays import Floats

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
LONGEST_WORD = 100_000

type Keeps = Callable[[int, bytes], bool]  # It is given a row's number from 0, and its word.
type Rows = Iterator[tuple[str, bytes, Floats]]  # Each is a place, a word and its vector.


def word2vec_rows(file: IO[bytes], keeps: Keeps) -> Rows:
    """Below a line with two counts, each row is a word, a space and its float32s."""
    count, width = map(int, file.readline().split())
    for row in range(count):
        word = _word(file, b" ").lstrip(b"\n")
        values = _exactly(file, 4 * width)
        if keeps(row, word):
            yield f"row {row + 1}", word, np.frombuffer(values, "<f4")
    if file.read(100).strip():
        raise ValueError("its rows do not fit the counts on line 1")


def fasttext_rows(file: IO[bytes], keeps: Keeps) -> Rows:
    """A word's vector is the mean of its own row and of the rows for its runs of letters."""
    # The magic number and a version come first, and then the settings that it was trained with.
    _, _, *settings, _ = _unpacked(file, "<14id")
    width, (buckets, shortest, longest) = settings[0], settings[8:11]
    entries, word_count, _, _, pruned = _unpacked(file, "<3i2q")
    words = []
    for _ in range(entries):
        words.append(_word(file, b"\0"))
        _exactly(file, 9)  # This is how often it occurs, and whether it is a label.
    _exactly(file, 8 * max(pruned, 0))
    is_quantised, rows, _ = _unpacked(file, "<?2q")
    if is_quantised:
        raise ValueError("it is a quantised model")
    if rows != word_count + buckets:
        raise ValueError("its table does not fit its words")
    table = np.frombuffer(_exactly(file, 4 * rows * width), "<f4").reshape(rows, width)
    for row, word in enumerate(words[:word_count]):
        if keeps(row, word):
            runs = _runs(word, shortest, longest) if buckets else []
            parts = [row, *(word_count + _hashed(run) % buckets for run in runs)]
            yield f"row {row + 1}", word, table[parts].mean(axis=0)


def _runs(word: bytes, shortest: int, longest: int) -> list[bytes]:
    letters = f"<{word.decode(errors='ignore')}>"
    sizes = range(max(shortest, 1), longest + 1)
    runs = (letters[k : k + size] for size in sizes for k in range(len(letters) - size + 1))
    return [run.encode() for run in runs if run not in ("<", ">")]


def _hashed(run: bytes) -> int:
    """This is FNV-1a, but fastText takes each byte as a signed number."""
    state = 2166136261
    for byte in run:
        state = (state ^ (byte if byte < 128 else byte - 256)) * 16777619 & 0xFFFFFFFF
    return state


def _word(file: IO[bytes], ending: bytes) -> bytes:
    word = bytearray()
    while (byte := file.read(1)) != ending:
        word += byte
        if not byte or len(word) > LONGEST_WORD:
            raise EOFError
    return bytes(word)


def _unpacked(file: IO[bytes], layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _exactly(file, struct.calcsize(layout)))


def _exactly(file: IO[bytes], size: int) -> bytes:
    content = file.read(size)
    if len(content) != size:
        raise EOFError
    return content
