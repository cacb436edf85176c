"""The one table of commands, and running one of them."""

import logging
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import Enum, auto

from headway.conversation.commands import answers, files, looking, memory, sessions
from headway.conversation.commands.call import Call
from headway.conversation.reply import Line, Reply, Section, mono, say
from headway.conversation.signals import Measurement
from headway.errors import HeadwayError
from headway.store.conversations import Superseded
from headway.store.records import Kind, Message

log = logging.getLogger(__name__)

SYNTAX = re.compile(r"!([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)


class Order(Enum):
    """How a command stands to the messages after it. None waits for a turn."""

    STRICT = auto()  # They wait, to see what it changes.
    BEFORE_TURNS = auto()  # It may be slow, so only a new turn waits.
    FREE = auto()  # It only looks. Nothing waits, and a crash can safely repeat it.


@dataclass(frozen=True)
class Command:
    name: str
    arguments: str
    summary: str
    # A kind means that it needs the agent, and so takes its place in the queue.
    action: Callable[[Call], Awaitable[Reply]] | Kind
    order: Order = Order.STRICT
    aliases: tuple[str, ...] = ()

    @property
    def usage(self) -> str:
        return f"!{self.name} {self.arguments}".strip()


async def _help(_: Call) -> Reply:
    return help_reply()


async def _confirm(call: Call) -> Reply:
    record = call.ledger.record
    pending = record.confirmation
    if pending is None or pending.expires_at < time.time() or call.argument not in ("", pending.token):
        raise HeadwayError("Nothing is waiting to be confirmed. Ask again.")
    if pending.author != call.message.author:
        raise HeadwayError("Only whoever asked can confirm this.")
    record.confirmation = None
    return await _run(call, pending.command)


GROUPS = {
    "Looking": [
        Command(
            "status",
            "[short | ID]",
            "Context left, session, workspace and project",
            looking.status,
            Order.FREE,
            ("session", "config"),
        ),
        Command("context", "", "What fills the window", looking.context, Order.FREE),
        Command("usage", "", "Tokens, cost and rate limit", looking.usage, Order.FREE),
        Command("diff", "", "Uncommitted changes", files.diff, Order.FREE),
        Command("help", "", "This list", _help, Order.FREE),
    ],
    "The session": [
        Command("stop", "", "End the running turn", sessions.stop, aliases=("cancel",)),
        Command("retry", "", "Run the last interrupted or failed message again", sessions.retry),
        Command("compact", "[focus]", "Compact the context now", Kind.COMPACT),
        Command("handoff", "[goal]", "Move the work to a fresh session", Kind.HANDOFF),
        Command("reset", "", "Start afresh, with the pins only", sessions.reset, aliases=("new",)),
        Command("sessions", "", "This conversation's sessions", sessions.sessions, Order.FREE),
        Command("resume", "ID", "Switch to one of them", sessions.resume),
        Command("model", "[name]", "Show or change the model", sessions.model),
        Command("footer", "always | low | off", "When answers show the context left", sessions.footer),
    ],
    "Keeping the work": [
        Command("pin", "TEXT", "Pin a rule that survives every compaction", memory.pin),
        Command("pins", "", "List the pins", memory.pins),
        Command("unpin", "N", "Remove a pin", memory.unpin),
        Command("brief", "", "What the agent is told when its context is gone", memory.brief, Order.FREE),
        Command(
            "checkpoint",
            "[label]",
            "Save the state and the working files",
            files.checkpoint,
            Order.BEFORE_TURNS,
        ),
        Command("checkpoints", "", "List the latest checkpoints", files.checkpoints, Order.FREE),
        Command(
            "restore", "NAME", "Bring a checkpoint back, after a preview", files.restore, Order.BEFORE_TURNS
        ),
        Command("confirm", "", "Go on with a restore or a reset", _confirm, Order.BEFORE_TURNS),
    ],
    "When the agent asks": [
        Command("allow", "[session]", "Allow a tool or approve a plan", answers.allow),
        Command("deny", "[reason]", "Refuse it", answers.deny),
        Command("answer", "N | TEXT", "Answer a question", answers.answer),
    ],
}
COMMANDS = {name: each for group in GROUPS.values() for each in group for name in (each.name, *each.aliases)}


WITHOUT_A_SESSION = ("status", "help", "diff", "checkpoint", "checkpoints", "restore", "confirm")


def parse(text: str) -> tuple[str, str] | None:
    """The name and the argument, if the text has the shape of a command."""
    match = SYNTAX.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def classify(text: str) -> tuple[Kind, str]:
    if (parsed := parse(text)) is None:
        return Kind.PROMPT, text
    command = COMMANDS.get(parsed[0])
    return (
        (command.action, parsed[1]) if command and isinstance(command.action, Kind) else (Kind.COMMAND, text)
    )


def is_about_a_session(message: Message) -> bool:
    command = command_of(message)
    return command is not None and command.name not in WITHOUT_A_SESSION


def command_of(message: Message) -> Command | None:
    parsed = parse(message.as_typed)
    return COMMANDS.get(parsed[0]) if parsed else None


def order_of(message: Message) -> Order:
    command = command_of(message)
    return command.order if command else Order.STRICT


def help_reply() -> Reply:
    def line(command: Command) -> Line:
        return [mono(command.usage), f" {command.summary}"]

    sections = [Section(title=title, lines=list(map(line, group))) for title, group in GROUPS.items()]
    return Reply(title="Headway commands", sections=sections)


async def execute(call: Call) -> None:
    """A command's changes, its reply and the end of its message are one commit."""
    ledger, message = call.ledger, call.message
    if order_of(message) is not Order.FREE and not await ledger.claim(message):
        return
    try:
        reply = await _run(call, message.text)
    except Superseded:
        raise
    except HeadwayError as error:
        reply = say(f"❌ {error}")
    except Exception:
        log.exception("A command in %s failed", ledger.record.id)
        reply = say("❌ That failed because of a fault in Headway. Its log has the details.")
    ledger.post(reply, message.address, key=f"{message.key}/reply", urgent=True)
    ledger.settle(message)
    await ledger.commit()
    command, seconds = command_of(message), time.time() - message.received_at
    label = command.name if command else "unknown"
    call.parts.services.front.measured(
        Measurement(kind="command", agent=ledger.agent.name, label=label, seconds=seconds)
    )


async def _run(call: Call, text: str) -> Reply:
    name, argument = parse(text) or ("", "")
    command = COMMANDS.get(name)
    if command and not isinstance(command.action, Kind):
        return await command.action(replace(call, argument=argument))
    close = get_close_matches(name, COMMANDS, n=1)
    guess: Line = [" Did you mean ", mono(f"!{close[0]}"), "?"] if close else []
    return say("Unknown command ", mono(f"!{name[:40]}"), ".", *guess, " ", mono("!help"), " lists them all.")
