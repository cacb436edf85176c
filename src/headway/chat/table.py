"""The one table of commands. Every platform, the help and the docs follow from it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from headway.store.records import InboxMessage, Status

SYNTAX = re.compile(r"!([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)
TAG = "[0-9a-f]{8}"
JOB = r"`?job-[\w-]+`?"
TURN = r"(`?\d{4}-\d\d-\d\dT\S+|--yes)( --yes)?"  # The name of its checkpoint.
# The same, `all`, or paths. Other words need `--only` before them, since they may be meant for the agent.
TURN_OR_FILES = r"((?=\S*[./]|\d{4}-|(--)?all\b|--yes\b)\S++\s*+)*+(--only\b.*)?"


class Order(Enum):
    """How a command stands to the messages after it."""

    LOOKS = auto()  # Nothing waits for it, and a crash can safely repeat it.
    CHANGES = auto()  # They all wait, to see what it changes.
    CHANGES_SLOWLY = auto()  # They wait too, except those that only look and those that are urgent.
    URGENT = auto()  # It changes the running turn, which must not have to wait for a slow command.
    TURN = auto()  # It needs the agent, and so takes its place in the queue.


@dataclass(frozen=True)
class Command:
    usage: str
    summary: str  # It must make sense alone, as in Discord's list, which allows 100 characters.
    example: str  # What one sends → what that does.
    order: Order = Order.CHANGES
    aliases: tuple[str, ...] = ()
    only_takes: str | None = None  # A pattern for its text, with what buttons add. By default, see `takes`.

    @property
    def name(self) -> str:
        return self.usage.partition(" ")[0].removeprefix("!")

    @property
    def arguments(self) -> str:
        return self.usage.partition(" ")[2]

    def takes(self, text: str) -> bool:
        if self.only_takes is None:
            return bool(self.arguments) or not text
        return re.fullmatch(f"(?i:{self.only_takes})?", text) is not None


LOOKS, SLOWLY, URGENT, A_TURN = Order.LOOKS, Order.CHANGES_SLOWLY, Order.URGENT, Order.TURN
# fmt: off
GROUPS = {
    "See where things stand": [
        Command("!status [short | ID]", "Show how much context is left, and the state of the work",
                "!status short → gives only the gauge", LOOKS, ("session", "config")),
        Command("!recap", "Sum up the goal, the decisions, the changes and what is open",
                "!recap → catches you up on a colleague's thread", LOOKS),
        Command("!diff [NAME] [--only PATH]", "Show what has changed in the files",
                "!diff before-refactor → shows the changes since that checkpoint", LOOKS),
        Command("!context", "Show what fills the context window",
                "!context → shows how much goes to messages, tools and memory files", LOOKS),
        Command("!brief", "Show what the agent is told after a compaction",
                "!brief → lets you check that a decision will be kept", LOOKS),
        Command("!usage", "Show the cost so far, and the budgets",
                "!usage → shows what is left of today's budget", LOOKS),
    ],
    "Keep decisions, and find them": [
        Command("!pin [channel: | project:] TEXT", "Pin a rule, so that the agent never loses it",
                "!pin project: Never log a password → tells every conversation and run"),
        Command("!recall [TEXT]", "Search what was said and done, in other threads too, or list the sessions",
                "!recall why did we drop Redis? → shows each exchange on it, with a link", LOOKS),
        Command("!why FILE:LINE", "Say what was asked for when a line, a function or a commit was written",
                "!why src/login.py:42 → shows the request, and the agent's explanation", LOOKS),
        Command("!forget TEXT", "Erase the messages that hold some text from Headway's memory",
                "!forget hunter2 → shows them first, and !confirm erases them", SLOWLY),
        Command("!pins", "List the pins that apply here",
                "!pins → shows each with its scope, who pinned it and when", LOOKS),
        Command("!unpin [channel: | project:] N", "Remove a pin, by its number in !pins",
                "!unpin channel: 2 → removes the channel's second pin"),
    ],
    "Change course": [
        Command("!stop [all | job-ID]", "Stop the running turn, or an unattended run",
                "!stop all → also drops the messages that wait", URGENT, ("cancel",), f"all|{JOB}"),
        Command("!undo [all | PATH]", "Take back the file changes of the last turn",
                "!undo src/app.js → shows what would change in that file alone, and !confirm goes on", SLOWLY,
                only_takes=TURN_OR_FILES),
        Command("!redo", "Bring back the changes that the last !undo took away",
                "!redo → shows which files would change, and !confirm goes on", SLOWLY, only_takes=TURN),
        Command("!confirm [all]", "Carry out what your last command previewed",
                "!confirm → after !undo takes the changes back", SLOWLY, only_takes=".*"),
        Command("!retry [job-ID]", "Repeat a turn or a run that failed or was cut short",
                "!retry → sends the last such message again", only_takes=f"{TAG}|{JOB}"),
        Command("!steer TEXT", "Tell the agent something in the middle of its turn",
                "!steer leave the tests alone → reaches it after its current tool", A_TURN),
        Command("!later TEXT", "Send a message once the running turn has ended",
                "!later now update the docs → waits for a turn of its own", A_TURN),
        Command("!queue", "List the messages that wait for the agent",
                "!queue → numbers them for !drop", URGENT),
        Command("!drop N", "Cancel a waiting message, by its number in !queue",
                "!drop 1 → cancels the first", URGENT),
    ],
    "Answer the agent": [
        Command("!allow [session]", "Allow the tool or the plan that the agent asks about",
                "!allow session → also allows the same for the rest of this session", URGENT),
        Command("!deny [reason]", "Refuse the tool or the plan that the agent asks about",
                "!deny we never push on Fridays → tells it why", URGENT),
        Command("!answer N | TEXT", "Answer the agent's question",
                "!answer 2 → chooses the second option", URGENT),
    ],
    "Start again, or finish": [
        Command("!handoff [goal]", "Go on in a fresh session, which is told all that people said",
                "!handoff finish the tests → starts it on that goal", A_TURN),
        Command("!reset", "Start a session that remembers only the pins",
                "!reset → is for a new subject", aliases=("new",), only_takes="ask"),
        Command("!done", "Remove this conversation's worktree, once its work is finished",
                "!done → keeps the branch unless it is merged", SLOWLY),
        Command("!compact [focus]", "Compact the context now",
                "!compact keep the API details → tells the summary what matters", A_TURN),
        Command("!fork [goal]", "Try another way in a new thread, with a copy of the session and files",
                "!fork try it with SQLite → leaves this thread as it is", SLOWLY),
        Command("!sessions", "List this conversation's sessions",
                "!sessions → gives the ids for !resume", LOOKS),
        Command("!resume ID", "Go back to an earlier session",
                "!resume 3f2a → takes the start of an id from !sessions"),
    ],
    "Save and restore files": [
        Command("!checkpoint [label]", "Save the working files and the project's state",
                "!checkpoint before-refactor → saves them under that name", SLOWLY),
        Command("!checkpoints", "List the latest checkpoints",
                "!checkpoints → gives the names for !restore and !diff", LOOKS),
        Command("!restore NAME [--state | --only PATH]", "Put the files back as a checkpoint has them",
                "!restore before-refactor → shows what would change, and !confirm goes on", SLOWLY),
    ],
    "Work as a team": [
        Command("!threads", "List this channel's conversations",
                "!threads → shows each with its branch and its gauge", LOOKS),
        Command("!commands", "List the repository's own slash commands and skills",
                "!commands → gives the names for !run", SLOWLY),
        Command("!run NAME [ARGS]", "Run one of the repository's slash commands",
                "!run review 123 → runs /review 123", A_TURN),
        Command("!schedules [run | pause | resume | remove NAME]", "List or control the unattended work",
                "!schedules run nightly → runs that schedule now"),
        Command("!lift USD [runs | PERSON]", "Add to today's budget",
                "!lift 20 → allows $20 more today, if you are an approver"),
    ],
    "Settings": [
        Command("!model [name]", "Show or change the model",
                "!model opus → changes it for this conversation"),
        Command("!footer always | low | off", "Choose when answers show the context that is left",
                "!footer always → shows it under every answer"),
        Command("!help [all | COMMAND]", "List the commands, or explain one",
                "!help undo → explains !undo", LOOKS),
    ],
}
# fmt: on
COMMON = {
    "status",
    "recap",
    "diff",
    "pin",
    "recall",
    "why",
    "forget",
    "stop",
    "undo",
    "handoff",
    "reset",
    "done",
}
COMMANDS = {name: each for group in GROUPS.values() for each in group for name in (each.name, *each.aliases)}
WITHOUT_A_SESSION = (
    *("status", "help", "threads", "usage", "lift", "commands", "schedules", "pin", "pins", "unpin"),
    *("diff", "checkpoint", "checkpoints", "restore", "undo", "redo", "confirm", "recall", "why", "forget"),
)


def parse(text: str) -> tuple[str, str] | None:
    """The name and the argument, if the text has the shape of a command."""
    match = SYNTAX.fullmatch(text.strip())
    return (match[1].lower(), match[2] or "") if match else None


def command_of(text: str) -> Command | None:
    parsed = parse(text)
    return COMMANDS.get(parsed[0]) if parsed else None


def job_in(argument: str) -> str | None:
    """The run that `!stop` or `!retry` is given, if any."""
    return argument.strip("`").lower() if re.fullmatch(JOB, argument, re.IGNORECASE) else None


def needs_session(text: str) -> bool:
    """Whether it is a command that acts on one conversation."""
    if not (parsed := parse(text)) or not (command := command_of(text)):
        return False
    is_for_a_run = command.name in ("stop", "retry") and job_in(parsed[1])
    return not (command.name in WITHOUT_A_SESSION or is_for_a_run)


def order_of(text: str) -> Order:
    command = command_of(text)
    return command.order if command else Order.CHANGES


def may_start(commands: Iterable[InboxMessage]) -> Iterator[InboxMessage]:
    """Of the commands that have not ended, in the order sent: those that wait for none of the others."""
    is_behind_a_slow_one = False
    for command in commands:
        order = order_of(command.text)
        if command.status is Status.PREPARING:
            return
        if is_behind_a_slow_one and order not in (Order.LOOKS, Order.URGENT):
            continue
        yield command
        if order in (Order.CHANGES, Order.URGENT):
            return
        is_behind_a_slow_one |= order is Order.CHANGES_SLOWLY
