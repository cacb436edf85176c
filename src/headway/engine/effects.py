"""What a transition asks to have done. `loop.py` does it."""

from dataclasses import dataclass
from enum import Enum, auto

from headway.agent.events import Failure
from headway.engine.turn import Task, Turn
from headway.store.records import InboxMessage, Status


class Hold(Enum):
    """Changes to what the conversation holds. Each is safe to repeat."""

    ACQUIRE = auto()  # Wait for a slot and the folder's lock, and then report `Granted`.
    SEIZE = auto()  # Take them now, for a turn that cannot be held back.
    LOCK_FOLDER = auto()  # The turn has moved to another folder.
    RELEASE_SLOT = auto()
    RELEASE_ALL_BUT_FOLDER = auto()
    RELEASE_ALL = auto()


@dataclass(frozen=True)
class Claim:
    """Record that a message is with the agent, so that no crash can make it run twice."""

    message: InboxMessage
    turn: Turn


@dataclass(frozen=True)
class Settle:
    """End a message, or with `Status.QUEUED`, put it back."""

    message: InboxMessage
    status: Status


@dataclass(frozen=True)
class Open:
    """Begin collecting the turn's answer."""

    turn: Turn


@dataclass(frozen=True)
class Start:
    """Get a process ready, and send it the turn's first prompt."""

    turn: Turn


@dataclass(frozen=True)
class Steer:
    message: InboxMessage


@dataclass(frozen=True)
class Acknowledge:
    """Show that the agent has read a steering message."""

    message: InboxMessage


@dataclass(frozen=True)
class Withdraw:
    """Take back every prompt that the agent has not read."""


@dataclass(frozen=True)
class Resume:
    """Give the agent the answers that it waited for."""


@dataclass(frozen=True)
class Halt:
    """Interrupt the agent, and then report `Stopped`."""

    ends_process: bool


@dataclass(frozen=True)
class Conclude:
    """Post the answer, or what went wrong."""

    turn: Turn
    failure: Failure | None


@dataclass(frozen=True)
class ReportLost:
    tasks: tuple[Task, ...]


Effect = (
    Hold
    | Claim
    | Settle
    | Open
    | Start
    | Steer
    | Acknowledge
    | Withdraw
    | Resume
    | Halt
    | Conclude
    | ReportLost
)
