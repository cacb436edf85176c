"""All that is known of a turn while it runs. Each turn gets a new one, so nothing needs resetting."""

import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

from headway.agent import events
from headway.agent.events import Failure
from headway.config.chat import Output
from headway.engine.steps import BackgroundCall
from headway.engine.turn import Turn
from headway.memory.pins import Pin
from headway.project.checkpoints.checkpoint import TurnChange
from headway.project.checkpoints.restore_log import LoggedRestore
from headway.replies import words
from headway.status.workspace import Workspace
from headway.store.records import InboxMessage, PendingBrief, Session


@dataclass
class Prompt:
    """A prompt on its way. The session counts it as told only once Claude Code has taken it."""

    message: InboxMessage
    session: Session
    pins: list[Pin]  # All that the session has once it has read this.
    known_pins: list[str]
    owed: PendingBrief | None = None
    restores: list[LoggedRestore] = field(default_factory=list)
    own_text: list[str] | None = None  # Headway's words, in place of the person's.
    command: str | None = None  # One of Claude Code's slash commands, in place of any text.
    goal: str | None = None  # What a person gave a handoff.
    news: list[str] = field(default_factory=list)
    is_sent: bool = False
    sending: BackgroundCall = field(default_factory=BackgroundCall)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def repository_command(self) -> str | None:
        """The name of the repository's command that it runs."""
        is_one = self.message.is_repository_command and self.own_text is None
        return self.message.text.split()[0].removeprefix("/") if is_one else None


@dataclass
class Draft:
    """As much of a turn as becomes one reply."""

    key: str = field(default_factory=lambda: f"answer/{uuid.uuid4().hex}")
    begun_at: float = field(default_factory=time.time)
    blocks: list[str] = field(default_factory=list)
    unfinished: str = ""
    activity: str | None = None
    changed_at: float | None = None  # Of its first change that is not on show yet.
    was_shown: bool = False

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (*self.blocks, self.unfinished) if part.strip())

    def touch(self) -> None:
        self.changed_at = self.changed_at or time.time()


@dataclass
class UntoldFiles:
    """What has been written since the last answer. Background work adds to it between turns too."""

    watched: list[Workspace] = field(default_factory=list)  # The folders that were saved before a write.
    changes: list[TurnChange] = field(default_factory=list)  # One for each folder.

    def take_changes(self) -> list[TurnChange]:
        changes, self.changes = self.changes, []
        return changes


@dataclass
class HandoffNote:
    """What the first half of a handoff leaves for the second."""

    old_session: Session
    tokens: int | None
    text: str


@dataclass
class ActiveTurn:
    """It stays until the next turn opens: what background work does meanwhile counts toward it."""

    turn: Turn  # As it opened.
    output: Output
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    opened_at: float = field(default_factory=time.time)
    heard_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    starting: BackgroundCall = field(default_factory=BackgroundCall)
    draft: Draft = field(default_factory=Draft)
    last_words: str = ""  # Since the last tool call.
    last_call: str | None = None
    tool_calls: int = 0
    running_tools: dict[str, str] = field(default_factory=dict)  # Described, by id.
    denied: list[str] = field(default_factory=list)  # The tools that nobody could be asked about.
    decided_by: InboxMessage | None = None  # Claude Code's frames do not say who answered a request.
    costs: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    has_begun: bool = False
    has_compacted: bool = False
    compaction_error: str | None = None
    stopped_by: Failure | None = None  # Claude Code calls a turn that a hook ended a success.
    handoff: HandoffNote | None = None

    @property
    def cost(self) -> float:
        return sum(self.costs.values())

    @property
    def shows_drafts(self) -> bool:
        turn = self.turn
        return self.output.progress_indicator and turn.is_open_to_people and not turn.origin.message.job

    @property
    def summary(self) -> str | None:
        seconds, calls = time.time() - self.opened_at, words.plural(self.tool_calls, "tool call")
        return f"{words.duration(seconds)} · {calls}" if self.output.result_summary else None

    def follow(self, event: events.Event) -> None:
        draft, self.has_begun = self.draft, True
        match event:
            case events.Calling():
                draft.unfinished = ""
            case events.Writing(text):
                draft.unfinished += text
                draft.touch()
            case events.Wrote(text):
                draft.blocks.append(text)
                draft.unfinished, self.last_words = "", f"{self.last_words}\n\n{text}".strip()
                draft.touch()
            case events.ToolEnded(key, failed) if key in self.running_tools:
                self._show_call(self.running_tools.pop(key), "❌" if failed and self.output.errors else "✓")
            case events.CompactionFailed(reason):
                self.compaction_error = reason

    def start_tool(self, key: str, described: str) -> None:
        self.running_tools[key] = described
        self.tool_calls, self.last_words = self.tool_calls + 1, ""
        if self.output.assistant_messages == "answers":
            self.draft.blocks.clear()  # What leads up to a tool call is no answer.
        self._show_call(described, "🔧")

    def take_draft(self) -> Draft:
        """What the agent says next starts a new message."""
        draft, self.draft = self.draft, Draft()
        return draft

    def _show_call(self, described: str, sign: str) -> None:
        self.last_call = described
        if self.output.tool_results:
            count = f" · {self.tool_calls} tool calls" if self.tool_calls > 1 else ""
            self.draft.activity = (
                f"{sign} {words.one_line(described, self.output.tool_result_max_length)}{count}"
            )
            self.draft.touch()
