"""One turn: what the agent has said and done so far, shown as progress and posted when it ends."""

import asyncio
import time
import uuid
from dataclasses import dataclass, field
from itertools import count

from headway.agent.events import Failure, ToolStarted
from headway.conversation import words
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.services import Services
from headway.conversation.reply import Reply
from headway.conversation.signals import Progress
from headway.store.records import Address, Message

PROGRESS_SECONDS = 0.1
ACTIVITY_CHARACTERS = 120
SUBJECT_KEYS = (
    "command",
    "file_path",
    "notebook_path",
    "path",
    "pattern",
    "url",
    "query",
    "description",
    "subject",
)


@dataclass
class Segment:
    """As much of a turn as becomes one reply."""

    key: str
    address: Address
    begun_at: float = field(default_factory=time.time)
    blocks: list[str] = field(default_factory=list)
    unfinished: str = ""
    activity: str | None = None
    shown: bool = False


class Turn:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        message: Message | None,
        quiet: bool = False,
        origin: Message | None = None,
    ) -> None:
        """With no message, it reports on background work that `origin` began. A quiet one shows nothing."""
        self.id = str(uuid.uuid4())
        self.message = message
        self.origin = message or origin
        self.author = self.origin.author if self.origin else None
        self.quiet = quiet
        self.ended: asyncio.Future[Failure | None] = asyncio.get_running_loop().create_future()
        self.running_tools: dict[str, ToolStarted] = {}
        self.told: set[object] = set()  # The passing troubles that people have heard of.
        self.compaction_error: str | None = None
        self.heard_at = self.started_at = time.time()
        self._services = services
        self._ledger = ledger
        self._output = ledger.chat.output
        self._tools = 0
        self._numbers = count()
        self._timer: asyncio.TimerHandle | None = None
        self._segment = self._new_segment()

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (*self._segment.blocks, self._segment.unfinished) if part.strip())

    def take_over(self, other: "Turn") -> None:
        """Go on with what background work was in the middle of saying, in its own draft and place."""
        other._cancel_timer()
        self._segment = other._segment

    @property
    def was_heard(self) -> bool:
        return self.heard_at != self.started_at

    def end(self, failure: Failure | None) -> None:
        if not self.ended.done():
            self.ended.set_result(failure)

    def write(self, text: str) -> None:
        self._segment.unfinished += text
        self._show_soon()

    def rewrite(self) -> None:
        self._segment.unfinished = ""

    def finish_block(self, text: str) -> None:
        self._segment.blocks.append(text)
        self._segment.unfinished = ""
        self._show_soon()

    def start_tool(self, tool: ToolStarted) -> None:
        self.running_tools[tool.id] = tool
        self._tools += 1
        if self._output.assistant_messages == "answers":
            self._segment.blocks.clear()  # What leads up to a tool call is no answer.
        self._report(tool, "🔧")

    def end_tool(self, key: str, failed: bool) -> None:
        if tool := self.running_tools.pop(key, None):
            self._report(tool, "❌" if failed and self._output.errors else "✓")

    def post(self, footer: str | None = None, always: bool = False) -> None:
        """Post what has been said, in place of its draft. What comes after starts a new message."""
        self._cancel_timer()
        if self.text or always:
            reply = Reply(markdown=self.text or "Done, with nothing to say.", footer=footer)
        else:
            reply = Reply(footer=self._segment.activity or "…", only_closes_draft=True)
        if self._segment.shown or not reply.only_closes_draft:
            self._ledger.post(
                reply, self._segment.address, key=self._segment.key, begun_at=self._segment.begun_at
            )
        self._segment = self._new_segment()

    def summary(self) -> str:
        return f"{words.duration(time.time() - self.started_at)} · {words.plural(self._tools, 'tool call')}"

    def _new_segment(self) -> Segment:
        key = self.message.key if self.message and not self.quiet else self.id
        address = self.origin.address if self.origin else self._ledger.record.address
        return Segment(f"{key}/answer/{next(self._numbers)}", address)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _report(self, tool: ToolStarted, sign: str) -> None:
        if self._output.tool_results:
            subject = next((str(tool.input[key]) for key in SUBJECT_KEYS if tool.input.get(key)), "")
            subject = self._services.secrets.scrub(subject).replace(f"{self._ledger.agent.folder}/", "")
            limit = min(ACTIVITY_CHARACTERS, self._output.tool_result_max_length)
            line = words.one_line(f"{tool.name}: {subject}" if subject else tool.name, limit)
            self._segment.activity = f"{sign} {line}" + (
                f" · {self._tools} tool calls" if self._tools > 1 else ""
            )
            self._show_soon()

    def _show_soon(self) -> None:
        if self._timer is None and self._output.progress_indicator and not self.quiet:
            self._timer = asyncio.get_running_loop().call_later(PROGRESS_SECONDS, self._show)

    def _show(self) -> None:
        self._timer, self._segment.shown = None, True
        progress = Progress(
            key=self._segment.key,
            conversation=self._ledger.record.id,
            address=self._segment.address,
            begun_at=self._segment.begun_at,
            text=self._services.secrets.scrub_unfinished(self.text),
            activity=self._segment.activity,
            owner=self._ledger.owner,
        )
        self._services.front.progress(progress)
