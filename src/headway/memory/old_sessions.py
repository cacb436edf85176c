"""Indexing a gateway's sessions that it did not hear live: those that were imported, or upgraded."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, select

from headway.context.edits import paths_in
from headway.context.entries import LOCAL, LOCAL_PLATFORMS, UNSAID, HistoryEntry, Kind
from headway.context.locating import find_transcript
from headway.history import bookmarks, intake, passages
from headway.history.bookmarks import Bookmark
from headway.history.intake import Scrub
from headway.history.scope import Scope
from headway.history.tables import bookmarks as marked
from headway.memory import indexing
from headway.memory.edited_files import EditedFiles
from headway.store import transcripts
from headway.store.database import Store
from headway.store.records import Conversation
from headway.store.tables import conversations, sessions

# With a session's id, the sources of bookmarks. It is indexed, or all but its edits are.
DONE, ONLY_EDITS = "indexed:", "edits:"
MIRRORED_ROWS = 200


def index(
    store: Store, scrub: Scrub, home_of: Callable[[str], Path | None], conversation: str | None = None
) -> None:
    """`home_of` gives the folder in which an agent's Claude Code keeps its files, if not the usual one."""
    for record, session in store.run_here(_waiting, conversation):
        only_edits = store.run_here(bookmarks.get, record.id, ONLY_EDITS + session).revises
        if only_edits:
            _locate_stored_edits(store, record, session)
        adjust = partial(_adjusted, store, record, only_edits)
        index_mirrored(store, record.id, session, scrub, adjust, only_edits)
        if path := find_transcript(session, home_of(record.address.agent)):
            if only_edits:
                store.run_here(indexing.read_again, record.id, path)
            indexing.index_transcript(store, record.id, path, scrub, adjust)
        store.run_here(mark_done, record.id, session)


def mark_done(db: Connection, conversation: str, session: str) -> None:
    bookmarks.put(db, conversation, DONE + session, session, Bookmark())


def index_mirrored(
    store: Store,
    conversation: str,
    session: str,
    scrub: Scrub,
    adjust: indexing.Adjust,
    revises: bool = False,
) -> None:
    """A cluster's workers mirror their transcripts in the store, without spilled output."""
    source = f"mirrored:{session}"
    bookmark = store.run_here(bookmarks.get, conversation, source)
    reader = indexing.reader_at(bookmark, scrub)
    while rows := store.run_here(transcripts.after, session, bookmark.offset, MIRRORED_ROWS):
        batch = [entry for row in rows for entry in reader.read(row, time.time())]
        bookmark = Bookmark(bookmark.offset + len(rows), reader=reader.to_json(), revises=revises)
        indexing.store_batch(store, (conversation, source, session), bookmark, batch, scrub, adjust)


def _locate_stored_edits(store: Store, record: Conversation, session: str) -> None:
    """An upgrade leaves each with the path that its call gave."""
    scope = Scope([record.id], kinds=[Kind.EDIT], session=session)
    edits = [each.entry for each in store.run_here(passages.select, scope, "start = 0")]
    known = [record.folder, *(each.path if each else None for each in (record.worktree, record.workspace))]
    folders = [
        *filter(None, known),
        *(os.path.dirname(path) for each in edits for path in paths_in(each.text)),
    ]
    if folder := next(filter(os.path.isdir, folders), None) or next(iter(folders), None):
        located = EditedFiles(folder, list(filter(None, known[:2]))).located(edits)
        store.run_here(intake.store, record.id, intake.prepare(record.id, located), True)


def _adjusted(
    store: Store, record: Conversation, only_edits: bool, entries: list[HistoryEntry], ran_in: list[str]
) -> list[HistoryEntry]:
    def like_its_call(edit: HistoryEntry) -> list[HistoryEntry]:
        calls = store.run_here(passages.select, Scope([record.id]), "id = ? AND start = 0", edit.id)
        said = [each.entry for each in calls if each.entry.kind not in UNSAID]
        return [each._replace(kind=edit.kind, speaker=edit.speaker, text=edit.text) for each in said[:1]]

    if only_edits:
        entries = [placed for each in entries if each.kind is Kind.EDIT for placed in like_its_call(each)]
    else:
        entries = [each._replace(place=_place_of(record)) for each in entries]
    return EditedFiles(ran_in[0], ran_in=ran_in).located(entries) if ran_in else entries


def _place_of(record: Conversation) -> str:
    """It is not known whether a Discord thread was private."""
    address = record.address
    if address.platform in LOCAL_PLATFORMS:
        return f"{address.agent}:{LOCAL}"
    return record.id if address.platform == "discord" else address.channel_id


def _waiting(db: Connection, conversation: str | None) -> list[tuple[Conversation, str]]:
    is_done = select(marked.c.source).where(
        marked.c.conversation == sessions.c.conversation, marked.c.source == DONE + sessions.c.id
    )
    query = select(conversations.c.body, sessions.c.id).join_from(
        sessions, conversations, sessions.c.conversation == conversations.c.id
    )
    query = query.where(~is_done.exists()).order_by(sessions.c.updated_at)
    rows = db.execute(query.where(conversations.c.id == conversation) if conversation else query)
    return [(Conversation.model_validate(record), session) for record, session in rows]
