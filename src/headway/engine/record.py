"""The one writer of a conversation's record and of its session. Every change to either is a method here."""

import time
import uuid
from typing import Any

from sqlalchemy import Connection

from headway.agent import events as agent
from headway.context import Row
from headway.context import events as context
from headway.context.meter import Meter, fold
from headway.context.usage import ContextUsage, read
from headway.engine.active_turn import Prompt
from headway.engine.turn import Origin, Task
from headway.engine.unit_of_work import SOON_SECONDS, UnitOfWork
from headway.memory import old_sessions, stored
from headway.redaction import hide
from headway.store import conversations, erasing
from headway.store.git_records import GitSnapshot, Worktree
from headway.store.records import (
    Conversation,
    ConversationState,
    Handoff,
    Mark,
    MessageKind,
    OpenRequest,
    PendingBrief,
    Session,
    Setup,
)

REMEMBERED_HANDOFFS = 100


class RecordWriter:
    """Any task may read `record` and `session`. The methods are for steps."""

    def __init__(
        self, work: UnitOfWork, record: Conversation, session: Session | None, worker: str | None
    ) -> None:
        self._work = work
        self._worker = worker
        self._record, self._session = self._saved = record, session
        self._titled_by: str | None = None  # The key of a message that is not in the history yet.
        self._change(worker=worker)

    @property
    def record(self) -> Conversation:
        return self._record

    @property
    def session(self) -> Session | None:
        """During a handoff this is the new one, while the record still names the old."""
        return self._session

    @property
    def usage(self) -> ContextUsage | None:
        return read(self._session.meter) if self._session else None

    async def commit(self, expiry_hours: float) -> bool:
        """Returns whether there were replies among the writes."""
        self._derive_columns(expiry_hours)
        record, session, before = self._record, self._session, self._saved

        def save(db: Connection) -> None:
            nonlocal record, session
            if erasing.take_mark(db, record.id):
                record, session = conversations.with_erasures(db, before, record, session)
            if session and session is not before[1]:
                conversations.save_session(db, session.to_json())
            if record != before[0]:
                conversations.save(db, record.to_json())

        had_replies = await self._work.commit(save)
        self._record, self._session = self._saved = record, session
        return had_replies

    # The conversation.

    def show(
        self, has_turn: bool, tasks: tuple[Task, ...], request: OpenRequest | None, job: str | None
    ) -> None:
        """What the loop is doing, for the gateway, and for whoever comes after a crash."""
        state = ConversationState.WORKING if has_turn else ConversationState.IDLE
        self._change(
            state=ConversationState.WAITING if request else state,
            open_request=request,
            background_tasks=len(tasks),
            background_places=[task.origin.address for task in tasks],
            job=job,
        )

    def open_turn(self, origin: Origin) -> None:
        """The first request names the conversation. A channel keeps its own name, and so does a run."""
        record, first = self._record, origin.message
        self._change(address=origin.address, link=record.link or first.link)
        if (record.is_new or not record.title) and first.kind is MessageKind.PROMPT and not first.trigger:
            is_channel = record.id == first.address.channel_id and first.address.platform != "web"
            if not is_channel and (title := conversations.as_title(hide(self._work.scrub(first.text)))):
                self._change(title=title, title_entry=None)
                self._titled_by = first.key

    def end_turn(self, has_failed: bool) -> None:
        self._change(has_failed=has_failed)

    def apply_command(self, changes: dict[str, Any]) -> None:
        self._change(**changes)

    def run_with_model(self, choice: str | None) -> None:
        self._change(model_is_pending=self._record.model != choice)

    def move_to(self, folder: str | None) -> None:
        self._change(folder=folder)

    def keep_worktree(self, worktree: Worktree) -> None:
        self._change(worktree=worktree)

    def keep_git_snapshot(self, snapshot: GitSnapshot) -> None:
        self._change(workspace=snapshot)

    def tell_agent(self, news: str) -> None:
        """With its next prompt."""
        self._change(agent_news=[*self._record.agent_news, self._work.scrub(news)])

    # What happens in the session.

    def read_prompt(self, prompt: Prompt) -> None:
        """Claude Code has taken the prompt, so its session exists, and knows what came with it."""
        if self._session is None or self._session.id != prompt.session.id:
            self._use(prompt.session)
            self._work.stage_soon(old_sessions.mark_done, self._record.id, prompt.session.id)
        if self._titled_by == prompt.message.key and prompt.own_text is None:
            self._change(title_entry=prompt.id)
            self._titled_by = None
        self._change_session(
            worker=self._worker,
            known_pins=[pin.text for pin in prompt.pins],
        )
        self._change(agent_news=[each for each in self._record.agent_news if each not in prompt.news])
        if prompt.restores or not self._record.restores_told_at:
            self._change(restores_told_at=prompt.restores[-1].at if prompt.restores else time.time())
        if prompt.own_text is None and self._session:
            self._change(session_id=self._session.id, pending_brief=None)
            self._change_session(seen_until=self._session.seen_with(prompt.message))
            self.measure(context.Prompted(time.time()))

    def follow(self, frame: Row, decoded: list[agent.Event]) -> None:
        for event in decoded:
            match event:
                case agent.Wrote():
                    self._change_session(last_row=frame.get("uuid"))
                case agent.Started(model, mode, servers):
                    self._change_session(setup=Setup(model=model, permission_mode=mode, mcp_servers=servers))
                case agent.ModeChanged(mode) if self._session and (setup := self._session.setup):
                    if "plan" in (mode, setup.permission_mode):
                        self._change_session(is_planning=mode == "plan")
                    self._change_session(setup=setup.changed(permission_mode=mode))
                case agent.RateLimitChanged(state):
                    self._change_session(rate_limit=state)

    def measure(self, event: context.Event) -> bool:
        """Returns whether that was a compaction."""
        assert self._session
        before = self._session.meter
        self._change_session(meter=(meter := fold(before, event)))
        for mark in Mark.between(before, meter, time.time()):
            self._work.mark(mark)
        return meter.compactions > before.compactions

    def learn_limits(self, limits: context.Limits, categories: list[tuple[str, int]]) -> None:
        self._change_session(categories=categories)
        self.measure(limits)

    def note_warning(self, usage: ContextUsage) -> None:
        if self._session and (self._session.warned, self._session.is_low) != (usage.level, usage.is_low):
            self._change_session(warned=usage.level, is_low=usage.is_low)

    def note_pins_told(self, pins: list[str]) -> None:
        self._change_session(known_pins=pins)

    def note_transcript_mended(self) -> None:
        self._change_session(last_row=None)

    def grant(self, grants: list[Row]) -> None:
        """A warm process ends when it is idle, and the session goes on."""
        if self._session and grants:
            self._change_session(grants=self._session.grants + grants)

    def stop_automatic_handoffs(self) -> None:
        self._change_session(hands_off_by_itself=False)

    # Changing sessions.

    def fresh_session(self, owed: PendingBrief | None) -> Session:
        """It has no transcript until Claude Code takes a prompt in it, so it is not stored before that."""
        key = str(uuid.uuid4())
        return Session(
            id=key,
            conversation=self._record.id,
            meter=Meter(session_id=key),
            folder=self._record.folder,
            memory_from=self._record.remembers_since,
            is_planning=owed.is_planning if owed else None,
        )

    def retire(self, why: str) -> None:
        """End the session. The next one is owed a brief."""
        owed = self._record.pending_brief
        if self._session:
            owed = owed or stored.left_by(self._session)
            self._work.mark(Mark(kind="reset", label=why))
            self._end(self._session, why)
        self._use(None)
        self._change(session_id=None, pending_brief=owed)

    def reset(self, asked_at: float) -> None:
        if self._session is None:  # Otherwise the end of the session is marked.
            self._work.mark(Mark(kind="reset", label="a reset"))
        self._start_clean("a reset")
        self._change(reset_at=asked_at)

    def resume(self, session: Session) -> None:
        since = session.memory_from
        if since is None:  # It remembers what came before a later reset, so its brief must too.
            since = min(self._record.remembers_since, session.meter.started_at or float("inf"))
        if self._session and self._session.id == session.id:
            session = self._session
        else:
            self._start_clean("a switch to another session")
        self._use(session.changed(ended=None, resumed_at=time.time()))
        self._change(session_id=session.id, memory_from=since)

    def complete_handoff(self, old: Session, handoff: Handoff) -> None:
        self._end(old, "a handoff")
        handoffs = [*self._record.handoffs, handoff][-REMEMBERED_HANDOFFS:]
        self._change(session_id=handoff.to_session, handoffs=handoffs)
        started_at = self._session and self._session.meter.started_at
        self._work.mark(Mark(kind="handoff", at=started_at or handoff.at, tokens=handoff.tokens))

    def abandon_handoff(self, old: Session) -> None:
        if (new := self._session) and new.id != old.id:
            self._end(new, "a failed handoff")
            self._use(old)

    def _start_clean(self, why: str) -> None:
        self.retire(why)
        self._change(pending_brief=None, folder=None, memory_from=time.time(), has_failed=False)

    def _end(self, session: Session, why: str) -> None:
        self._work.stage(conversations.save_session, session.changed(ended=why).to_json())

    def _use(self, session: Session | None) -> None:
        self._work.save_within(SOON_SECONDS)
        self._session = session

    def _change(self, **fields: Any) -> None:
        if any(getattr(self._record, name) != value for name, value in fields.items()):
            self._work.save_within(0)
            self._record = self._record.changed(**fields)

    def _change_session(self, **fields: Any) -> None:
        if self._session:
            self._work.save_within(SOON_SECONDS)
            self._session = self._session.changed(**fields)

    def _derive_columns(self, expiry_hours: float) -> None:
        """Those that the overview sorts by."""
        session, usage = self._session, self.usage
        if self._record.session_id is None:
            self._change(fullness=0, expires_at=0)
        elif session and session.id == self._record.session_id:
            at = max(session.meter.active_at or 0, session.resumed_at or 0) or time.time()
            fullness = usage.tokens / usage.limit if usage else 0
            self._change(fullness=fullness, updated_at=at, expires_at=at + expiry_hours * 3600)
