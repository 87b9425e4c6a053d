"""A teacher's vectors for some texts. Its pass is slow, so finished chunks are kept on disk."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
from collections.abc import Callable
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
CHUNK = 2000

Encode = Callable[[list[str]], Any]  # It gives an array with a row for each text.
Teacher = PathLike | Encode  # A name or a folder is that of a sentence-transformers model.

log = logging.getLogger("npsim")


def teacher_name(teacher: Teacher) -> str:
    if is_path(teacher):
        return Path(teacher).name if os.path.exists(teacher) else os.fspath(teacher)
    return getattr(teacher, "__qualname__", type(teacher).__qualname__)


def read_by_teacher(
    texts: list[str], teacher: Teacher, cache: Path | None, scheduler: str | None = None
) -> Floats:
    """-> (N, K), in rows of length 1. A pass that was stopped goes on from what is in `cache`."""
    parts = list(chunks(texts, CHUNK))
    paths = [cache and cache / f"{_digest(teacher, part)}.npy" for part in parts]
    found = {k: np.load(path) for k, path in enumerate(paths) if path and path.exists()}
    waiting = [k for k in range(len(parts)) if k not in found]
    if found:
        log.info(f"The teacher has read {len(found)} of {len(parts)} parts already.")
    # A teacher uses every core by itself, so here it reads one chunk at a time.
    with workers(1, scheduler) if scheduler else contextlib.nullcontext() as pool:
        jobs = (parts[k] for k in waiting)
        results = (
            pool.map(_encode, jobs, teacher) if pool else (_encode(job, teacher) for job in jobs)
        )
        for vectors, k in zip(
            progress(results, "The teacher reads", len(waiting)), waiting, strict=True
        ):
            found[k] = vectors
            if path := paths[k]:
                path.parent.mkdir(exist_ok=True)
                with replacing(path) as temporary:
                    np.save(temporary, vectors)
    return unit_rows(np.concatenate([found[k] for k in range(len(parts))]))


def discard(cache: Path) -> None:
    """Remove our own files, and the folder if nothing else is in it."""
    for path in cache.glob("teacher-*.npy"):
        path.unlink()
    with contextlib.suppress(OSError):
        cache.rmdir()


def checked_vectors(given: Any, count: int, name: str) -> Floats:
    """Refuse anything but a row of finite numbers for each of `count` texts."""
    vectors = np.asarray(given)
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiu" or vectors.shape[1] < 2:
        raise NpsimError(f"{name} must be a table of numbers, with a vector in each row.")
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
