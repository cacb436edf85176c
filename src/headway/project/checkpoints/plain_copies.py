"""The copies of checkpoints under `.epct/history/`, which ACT reads and writes, and which a clone gets."""

import os
import re
from pathlib import Path

from headway.project.checkpoints.access import AT_THE_MACHINE
from headway.project.checkpoints.checkpoint import Checkpoint, ProjectFiles, Snapshot
from headway.project.folder import (
    CHECKPOINTS,
    COPIES,
    DETAILS,
    HAD_STATE,
    REMOVED,
    Folder,
    explaining_failure,
    parse_time,
    timestamp,
)
from headway.project.state import fields, pin_file
from headway.types import Json


def write(folder: Folder, checkpoint: Checkpoint, state: Json) -> None:
    """Every conversation's agent can read these, so a label from a chat is left out."""
    is_shared = checkpoint.owner is None or AT_THE_MACHINE.sees(checkpoint.owner, checkpoint.place)
    details = {
        "label": checkpoint.label if is_shared else None,
        "automatic": checkpoint.automatic,
        "created": timestamp(checkpoint.created_at),
        "errors": checkpoint.project.errors,
        "tree": checkpoint.tree,
        "leftOut": checkpoint.left_out,
    }
    folder.write(f"{COPIES}/{DETAILS}/{checkpoint.name}", details)
    folder.write(f"{COPIES}/{CHECKPOINTS}/{checkpoint.name}", state)


def amend(folder: Folder, name: str, **changes: object) -> None:
    if details := folder.read_or_empty(copy := f"{COPIES}/{DETAILS}/{name}"):
        folder.write(copy, details | changes)


def read(name: str, details: Json, created_at: float) -> Checkpoint:
    """Anybody may have edited a copy, so each value is checked. `created_at` is for one that has no time."""
    label, tree, left_out, errors = (details.get(key) for key in ("label", "tree", "leftOut", "errors"))
    left_out = left_out if isinstance(left_out, dict) else {}
    return Checkpoint(
        name,
        Path(name),
        parse_time(details.get("created")) or created_at,
        label=label if isinstance(label, str) else None,
        automatic=details.get("automatic") is True,
        files=Snapshot(str(tree), left_out) if re.fullmatch("[0-9a-f]{40}", str(tree)) else None,
        why_no_files=left_out.get("all files"),
        project=ProjectFiles(errors=errors if isinstance(errors, dict) else None),
    )


def take_in(folder: Folder) -> None:
    """Adds to the store the copies that it does not have."""
    for source in projects_of(folder):
        if _new_names(source):
            with folder.store.lock("import"), explaining_failure(folder.store.path()):
                for name in _new_names(source):
                    _take_in(source, name)


def projects_of(folder: Folder) -> list[Folder]:
    """A linked worktree can have an `.epct/` of its own, beside that of the project which it shares."""
    sources = (Folder(path, path) for path in {folder.root, folder.home})
    return [each for each in sources if each.store.path() == folder.store.path()]


def _new_names(folder: Folder) -> set[str]:
    if names := set(folder.list(f"{COPIES}/{CHECKPOINTS}")):
        return names.difference(folder.store.list(CHECKPOINTS), folder.store.list(REMOVED))
    return names


def _take_in(folder: Folder, name: str) -> None:
    if not (source := Path(folder.path(COPIES, CHECKPOINTS, name))).is_file():
        return
    if details := folder.read_or_empty(f"{COPIES}/{DETAILS}/{name}"):
        found = read(name, details, source.stat().st_mtime)
        # A copy lacks the pins, so attach today's as a backup. They come back only if the project has none.
        project = found.project._replace(backup_pins=folder.read_or_empty(pin_file.FILE))
        folder.store.write(f"{DETAILS}/{name}", found._replace(project=project).to_stored())
    folder.store.write_bytes(f"{CHECKPOINTS}/{name}", source.read_bytes())
    modified = source.stat().st_mtime  # That may be all that dates it.
    os.utime(folder.store.path(CHECKPOINTS, name), (modified, modified))
    if folder.has(fields.FILE):
        folder.store.mark(HAD_STATE)
