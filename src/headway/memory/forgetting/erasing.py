"""Carrying a forget out. It is written down first, so that the next start finishes one that was killed."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from headway.history import erasure
from headway.history.scope import Scope
from headway.history.sql import Database
from headway.locks import locked
from headway.memory.access import Viewer, view
from headway.memory.forgetting import places
from headway.memory.forgetting.places import Found
from headway.memory.local.forgotten import note_forgotten, unfinished_folder, unfinished_forgets
from headway.project.folder import explaining_failure, replace_file

NOT_PURGED = "The database's files, until it reuses their space."


def carry_out(found: Found) -> None:
    viewer = found.viewer
    journal = {
        "text": found.phrase.folded,
        "until": time.time(),
        "folder": [str(viewer.folder), found.seen.repository.root],
        "own": viewer.own and viewer.own._asdict(),
        "places": list(viewer.places),
        "may_change_the_project": found.may_change_the_project,
        "needs_database": any(isinstance(each.database.location, str) for each in found.seen.sources),
    }
    path = os.path.join(unfinished_folder(), f"{os.urandom(8).hex()}.json")
    with explaining_failure(path):
        os.makedirs(unfinished_folder(), mode=0o700, exist_ok=True)
    with locked(unfinished_folder()):
        with explaining_failure(path):
            replace_file(path, json.dumps(journal).encode(), unfinished_folder())
        _erase(found)
        os.unlink(path)


def finish_unfinished(store: Database | None = None) -> None:
    """`store` is a gateway's own."""
    has_database = (store and isinstance(store.location, str)) or "HEADWAY_DATABASE_URL" in os.environ
    for path in unfinished_forgets():
        # One that is still running holds the lock.
        with suppress(BlockingIOError, FileNotFoundError), locked(unfinished_folder(), patience=0):
            journal = json.loads(Path(path).read_bytes())
            folder = next(filter(os.path.isdir, journal["folder"]), None)
            if folder and (has_database or not journal["needs_database"]):
                own = journal["own"] and Scope(**journal["own"])
                viewer = Viewer(
                    Path(folder), own, journal["places"], store if own and journal["needs_database"] else None
                )
                with view(viewer) as seen:
                    _erase(
                        places.find(
                            viewer, seen, journal["text"], journal["may_change_the_project"], journal["until"]
                        )
                    )
                os.unlink(path)


def _erase(found: Found) -> None:
    """The entries go last, because a second attempt finds the other copies through them."""
    for copy in found.copies:
        if copy.erase:
            copy.erase()
    note_forgotten(ids := [hit.entry.id for hit in found.hits])
    for source in found.seen.sources:
        erasure.erase(source.database, ids)
        erasure.drop_deleted_terms(source.database)
        if not erasure.empty_the_log(source.database):
            found.left.append(NOT_PURGED)
