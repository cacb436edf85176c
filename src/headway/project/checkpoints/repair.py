"""Loading `state.json`, and bringing it back from a checkpoint when it is damaged."""

from headway.project.folder import Folder, ProjectError
from headway.project.state import fields
from headway.project.state.state_file import Warn, read, save, set_aside
from headway.types import Json


def load_state(folder: Folder, warn: Warn) -> Json | None:
    """Takes no lock, unless there is something to repair."""
    try:
        return read(folder)
    except ValueError:
        with folder.lock("state"):
            return load_state_locked(folder, warn)


def load_state_locked(folder: Folder, warn: Warn) -> Json | None:
    try:
        return read(folder)
    except ValueError as error:
        problem = f"{folder.path(fields.FILE)} is damaged ({error})"
    from headway.project.checkpoints.catalog import Catalog

    catalog = Catalog(folder)
    for checkpoint in catalog.for_repair():
        if state := catalog.valid_state_of(checkpoint):
            aside = set_aside(folder)
            save(folder, state)
            warn(f"{problem}. It is kept as {aside}, and the state of {checkpoint.name} is restored.")
            return state
    raise ProjectError(
        f"{problem}, and there is no valid checkpoint to restore. "
        "Repair the file, or start again with `headway state init --force`."
    )
