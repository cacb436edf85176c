"""What a platform provides. A connector translates in, renders out, and decides nothing."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeVar

from headway.config.chat import Output
from headway.config.settings import Agent
from headway.errors import HeadwayError
from headway.replies.reply import Reply
from headway.store.records import Address, Attachment, Quote

PieceT = TypeVar("PieceT")

NOT_HEARD = "No agent listens to you here. Check `channels` and `allowed_users` in Headway's config."


class ConnectError(HeadwayError):
    """Start-up cannot go on. The message names the setting to change."""


class PlatformError(Exception):
    pass


class TryLater(PlatformError):
    """Nothing was done: a rate limit, or no connection."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Unclear(PlatformError):
    """It may or may not have been done: a lost response, or a server error."""


class Refused(PlatformError):
    """It was not done, and asking again will not help."""


@dataclass(frozen=True)
class Incoming:
    id: str  # The same for every delivery of one message.
    channel: str
    author: str
    text: str
    thread: str | None = None
    guild: str | None = None
    author_name: str | None = None
    sent_at: float = field(default_factory=time.time)
    begun_at: float | None = None  # When its author began to type it, by our clock, where that is known.
    is_direct: bool = False
    is_in_private_thread: bool = False
    is_typed: bool = True  # False for a button or a slash command, which leave no message behind.
    is_click: bool = False
    is_bot: bool = False  # This bot too. Such a message starts nothing, and can only be quoted.
    is_outsider: bool = False  # Its author is a guest, or belongs to another organisation.
    has_our_reaction: bool = False
    has_replies: bool = False  # In a thread under it.
    mentions_bot: bool = False
    is_for_someone_else: bool = False
    agent_tag: str | None = None
    attachments: list[Attachment] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)  # What it replies to or forwards.
    reply_token: str | None = None
    private: bool = False


class Receipt(Enum):
    STORED = auto()
    DUPLICATE = auto()
    IGNORED = auto()
    NOT_STORED = auto()  # The store failed. The platform must not be told that the message arrived.


class Reception(Protocol):
    async def receive(self, connector: "AnyConnector", incoming: Incoming) -> Receipt: ...
    def reconnected(self, connector: "AnyConnector") -> None: ...


class Connector(ABC, Generic[PieceT]):
    """One connection, for all the agents that share it. A piece is as much as fits in one message."""

    platform: str
    is_shared = True  # Other people read and write here, so the agent is told who speaks.
    can_revise = True  # A message that is final can still be changed.
    has_status_line = False  # Under a thread, for `show_working`.
    draft_delay = 1.0  # An answer that comes sooner is a single post.
    edit_interval = 1.0  # Between edits of drafts, over the whole connection.

    def __init__(self, agents: list[Agent]) -> None:
        self.agents = agents  # Those that listen here.
        self.posts_for = {agent.name for agent in agents}
        self.bot_name: str | None = None
        self.connected_since: float | None = None

    @property
    def name(self) -> str:
        return f"{self.platform}:{self.bot_id}"

    @property
    def bot_id(self) -> str:
        return ""

    @property
    def is_connected(self) -> bool:
        return self.connected_since is not None

    @abstractmethod
    async def start(self, reception: Reception) -> None: ...

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    def render(self, reply: Reply, address: Address) -> list[PieceT]: ...

    @abstractmethod
    async def post(self, address: Address, piece: PieceT, key: str) -> str:
        """Returns a reference to the new message. `key` lets `find` recognise it."""

    @abstractmethod
    async def edit(self, address: Address, reference: str, piece: PieceT, key: str) -> None: ...

    @abstractmethod
    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None: ...

    # The rest is optional.

    def reconfigure(self, agents: list[Agent]) -> None:
        self.agents = agents

    async def find(self, address: Address, piece: PieceT, key: str, since: float) -> str | None:
        """After an unclear failure: the message that was posted under `key`, if there is one."""
        return None

    async def was_uploaded(self, address: Address, name: str, since: float) -> bool:
        return False

    async def delete(self, address: Address, reference: str) -> None:
        raise Refused("messages cannot be deleted here")

    async def open_thread(self, address: Address, reference: str, title: str) -> Address:
        """Where replies to one of our top-level messages go. It is safe to repeat."""
        raise Refused("there are no threads here")

    async def react(self, address: Address, message_id: str, emoji: str) -> None:
        raise Refused("there are no reactions here")

    async def acknowledge(self, address: Address, message_id: str, output: Output) -> None:
        if output.acknowledge_emoji:
            await self.react(address, message_id, output.acknowledge_emoji)

    async def show_working(self, address: Address, is_working: bool) -> float:
        """Returns after how many seconds it should be shown again, since it may fade."""
        raise Refused("there is no status line here")

    def link_to_thread(self, address: Address) -> str | None:
        return None

    def link_to(self, incoming: Incoming) -> str | None:
        return None

    def known_name(self, user: str) -> str | None:
        """None if `fetch_name` has still to be asked."""
        return user

    async def fetch_name(self, user: str) -> str:
        return user

    async def describe(self, attachment: Attachment) -> Attachment:
        """With the name, type and size that its message may have lacked."""
        return attachment

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        raise Refused("files cannot be sent here")

    async def history(self, address: Address, before: str | None, after: float, limit: int) -> list[Incoming]:
        """The latest of a thread's replies, or of a channel's own messages, oldest first.

        `before` is a message's id. Anything up to the time `after` need not be fetched.
        """
        return []

    async def root(self, address: Address) -> Incoming | None:
        """The message that a thread began with."""
        return None

    async def missed(self, since: float, known: list[Address]) -> list[Incoming]:
        """What people wrote while we were not listening, oldest first."""
        return []

    async def missed_in(self, place: Address, since: float) -> list[Incoming]:
        """The same for one channel, with the thread that `place` names."""
        return []


AnyConnector = Connector[Any]
