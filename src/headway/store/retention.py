"""Deleting old working copies, and old history where the config asks for that.

Chats, pins, spending, live sessions and their notes, and unfinished work are always kept.
"""

import asyncio
import time
from collections import deque
from operator import eq
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, or_, select

from headway.context.entries import Kind
from headway.history.tables import bookmarks, passages
from headway.store import key_value
from headway.store.conversations import with_worktrees
from headway.store.database import Store
from headway.store.inbox import OPEN
from headway.store.jobs import ACTIVE
from headway.store.records import JOB, Status
from headway.store.tables import (
    conversations,
    files,
    inbox,
    jobs,
    marks,
    outbox,
    schedules,
    sessions,
    threads,
    transcripts,
)

BATCH_SECONDS = 0.01  # Every conversation waits for the store meanwhile.
ROWS_AT_ONCE = 50  # Each statement adds a segment to the full-text index, and many of those merge slowly.
EXPIRED = "expired-session/"  # With its id. Each machine then deletes its own copy of the transcript.


class Doomed(NamedTuple):
    table: Table
    condition: ColumnElement[bool]


async def delete_copies(store: Store, before: float) -> int:
    """What the history or the chat has too. Returns how many rows went."""
    is_only_copy = files.c.key.startswith("worktree/") | files.c.key.like("job-%/body")
    return await _delete(
        store,
        Doomed(files, _is_old_file(before) & ~is_only_copy),
        Doomed(inbox, (inbox.c.received_at < before) & (inbox.c.status == Status.DONE)),
        Doomed(outbox, (outbox.c.created_at < before) & (outbox.c.status != "pending")),
    )


async def delete_history(store: Store, before: float) -> int:
    """Returns how many rows went."""
    is_old_run = await asyncio.to_thread(store.run_here, _is_old_single_run, before)
    count = await _delete(store, Doomed(conversations, is_old_run))
    its_own = select(conversations.c.id).where(conversations.c.id == sessions.c.conversation)
    is_current = its_own.where(conversations.c.session_id == sessions.c.id)
    is_live = is_current.where(~conversations.c.expires_at.between(1, time.time()))
    old_sessions = select(sessions.c.id).where(sessions.c.updated_at < before, ~is_live.exists())
    found = await asyncio.to_thread(store.run_here, lambda db: set(db.scalars(old_sessions)))
    for session in found - await asyncio.to_thread(store.run_here, expired_sessions):
        await store.run(key_value.put, EXPIRED + session, {"id": session})
    in_use = select(conversations.c.id).where(
        conversations.c.id == passages.c.conversation, conversations.c.updated_at >= before
    )
    is_current_note = passages.c.kind.in_([Kind.NOTE, Kind.HANDOFF]) & in_use.exists()
    is_ended = (sessions.c.updated_at < before) & ~is_current.exists()
    ended = select(sessions.c.id).where(is_ended)
    return count + await _delete(
        store,
        Doomed(threads, ~select(conversations).where(conversations.c.id == threads.c.conversation).exists()),
        Doomed(files, _is_old_file(before) & ~files.c.key.startswith("worktree/")),
        Doomed(inbox, (inbox.c.received_at < before) & inbox.c.status.not_in(OPEN)),
        Doomed(jobs, (jobs.c.created_at < before) & jobs.c.status.not_in(ACTIVE)),
        Doomed(marks, marks.c.at < before),
        Doomed(passages, (passages.c.at < before) & ~is_current_note),
        Doomed(bookmarks, ended.where(sessions.c.id == bookmarks.c.session).exists()),
        Doomed(transcripts, old_sessions.where(sessions.c.id == transcripts.c.session_id).exists()),
        Doomed(sessions, is_ended),
    )


def expired_sessions(db: Connection) -> set[str]:
    return {each["id"] for each in key_value.under(db, EXPIRED)}


def _is_old_file(before: float) -> ColumnElement[bool]:
    """None is, while a message or a reply of that age is unfinished."""
    unfinished = (
        select(inbox.c.id).where(inbox.c.status.in_(OPEN), inbox.c.received_at < before).exists()
        | select(outbox.c.id).where(outbox.c.status == "pending", outbox.c.created_at < before).exists()
    )
    return (files.c.created_at < before) & ~unfinished


def _is_old_single_run(db: Connection, before: float) -> ColumnElement[bool]:
    """Each such run has a conversation of its own."""
    key = conversations.c.id
    return (
        (conversations.c.platform == JOB)
        & (conversations.c.updated_at < before)
        & key.not_in([each.id for each in with_worktrees(db, before)])
        & ~select(schedules.c.id).where(schedules.c.conversation == key).exists()
        & ~select(inbox.c.id).where(inbox.c.conversation == key, inbox.c.status.in_(OPEN)).exists()
    )


async def _delete(store: Store, *kinds: Doomed) -> int:
    """The rows are found beside the store's own thread, and deleted in short transactions."""
    count = 0
    for doomed in kinds:
        keys = deque(await asyncio.to_thread(store.run_here, _keys_of, doomed))
        while keys:
            count += await store.run(_delete_batch, doomed, keys)
            await asyncio.sleep(BATCH_SECONDS)  # Other processes and threads write too.
    return count


def _keys_of(db: Connection, doomed: Doomed) -> list[tuple[Any, ...]]:
    return list(map(tuple, db.execute(select(*doomed.table.primary_key).where(doomed.condition))))


def _delete_batch(db: Connection, doomed: Doomed, keys: deque[tuple[Any, ...]]) -> int:
    """Each row is checked again, because its conversation may have gone on since."""
    table, count, deadline = doomed.table, 0, time.monotonic() + BATCH_SECONDS
    while keys and time.monotonic() < deadline:
        some = [keys.popleft() for _ in range(min(len(keys), 1 if table is files else ROWS_AT_ONCE))]
        is_wanted = or_(*(and_(*map(eq, table.primary_key, key)) for key in some))
        count += db.execute(table.delete().where(doomed.condition, is_wanted)).rowcount
    return count
