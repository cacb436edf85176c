"""The one table of commands. Every platform, the help and the docs follow from it."""

import re
from dataclasses import dataclass
from enum import Enum, auto

SYNTAX = re.compile(r"!([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)
TAG = "[0-9a-f]{8}"
TURN = r"(\d{4}-\d\d-\d\dT\S+)? ?(--yes( \w+)?)?"  # Its checkpoint's name, and what `!confirm` adds.


class Order(Enum):
    """How a command stands to the messages after it."""

    STRICT = auto()  # They wait, to see what it changes.
    BEFORE_TURNS = auto()  # It may be slow, so only what goes to the agent waits.
    FREE = auto()  # It only looks. Nothing waits, and a crash can safely repeat it.
    TURN = auto()  # It needs the agent, and so takes its place in the queue.


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str
    summary: str
    order: Order = Order.STRICT
    aliases: tuple[str, ...] = ()
    only_takes: str | None = None  # A pattern for its text, with what buttons add. By default, see `takes`.

    def takes(self, text: str) -> bool:
        if self.only_takes is None:
            return bool(self.arguments) or not text
        return re.fullmatch(f"(?i:{self.only_takes})?", text) is not None

    @property
    def usage(self) -> str:
        return f"!{self.name} {self.arguments}".strip()


GROUPS = {
    "Looking": [
        Command(
            "status",
            "[short | ID]",
            "Context left, session, workspace and project",
            Order.FREE,
            ("session", "config"),
        ),
        Command("context", "", "What fills the window", Order.FREE),
        Command("usage", "", "Tokens, cost and rate limit", Order.FREE),
        Command(
            "diff", "[NAME]", "Uncommitted changes, or those of a turn or since a checkpoint", Order.FREE
        ),
        Command("help", "", "This list", Order.FREE),
    ],
    "While it works": [
        Command(
            "stop",
            "[all]",
            "End the running turn; with all, drop the queue too",
            aliases=("cancel",),
            only_takes="all",
        ),
        Command("steer", "TEXT", "Say this to the running turn, whoever began it", Order.TURN),
        Command("later", "TEXT", "Queue this for a turn of its own", Order.TURN),
        Command("queue", "", "The messages that wait"),
        Command("drop", "N", "Cancel one of them"),
        Command("retry", "", "Run the last interrupted or failed turn again", only_takes=TAG),
    ],
    "The session": [
        Command("compact", "[focus]", "Compact the context now", Order.TURN),
        Command("handoff", "[goal]", "Move the work to a fresh session", Order.TURN),
        Command("reset", "", "Start afresh, with the pins only", aliases=("new",), only_takes="ask"),
        Command("sessions", "", "This conversation's sessions", Order.FREE),
        Command("resume", "ID", "Switch to one of them"),
        Command("model", "[name]", "Show or change the model"),
        Command("footer", "always | low | off", "When answers show the context left"),
    ],
    "Keeping the work": [
        Command("pin", "TEXT", "Pin a rule that survives every compaction"),
        Command("pins", "", "List the pins"),
        Command("unpin", "N", "Remove a pin"),
        Command("brief", "", "What the agent is told when its context is gone", Order.FREE),
        Command("recall", "TEXT", "Search all that was said and done here", Order.FREE),
        Command("forget", "TEXT", "Erase matching messages from recall and the brief", Order.BEFORE_TURNS),
        Command("undo", "", "Take back the last turn's file changes", Order.BEFORE_TURNS, only_takes=TURN),
        Command("redo", "", "Reverse the last undo", Order.BEFORE_TURNS, only_takes=TURN),
        Command("checkpoint", "[label]", "Save the state and the working files", Order.BEFORE_TURNS),
        Command("checkpoints", "", "List the latest checkpoints", Order.FREE),
        Command("restore", "NAME", "Bring a checkpoint back, after a preview", Order.BEFORE_TURNS),
        Command("confirm", "", "Go on with what Headway asked about", Order.BEFORE_TURNS, only_takes=".*"),
    ],
    "When the agent asks": [
        Command("allow", "[session]", "Allow a tool or approve a plan"),
        Command("deny", "[reason]", "Refuse it"),
        Command("answer", "N | TEXT", "Answer a question"),
    ],
}
COMMANDS = {name: each for group in GROUPS.values() for each in group for name in (each.name, *each.aliases)}
WITHOUT_A_SESSION = (
    "status",
    "help",
    "diff",
    "checkpoint",
    "checkpoints",
    "restore",
    "undo",
    "redo",
    "confirm",
)


def parse(text: str) -> tuple[str, str] | None:
    """The name and the argument, if the text has the shape of a command."""
    match = SYNTAX.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def command_of(text: str) -> Command | None:
    parsed = parse(text)
    return COMMANDS.get(parsed[0]) if parsed else None


def order_of(text: str) -> Order:
    command = command_of(text)
    return command.order if command else Order.STRICT
