"""Read word2vec, GloVe and fastText files, plain or compressed."""

import logging
from pathlib import Path

import numpy as np
import smart_open

from npsim.errors import NpsimError
from npsim.nn.arrays import Floats
from npsim.runtime.progress import progress
from npsim.text.binary_vectors import FASTTEXT_MAGIC, Rows, fasttext_rows, word2vec_rows

MAX_BYTES = 32 * 2**30
MAX_WIDTH = 4096

log = logging.getLogger("npsim")


def read_vectors(path: Path, wanted: set[str], max_words: int) -> dict[str, Floats]:
    """The first `max_words` rows and the rows of `wanted`. Of a repeated word, the first counts."""
    if path.stat().st_size > MAX_BYTES:
        raise NpsimError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a vector file.")
    rows: dict[str, Floats] = {}
    unreadable = 0
    try:
        for place, word, vector in _rows(path, {word.encode() for word in wanted}, max_words):
            if not np.isfinite(vector).all():
                raise NpsimError(f"{path}, {place}: a value is not a finite number.")
            try:
                rows.setdefault(word.decode(), vector)
            except UnicodeDecodeError:
                unreadable += 1
    except NpsimError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has its own kinds.
        reason = str(error) or "it is cut short or damaged"
        raise NpsimError(f"{path} cannot be read as word vectors: {reason}") from error
    if not rows:
        raise NpsimError(f"{path} holds no word vectors.")
    if unreadable:
        log.info(f"{path.name}: skipped {unreadable:,} words that are not valid UTF-8.")
    return rows


def _rows(path: Path, wanted: set[bytes], max_words: int) -> Rows:
    with smart_open.open(path, "rb") as file:
        first, second = file.readline(200_000), file.readline(200_000)
    if first.startswith((b"PK\x03\x04", b"\x80")):
        raise ValueError("it is a zip archive or a pickle; give the text or .bin file of vectors")
    fields = first.split()
    header = len(fields) == 2 and all(field.isdigit() for field in fields)
    fasttext = first.startswith(FASTTEXT_MAGIC)
    width = int(fields[1]) if header else _count_numbers(first)
    if not fasttext and not 2 <= width <= MAX_WIDTH:
        raise ValueError(f"line 1 should be a word and 2 to {MAX_WIDTH} numbers, or a header")
    if fasttext or (header and _count_numbers(second) == 0):
        return _binary_rows(path, fasttext, wanted, max_words)
    return _text_rows(path, width, header, wanted, max_words)


def _count_numbers(line: bytes) -> int:
    """How many fields at the end of a line are numbers. The first field is always the word."""
    fields = line.rstrip().replace(b"\t", b" ").split(b" ")[:0:-1]
    for count, field in enumerate(fields):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _text_rows(path: Path, width: int, header: bool, wanted: set[bytes], max_words: int) -> Rows:
    """Only the rows that are kept are parsed, so millions of others cost seconds."""
    with smart_open.open(path, "rb", buffering=1 << 20) as file:
        if header:
            file.readline()
        for count, line in enumerate(progress(file, f"Reading {path.name}")):
            line = line.replace(b"\t", b" ")
            if (count >= max_words and line[: line.find(b" ")] not in wanted) or line.isspace():
                continue
            place = f"line {count + 1 + header}"
            word, *fields = line.rstrip().removeprefix(b"\xef\xbb\xbf").rsplit(b" ", width)
            try:
                vector = np.array(list(map(float, fields)), np.float32)
            except ValueError:
                vector = np.zeros(0, np.float32)
            # A word may hold spaces, but one that ends in a fraction is a row that is too long.
            if len(vector) != width or (_count_numbers(word) and b"." in word.split()[-1]):
                raise NpsimError(f"{path}, {place}: expected a word and {width} numbers.")
            yield place, word, vector


def _binary_rows(path: Path, fasttext: bool, wanted: set[bytes], max_words: int) -> Rows:
    log.info(f"Reading {path.name}.")
    read = fasttext_rows if fasttext else word2vec_rows
    with smart_open.open(path, "rb") as file:
        yield from read(file, lambda row, word: row < max_words or word in wanted)
