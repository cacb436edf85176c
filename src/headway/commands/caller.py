"""What every command shares, whichever front it was given in.

A command is `def name(caller, arguments…) -> Reply | Preview`. It blocks, and refuses with a `HeadwayError`.
A front parses, calls it and renders. It shows a preview's reply, and remembers the arguments and the
fingerprint. When the person agrees, it gives both to `confirm`.
"""

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

from headway.context.entries import ERASED, LOCAL
from headway.errors import Outdated
from headway.memory.access import INDEXING_SECONDS, Viewer, view
from headway.replies.reply import Reply, Section
from headway.store import history

# The commands that have another name in the shell.
IN_THE_SHELL = {
    "checkpoint": "checkpoint create",
    "checkpoints": "checkpoint list",
    "restore": "checkpoint restore",
    "pins": "pin",
    "unpin": "pin --remove",
}
NOT_IN_THE_PLUGIN = ("checkpoints", "restore")


class Front(StrEnum):
    CHAT = auto()
    PAGE = auto()
    PLUGIN = auto()
    SHELL = auto()
    TOOL = auto()  # One of the agent's own tools.


@dataclass(frozen=True)
class Caller:
    front: Front
    viewer: Viewer
    owner: str | None = None  # The conversation or the session that asks.
    place: str = LOCAL  # Where it was asked, which decides who may see what the command stores.

    def command(self, name: str, *arguments: str) -> str:
        """How a person gives this command here: `!undo`, `/headway:undo` or `headway undo`."""
        if self.front in (Front.CHAT, Front.PAGE):
            start = f"!{name}"
        elif self.front is Front.PLUGIN and name not in NOT_IN_THE_PLUGIN:
            start = f"/headway:{name}"
        else:
            start = f"headway {IN_THE_SHELL.get(name, name)}"
        return f"{start} {shlex.join(arguments)}".rstrip()

    def request_at(self, owner: str, at: float) -> str | None:
        """The request that a conversation or a session was working on then, if the viewer may see it."""
        condition = "conversation = ? AND id = exchange AND start = 0 AND at <= ?"
        latest = f"{history.NEWEST_FIRST} LIMIT 1"
        with view(self.viewer, INDEXING_SECONDS) as seen:
            for source in seen.sources:
                for found in source.database.run_here(
                    history.passages, source.scope, condition, owner, at, ending=latest
                ):
                    return None if found.entry.text == ERASED else found.entry.text
        return None


class Option(NamedTuple):
    """Another way to confirm a preview, such as `!confirm all`."""

    label: str  # For its button.
    arguments: str  # What it adds to the command's.


@dataclass(frozen=True)
class Preview:
    """What a command would do. Nothing has changed yet."""

    reply: Reply  # The front adds how to confirm.
    fingerprint: str  # It stays the same for as long as the command would do the same.
    carry_out: Callable[[], Reply]  # It may raise `Outdated`, if it finds a change at the last moment.
    label: str = "Go on"  # For the button that confirms.
    # By the word that chooses each. The reply must show what they do, and none may change the fingerprint.
    options: Mapping[str, Option] = field(default_factory=dict)


Command = Callable[[], Reply | Preview]  # With its caller and its arguments filled in.


def confirm(command: Command, fingerprint: str | None) -> Reply | Preview:
    """Carries the command out if it would still do what was previewed. Otherwise gives a new preview.

    With no fingerprint, the person has chosen to skip the preview.
    """
    found = command()
    if isinstance(found, Preview) and fingerprint in (None, found.fingerprint):
        with suppress(Outdated):
            return found.carry_out()
        found = command()
    if isinstance(found, Reply):
        return found
    warning = Section(lines=[[str(Outdated())]])
    return replace(found, reply=found.reply.changed(sections=[warning, *found.reply.sections]))
