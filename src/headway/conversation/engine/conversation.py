"""One conversation's loop. It reads the inbox in order: commands at once, turns one at a time."""

import asyncio
import logging
import time
from contextlib import suppress

from headway.agent.reaper import reap
from headway.conversation import notices
from headway.conversation.commands.call import Call
from headway.conversation.commands.table import Order, execute, order_of
from headway.conversation.engine.job import Job
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.parts import Parts
from headway.conversation.engine.services import Services
from headway.conversation.tasks import uninterrupted, wait_for
from headway.store import inbox
from headway.store.conversations import Superseded
from headway.store.records import Kind, Message, State, Status

log = logging.getLogger(__name__)

QUEUED_NOTICE_SECONDS = 0.7  # A shorter wait is not worth a message.
GLANCE_SECONDS = 1
LINGER_SECONDS = 5  # Commands come in runs, and the next should not have to start the loop again.
LAST_WRITES_SECONDS = 3


class Conversation:
    def __init__(self, services: Services, ledger: Ledger, woken: asyncio.Event) -> None:
        self.parts = Parts(services, ledger, woken.set)
        self.job: Job | None = None
        self._services = services
        self._ledger = ledger
        self._woken = woken
        self._waiting: list[Message] = []
        self._commands: dict[str, asyncio.Task[None]] = {}
        self._announced: set[str] = set()
        self._glance: asyncio.Task[None] | None = None
        self._lingers_until = 0.0

    @property
    def queued(self) -> int:
        return len(self._waiting)

    async def serve(self) -> None:
        """Returns when nothing is left to do and the agent is no longer warm."""
        ledger = self._ledger
        try:
            async with asyncio.TaskGroup() as group:
                committer = group.create_task(ledger.keep_committing())
                await self._report_interrupted()
                while await self._step(group):
                    await wait_for(self._woken, self._next_deadline())
                committer.cancel()
        finally:
            await uninterrupted(self._wind_down())

    async def stop_work(self) -> bool:
        """End the turn and any background work, for a person. False if there was none."""
        job, runner = self.job, self.parts.runner
        was_working = job is not None and not job.task.done() and (runner.is_reserved or not job.has_begun)
        if job and not job.task.done():
            await job.stop(by_person=True)
        if runner.is_busy:
            await runner.stop()
            return True
        return was_working

    async def _step(self, group: asyncio.TaskGroup) -> bool:
        self._woken.clear()
        # Before the inbox is read, so that it cannot show as open what these have just settled.
        self._commands = {key: task for key, task in self._commands.items() if not task.done()}
        if self.job and self.job.task.done():
            await self._collect(self.job)
        messages = await self._ledger.query(inbox.open_messages, self._ledger.record.id)
        commands = [each for each in messages if each.kind is Kind.COMMAND]
        # A running message is the job's, or was just stopped and is about to be settled.
        self._waiting = [
            each for each in messages if each.kind is not Kind.COMMAND and each.status is not Status.RUNNING
        ]
        holds_turns = self._services.closing or any(order_of(each) is Order.BEFORE_TURNS for each in commands)
        for message in messages:
            self._lingers_until = time.time() + LINGER_SECONDS
            if message.kind is Kind.COMMAND:
                await self._command(message, group)
            elif message.status is not Status.RUNNING:
                self._turn(message, may_begin=not holds_turns)
        self._tidy()
        if self._services.closing:
            return bool(self._commands or (self.job and self.job.has_begun))
        is_active = self.job or self._commands or self.parts.errands or self.parts.runner.is_warm
        return bool(is_active or self._woken.is_set() or time.time() < self._lingers_until)

    async def _command(self, message: Message, group: asyncio.TaskGroup) -> None:
        if message.status is Status.QUEUED and message.key not in self._commands:
            task = self._commands[message.key] = group.create_task(execute(Call(self, message)))
            task.add_done_callback(lambda _: self._woken.set())
            if order_of(message) is Order.STRICT:
                await asyncio.wait([task])

    def _turn(self, message: Message, may_begin: bool) -> None:
        if self.job is None and may_begin:
            self.job = Job(self.parts, message)
            self.job.task.add_done_callback(lambda _: self._woken.set())
        if self.job and self.job.message.key == message.key:
            self.job.refresh(message)
            if not self.job.waits_for_slot:
                self._waiting.remove(message)

    async def _collect(self, job: Job) -> None:
        self.job = None
        if not job.task.cancelled():
            job.task.result()
        if self._ledger.has_staged:
            await self._ledger.commit()
        if self._glance is None or self._glance.done():
            self._glance = self.parts.errands.start(self._remember_workspace())

    def _tidy(self) -> None:
        ledger, runner, job = self._ledger, self.parts.runner, self.job
        if job and job.has_begun:
            self._waiting = [each for each in self._waiting if each.key != job.message.key]
        self._announced &= {each.key for each in self._waiting}
        for message in self._waiting:
            if (
                message.key not in self._announced
                and time.time() - message.received_at >= QUEUED_NOTICE_SECONDS
            ):
                self._announced.add(message.key)
                reply = notices.queued(message, behind_own_turn=bool(job and job.has_begun))
                ledger.post(reply, message.address, key=f"{message.key}/queued")
        if (
            not (runner.is_reserved or runner.has_turn or self.parts.approvals.open)
            and ledger.record.state is not State.IDLE
        ):
            ledger.record.state = State.IDLE
            ledger.touch()
        if ledger.record.background_tasks != runner.background_tasks:
            ledger.record.background_tasks = runner.background_tasks
            ledger.touch()
        if job is None and runner.is_warm and time.time() >= self._cools_at():
            self.parts.errands.start(runner.stop())

    def _cools_at(self) -> float:
        runner = self.parts.runner
        if runner.is_busy:  # Background work keeps its process, but not for ever.
            return runner.used_at + self._ledger.expiry_hours * 3600
        return runner.used_at + self._services.config.gateway.idle_timeout_minutes * 60

    def _next_deadline(self) -> float | None:
        times = [
            each.received_at + QUEUED_NOTICE_SECONDS
            for each in self._waiting
            if each.key not in self._announced
        ]
        if self.job is None and self.parts.runner.is_warm:
            times.append(self._cools_at())
        elif self._lingers_until > time.time():
            times.append(self._lingers_until)
        return max(min(times) - time.time(), 0.01) if times else None

    async def _remember_workspace(self) -> None:
        """So that a status has a recent figure to fall back on, here or on another machine."""
        await asyncio.sleep(GLANCE_SECONDS)
        self._ledger.record.workspace = await self.parts.site.glance(patience=None)
        self._ledger.touch()

    async def _report_interrupted(self) -> None:
        """A message that is running before we have begun was cut by a crash. It is never rerun unasked."""
        ledger = self._ledger
        cut = [
            each
            for each in await ledger.query(inbox.open_messages, ledger.record.id)
            if each.status is Status.RUNNING
        ]
        if cut or ledger.record.state is not State.IDLE:
            await asyncio.to_thread(reap, self.parts.runner.tag, ledger.agent.docker.enabled)
        for message in cut:
            ledger.post(notices.interrupted(message), message.address, key=f"{message.key}/interrupted")
            ledger.settle(message, Status.INTERRUPTED)
        if cut:
            await ledger.commit()

    async def _wind_down(self) -> None:
        if self.job:
            await self.job.stop(by_person=False)
        await self.parts.runner.stop()
        if self._glance:
            self._glance.cancel()
        self._ledger.record.state, self._ledger.record.background_tasks = State.IDLE, 0
        await self.parts.errands.finish(LAST_WRITES_SECONDS)
        # What a store that is away does not take now, the next start reports as interrupted.
        with suppress(TimeoutError, Superseded):
            async with asyncio.timeout(LAST_WRITES_SECONDS if self._services.closing else None):
                if not self._ledger.is_saved:
                    await self._ledger.commit()
