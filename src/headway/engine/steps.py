"""The queue that feeds a conversation's loop.

A step is a plain function that the loop calls, and then commits after. Whatever runs in another task hands
its result, or its failure, back as a step, so the loop alone changes the conversation.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from headway.errors import HeadwayError
from headway.tasks import Tasks, wait_for

T = TypeVar("T")
Step = Callable[[], object]


class BackgroundCall:
    """Slow work that the loop set off. Once it is cancelled, its result is dropped."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.task: asyncio.Task[None] | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.task:
            self.task.cancel()


class StepQueue:
    def __init__(self) -> None:
        self.inbox_changed = True
        self._steps: list[Step] = []
        self._after_commit: list[Step] = []
        self._has_news = asyncio.Event()
        self._committed = asyncio.Event()
        self._tasks = Tasks(self._has_news.set)

    @property
    def is_empty(self) -> bool:
        return not (self.inbox_changed or self._steps or self._tasks)

    # For any task.

    def nudge(self) -> None:
        self.inbox_changed = True
        self._has_news.set()

    def submit(self, step: Step) -> None:
        self._steps.append(step)
        self._has_news.set()

    async def call(self, step: Callable[[], T]) -> T:
        """Returns once the step has run and its changes are stored. It may refuse with a `HeadwayError`."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def run() -> None:
            if outcome.done():  # The caller was cancelled.
                return
            try:
                self.after_commit(partial(give, step()))
            except HeadwayError as error:
                outcome.set_exception(error)

        def give(result: T) -> None:
            if not outcome.done():
                outcome.set_result(result)

        self.submit(run)
        return await outcome

    async def drain(self) -> None:
        """Returns once the steps that wait now have run."""
        await self.call(lambda: None)

    async def until(self, look: Callable[[], Awaitable[T | None]]) -> T:
        """Repeats the check after each step, until it gives a result."""
        while True:
            next_step = self._committed
            if found := await look():
                return found
            await next_step.wait()

    # For steps.

    def after_commit(self, action: Step) -> None:
        self._after_commit.append(action)

    def spawn(
        self,
        work: Callable[[], Awaitable[T]],
        on_error: Callable[[Exception], object],
        then: Callable[[T], object] = lambda _: None,
    ) -> BackgroundCall:
        """`work` begins once this step is stored. `then` or `on_error` follows, as another step."""
        call = BackgroundCall()

        def follow_with(step: Callable[[Any], object], value: object) -> None:
            self.submit(lambda: call.is_cancelled or step(value))

        async def run() -> None:
            try:
                follow_with(then, await work())
            except Exception as error:
                follow_with(on_error, error)

        def begin() -> None:
            if not call.is_cancelled:
                call.task = self._tasks.start(run())

        self.after_commit(begin)
        return call

    # For the loop.

    async def take(self, patience: float | None) -> list[Step]:
        if not (self._steps or self.inbox_changed):
            await wait_for(self._has_news, patience)
        self._has_news.clear()
        steps, self._steps = self._steps, []
        return steps

    def committed(self) -> None:
        actions, self._after_commit = self._after_commit, []
        for action in actions:
            action()
        self._committed.set()
        self._committed = asyncio.Event()

    async def cancel_calls(self) -> None:
        await self._tasks.finish(0)

    def clear(self) -> None:
        """Drops the steps that never ran. Their reference cycle would keep the conversation in memory."""
        self._steps, self._after_commit = [], []
