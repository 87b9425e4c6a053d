"""Keep Ctrl-C a KeyboardInterrupt in the two places where Numba would make another error of it."""

import contextlib
import functools
import signal
import threading
from collections.abc import Iterator
from typing import Any


def interruptible(compiled: Any) -> Any:
    """For a kernel that returns a tuple: an interrupt as it returns comes out as a SystemError.

    The wrapper is plain Python, so other kernels cannot call it.
    """

    @functools.wraps(compiled, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return compiled(*arguments, **keywords)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    return call


@contextlib.contextmanager
def hold_interrupts() -> Iterator[None]:
    """For compiling: LLVM's callbacks swallow an interrupt, and leave the kernel half made."""
    held: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # No other thread gets signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                handlers[number] = signal.signal(number, lambda got, frame: held.append(got))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
