"""Requests that wait at the same time are worked on as one. None is held back to make a batch."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

BATCH_CHARACTERS = 1_000_000


class _Waiting(NamedTuple):
    items: Sequence[Any]
    characters: int
    answer: asyncio.Future[Sequence[Any]]


class Batcher:
    """`work(items, settings)` gives a result for each item. Only equal settings share a batch.

    A batch of up to `quick` characters is done in the event loop, since handing it to a thread
    would take longer than the work.
    """

    def __init__(
        self, work: Callable[[list[Any], Any], Sequence[Any]], quick: int, thread: Executor
    ) -> None:
        self.work, self.quick, self.thread = work, quick, thread
        self.waiting: dict[Hashable, list[_Waiting]] = {}
        self.running: set[asyncio.Task[None]] = set()

    def __call__(
        self, items: Sequence[Any], characters: int, settings: Hashable = None
    ) -> asyncio.Future[Sequence[Any]]:
        loop = asyncio.get_running_loop()
        request = _Waiting(items, characters, loop.create_future())
        if settings not in self.waiting:
            self.waiting[settings] = []
            task = loop.create_task(self._drain(settings))
            self.running.add(task)  # The loop itself would let it be collected.
            task.add_done_callback(self.running.discard)
        self.waiting[settings].append(request)
        return request.answer

    async def _drain(self, settings: Hashable) -> None:
        waiting = self.waiting[settings]
        while waiting:
            batch, characters = [], 0
            while waiting and characters < BATCH_CHARACTERS:
                batch.append(waiting.pop(0))
                characters += batch[-1].characters + len(batch[-1].items)
            await self._answer(batch, settings, is_quick=characters <= self.quick)
        del self.waiting[settings]

    async def _answer(self, batch: list[_Waiting], settings: Hashable, is_quick: bool) -> None:
        items = [item for request in batch for item in request.items]
        try:
            if is_quick:
                results = self.work(items, settings)
            else:
                results = await asyncio.wrap_future(self.thread.submit(self.work, items, settings))
        except Exception as error:
            if len(batch) > 1:  # One bad request must not fail the others.
                for request in batch:
                    await self._answer([request], settings, is_quick)
            elif not batch[0].answer.done():
                batch[0].answer.set_exception(error)
            return
        first = 0
        for request in batch:
            if not request.answer.done():
                request.answer.set_result(results[first : first + len(request.items)])
            first += len(request.items)
