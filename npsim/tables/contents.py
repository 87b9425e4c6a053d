"""A file's contents, as bytes or as lines, which can be read many times in little memory."""

import gzip
import io
import logging
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from npsim.errors import NpsimError
from npsim.runtime.files import PathLike

MAX_BYTES = 4 * 2**30
MAX_LINE = 2**24  # characters
SAMPLE_BYTES = 2**24
ENCODINGS = ["utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "cp1254", "cp932", "gb18030"]

log = logging.getLogger("npsim")


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise NpsimError(f"{name} is over the limit of {MAX_BYTES >> 30} GiB for a file, unpacked.")


class Contents:
    """A private copy, since a pipe can be read only once and a file may change under us."""

    def __init__(self, source: PathLike) -> None:
        self.name = "standard input" if source == "-" else os.fspath(source)
        self.copy = tempfile.SpooledTemporaryFile(2 * SAMPLE_BYTES)  # noqa: SIM115
        weakref.finalize(self, self.copy.close)
        self.packed, self.size, self.is_whole = False, 0, True
        self.wait_for_more: Callable[[], bool] = lambda: False
        try:
            if source == "-":
                self._read_standard_input()
            else:
                check_size(self.name, os.path.getsize(source))
                with open(source, "rb") as file:
                    shutil.copyfileobj(file, self)
            self.packed = self.open().read(2) == b"\x1f\x8b"
            if self.packed:  # Seeking unpacks the file without keeping any of it.
                check_size(self.name, self.open().seek(MAX_BYTES + 1))
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise NpsimError(f"{self.name}: {reason}.") from error

    def _read_standard_input(self) -> None:
        shutil.copyfileobj(sys.stdin.buffer, self)

    def write(self, data: bytes) -> None:
        check_size(self.name, self.size + len(data))
        self.copy.seek(self.size)
        self.size += self.copy.write(data)

    def open(self) -> IO[bytes]:
        file: Any = io.BufferedReader(_Cursor(self), 2**16)
        return gzip.open(file) if self.packed else file  # type: ignore[return-value]

    def encoding(self) -> str:
        """A file that is mostly UTF-8 is UTF-8: a stray byte must not garble all its accents."""
        start = self.open().read(SAMPLE_BYTES)
        valid = start.decode("utf-8", "ignore")
        broken = len(start) - len(valid.encode()) + start.count(0)
        if broken <= len(valid) - len(valid.encode("ascii", "ignore")):
            return "utf-8"
        import chardet

        found = chardet.detect(start, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS)
        if found["encoding"] is None:
            raise NpsimError(
                f"{self.name} does not look like text. If it is, pass its [[encoding]]."
            )
        log.info(f"{self.name}: read as {found['encoding']}. If it is not that, pass --encoding.")
        return found["encoding"]

    def lines(self, encoding: str, limit: int = MAX_LINE) -> Iterator[str]:
        """Each line with its ending. A byte that cannot be decoded is refused by its line."""
        number = 0
        try:
            file = io.TextIOWrapper(self.open(), encoding, "surrogateescape", newline="")
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if len(line) > limit:
                    raise NpsimError(
                        f"{self.name}, line {number}: over the limit of {limit:,} characters."
                    )
                line.encode()  # This fails on what `surrogateescape` has let through.
                yield line.removeprefix("\ufeff") if number == 1 else line
        except UnicodeError as error:
            raise NpsimError(
                f"{self.name}, line {max(number, 1)}: this is not valid {encoding}. "
                "Mend the line, or pass the file's [[encoding]]."
            ) from error


class _Cursor(io.RawIOBase):
    """One reader's own place in the copy."""

    def __init__(self, contents: Contents) -> None:
        self.contents, self.position = contents, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.contents.copy.seek(self.position)
        self.position = self.contents.copy.seek(offset, whence)
        return self.position

    def readinto(self, buffer: Any) -> int:
        while self.position >= self.contents.size and self.contents.wait_for_more():
            pass
        self.contents.copy.seek(self.position)
        count = self.contents.copy.readinto(buffer)
        self.position += count
        return count
