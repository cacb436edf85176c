"""What one conversation holds while its loop runs. The engine's other files are functions of this."""

import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from headway.agent.events import Cause, Failure
from headway.agent.launch import Host
from headway.config.loader import Config
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.context.reader import Reader
from headway.context.usage import read
from headway.engine import events
from headway.engine.active_turn import ActiveTurn, Prompt, UntoldFiles
from headway.engine.approvals import Approvals
from headway.engine.processes import AgentProcess, ProcessPool
from headway.engine.record import RecordWriter
from headway.engine.runs import ActiveRun
from headway.engine.slots import Reservation, Slots
from headway.engine.state import Machine, State
from headway.engine.steps import StepQueue
from headway.engine.turn import Origin
from headway.engine.unit_of_work import UnitOfWork
from headway.project.folder import ProjectError
from headway.project.state.recovery import record_session
from headway.replies.reply import say
from headway.replies.words import short_tag
from headway.status import notices
from headway.status.workspace import Workspace, Workspaces
from headway.store.conversations import Superseded
from headway.store.database import Store
from headway.store.records import Address, Conversation, Session
from headway.store.signals import GatewayEvents
from headway.types import Json

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass
class Services:
    """What all of an engine's conversations share."""

    config: Config  # A reload replaces it.
    host: Host
    store: Store
    secrets: Secrets
    gateway: GatewayEvents
    workspaces: Workspaces
    worker: str | None  # This process's name, where there are several.
    pool: ProcessPool = field(default_factory=ProcessPool)
    slots: dict[str, tuple[Slots, Slots]] = field(default_factory=dict)  # Each agent's turns and containers.
    is_closing: bool = False


class LiveConversation:
    def __init__(
        self,
        services: Services,
        steps: StepQueue,
        record: Conversation,
        session: Session | None,
        owner: str | None,
    ) -> None:
        self.id = uuid.uuid4().hex  # Of this loop.
        self.services = services
        self.steps = steps
        self.work = UnitOfWork(services.store, record.id, owner, services.secrets.scrub)
        self.writer = RecordWriter(self.work, record, session, services.worker)
        self.machine = Machine(State(self.workspace.path), time.time)
        self.approvals = Approvals(self.work, self.machine, lambda: self.agent)
        self.reservation = Reservation(*services.slots[self.agent.name])
        tag = sha256(f"{services.store.location} {record.id}".encode()).hexdigest()[:24]
        self.process = AgentProcess(services.host, services.pool, self.machine, tag)
        self.reader = Reader()
        self.latest_turn: ActiveTurn | None = None
        self.run: ActiveRun | None = None
        self.files = UntoldFiles()
        self.has_caught_up = record.is_new
        self.unread: dict[str, Prompt] = {}  # By id: on their way to Claude Code, or in its queue.
        self.channel_pins: dict[str, Json] = {}  # By channel, as of the last look at the inbox.

    @property
    def record(self) -> Conversation:
        return self.writer.record

    @property
    def session(self) -> Session | None:
        return self.writer.session

    @property
    def state(self) -> State:
        return self.machine.state

    @property
    def agent(self) -> Agent:
        return self.services.config.agents[self.record.address.agent]

    @property
    def workspace(self) -> Workspace:
        return self.services.workspaces.of(self.agent, self.record)

    @property
    def claude_home(self) -> Path | None:
        return self.services.host.claude_home(self.agent)

    @property
    def expiry_hours(self) -> float:
        platform = self.record.address.platform
        return (
            self.services.config.web if platform == "web" else self.agent.on(platform)
        ).session_expiry_hours

    @property
    def turn(self) -> ActiveTurn:
        """The present turn, or else the last. The agent does nothing before the first."""
        assert self.latest_turn
        return self.latest_turn

    @property
    def origin(self) -> Origin:
        """The message that started the current work."""
        origin = self.state.turn.origin if self.state.turn else self.state.latest_origin
        assert origin
        return origin

    # Steps.

    def fail(self, error: Exception) -> None:
        """Something that the turn needs has raised. It ends, and its people are told."""
        failure = self.fault(error)
        if self.state.turn is None and self.state.queue:
            first = self.state.queue[0]
            self.work.post(notices.failed(failure, first, True, None), first.address)
        self.machine.apply(events.Stop(failure, time.time()))

    def fault(self, error: Exception) -> Failure:
        if isinstance(error, Superseded):
            raise error
        log.error("A fault in %s", self.record.id, exc_info=error)
        return Failure(Cause.OTHER, f"A fault in Headway: {error!r}. Its log has the details.")

    def aside(self, work: Callable[[], Awaitable[T]], then: Callable[[T], object] = lambda _: None) -> None:
        """Work that no turn waits for. Its failure is only logged."""
        self.steps.spawn(work, self.fault, then)

    def cancel_sending(self) -> None:
        if self.latest_turn:
            self.latest_turn.starting.cancel()
        for prompt in self.unread.values():
            prompt.sending.cancel()

    def note_action(self, action: str | None = None, active: bool = True) -> None:
        """Bring the project's session files up to date."""
        if session := self.session:
            key, usage, began = session.id, read(session.meter), session.meter.started_at
            self.workspace.write_later(
                lambda project: record_session(
                    project.folder, key, usage, started_at=began, action=action, active=active
                )
            )

    # Beside the loop.

    def warn_once(self, text: str, place: Address) -> None:
        """For a problem that stops nothing and may recur with every tool call."""
        log.warning("%s", text)
        self.steps.submit(partial(self.work.post, say(f"⚠️ {text}"), place, f"{self.id}/{short_tag(text)}"))

    async def checkpoint(self, label: str, place: Address | None) -> None:
        try:
            await self.workspace.write(lambda project: project.auto_checkpoint(label))
        except ProjectError as error:
            problem = f"The {label} checkpoint was not saved. {error}"
            self.warn_once(problem, place) if place else log.warning("%s", problem)
