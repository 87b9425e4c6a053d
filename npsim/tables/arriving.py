"""A pipe or a terminal, read as its lines arrive. What arrives first settles the format."""

import contextlib
import os
import queue
import re
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from npsim.errors import NpsimError
from npsim.tables.contents import MAX_LINE, SAMPLE_BYTES, Contents

PAUSE_SECONDS = 0.1  # After a silence of this length, the first lines are taken to have arrived.
# These have no meaning until they are whole: packed and binary files, UTF-16, a JSON document,
# and a table between fences.
_WHOLE = re.compile(
    rb"\x1f\x8b|PK\x03|PAR1\x15|\xd0\xcf\x11|\xff\xfe|\xfe\xff|```|\s*(\[\s*(\{|\Z)|\{[^}\n]*\n)"
)


def is_arriving() -> bool:
    """Whether standard input may have to be waited for."""
    try:
        return not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError, ValueError:
        return False


class Arriving(Contents):
    """At first it holds the lines that have come. Once `opened`, its readers wait for more."""

    def __init__(self) -> None:
        self._blocks = _Ahead(iter(lambda: os.read(sys.stdin.fileno(), 2**16), b""), 256)
        self._unended = b""
        super().__init__("-")

    def _read_standard_input(self) -> None:
        self.is_whole = False
        self._take_until_a_pause()
        if _WHOLE.match(self.open().read(200)):
            while self._take(None):
                pass

    def _take_until_a_pause(self) -> None:
        size = self.size
        while self.size == size and self._take(None):
            pass
        while self.size < SAMPLE_BYTES and self._take(PAUSE_SECONDS):
            pass

    def _take(self, seconds: float | None) -> bool:
        """Add the lines that a block ends, and say if one came in time."""
        if self.is_whole:
            return False
        block = b"".join(self._blocks.take(256, seconds))
        waiting = self._unended + block
        self.is_whole = self._blocks.has_ended
        takes_all = self.is_whole or len(waiting) > MAX_LINE
        end = len(waiting) if takes_all else waiting.rfind(b"\n") + 1
        self.write(waiting[:end])
        self._unended = waiting[end:]
        return bool(block or end)

    def opened[Item](self, read: Callable[[Contents], Item]) -> Item:
        """A header by itself cannot be read yet, nor can a row that stops within its quotes."""
        while True:
            try:
                found = read(self)
                break
            except NpsimError:
                start = self.open().read()
                is_cut = start.count(b'"') % 2 or b"\n" not in start.strip()
                if self.is_whole or not is_cut:
                    raise
                self._take_until_a_pause()
        self.wait_for_more = lambda: self._take(None)
        return found


def as_they_come[Item](items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    """Each batch holds the items that are ready, so none waits for a later one."""
    ahead = _Ahead(items, 2 * most)
    while batch := ahead.take(most, None):
        yield batch


class _Ahead:
    """A thread draws items ahead, as that is the only way to see if one is ready on any system."""

    def __init__(self, items: Iterator[Any], most: int) -> None:
        self.has_ended = False
        self._error: BaseException | None = None
        self._ready: queue.Queue[Any] = queue.Queue(most)
        threading.Thread(target=self._draw, args=[items], daemon=True).start()

    def _draw(self, items: Iterator[Any]) -> None:
        try:
            for item in items:
                self._ready.put(item)
        except Exception as error:
            self._error = error
        self._ready.put(None)

    def take(self, most: int, seconds: float | None) -> list[Any]:
        """It waits only for the first. An error is raised after the items that came before it."""
        taken: list[Any] = []
        with contextlib.suppress(queue.Empty):
            while not self.has_ended and len(taken) < most:
                item = self._ready.get(block=not taken, timeout=seconds)
                self.has_ended = item is None
                taken += [] if self.has_ended else [item]
        if self._error and self.has_ended and not taken:
            raise self._error
        return taken
