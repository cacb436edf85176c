"""What a command can see of its conversation, and do to it. This is the protocol in `commands/call.py`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from headway.agent.events import Cause, Failure
from headway.config.settings import Agent
from headway.conversation.engine import events
from headway.conversation.engine.approvals import Approvals
from headway.conversation.engine.context_monitor import ContextMonitor
from headway.conversation.engine.processes import AgentProcess
from headway.conversation.engine.sessions import Sessions
from headway.conversation.engine.state import Machine, Phase
from headway.conversation.engine.steps import StepQueue
from headway.conversation.engine.unit_of_work import UnitOfWork
from headway.conversation.requests import Decision
from headway.conversation.workspace import PATIENCE_SECONDS, Workspace
from headway.errors import HeadwayError
from headway.store.records import Conversation, Message, Session

P = ParamSpec("P")
T = TypeVar("T")


class Controls:
    """Commands run beside the loop, so each change is handed to it as a step."""

    def __init__(
        self,
        agent: Agent,
        workspace: Workspace,
        claude_home: Path | None,
        machine: Machine,
        steps: StepQueue,
        work: UnitOfWork,
        sessions: Sessions,
        approvals: Approvals,
        monitor: ContextMonitor,
        process: AgentProcess,
    ) -> None:
        self.agent = agent
        self.workspace = workspace
        self.claude_home = claude_home
        self._machine = machine
        self._steps = steps
        self._work = work
        self._sessions = sessions
        self._approvals = approvals
        self._monitor = monitor
        self._process = process

    @property
    def record(self) -> Conversation:
        return self._work.record

    @property
    def session(self) -> Session | None:
        return self._work.session

    @property
    def waiting(self) -> list[Message]:
        return list(self._machine.state.queue)

    @property
    def is_warm(self) -> bool:
        return self._process.warm is not None

    async def query(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._work.query(work, *args, **kwargs)

    async def prepare_status(self) -> None:
        with suppress(TimeoutError):
            if claude := self._process.warm:
                await asyncio.wait_for(claude.measured(), PATIENCE_SECONDS)
        await self._steps.call(lambda: None)  # What was measured is ahead of this in the queue.

    def status_was_shown(self) -> None:
        self._steps.submit(self._monitor.status_was_asked)

    async def measure(self) -> None:
        if (claude := self._process.warm) and self._work.reading:
            await claude.measure()
            await self._steps.call(lambda: None)

    async def stop(self, command: Message) -> bool:
        def ask() -> bool:
            before = self._machine.state
            self._machine.apply(events.Stop(Failure(Cause.STOPPED), command.received_at))
            return self._machine.state.phase is Phase.STOPPING or self._machine.state.queue != before.queue

        was_working = await self._steps.call(ask)
        await self._steps.until(lambda: self._machine.state.phase is not Phase.STOPPING)
        return was_working

    async def reset(self, command: Message) -> None:
        def retire() -> None:
            self._sessions.retire("a reset", with_brief=False)
            self._work.change(reset_at=command.sent_at)

        await self.stop(command)
        await self._process.stop()
        await self._steps.call(retire)

    async def resume(self, session: Session) -> None:
        if self.session is None or self.session.id != session.id:
            if self._machine.state.turn or self._machine.state.tasks:
                raise HeadwayError("A turn is running. Wait for it, or send !stop first.")
            await self._process.stop()
        await self._steps.call(lambda: self._sessions.resume(session))

    async def decide(self, command: Message, token: str | None, decision: Decision) -> str:
        return await self._steps.call(lambda: self._approvals.decide(command, token, decision))
