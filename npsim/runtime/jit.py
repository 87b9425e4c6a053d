"""How npsim compiles a function with Numba.

Numba's cache does not notice a change in another file, so a kernel only ever calls kernels of its
own file.
"""

import functools
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast, get_origin

from numba import njit
from numba.core import event

from npsim.runtime.interrupts import hold_interrupts, interruptible

OPTIONS: dict[str, Any] = {
    "nogil": True,  # threads are Python's own: `parallel=True` does not survive a fork
    "error_model": "numpy",  # a check for division by zero would stop loops from vectorising
    "fastmath": {"contract", "reassoc"},  # not True, which would also assume that NaN never occurs
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on the first call, once for float32 and once for float64, and keep it on disk."""
    try:
        compiled = njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        _say_once("No folder is writable, so each run compiles afresh. Set NUMBA_CACHE_DIR.")
        compiled = njit(**OPTIONS)(function)
    returns_tuple = get_origin(function.__annotations__.get("return")) is tuple
    return cast(Function, interruptible(compiled) if returns_tuple else compiled)


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger("npsim.jit").info(message)


class _WhileCompiling(event.Listener, threading.local):
    def __init__(self) -> None:
        self.nested: list[ExitStack] = []  # a kernel's callees compile inside it

    def on_start(self, started: Any) -> None:
        self.nested.append(ExitStack())
        if started.data["dispatcher"].py_func.__module__.startswith("npsim."):
            _say_once("Compiling kernels for this processor. Later runs skip this.")
            self.nested[-1].enter_context(hold_interrupts())

    def on_end(self, ended: Any) -> None:
        self.nested.pop().close()


event.register("numba:compile", _WhileCompiling())
