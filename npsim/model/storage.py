"""The container of models and of earlier indexes: safetensors, a JSON record and a checksum."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from npsim.errors import NpsimError, UsageError
from npsim.model.migrations import upgraded
from npsim.nn.arrays import Tensors
from npsim.runtime.files import PathLike, write_bytes

FORMAT = 2
MAX_BYTES = {"model": 8 * 2**30, "index": 64 * 2**30}


def text_tensor(text: str) -> Any:
    return np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)


def tensor_text(tensor: Any) -> str:
    return tensor.tobytes().decode(errors="surrogatepass")


def checksum(record: dict[str, Any], tensors: Tensors) -> int:
    total = zlib.crc32(json.dumps(record, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name} {tensor.dtype} {tensor.shape}".encode(), total)
        total = zlib.crc32(np.ascontiguousarray(tensor).data, total)
    return total


def write(path: PathLike, what: str, record: dict[str, Any], tensors: Tensors) -> None:
    # safetensors would store a transposed or sliced array scrambled.
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    if sum(tensor.nbytes for tensor in tensors.values()) > MAX_BYTES[what]:
        raise NpsimError(f"The {what} would be over the limit of {MAX_BYTES[what] >> 30} GiB.")
    header = {
        "what": what,
        "format": FORMAT,
        "checksum": checksum(record, tensors),
        "record": record,
    }
    write_bytes(path, safetensors.numpy.save(tensors, {"npsim": json.dumps(header)}))


def is_stored(path: PathLike) -> bool:
    """Whether a file begins as one of ours does."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(64)[8:].startswith(b'{"__metadata__":{"npsim"')
    return False


@contextlib.contextmanager
def read(path: PathLike, what: str) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Give a file's record and tensors. Whatever the block finds wrong with them is damage."""
    if not os.path.isfile(path):
        raise NpsimError(f"{path}: no such {what} file.")
    if os.path.getsize(path) > MAX_BYTES[what]:
        raise NpsimError(f"{path} is over the limit of {MAX_BYTES[what] >> 30} GiB for a {what}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("npsim", "{}"))
            if header.get("what") != what:
                raise NpsimError(f"{path} is not an npsim {what}.")
            if header["format"] > FORMAT:
                raise NpsimError(
                    f"{path} has format {header['format']}, and this npsim reads up to {FORMAT}. "
                    "Upgrade npsim."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum(header["record"], tensors) != header["checksum"]:
            raise ValueError("its checksum does not match")
        yield upgraded(header["record"], what, header["format"], tensors), tensors
    except Exception as error:  # The libraries raise many kinds, and some raise plain Exception.
        if isinstance(error, NpsimError) and not isinstance(error, UsageError):
            raise
        raise NpsimError(f"{path} is damaged or is not an npsim {what} ({error}).") from error
