"""Pins as the agent and people are shown them: a conversation's, a channel's and the project's."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headway.project.folder import Folder
from headway.project.state import pin_file as project

CONVERSATION, CHANNEL, PROJECT = "conversation", "channel", "project"
WHOSE = {CONVERSATION: "this conversation", CHANNEL: "the whole channel", PROJECT: "the whole project"}


class Pin(NamedTuple):
    text: str
    scope: str = CONVERSATION
    number: int = 1  # Within its scope.
    by: str | None = None  # A pin that somebody wrote into the file has neither.
    at: float | None = None

    @property
    def day(self) -> str | None:
        return f"{datetime.fromtimestamp(self.at, UTC):%Y-%m-%d}" if self.at else None


def pins_in(scope: str, stored: Mapping[str, Any]) -> list[Pin]:
    """All three scopes store `pins`, a list of texts, and beside it `pinned_by`."""
    about = stored.get("pinned_by") or {}
    return [
        Pin(text, scope, number, *about.get(text, ()))
        for number, text in enumerate(stored.get("pins", []), 1)
    ]


def of_project(folder: Folder) -> list[Pin]:
    return pins_in(PROJECT, project.stored(folder))


def distinct(pins: Iterable[Pin]) -> list[Pin]:
    found: dict[str, Pin] = {}
    for pin in pins:
        found.setdefault(pin.text, pin)
    return list(found.values())


def bullets(pins: Iterable[Pin]) -> str:
    return "\n".join(f"- {pin.text} (pinned {pin.day})" if pin.day else f"- {pin.text}" for pin in pins)


def pin_news(known: Sequence[str], pins: Sequence[Pin]) -> str | None:
    """What to tell an agent that has `known`, so that it has `pins` and hears none twice."""
    parts, texts = [], {pin.text for pin in pins}
    if added := [pin for pin in pins if pin.text not in known]:
        parts.append(f"Pinned rules. Follow them from now on:\n{bullets(added)}")
    if removed := [Pin(each) for each in known if each not in texts]:
        parts.append(f"These rules were unpinned and no longer apply:\n{bullets(removed)}")
    return "<headway-pins>\n{}\n</headway-pins>".format("\n\n".join(parts)) if parts else None
