"""Loading `state.json`, and bringing it back from a checkpoint when it is damaged."""

import sys
from collections.abc import Callable

from headway.project import state as states
from headway.project.checkpoints import CHECKPOINTS, History
from headway.project.folder import Folder, Json, ProjectError, timestamp
from headway.project.recovery import read_recovery
from headway.project.triggers import BEFORE_RESTORE

NO_STATE = "This project has no state yet. Start one with `headway state init --name NAME`."

Warn = Callable[[str], None]


def warn_on_stderr(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def load(folder: Folder, warn: Warn) -> Json | None:
    """Takes no lock, unless there is something to repair."""
    try:
        return folder.read(states.FILE)
    except ValueError:
        with folder.lock("state"):
            return load_locked(folder, warn)


def load_locked(folder: Folder, warn: Warn) -> Json | None:
    try:
        return folder.read(states.FILE)
    except ValueError as error:
        problem = f"{folder.path(states.FILE)} is damaged ({error})"
    for name in _candidates(folder):
        if state := folder.read_or_empty(f"{CHECKPOINTS}/{name}"):
            aside = set_aside(folder)
            folder.write(states.FILE, state)
            warn(f"{problem}. It is kept as {aside}, and the state of checkpoint {name} is restored.")
            return state
    raise ProjectError(
        f"{problem}, and there is no valid checkpoint to restore. "
        "Repair the file, or start again with `headway state init --force`."
    )


def _candidates(folder: Folder) -> list[str]:
    """The newest first. After a restore, that is what was restored, and not what it replaced."""
    saved, recovery = History(folder).all()[::-1], read_recovery(folder)
    if saved and saved[0].label == BEFORE_RESTORE and recovery:
        saved.sort(key=lambda each: each.name != recovery.last_checkpoint)
    return [each.name for each in saved]


def set_aside(folder: Folder) -> str:
    """Copy, never move: there must be no moment without a `state.json`."""
    name = f"{states.FILE}.damaged-{timestamp().replace(':', '-')}"
    with open(folder.path(states.FILE), "rb") as file:
        folder.write_bytes(name, file.read())
    return name
