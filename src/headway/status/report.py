"""Everything that a status tells, gathered once for the chat, the shell and the web page."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from headway.config.settings import Agent
from headway.context.meter import Meter
from headway.context.usage import STALE_SECONDS, ContextUsage, read
from headway.memory import plain_sessions, session_record
from headway.plugin import context_window
from headway.project.summary import Summary, Tip, tips
from headway.store.git_records import GitSnapshot
from headway.store.records import Conversation, ConversationState, Session, Setup
from headway.types import Json


@dataclass(frozen=True)
class ConnectionStatus:
    connected: bool
    bot_name: str | None = None
    since: float | None = None


@dataclass(frozen=True)
class StatusReport:
    title: str
    session: Session | None
    conversation: Conversation | None = None
    agent: Agent | None = None
    link: ConnectionStatus | None = None
    workspace: GitSnapshot | None = None
    project: Summary | None = None
    queued: int = 0
    asked_at: float = 0
    is_cold: bool = False  # No process is running, and the next may have another configuration.
    cost: float | None = None  # Of the whole conversation.
    plain: Json | None = None  # For a session of plain Claude Code, what a conversation would tell.

    @property
    def is_expired(self) -> bool:
        """The session stays on record until the next message replaces it."""
        return bool(self.session and self.conversation and self.conversation.has_expired(self.session))

    @cached_property
    def uses_plugin(self) -> bool:
        """Then its compaction point is an estimate, and its people have slash commands."""
        key = self.session.id if self.session and not self.conversation else None
        return bool(key and plain_sessions.find(key))

    @property
    def reading(self) -> ContextUsage | None:
        if self.session and self.uses_plugin:
            return context_window.usage_of(session_record.load(self.session.id), self.session.meter)
        return read(self.session.meter) if self.session else None

    @property
    def is_stale(self) -> bool:
        measured_at = self.session and self.session.meter.measured_at
        return bool(measured_at and time.time() - measured_at > STALE_SECONDS)

    @property
    def handoff_at(self) -> int | None:
        percent = self.agent and self.agent.handoff.at_percent
        if percent and self.session and self.session.hands_off_by_itself and self.reading:
            return round(self.reading.limit * percent / 100)
        return None

    @property
    def pending_model(self) -> str | None:
        """What `!model` chose, until a turn has run with it."""
        if not (self.agent and self.conversation and self.session) or self.session.ended:
            return None
        chosen = self.agent.model_for(self.conversation.model) or "Claude Code's default"
        return chosen if self.conversation.model_is_pending else None

    @property
    def tips(self) -> list[Tip]:
        if self.session is None or self.is_expired or self.session.ended:
            return tips(self.project, None, None)
        return tips(
            self.project, self.reading and self.reading.percent_remaining, self.session.meter.started_at
        )

    def to_json(self) -> Json:
        facts: Json = self.plain or {}
        if conversation := self.conversation:
            facts = {
                "id": conversation.id,
                **conversation.address.model_dump(include={"agent", "platform", "channel"}),
                "title": conversation.title,
                "state": conversation.state if self.link and self.link.connected else "idle",
                "running": bool(self.link and self.link.connected),
                "queued": self.queued,
                "worker": conversation.worker,
                "activity": activity_of(conversation) if self.link and self.link.connected else "not running",
                "cost_usd": self.cost and round(self.cost, 6),
                "link": conversation.link,
                "pending_model": self.pending_model,
                "handoffs": [{**each.to_json(), "at": iso(each.at)} for each in conversation.handoffs],
            }
        return facts | {
            "session": self.session and self._session_json(self.session),
            "context": self.session and self.reading and self._context_json(self.session.meter, self.reading),
            "configuration": self.session
            and (self.session.setup or Setup(model=self.session.meter.model)).to_json(),
            "workspace": self.workspace and self._workspace_json(self.workspace),
            "project": self.project and {**self.project.to_json(), "active_at": iso(self.project.active_at)},
            "tips": [{"text": tip.text, "command": tip.command} for tip in self.tips],
        }

    def _workspace_json(self, snapshot: GitSnapshot) -> Json:
        is_old = snapshot.at is not None and snapshot.at < self.asked_at
        return snapshot.model_dump(exclude={"at"}) | {
            "standing_text": standing_of(snapshot),
            "as_of": iso(snapshot.at) if is_old else None,
        }

    def _session_json(self, session: Session) -> Json:
        meter = session.meter
        return {
            "id": session.id or None,
            "started_at": iso(meter.started_at),
            "last_activity": iso(meter.active_at),
            "messages": meter.messages if session.counted_from_start else None,
            "prompts": (meter.prompts or None) if session.counted_from_start else None,
            "cost_usd": meter.spend and round(meter.spend.cost, 6),
            "expired": self.is_expired,
            "ended": session.ended,
        }

    def _context_json(self, meter: Meter, reading: ContextUsage) -> Json:
        last = meter.compaction
        return {
            **reading._asdict(),
            "compacts_at_estimated": bool(reading.compacts_at) and self.uses_plugin,
            "model_window": meter.model_window,
            "percent_remaining": reading.percent_remaining,
            "level": reading.level,
            "stale": self.is_stale,
            "updated_at": iso(meter.measured_at),
            "compactions": meter.compactions,
            "last_compaction": last and {**last._asdict(), "at": iso(last.at)},
            "handoff_at": self.handoff_at,
        }


def activity_of(record: Conversation) -> str:
    """Its state, in words."""
    if record.open_request:
        return "waiting for an answer" if record.open_request.is_question else "waiting for approval"
    if record.state is ConversationState.WORKING or record.background_tasks:
        return "working" if record.state is ConversationState.WORKING else "working in the background"
    return "last turn failed" if record.has_failed else "idle"


def standing_of(snapshot: GitSnapshot) -> str | None:
    """Where a branch stands, in words."""
    if snapshot.conflicts:
        return f"in a conflicted {snapshot.unfinished}" if snapshot.unfinished else "in a conflict"
    if snapshot.unfinished:
        return f"in an unfinished {snapshot.unfinished}"
    if snapshot.standing == "merged":
        return "merged"
    parts = [snapshot.standing.replace("_", " ")] if snapshot.standing else []
    return (
        ", ".join([*parts, f"{snapshot.behind:,} behind {snapshot.base}"] if snapshot.behind else parts)
        or None
    )


def iso(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
