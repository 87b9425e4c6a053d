"""Run jobs here, in other processes or on a Dask cluster, through `concurrent.futures`."""

import contextlib
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from npsim.errors import NpsimError, missing_extra
from npsim.runtime.threads import Threads, one_blas_thread


class Workers(NamedTuple):
    executor: Executor
    ahead: int  # jobs to keep waiting or running
    share: Callable[[Any], Any] = lambda value: value  # sends a large argument once, not per job

    def map(self, work: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Iterator[Any]:
        """`work(item, *shared)` in order, reading only a little ahead in `items`."""
        handles = [self.share(value) for value in shared]
        running: deque[Future[Any]] = deque()
        try:
            for item in items:
                running.append(self.executor.submit(work, item, *handles))
                if len(running) > self.ahead:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


@contextlib.contextmanager
def workers(count: int, scheduler: str | None = None, processes: bool = False) -> Iterator[Workers]:
    """`processes` suits jobs of many small steps, which as threads would queue for the GIL."""
    if scheduler:
        import cloudpickle  # Unlike pickle, it can send a class that a script defines.

        with _dask_client(scheduler) as client:
            # A task, unlike scattered data, can be run again when the worker that held it dies.
            def share(value: Any) -> Any:
                return client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)

            yield Workers(
                client.get_executor(pure=False), 2 * max(1, sum(client.nthreads().values())), share
            )
    elif processes and count > 1:
        from loky import ProcessPoolExecutor

        executor = ProcessPoolExecutor(count)  # unlike Python's own, it needs no __main__ guard
        try:
            yield Workers(executor, 2 * count)
        finally:
            executor.shutdown(kill_workers=True)
    else:
        with one_blas_thread, Threads(count) as threads:
            yield Workers(threads, count)


@contextlib.contextmanager
def _dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra("dask", "[[scheduler]]") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NpsimError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError as error:
            raise NpsimError(f"The Dask scheduler at {address} has no workers.") from error
        yield client
