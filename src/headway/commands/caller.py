"""What every command shares, whichever front it was given in.

A command is `def name(caller, arguments…) -> Reply | Preview`. It blocks, and refuses with a `HeadwayError`.
A front parses, calls it and renders. It shows a preview's reply, and remembers the arguments and the
fingerprint. When the person agrees, it gives both to `confirm`.
"""

import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

from headway.context.entries import ERASED, LOCAL, HistoryEntry, Kind
from headway.errors import Outdated
from headway.history import passages
from headway.memory.access import INDEXING_SECONDS, View, Viewer, view
from headway.memory.local.forgotten import unfinished_forgets
from headway.memory.local.history import Progress
from headway.replies.reply import Reply, Section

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
    progress: Progress = None  # A front that can show it waits until every transcript has been read.
    _requests: dict[str, list[HistoryEntry]] = field(default_factory=dict, compare=False)

    def view(self, is_thorough: bool = False) -> AbstractContextManager[View]:
        """The history that it may see."""
        if unfinished_forgets():
            from headway.memory.forgetting.erasing import finish_unfinished

            finish_unfinished(self.viewer.store)
        return view(self.viewer, None if is_thorough or self.progress else INDEXING_SECONDS, self.progress)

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
        if owner not in self._requests:
            with self.view() as seen:
                own = seen.narrowed(conversation=owner, kinds=[Kind.PROMPT, Kind.PLAN]).sources
                self._requests[owner] = [
                    each.entry
                    for source in own
                    for each in source.run(passages.select, "id = exchange AND start = 0")
                ]
        asked = next((each for each in reversed(self._requests[owner]) if each.at <= at), None)
        return passages.shown(asked).text if asked and asked.text != ERASED else None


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
