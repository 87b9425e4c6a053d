"""One level of parallelism: a pool of Python threads, with BLAS held to one thread each."""

import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack
from typing import Any

from threadpoolctl import ThreadpoolController

from npsim.errors import UsageError


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """What a `threads` option means. None is every core."""
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}.")
    return threads or cores()


class Threads(Executor):
    """Python's own pool refuses work once the main thread has returned, though others go on."""

    def __init__(self, count: int) -> None:
        self.jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self.threads:
            thread.start()

    def submit[Result](
        self, work: Callable[..., Result], /, *given: Any, **named: Any
    ) -> Future[Result]:
        future: Future[Result] = Future()
        self.jobs.put((future, functools.partial(work, *given, **named)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self.threads:
            self.jobs.put(None)
        for thread in self.threads:
            thread.join()

    def _work(self) -> None:
        while job := self.jobs.get():
            _run_job(*job)
            del job  # An idle thread must not keep the last job's arrays alive.


def _run_job[Result](future: Future[Result], work: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


@functools.cache
def pool() -> Threads:
    return Threads(cores())


def run_all[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`[work(item) for item in items]` on up to `threads` threads, of which the caller is one."""
    if threads == 1 or len(items) <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def drain() -> None:
        while True:
            try:
                k = waiting.pop()
            except IndexError:
                return
            results[k] = work(items[k])

    with one_blas_thread:
        helpers = [pool().submit(drain) for _ in range(min(threads, len(items)) - 1)]
        try:
            drain()
        finally:
            waiting.clear()
            # Never wait for a helper that has not started: the pool may be full of our callers.
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
    for helper in started:
        helper.result()
    return results


class _BlasLimit:
    """NumPy's and SciPy's BLAS threads would fight ours. The last user restores the setting.

    threadpoolctl lets only the thread that set a limit lift it, and the last user may not be the
    first. So one thread of our own does both.
    """

    def __init__(self) -> None:
        self.users, self.limits = 0, ExitStack()
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.keeper: Threads | None = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                blas = _blas()
                try:
                    self._in_keeper(lambda: self.limits.enter_context(blas.limit(limits=1)))
                except KeyboardInterrupt:  # the keeper goes on without us, and no exit will follow
                    self._in_keeper(self.limits.close)
                    raise
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self._in_keeper(self.limits.close)

    def _in_keeper(self, work: Callable[[], object]) -> None:
        self.keeper = self.keeper or Threads(1)
        self.keeper.submit(work).result()


@functools.cache
def _blas() -> Any:
    import scipy.linalg.cython_blas  # noqa: F401  (Numba's BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


def _after_fork() -> None:
    pool.cache_clear()
    one_blas_thread.reset()


one_blas_thread = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
