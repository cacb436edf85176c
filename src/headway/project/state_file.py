"""Loading `state.json`, and bringing it back from a checkpoint when it is damaged."""

import sys
from collections.abc import Callable

from headway.project import state as states
from headway.project.folder import LOCAL, Folder, Json, ProjectError, timestamp

NO_STATE = "This project has no state yet. Start one with `headway state init --name NAME`."
METER = f"{LOCAL}/session/meter.json"  # The `session` block, where `state.json` is committed.

Warn = Callable[[str], None]


def warn_on_stderr(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def load(folder: Folder, warn: Warn) -> Json | None:
    """Takes no lock, unless there is something to repair."""
    try:
        return _read(folder)
    except ValueError:
        with folder.lock("state"):
            return load_locked(folder, warn)


def load_locked(folder: Folder, warn: Warn) -> Json | None:
    try:
        return _read(folder)
    except ValueError as error:
        problem = f"{folder.path(states.FILE)} is damaged ({error})"
    from headway.project.checkpoints import History  # Only a repair needs it, and reads must start quickly.

    history = History(folder)
    for checkpoint in history.for_repair():
        if state := history.valid_state_of(checkpoint):
            aside = _set_aside(folder)
            save(folder, state)
            warn(f"{problem}. It is kept as {aside}, and the state of {checkpoint.name} is restored.")
            return state
    raise ProjectError(
        f"{problem}, and there is no valid checkpoint to restore. "
        "Repair the file, or start again with `headway state init --force`."
    )


def load_or_set_aside(folder: Folder, warn: Warn) -> Json:
    """For whoever is about to replace the state, and holds its lock."""
    try:
        return _read(folder) or {}
    except ValueError:
        warn(f"The damaged state is kept as {_set_aside(folder)}.")
        return {}


def save(folder: Folder, state: Json) -> None:
    folder.write(states.FILE, state)
    folder.remove(METER)


def with_meter(folder: Folder, state: Json) -> Json:
    block = state and folder.read_or_empty(METER)
    return states.merged(state, {"session": block}) if block else state


def _read(folder: Folder) -> Json | None:
    state = folder.read(states.FILE)
    return state and with_meter(folder, state)


def _set_aside(folder: Folder) -> str:
    """Copy, never move: there must be no moment without a `state.json`."""
    name = f"{states.FILE}.damaged-{timestamp().replace(':', '-')}"
    with open(folder.path(states.FILE), "rb") as file:
        folder.write_bytes(name, file.read())
    return name
