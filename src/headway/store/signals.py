"""How the gateway and the engine notify each other.

Notifications only speed things up. If one is lost, the work is still found in the store.
"""

from typing import Literal, Protocol

from headway.store.record import Record
from headway.store.records import Address


class Progress(Record):
    """A turn so far. It is shown as a draft, and the reply with the same key replaces it."""

    key: str
    conversation: str
    address: Address
    begun_at: float
    text: str
    activity: str | None
    owner: str | None = None  # Among workers, who had the conversation when this was said.


class StoredDraft(Record):
    progress: Progress
    reference: str | None = None  # None until the platform has confirmed its post.


class Measurement(Record):
    kind: Literal["turn", "command"]
    agent: str
    label: str  # A turn's outcome, or a command's name.
    seconds: float


class GatewayEvents(Protocol):
    """The gateway, as the engine sees it."""

    def changed(self, conversation: str, has_replies: bool) -> None: ...
    def progress(self, progress: Progress) -> None: ...
    def measured(self, measurement: Measurement) -> None: ...


class EngineWaker(Protocol):
    """The engine, as the gateway sees it."""

    def wake(self, conversation: str) -> None: ...
