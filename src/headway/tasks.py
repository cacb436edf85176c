"""Background tasks whose failure is logged, and which all end together."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from headway.store.database import StoreUnavailable

log = logging.getLogger(__name__)
T = TypeVar("T")


class Tasks:
    def __init__(self, on_finish: Callable[[], None] = lambda: None) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._on_finish = on_finish

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self, patience: float) -> None:
        if self._running and patience:
            await asyncio.wait(self._running, timeout=patience)

    async def finish(self, patience: float) -> None:
        """Waits this long for the running tasks, and then cancels them."""
        await self.wait(patience)
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        self._on_finish()
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed: %s", error, exc_info=error)


class SerialThread:
    """Runs functions one after another. Its thread ends when none is left, so an idle owner costs nothing."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._executor: ThreadPoolExecutor | None = None
        self._last: Future[Any] | None = None

    def submit(self, work: Callable[[], T]) -> Future[T]:
        with self._lock:
            self._executor = self._executor or ThreadPoolExecutor(1, self._name)
            future = self._executor.submit(work)
            # A second future marks the end, because the first can be cancelled while earlier work runs.
            self._last = last = self._executor.submit(lambda: None)
        last.add_done_callback(self._end_if_idle)
        return future

    def wait(self) -> None:
        if last := self._last:
            last.result()

    def _end_if_idle(self, finished: Future[Any]) -> None:
        with self._lock:
            if finished is self._last and self._executor:
                self._executor.shutdown(wait=False)
                self._executor = self._last = None


@contextmanager
def logging_faults(doing: str) -> Iterator[None]:
    """For one round of a loop that must go on, whatever happens in it."""
    try:
        yield
    except StoreUnavailable as error:
        log.debug("%s must wait. %s", doing, error)
    except Exception:
        log.exception("%s failed", doing)


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """For clean-up. A cancellation takes effect once the work is done."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        await task


def back_off(first: float, longest: float) -> Iterator[float]:
    while True:
        yield first
        first = min(first * 2, longest)


async def retry_while_store_down(
    transaction: Callable[[], Awaitable[T]], gives_up: Callable[[], bool] = lambda: False
) -> T:
    """Repeat a transaction until the store is back. It must be safe to repeat after a lost commit."""
    delays = back_off(0.1, 2)
    reported = False
    while True:
        try:
            return await transaction()
        except StoreUnavailable as error:
            if gives_up():
                raise
            if not reported:
                log.error("%s Waiting for it.", error)
            reported = True
            await asyncio.sleep(next(delays))


async def wait_for(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
