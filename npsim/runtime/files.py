"""Write files whole or not at all."""

import contextlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeGuard

from npsim.errors import NpsimError

PathLike = str | os.PathLike[str]
Source = Any  # This is what a user may give as data: a path, a data frame, or rows in memory.


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def check_writable(output: PathLike) -> Path:
    """Refuse an output that cannot be written, so that no work is done in vain."""
    path = Path(output)
    if path.is_dir():
        raise NpsimError(f"{path} is a folder; name a file to write.")
    if not path.parent.is_dir():
        raise NpsimError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise NpsimError(f"Cannot write {path}: it is not a regular file.")
    if not os.access(path.parent, os.W_OK):
        raise NpsimError(f"Cannot write {path}: the folder {path.parent} is read-only.")
    return path


@contextlib.contextmanager
def replacing(output: PathLike) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `output` if the block succeeds."""
    path = check_writable(output).resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])}")
    try:
        yield temporary
        if path.exists():
            shutil.copymode(path, temporary)
        with open(temporary, "r+b") as written:
            os.fsync(written.fileno())
        os.replace(temporary, path)
    except OSError as error:
        raise NpsimError(f"Cannot write {output}: {error.strerror or error}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(output: PathLike, content: bytes) -> None:
    with replacing(output) as temporary:
        temporary.write_bytes(content)


def free_name(wanted: PathLike) -> Path:
    """`model.safetensors`, or else `model-2.safetensors`, and so on."""
    path = Path(wanted)
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))
