"""Progress bars on standard error. They show in a terminal, when npsim's log is on."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterable, Iterator

_showing = threading.Lock()  # a bar inside another one stays hidden


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    wanted = logging.getLogger("npsim").isEnabledFor(logging.INFO) and sys.stderr.isatty()
    if not (wanted and _showing.acquire(blocking=False)):
        yield from items
        return
    try:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total, description=escape(label))
    finally:
        _showing.release()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hold back this thread's notes, for a step that the user did not ask about."""
    log, thread = logging.getLogger("npsim"), threading.get_ident()

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(from_elsewhere)
    try:
        yield
    finally:
        log.removeFilter(from_elsewhere)
