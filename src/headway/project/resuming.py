"""Picking the work up again: what to show, and whether the last checkpoint should come back."""

import os
import time
from contextlib import suppress

from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.folder import Folder, ProjectError
from headway.project.project import Project
from headway.project.state import fields
from headway.project.state.recovery import Recovery
from headway.project.summary import Summary

FILE_TIME_SLACK = 1  # File times lag the clock. In doubt, the present state is kept.


def facts(recovery: Recovery, summary: Summary) -> dict[str, str]:
    known = {
        "Project": summary.name,
        "Last session": recovery.at and time.strftime("%Y-%m-%d %H:%M", time.localtime(recovery.at)),
        "Phase": summary.phase_title,
        "Mode": summary.chosen_mode,
        "Scores": summary.score_line,
        "Last chunk": summary.last_chunk,
        "In progress": summary.chunk,
        "Errors": summary.error_count,
        "Last action": recovery.last_action,
        "Next step": summary.next_step or recovery.instructions,
    }
    return {name: " ".join(str(value).split()) for name, value in known.items() if value}


def last_checkpoint(folder: Folder, recovery: Recovery) -> Checkpoint | None:
    """The state is everybody's, whoever took the checkpoint. A label is its owner's, and is left out."""
    catalog, name = Catalog(folder), os.path.basename(recovery.last_checkpoint or "")
    found = catalog.latest()
    with suppress(ProjectError):  # It may have been pruned.
        found = catalog.find(name) if name else found
    return found._replace(label=None) if found and found.owner else found


def catch_up(folder: Folder, recovery: Recovery) -> Checkpoint | None:
    """Restore the state of the last checkpoint, if that is ahead. Returns it if so."""
    if (checkpoint := last_checkpoint(folder, recovery)) and _is_ahead(folder, checkpoint):
        Project(folder).restore(checkpoint.name)
        return checkpoint
    return None


def _is_ahead(folder: Folder, checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint has something that the present state lacks, and is no older."""
    present, saved = folder.read_or_empty(fields.FILE), Catalog(folder).state_of(checkpoint)
    if not present:
        return bool(saved)
    # A phase's checkpoint is written after the change, but holds the state from before it.
    is_newer = checkpoint.automatic and str(checkpoint.label).startswith("phase-")
    is_newer |= os.path.getmtime(folder.path(fields.FILE)) > checkpoint.created_at - FILE_TIME_SLACK
    return bool(saved) and not is_newer and fields.progress(saved) != fields.progress(present)
