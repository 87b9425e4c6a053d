"""A teacher's vectors for some texts. Its pass is slow, so finished chunks are kept on disk."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from npsim.errors import NpsimError, missing_extra
from npsim.nn.arrays import Floats
from npsim.nn.ops import unit_forward
from npsim.runtime.chunks import chunks
from npsim.runtime.files import PathLike, is_path, replacing
from npsim.runtime.progress import progress
from npsim.runtime.workers import workers

DEFAULT_TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK = 500
SAME_TEACHER = 0.97  # A teacher gives the same text this cosine again, even with rounding.

Encode = Callable[[list[str]], Any]  # It gives an array with a row for each text.
Teacher = PathLike | Encode  # A name or a folder is that of a sentence-transformers model.

log = logging.getLogger("npsim")


def teacher_name(teacher: Teacher) -> str:
    if is_path(teacher):
        return Path(teacher).name if os.path.exists(teacher) else os.fspath(teacher)
    return getattr(teacher, "__qualname__", type(teacher).__qualname__)


def read_by_teacher(
    texts: list[str],
    teacher: Teacher,
    cache: Path | None,
    scheduler: str | None = None,
    chunk: int | None = None,
) -> Floats:
    """-> (N, K), in rows of length 1. A pass that was stopped goes on from what is in `cache`."""
    parts = list(chunks(texts, chunk or CHUNK))
    paths = [cache / f"{_digest(teacher, part)}.npy" for part in parts] if cache else []
    found = {k: np.load(path) for k, path in enumerate(paths) if path.exists()}
    with _reader(teacher, scheduler) as read:
        # Two functions may have one name, and a folder may have changed, so each part is tested.
        again = read(parts[k][:1] for k in found)
        pairs = zip(found.items(), again, strict=True)
        found = {k: kept for (k, kept), fresh in pairs if _is_same(kept[0], fresh[0])}
        if found:
            log.info(f"The teacher has read {len(found)} of {len(parts)} parts already.")

        waiting = [k for k in range(len(parts)) if k not in found]
        results = progress(read(parts[k] for k in waiting), "The teacher reads", len(waiting))
        for vectors, k in zip(results, waiting, strict=True):
            found[k] = vectors
            if cache:
                cache.mkdir(exist_ok=True)
                with replacing(paths[k]) as temporary:
                    np.save(temporary, vectors)
    return unit_rows(np.concatenate([found[k] for k in range(len(parts))]))


@contextlib.contextmanager
def _reader(
    teacher: Teacher, scheduler: str | None
) -> Iterator[Callable[[Iterable[list[str]]], Iterator[Floats]]]:
    """A function from chunks of texts to their vectors. A teacher here uses every core itself."""
    if scheduler:
        with workers(1, scheduler) as pool:
            yield lambda parts: pool.map(_encode, parts, teacher)
    else:
        yield lambda parts: (_encode(part, teacher) for part in parts)


def _is_same(kept: Floats, fresh: Floats) -> bool:
    return kept.shape == fresh.shape and float(kept.astype(np.float32) @ fresh) >= SAME_TEACHER


def discard(cache: Path) -> None:
    """Remove our own files, and the folder if nothing else is in it."""
    for path in cache.glob("teacher-*.npy"):
        path.unlink()
    with contextlib.suppress(OSError):
        cache.rmdir()


def checked_vectors(given: Any, count: int, name: str) -> Floats:
    """Refuse anything but a row of numbers for each of `count` texts."""
    try:
        vectors = np.asarray(given)
        if vectors.dtype == object:  # A pandas column holds each vector as an object.
            vectors = np.array(vectors.tolist(), np.float32)
        is_a_table = vectors.ndim == 2 and vectors.dtype.kind in "fiu" and vectors.shape[1] > 1
    except TypeError, ValueError:
        is_a_table = False
    if not is_a_table:
        raise NpsimError(f"{name} must have a vector in each row, and all of one length.")
    if len(vectors) != count:
        raise NpsimError(f"{name} has {len(vectors):,} vectors for {count:,} texts.")
    return vectors


def unit_rows(vectors: Floats) -> Floats:
    rows = np.ascontiguousarray(vectors, np.float32)
    if not np.isfinite(rows).all():
        raise NpsimError("The teacher's vectors hold a number that is not finite.")
    return unit_forward(rows)[0]


def _digest(teacher: Teacher, texts: list[str]) -> str:
    name = os.path.abspath(teacher) if is_path(teacher) else teacher_name(teacher)
    return "teacher-" + hashlib.sha256(json.dumps([name, texts]).encode()).hexdigest()[:24]


def _encode(texts: list[str], teacher: Teacher) -> Floats:
    encode = _transformer(os.fspath(teacher)) if is_path(teacher) else cast(Encode, teacher)
    vectors = checked_vectors(encode(texts), len(texts), "What the teacher gave")
    return unit_rows(vectors).astype(np.float16)  # This halves the cache, and loses nothing of use.


@functools.lru_cache(1)
def _transformer(name: str) -> Encode:
    if os.path.isfile(name):
        raise NpsimError(f"{name}: a teacher's vectors must be in a .npy file.")
    if importlib.util.find_spec("sentence_transformers") is None:
        raise missing_extra("distill", f"The teacher {name}")
    from sentence_transformers import SentenceTransformer

    try:
        model = SentenceTransformer(name, device="cpu")
    except Exception as error:  # The libraries below it raise many kinds.
        reason = str(error).strip().partition("\n")[0]
        raise NpsimError(f"Cannot load the teacher {name}: {reason}") from error

    def encode(texts: list[str]) -> Floats:
        readable = [text.encode(errors="replace").decode() for text in texts]
        return model.encode(readable, batch_size=64, show_progress_bar=False)

    return encode
