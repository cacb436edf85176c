"""Reading and writing `state.json`, and whether it is in git."""

import os
import sys
from collections.abc import Callable

from headway.project import location
from headway.project.folder import LOCAL, Folder, ProjectError, timestamp
from headway.project.state import fields
from headway.types import Json

NO_STATE = "This project has no state yet. Start one with `headway state init --name NAME`."
METER = f"{LOCAL}/session/meter.json"  # The `session` block, where `state.json` is committed.
COMMITTED = f"{LOCAL}/session/committed.json"

Warn = Callable[[str], None]


def warn_on_stderr(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def load_or_set_aside(folder: Folder, warn: Warn) -> Json:
    """For whoever is about to replace the state, and holds its lock."""
    try:
        return read(folder) or {}
    except ValueError:
        warn(f"The damaged state is kept as {set_aside(folder)}.")
        return {}


def save(folder: Folder, state: Json) -> None:
    folder.write(fields.FILE, state)
    folder.remove(METER)


def with_meter(folder: Folder, state: Json) -> Json:
    block = state and folder.read_or_empty(METER)
    return fields.merged(state, {"session": block}) if block else state


def read(folder: Folder) -> Json | None:
    state = folder.read(fields.FILE)
    return state and with_meter(folder, state)


def set_aside(folder: Folder) -> str:
    """Copy, never move: there must be no moment without a `state.json`."""
    name = f"{fields.FILE}.damaged-{timestamp().replace(':', '-')}"
    with open(folder.path(fields.FILE), "rb") as file:
        folder.write_bytes(name, file.read())
    return name


def is_committed(folder: Folder) -> bool:
    """Where `.epct/` is in git, what only follows the session must not change its files.

    Hooks ask after every tool, so git is asked only when its index has changed.
    """
    repository = folder.repository if folder.home == folder.root else location.repository_of(folder.home)
    if repository is None or not folder.exists():
        return False
    try:
        index = os.stat(os.path.join(repository.git_dir, "index"))
    except FileNotFoundError:
        return False
    signature, last = [index.st_ino, index.st_size, index.st_mtime_ns], folder.read_or_empty(COMMITTED)
    if last.get("index") != signature:
        from headway.project.git.process import git

        try:
            last = {"index": signature, "committed": bool(git(folder.path(), "ls-files"))}
            folder.write(COMMITTED, last)
        except ProjectError:
            pass  # With no git or no room, the last answer is the best that there is.
    return bool(last.get("committed"))
