"""What the hooks and the status line remember of a plain session between their runs.

It is kept in Claude Code's own folder, so a project that nobody set up gains no files. What people said is
in the history, and not here. The status line loads this, so it imports little.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal

from headway.context.locating import claude_home
from headway.locks import locked
from headway.types import Json

if TYPE_CHECKING:
    from pathlib import Path

KEPT_SECONDS = 30 * 86400


class SessionRecord:
    """Several programs change it at once, so `save` writes only the fields that were set."""

    # Where it runs. These are known from its first request on.
    root: str = ""
    transcript: str = ""
    active_at: float = 0

    # Its latest turn.
    turn_at: float = 0
    is_working: bool = False  # No hook has heard of the turn's end.
    prompt_id: str | None = None
    command: str | None = None  # The plugin's slash command that began it.
    request: str | None = None  # Only until the turn ends, because the transcript may not hold it yet.
    request_offset: int = 0  # The transcript's size before that request.
    last_call: str | None = None
    folders: Sequence[Sequence[str]] = ()  # The root and the home of each project that the turn wrote in.
    problem: str | None = None  # Why its files could not be saved, which is told once.

    # What the agent and the person have been told.
    pins: Sequence[str] = ()
    late_pins: Sequence[str] = ()  # Those that were pinned or removed since its last brief.
    rewinds: int = 0  # How many there had been when it was told of those.
    restores_told_at: float = 0
    is_low: bool = False
    is_owed_a_brief: bool = False  # It has picked earlier work up.

    # How it ended.
    has_ended: bool = False
    was_cleared: bool = False
    handoff: Literal["note", "plan", None] = None
    taken_by: str | None = None  # The session that got the handoff.
    took_from: str | None = None  # The session whose handoff this one got, until its first prompt.

    # What the status line has seen.
    tokens: int = 0
    rewind: Sequence[int] | None = None  # The context's size after it, and the transcript's.
    window: Json | None = None  # See `plugin/context_window.py`.

    # What a slash command last showed.
    preview: Json | None = None
    listed: Sequence[str] = ()

    def __init__(self, key: str, stored: Json) -> None:
        self.id = key
        vars(self).update(stored)
        self._saved = dict(vars(self))

    def save(self) -> None:
        fields = {name: each for name, each in vars(self).items() if name != "_saved"}
        changed = {
            name: each
            for name, each in fields.items()
            if each != self._saved.get(name, getattr(SessionRecord, name, None))
        }
        if changed and self.id:
            for each in (folder(), _records()):
                os.makedirs(each, mode=0o700, exist_ok=True)
            with locked(_records()):
                write(_path(self.id), read(_path(self.id)) | changed)
        self._saved = fields


def load(session_id: str) -> SessionRecord:
    """A blank one, if the session is not known."""
    _upgrade()
    return SessionRecord(session_id, read(_path(session_id)))


@contextmanager
def changing(session_id: str) -> Iterator[SessionRecord]:
    record = load(session_id)
    try:
        yield record
    finally:
        record.save()


def every() -> list[SessionRecord]:
    """The most recently active first."""
    _upgrade()
    records = (
        load(each.name.removesuffix(".json")) for each in _files(_records()) if each.name.endswith(".json")
    )
    return sorted(records, key=lambda each: -each.active_at)


def forget_old() -> None:
    for each in (*_files(_records()), *_files(parts_folder())):
        with suppress(FileNotFoundError):  # Another hook is at work.
            if each.stat().st_mtime < time.time() - KEPT_SECONDS:
                os.unlink(each.path)


def erase(holds_it: Callable[[str], bool]) -> None:
    """Some text that is forgotten. A brief that is on its way to an agent goes whole."""
    for record in every():
        record.pins, record.late_pins = (
            ([pin for pin in each if not holds_it(pin)] for each in (record.pins, record.late_pins))
            if record.pins or record.late_pins
            else ((), ())
        )
        record.request, record.last_call = (
            None if holds_it(each or "") else each for each in (record.request, record.last_call)
        )
        record.preview = None if record.preview and holds_it(str(record.preview)) else record.preview
        record.save()
    for each in _files(parts_folder()):
        if any(map(holds_it, read(each.path).get("parts", []))):
            write(each.path, {"parts": []})


def folder() -> str:
    return os.path.join(claude_home(), "headway-sessions")


def parts_folder() -> str:
    """The briefs that are on their way to an agent."""
    return os.path.join(folder(), "parts")


def digests() -> "Path":
    """Where an upgrade leaves sessions' words, until their repository's history takes them in."""
    from pathlib import Path

    return Path(folder(), "digests")


def read(path: str) -> Json:
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def write(path: str, data: object) -> None:
    os.makedirs(folder(), mode=0o700, exist_ok=True)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(unfinished := f"{path}.{os.getpid()}", "w") as file:
        json.dump(data, file)
    os.replace(unfinished, path)


def _upgrade() -> None:
    if not os.path.isdir(_records()) and os.path.isdir(folder()):
        from headway.memory.side_files import convert

        with locked(folder()):
            convert(folder(), _records(), digests())


def _files(path: str) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(path) as entries:
        return list(entries)
    return []


def _records() -> str:
    return os.path.join(folder(), "records")


def _path(session_id: str) -> str:
    return os.path.join(_records(), f"{os.path.basename(session_id)}.json")
