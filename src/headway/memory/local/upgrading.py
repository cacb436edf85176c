"""Taking over what Headway kept before a history had an id: an index for each path, and sessions' digests."""

import json
import os
from collections.abc import Collection
from contextlib import closing, suppress
from hashlib import blake2s
from itertools import groupby, islice
from pathlib import Path
from typing import Protocol

from headway.context import task_list
from headway.context.entries import FOR_EVER, LOCAL, SYSTEM, HistoryEntry, Kind
from headway.context.locating import claude_home, find_transcript
from headway.history import bookmarks, erasure, intake, passages
from headway.history.bookmarks import Bookmark
from headway.history.scope import EVERYTHING
from headway.history.sql import run
from headway.memory import session_record
from headway.memory.local import mending
from headway.memory.local.identity import Repository
from headway.memory.local.sqlite_file import Damaged, SqliteFile
from headway.project.location import data_home

ENTRIES_AT_ONCE = 500


class History(mending.History, Protocol):
    def add(self, conversation: str, entries: list[HistoryEntry]) -> None: ...
    def adjusted(self, entries: list[HistoryEntry], ran_in: Collection[str] = ()) -> list[HistoryEntry]: ...


def old_indexes(repository: Repository) -> list[Path]:
    """Those of the folders that it has been in. One that another repository has taken since is that one's."""
    if not os.path.isdir(os.path.join(data_home(), "recall")):
        return []
    folders = (path for path, stay in repository.folders.items() if not (stay.is_over or stay.since))
    return [path for path in map(old_index_of, folders) if path.exists()]


def old_index_of(root: str) -> Path:
    owner = os.fsencode(f"{os.path.realpath(claude_home())}\0{root}")
    return Path(data_home(), "recall", f"{blake2s(owner, digest_size=8).hexdigest()}.db")


def has_digests() -> bool:
    return session_record.digests().is_dir()


def take_over(history: History, indexes: list[Path]) -> None:
    """Each file goes only once all of it is in the history. So this can be killed, and run again."""
    for path in filter(Path.exists, indexes):
        try:
            with closing(SqliteFile(path)) as index:
                _copy(index, history)
        except Damaged as damage:
            aside = mending.put_aside(path, None)
            assert aside
            mending.report(history, str(damage), aside, mending.salvage(aside, history))
        for each in path.parent.glob(f"{path.stem}.*"):
            each.unlink()
    for path in session_record.digests().glob("*.json"):
        root = session_record.load(path.stem).root
        if not root or Repository(root).id == history.repository.id:
            with suppress(ValueError, KeyError):  # It was only ever a copy.
                if root:
                    _take_digest(history, path.stem, json.loads(path.read_bytes()))
            path.unlink()
    for folder in (session_record.digests(), Path(data_home(), "recall")):
        with suppress(OSError):
            folder.rmdir()
    mending.note_all_sessions(history, history.repository.home)


def _copy(index: SqliteFile, history: History) -> None:
    erasure.erase(history, index.run_here(erasure.erased_ids))
    every = passages.every_entry(index.run_here, EVERYTHING)
    while batch := list(islice(every, ENTRIES_AT_ONCE)):
        for conversation, group in groupby(batch, lambda rows: rows[0].conversation):
            stored = {(rows[0].entry.id, rows[0].entry.kind): rows for rows in group}
            entries = history.adjusted([passages.joined(rows) for rows in stored.values()])
            prepared = [intake.as_stored(stored[each.id, each.kind], each) for each in entries]
            history.run_here(intake.store, conversation, prepared)
    for conversation, source, session in index.run_here(
        run, "SELECT conversation, source, session FROM bookmarks"
    ):
        if os.path.exists(source):
            history.run_here(bookmarks.put, conversation, source, session, Bookmark(revises=True))


def _take_digest(history: History, session: str, digest: dict[str, object]) -> None:
    """The index lagged behind it. Where the transcript remains, that is the better source."""
    blank = HistoryEntry(
        "", session, session_record.load(session).turn_at, SYSTEM, Kind.CONTINUES, "", place=LOCAL
    )
    entries = []
    if isinstance(earlier := digest.get("continues"), list) and earlier:
        spans = json.dumps([(each, 0, FOR_EVER) for each in earlier])
        entries.append(blank._replace(id=f"{session}/continues", at=0, text=spans))
    if isinstance(messages := digest.get("messages"), list) and not find_transcript(session):
        said = [HistoryEntry(*each)._replace(kind=Kind(each[4])) for each in messages]
        entries += [each._replace(place=each.place or LOCAL) for each in said if each.text != "-"]
        if said and isinstance(activity := digest.get("activity"), dict) and activity.get("tasks"):
            tasks = blank._replace(
                id=f"{session}/tasks", at=said[-1].at, kind=Kind.TASKS, speaker=task_list.REPLACES_THE_LIST
            )
            entries.append(tasks._replace(text=task_list.from_activity(activity)))
    history.add(session, entries)
