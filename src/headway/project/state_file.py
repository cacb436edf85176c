"""Loading `state.json`, and bringing it back from a checkpoint when it is damaged."""

import sys
from collections.abc import Callable

from headway.project import state as states
from headway.project.folder import Folder, Json, ProjectError, timestamp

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
    from headway.project.checkpoints import History  # Only a repair needs it, and reads must start quickly.

    for checkpoint in History(folder).for_repair():
        if state := folder.read_or_empty(str(checkpoint.path)):
            aside = set_aside(folder)
            folder.write(states.FILE, state)
            warn(f"{problem}. It is kept as {aside}, and the state of {checkpoint.name} is restored.")
            return state
    raise ProjectError(
        f"{problem}, and there is no valid checkpoint to restore. "
        "Repair the file, or start again with `headway state init --force`."
    )


def set_aside(folder: Folder) -> str:
    """Copy, never move: there must be no moment without a `state.json`."""
    name = f"{states.FILE}.damaged-{timestamp().replace(':', '-')}"
    with open(folder.path(states.FILE), "rb") as file:
        folder.write_bytes(name, file.read())
    return name
