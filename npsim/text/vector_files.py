"""Read word2vec, GloVe and fastText files, plain or compressed."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import smart_open

from npsim.errors import NpsimError, require_gensim
from npsim.nn.arrays import Floats
from npsim.runtime.progress import progress

MAX_BYTES = 32 * 2**30
MAX_WIDTH = 4096
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")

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
    except (NpsimError, MemoryError):
        raise
    except Exception as error:  # Each decompressor and each of gensim's readers has its own kinds.
        reason = str(error) or "it is cut short or damaged"
        raise NpsimError(f"{path} cannot be read as word vectors: {reason}") from error
    if not rows:
        raise NpsimError(f"{path} holds no word vectors.")
    if unreadable:
        log.info(f"{path.name}: skipped {unreadable:,} words that are not valid UTF-8.")
    return rows


def _rows(path: Path, wanted: set[bytes], max_words: int) -> Iterator[tuple[str, bytes, Floats]]:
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


def _text_rows(
    path: Path, width: int, header: bool, wanted: set[bytes], max_words: int
) -> Iterator[tuple[str, bytes, Floats]]:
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


def _binary_rows(
    path: Path, fasttext: bool, wanted: set[bytes], max_words: int
) -> Iterator[tuple[str, bytes, Floats]]:
    require_gensim(f"Reading {path}")
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    log.info(f"Reading {path.name}.")
    if fasttext:
        # gensim reads a fastText matrix from the file's descriptor, so it must be unpacked first.
        with tempfile.TemporaryDirectory() as folder, smart_open.open(path, "rb") as packed:
            unpacked = path if path.suffix == ".bin" else Path(folder, "vectors.bin")
            if unpacked != path:
                with open(unpacked, "wb") as file:
                    shutil.copyfileobj(packed, file)
            loaded, encoding = load_facebook_vectors(str(unpacked)), "utf-8"
    else:  # Latin-1 keeps every byte, so a word cut in mid-character cannot collide with another
        encoding = "latin-1"
        loaded = KeyedVectors.load_word2vec_format(str(path), binary=True, encoding=encoding)
    for count, key in enumerate(loaded.index_to_key):
        if key is not None and (count < max_words or key.encode(encoding) in wanted):
            yield f"row {count + 1}", key.encode(encoding), loaded.vectors[count]
