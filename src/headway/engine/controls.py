"""What a command can see of its conversation, and do to it. This is the protocol in `chat/call.py`."""

import asyncio
import secrets
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from headway.agent.events import Cause, Failure
from headway.agent.launch import RepositoryCommand
from headway.chat.requests import Decision
from headway.config.settings import Agent
from headway.engine import events, remembering, sending
from headway.engine.live import LiveConversation
from headway.engine.state import Phase
from headway.engine.transcripts import TranscriptStore
from headway.engine.worktree import MOVED, OwnWorktree
from headway.errors import HeadwayError
from headway.memory import old_sessions, stored
from headway.memory.access import Viewer
from headway.memory.brief import Material
from headway.project.checkpoints import triggers
from headway.project.folder import Folder
from headway.project.project import STATUS_CHECKPOINT_SECONDS
from headway.project.worktrees import Removal
from headway.replies.reply import Reply
from headway.status.workspace import PATIENCE_SECONDS, Workspace
from headway.store import conversations
from headway.store.records import Conversation, InboxMessage, Session, Status

P = ParamSpec("P")
T = TypeVar("T")

DOUBLE_STOP_SECONDS = 1


class Controls:
    """Commands run beside the loop, so each change is handed to it as a step."""

    def __init__(self, live: LiveConversation) -> None:
        self._live = live
        self._status_at = -float("inf")
        self._last_stop: tuple[InboxMessage, float] | None = (
            None  # With the time up to which it can be repeated.
        )

    @property
    def agent(self) -> Agent:
        return self._live.agent

    @property
    def claude_home(self) -> Path | None:
        return self._live.claude_home

    @property
    def lacks_worktree(self) -> bool:
        return OwnWorktree(self._live).is_missing

    @property
    def workspace(self) -> Workspace:
        return self._live.workspace

    @property
    def record(self) -> Conversation:
        return self._live.record

    @property
    def session(self) -> Session | None:
        return self._live.session

    @property
    def waiting(self) -> list[InboxMessage]:
        state = self._live.state
        steering = state.turn.steering if state.turn else ()
        return [*(each.changed(status=Status.RUNNING) for each in steering), *state.queue]

    @property
    def is_warm(self) -> bool:
        return self._live.process.warm is not None

    async def query(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._live.work.query(work, *args, **kwargs)

    async def viewer(self, command: InboxMessage) -> Viewer:
        return await remembering.viewer(self._live, command)

    async def with_material(self, work: Callable[[Folder, Material], T]) -> T:
        def gather() -> T:
            folder = self.workspace.folder
            return work(folder, stored.material(self._live.services.store, folder, self.record))

        return await remembering.read(self._live, gather)

    async def prepare_status(self) -> None:
        with suppress(TimeoutError):
            if claude := self._live.process.warm:
                await asyncio.wait_for(claude.measured(), PATIENCE_SECONDS)
        await self._live.steps.drain()  # What was measured is ahead of this in the queue.

    def status_was_shown(self) -> None:
        """The project has the same limit. Knowing it here spares most statuses a look at the disk."""
        if time.monotonic() - self._status_at >= STATUS_CHECKPOINT_SECONDS:
            self._status_at, live = time.monotonic(), self._live
            live.steps.submit(partial(live.aside, partial(live.checkpoint, triggers.USER_STATUS, None)))

    async def measure(self) -> None:
        if (claude := self._live.process.warm) and self._live.writer.usage:
            await claude.measure()
            await self._live.steps.drain()

    async def stop(self, command: InboxMessage) -> list[InboxMessage] | None:
        def ask() -> list[InboxMessage] | None:
            before = self._live.state
            self._live.machine.apply(events.Stop(Failure(Cause.STOPPED), command.received_at))
            if before.turn:
                return list(before.turn.inputs) if before.phase is Phase.STARTING else []
            unread = [each for each in before.queue if each not in self._live.state.queue]
            return unread if unread or self._live.state.phase is Phase.STOPPING else None

        async def has_stopped() -> bool:
            return self._live.state.phase is not Phase.STOPPING

        unread = await self._live.steps.call(ask)
        await self._live.steps.until(has_stopped)
        await self._live.steps.drain()
        if unread is not None:
            self._last_stop = command, max(time.time(), command.received_at + DOUBLE_STOP_SECONDS)
        return unread

    async def cancel_job(self, job: str) -> None:
        def cancel() -> None:
            if waiting := next((each for each in self._live.state.queue if each.job == job), None):
                self._live.machine.apply(events.Dropped(waiting.key))
            elif (run := self._live.run) and run.job == job:
                run.fail(Failure(Cause.STOPPED))
                self._live.machine.apply(events.Stop(Failure(Cause.STOPPED)))

        await self._live.steps.call(cancel)

    def repeats_last_stop(self, command: InboxMessage) -> bool:
        """A double click, which must not reach the next turn. Newer work can still be stopped."""
        if self._last_stop is None:
            return False
        (last, until), turn = self._last_stop, self._live.state.turn
        messages = [*(turn.inputs if turn else ()), *self.waiting]
        is_anything_newer = any(each.received_at > last.received_at for each in messages)
        return command.received_at < until and not is_anything_newer

    async def drop(self, message: InboxMessage) -> bool:
        def remove() -> bool:
            before = self._live.state.queue
            self._live.machine.apply(events.Dropped(message.key))
            return any(each.key == message.key for each in before)

        await sending.take_back(self._live, message)
        return await self._live.steps.call(remove)

    async def reset(self, command: InboxMessage) -> None:
        await self.stop(command)
        await self._live.process.stop()
        await self._live.steps.call(partial(self._live.writer.reset, command.sent_at))

    async def resume(self, session: Session) -> None:
        if self.session is None or self.session.id != session.id:
            self._require_rest()
            await self._live.process.stop()
        await self._live.steps.call(lambda: self._live.writer.resume(session))

    async def decide(self, command: InboxMessage, token: str | None, decision: Decision) -> Reply | None:
        return await self._live.steps.call(lambda: self._live.approvals.decide(command, token, decision))

    async def repository_commands(self) -> list[RepositoryCommand]:
        return await sending.repository_commands(self._live)

    async def fork(self, command: InboxMessage, title: str) -> Conversation:
        self._require_rest()
        live, record, place, source = self._live, self.record, command.address, self.workspace.path
        session = record.live_session(self.session)
        name, session_id = f"fork-{secrets.token_hex(4)}", str(uuid.uuid4())
        if place.platform == "web":  # It has no threads, so the fork is a chat of its own.
            place = place.changed(channel=name)
        key = place.channel_id if place.platform == "web" else f"{place.channel_id}:{name}"
        own = await OwnWorktree(live).fork(title, key)
        await TranscriptStore(live).copy(session.id, session_id)
        await remembering.read(live, lambda: None)
        inherited = [(key, max(start, record.remembers_since), end) for key, start, end in record.inherits]
        forked = Conversation(
            id=key,
            address=place.public().changed(thread=None),
            title=title,
            session_id=session_id,
            expires_at=time.time() + live.expiry_hours * 3600,
            worktree=own,
            agent_news=[
                f"This session is a fork, with a copy of the files. {MOVED.format(new=own.path, old=source)}"
            ],
            restores_told_at=time.time(),
            inherits=[*inherited, (record.id, record.remembers_since, time.time())],
            **record.model_dump(include={"pins", "pinned_by", "footer", "model", "fullness", "worker"}),
        )
        meter = session.meter._replace(session_id=session_id, spend=None)
        copy = session.changed(
            id=session_id, conversation=key, meter=meter, folder=None, resumed_at=time.time(), memory_from=0
        )

        def store(db: Connection) -> None:
            conversations.ensure(db, forked)
            conversations.save_session(db, copy.to_json())
            old_sessions.mark_done(db, key, session_id)
            stored.copy_tasks(db, session, copy)

        await live.work.query(store)
        return forked

    async def remove_worktree(self, only_if_untouched: bool = False) -> Removal | None:
        self._require_rest()
        return await OwnWorktree(self._live).remove(only_if_untouched)

    def _require_rest(self) -> None:
        if self._live.state.turn or self._live.state.tasks:
            raise HeadwayError("A turn is running. Wait for it, or send !stop first.")
