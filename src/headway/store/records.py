"""The records of messages and conversations."""

import os
import socket
import time
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
)

from headway.context.meter import Meter
from headway.context.usage import Level
from headway.errors import HeadwayError
from headway.replies.reply import Reply
from headway.store.git_records import GitSnapshot, Worktree
from headway.store.record import Record
from headway.types import Json

# In place of a platform, for runs that post nowhere: a single one, and those that share a session.
UNATTENDED = JOB, SCHEDULE = "job", "schedule"
PLACES_REMEMBERED = 200
_REPLY = TypeAdapter(Reply)
StoredMeter = Annotated[
    Meter,
    PlainValidator(lambda value: value if isinstance(value, Meter) else Meter.from_json(value)),
    PlainSerializer(Meter.to_json),
]


class Address(Record):
    """Where a reply goes."""

    agent: str
    platform: str
    channel: str
    thread: str | None = None
    reply_token: str | None = None  # Set where the platform wants one command answered its own way.
    private: bool = False
    is_direct: bool = False
    is_private_thread: bool = False  # Its thread has fewer readers than its channel.

    @property
    def channel_id(self) -> str:
        """The id of its channel's own conversation, with which the ids of the channel's threads begin."""
        return conversation_id(self.agent, self.platform, self.channel)

    def is_guest_of(self, conversation: str) -> bool:
        """Whether this is the top of a channel, and `conversation` is not the channel's own."""
        return self.thread is None and conversation != self.channel_id and self.platform not in UNATTENDED

    def public(self) -> "Address":
        return self.model_copy(update={"reply_token": None, "private": False})


class Attachment(Record):
    name: str
    media_type: str = "application/octet-stream"
    size: int | None = None
    url: str | None = None
    platform_id: str | None = None
    key: str | None = None  # In the `files` table, once it is downloaded.
    problem: str | None = None  # Why it was not.


class Quote(Record):
    """A message that the agent is shown as background. It is never a request."""

    relation: Literal["root", "replied to", "forwarded", "earlier"] = "earlier"
    speaker: str
    text: str
    at: float = 0
    platform_id: str | None = None
    is_bot: bool = False
    has_replies: bool = False  # In a thread under it, which is not quoted in full.
    newest_reply_to: str | None = None  # The id of the quoted message that it hangs under.
    attachments: list[Attachment] = []


class Quoted(Record):
    quotes: list[Quote] = []
    has_more: bool = False  # The thread has older replies than these.
    problem: str | None = None  # Why the earlier messages could not be read.


class LookBack(Record):
    """Which earlier messages of a thread or a channel to fetch."""

    limit: int
    before: str | None = None  # A message's id.
    after: float = 0
    with_root: bool = False
    is_fresh: bool = True  # If not, the session has read the messages that it was sent.


class MessageKind(StrEnum):
    PROMPT = "prompt"
    COMMAND = "command"
    COMPACT = "compact"
    HANDOFF = "handoff"
    OVERHEARD = "overheard"  # It did not call the agent, so it can only answer the open request.


class Status(StrEnum):
    PREPARING = "preparing"  # The gateway is still fetching its files, or earlier messages.
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    INTERRUPTED = "interrupted"
    DROPPED = "dropped"  # It never ran: somebody cancelled it, or it was too old to run unasked.


class Trigger(Record):
    """Why a message exists that no person wrote just now."""

    kind: Literal["schedule", "webhook", "manual", "wake-up"]
    job: str | None = None
    event: str | None = None  # GitHub's name for what happened.
    data: str = ""  # For the agent: a webhook's event, and its body or the beginning of that.
    can_ask: bool = True  # False where nothing listens for an answer.
    is_quiet: bool = False  # Its schedule keeps failing, which is reported once.
    has_person: bool = False  # Its author is a person, who asked for it earlier.
    in_a_row: int = 0  # Wake-ups since a person last wrote, this one included.


class InboxMessage(Record):
    key: str  # The same for every delivery of one message.
    conversation: str
    kind: MessageKind
    address: Address
    text: str
    author: str
    author_name: str | None = None
    platform_id: str | None = None
    link: str | None = None
    timing: Literal["steer", "later"] | None = None  # Whether it joins a running turn, if its author said.
    replies_to: str | None = None  # The token of the open request, if it was written once that was on show.
    is_too_early: bool = False  # It would answer the open question, but was begun before that was on show.
    goes_first: bool = False  # A turn ended before its agent had read it.
    is_click: bool = False
    is_repository_command: bool = False  # From `!run`. The text is then `/NAME ARGUMENTS`.
    lacks_thread: bool = False  # It was written in the open channel, where only threads have sessions.
    is_in_private_thread: bool = Field(
        default_factory=lambda given: "address" in given and given["address"].is_private_thread
    )
    trigger: Trigger | None = None
    attachments: list[Attachment] = []
    look_back: LookBack | None = None
    quoted: Quoted = Quoted()
    bot_name: str | None = None
    connected_since: float | None = None
    status: Status = Status.QUEUED
    sent_at: float = Field(default_factory=time.time)  # By the platform's clock.
    received_at: float = Field(default_factory=time.time)

    @property
    def place(self) -> str:
        """Who could read it: a channel's members, or those of one private thread in it."""
        channel = self.address.channel_id
        return f"{channel}:{self.address.thread}" if self.is_in_private_thread else channel

    @property
    def job(self) -> str | None:
        return self.trigger.job if self.trigger else None

    @property
    def has_person(self) -> bool:
        return self.trigger is None or self.trigger.has_person

    @property
    def is_internal(self) -> bool:
        """Whether it is from `own_command`. Nobody sent it, so nobody is told of it."""
        return self.key.startswith(f"{self.conversation}/!")

    @property
    def is_typed(self) -> bool:
        """Only then is `sent_at` when the platform got it. A retry keeps its original's id and time."""
        return bool(self.platform_id) and not self.is_click

    @property
    def as_typed(self) -> str:
        """For a compaction or a handoff, `text` holds only the argument."""
        is_work = self.kind in (MessageKind.COMPACT, MessageKind.HANDOFF)
        return f"!{self.kind} {self.text}".strip() if is_work else self.text


class Outgoing(Record):
    key: str
    conversation: str
    address: Address
    reply: Json
    urgent: bool = False
    replaces: str | None = None  # The key of an earlier reply, which is edited into this one.
    reacts_to: str | None = None  # A message that gets a reaction instead, where the platform has those.
    mention: str | None = None  # A person to notify. An edit notifies nobody, so a draft is then replaced.
    opens_thread: str | None = None  # A title. The thread under this post then belongs to its conversation.
    follow_up: InboxMessage | None = None  # It is put in that thread, once there is one.
    announcement: "Outgoing | None" = None  # It follows too, with the thread's address in its links.
    look_back: LookBack | None = None  # It is no reply: the agent asks for these messages of its thread.
    pieces_sent: int = 0
    begun_at: float = Field(default_factory=time.time)  # A draft of it may have been posted since.
    created_at: float = Field(default_factory=time.time)


class Setup(Record):
    """What is really running, from Claude Code's init message."""

    model: str | None = None
    permission_mode: str | None = None
    mcp_servers: dict[str, str] = {}  # Name -> status.


class Session(Record):
    model_config = ConfigDict(frozen=True)

    id: str
    conversation: str
    meter: StoredMeter = Meter()
    setup: Setup | None = None
    ended: str | None = None  # Why it is no longer in use.
    resumed_at: float | None = None
    folder: str | None = None  # Where it began, if not in the agent's own folder.
    worker: str | None = None  # Where it last ran.
    imported: bool = False
    counted_from_start: bool = True  # False for an imported session whose transcript is gone.
    warned: Level = Level.OK
    is_low: bool = False
    known_pins: list[str] = []
    seen_until: dict[str, float] = {}  # For each thread, and under "" for the open channel.
    memory_from: float | None = None  # The conversation's, when it began.
    grants: list[Json] = []  # What people allowed for this session.
    is_planning: bool | None = None  # None until the agent has entered or left plan mode.
    last_row: str | None = None  # The id of the agent's latest message, which the transcript should hold.
    hands_off_by_itself: bool = True
    categories: list[tuple[str, int]] = []
    rate_limit: Json | None = None

    def seen_with(self, message: InboxMessage) -> dict[str, float]:
        """`seen_until` once it has read `message`. After a failed fetch, the next message tries again."""
        marks, place = dict(self.seen_until), message.address.thread or ""
        if message.platform_id and not (message.quoted.problem or message.is_repository_command):
            marks[place] = max(marks.pop(place, 0), message.sent_at)
        return dict(list(marks.items())[-PLACES_REMEMBERED:])


class PendingBrief(Record):
    """What the next fresh session is owed."""

    window: int | None = None
    is_planning: bool | None = None


class Handoff(Record):
    at: float
    from_session: str
    to_session: str
    tokens: int | None
    automatic: bool
    with_note: bool


class Confirmation(Record):
    token: str
    command: str
    expires_at: float
    fingerprint: str | None = None  # Of the preview that was shown.
    options: dict[str, str] = {}  # A word that may follow `!confirm` -> what it adds to the command.


class ConversationState(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    WAITING = "waiting"  # For a person's approval or answer.


class OpenRequest(Record):
    """What the agent is waiting to hear, so that the gateway can recognise a reply to it."""

    token: str  # Also the key of the reply that shows it.
    address: Address
    people: list[str]
    is_question: bool
    shown_at: float


class Conversation(Record):
    model_config = ConfigDict(frozen=True)

    id: str
    address: Address  # Where it was last spoken to.
    title: str | None = None
    title_entry: str | None = None  # The request that names it. Its `title` is then read from the history.
    session_id: str | None = None
    state: ConversationState = ConversationState.IDLE
    fullness: float = 0
    expires_at: float = 0
    updated_at: float = Field(default_factory=time.time)
    worker: str | None = None
    open_request: OpenRequest | None = None
    background_tasks: int = 0
    background_places: list[Address] = []  # Where each of those was asked for.
    pins: list[str] = []
    pinned_by: dict[str, tuple[str | None, float]] = {}  # For a pin's text, who pinned it and when.
    footer: Literal["always", "low", "off"] = "low"
    model: str | None = None
    model_is_pending: bool = False
    reset_at: float = 0  # By the platform's clock.
    memory_from: float | None = None  # By ours. The agent remembers nothing from before.
    pending_brief: PendingBrief | None = None
    inherits: list[tuple[str, float, float]] = []  # A fork remembers these conversations, between two times.
    handoffs: list[Handoff] = []
    confirmations: dict[str, Confirmation] = {}  # For each person, the preview that they last asked for.
    listed: list[str] = []  # The keys of the messages that `!queue` last showed.
    workspace: GitSnapshot | None = None
    folder: str | None = None  # The worktree that the agent has entered.
    worktree: Worktree | None = None  # Its own, which Headway made.
    link: str | None = None  # To its first message.
    has_failed: bool = False  # Its last turn.
    job: str | None = None  # The run that it is busy with.
    agent_news: list[str] = []  # What the agent is told with its next prompt.
    restores_told_at: float = 0  # The agent knows of the restores up to then.

    @property
    def runs_here(self) -> bool:
        return self.worker is None or host_of(self.worker) == socket.gethostname()

    @property
    def is_new(self) -> bool:
        """It has never had a session."""
        return not (self.session_id or self.pending_brief or self.reset_at or self.memory_from)

    @property
    def remembers_since(self) -> float:
        return self.reset_at if self.memory_from is None else self.memory_from

    def has_expired(self, session: Session) -> bool:
        return session.id == self.session_id and 0 < self.expires_at < time.time()

    def live_session(self, session: Session | None) -> Session:
        if session is None or self.has_expired(session):
            raise HeadwayError("There is no active session here.")
        return session


class Mark(Record):
    """A point on a conversation's chart, or the end of a turn in its history."""

    kind: Literal["call", "compaction", "handoff", "reset", "turn", "checkpoint"]
    at: float = Field(default_factory=time.time)
    tokens: int | None = None
    label: str | None = None  # For a checkpoint, its file's name.
    cost_usd: float | None = None
    changes: list[Json] = []  # What the turn did to the files.

    @classmethod
    def between(cls, before: Meter, after: Meter, at: float) -> list["Mark"]:
        """For one step of the meter."""
        found = []
        if after.compactions > before.compactions:
            found.append(
                cls(kind="compaction", at=at, tokens=after.compaction.before if after.compaction else None)
            )
        if not after.estimated and (after.tokens != before.tokens or before.estimated):
            found.append(cls(kind="call", at=at, tokens=after.tokens))
        return found


def conversation_id(agent: str, platform: str, channel: str, thread: str | None = None) -> str:
    return ":".join(filter(None, [agent, platform, channel, thread]))


def own_command(record: Conversation, text: str, occasion: str) -> InboxMessage:
    """A command from Headway itself. It runs once for each `occasion`."""
    key = f"{record.id}/{text}/{occasion}"
    return InboxMessage(
        key=key,
        conversation=record.id,
        kind=MessageKind.COMMAND,
        address=record.address,
        text=text,
        author="headway",
        is_click=True,
    )


def message_key(address: Address, platform_id: str) -> str:
    return f"{address.agent}:{address.platform}:{address.channel}:{platform_id}"


def worker_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def host_of(worker: str) -> str:
    return worker.rpartition(":")[0]


def reply_from(stored: Json) -> Reply:
    return _REPLY.validate_python(stored)
