"""A reply is data. Each connector renders it, and does all the escaping and splitting.

Only `markdown` is ever read as markup. Every other string is shown as the text that it is.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any

from headway.context.usage import Level
from headway.types import Json

DRAFT_CHARACTERS = 20_000


@dataclass(frozen=True, kw_only=True)
class Mono:
    mono: str
    is_match: bool = False  # A word that a search looked for.


@dataclass(frozen=True, kw_only=True)
class Moment:
    """A time, which the platform shows in the reader's own zone."""

    at: float


@dataclass(frozen=True, kw_only=True)
class Mention:
    """Notifies a person. Only Headway makes these: an agent's text never becomes one."""

    user: str
    name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Link:
    """To a message on the platform. Only Headway makes these."""

    url: str
    label: str


THREAD_URL = "headway:new-thread"  # In an announcement, until the thread is open.
Span = str | Mono | Moment | Mention | Link
Line = list[Span]


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str | None = None
    heading: Line = field(default_factory=list)  # A first line that stands out.
    lines: list[Line]


@dataclass(frozen=True, kw_only=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True, kw_only=True)
class Button:
    """Pressing it is typing its command. So it passes the same checks, and outlives a restart."""

    label: str
    command: str
    danger: bool = False


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    key: str = ""  # In the store, once it is there.
    text: str = ""  # Until then.


@dataclass(frozen=True, kw_only=True)
class Reply:
    """The parts are shown in this order."""

    icon: str | None = None
    title: str | None = None
    sections: list[Section] = field(default_factory=list)
    code: Code | None = None
    markdown: str = ""
    footer: str | None = None
    buttons: list[Button] = field(default_factory=list)
    file: File | None = None
    level: Level | None = None
    is_draft: bool = False  # A turn's progress, which a later reply replaces.
    only_closes_draft: bool = False  # Not worth a message of its own.
    data: Any = None  # The same facts for programs. `--json` prints them, and they are never stored.

    def changed(self, **parts: Any) -> "Reply":
        return replace(self, **parts)

    def to_json(self) -> Json:
        return self.scrubbed(str)

    def scrubbed(self, scrub: Callable[[str], str]) -> Json:
        def walk(value: Any) -> Any:
            if is_dataclass(value):
                return {key: walk(each) for key, each in vars(value).items() if key != "data"}
            if isinstance(value, list):
                return [walk(each) for each in value]
            return scrub(value.encode(errors="replace").decode()) if isinstance(value, str) else value

        return dict(walk(self))


def mono(text: object) -> Mono:
    return Mono(mono=str(text))


def say(*spans: Span, **parts: Any) -> Reply:
    """A reply of one line."""
    return Reply(sections=[Section(lines=[list(spans)])], **parts)


def say_lines(*lines: Line, **parts: Any) -> Reply:
    return Reply(sections=[Section(lines=list(lines))], **parts)


def say_all(texts: Iterable[str], **parts: Any) -> Reply:
    """A line for each."""
    return Reply(sections=[Section(lines=[[each] for each in texts])], **parts)


def recent(markdown: str) -> str:
    """A draft shows only its end, so a long one need not be parsed or stored whole each time."""
    cut = markdown.rfind("\n", 0, max(len(markdown) - DRAFT_CHARACTERS, 0)) + 1
    is_in_code = markdown.count("```", 0, cut) % 2 == 1
    return f"```\n{markdown[cut:]}" if is_in_code else markdown[cut:]
