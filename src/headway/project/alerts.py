"""What people must hear of, whichever command they run: a lost `.epct/`, or a restore that was cut short."""

from contextlib import suppress

from headway.project.checkpoints import restore_log
from headway.project.folder import HAD_PINS, HAD_STATE, Folder, ProjectError
from headway.project.state import fields, pin_file


def alerts(folder: Folder) -> list[str]:
    with suppress(ProjectError):  # The command itself reports a store that cannot be read.
        return list(filter(None, [_unfinished_restore(folder), _lost_project(folder)]))
    return []


def _lost_project(folder: Folder) -> str | None:
    if folder.has(fields.FILE):
        return None
    if not (folder.store.has(HAD_STATE) or (folder.store.has(HAD_PINS) and not folder.has(pin_file.FILE))):
        return None
    from headway.project.checkpoints.catalog import Catalog

    if (last := Catalog(folder).with_project()) is None:
        return None
    return (
        f"The project's state and pins are gone from {folder.path()}, but checkpoint {last.name} has them. "
        f"`headway checkpoint restore {last.name}` brings them back; add --files for the working files too."
    )


def _unfinished_restore(folder: Folder) -> str | None:
    return restore_log.ways_out(journal) if (journal := restore_log.cut_short(folder)) else None
