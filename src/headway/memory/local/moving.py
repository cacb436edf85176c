"""Moving sessions between two histories, when a clone has become a project of its own or has come back."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from headway.history import bookmarks, erasure, intake, passages
from headway.history.scope import Scope
from headway.history.sql import Database, Db, run
from headway.memory.local import mending
from headway.memory.local.identity import TO_TAKE, Home
from headway.memory.local.sqlite_file import SqliteFile
from headway.project.paths import is_under


def take_sessions(history: mending.History, file_name: str) -> None:
    """Each is copied before it is deleted, so after a kill the next call goes on."""
    for key, folders in history.repository.about.get(TO_TAKE, {}).items():
        if (path := Path(Home(key).path(file_name))).exists():
            with closing(SqliteFile(path)) as giver:
                for session in giver.run_here(_sessions_in, folders):
                    _move(session, giver, history)
                erasure.drop_deleted_terms(giver)
                erasure.empty_the_log(giver)
                mending.note_all_sessions(giver, Home(key))
        mending.note_all_sessions(history, history.repository.home)
        with history.repository.changing() as about:
            about[TO_TAKE].pop(key, None)


def _sessions_in(db: Db, folders: Collection[str]) -> set[str]:
    """By the folder that each began in."""
    inside = {each.lstrip("/") for each in folders}
    return {
        session
        for source, (session, _) in bookmarks.sources(db).items()
        for first in (bookmarks.get(db, session, source).reader or {}).get("folders", [])[:1]
        if is_under(first.lstrip("/"), inside)
    }


def _move(session: str, giver: Database, taker: Database) -> None:
    entries = passages.every_entry(giver.run_here, Scope([session]))
    taker.run_here(intake.store, session, list(map(intake.as_stored, entries)))
    for source, (key, _) in giver.run_here(bookmarks.sources).items():
        if key == session:
            taker.run_here(bookmarks.put, key, source, key, giver.run_here(bookmarks.get, key, source))
    erasure.delete(giver, "conversation = ?", session)
    giver.run_here(run, "DELETE FROM bookmarks WHERE conversation = ?", session)
