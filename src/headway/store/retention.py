"""Forgetting old history. Chats, pins, current sessions and notes, and unfinished work are kept."""

from sqlalchemy import Connection, select

from headway.context.entries import Kind
from headway.history.tables import bookmarks, passages
from headway.store.conversations import with_worktrees
from headway.store.inbox import OPEN
from headway.store.jobs import ACTIVE
from headway.store.records import JOB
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


def forget(db: Connection, before: float) -> int:
    """Returns how many rows went."""
    _forget_single_runs(db, before)
    current = select(conversations.c.session_id).where(conversations.c.session_id.is_not(None))
    unfinished = (
        select(inbox.c.id).where(inbox.c.status.in_(OPEN), inbox.c.received_at < before).exists()
        | select(outbox.c.id).where(outbox.c.status == "pending", outbox.c.created_at < before).exists()
    )
    old_sessions = select(sessions.c.id).where(sessions.c.updated_at < before, sessions.c.id.not_in(current))
    in_use = select(conversations.c.id).where(conversations.c.updated_at >= before)
    is_current_note = passages.c.kind.in_([Kind.NOTE, Kind.HANDOFF]) & passages.c.conversation.in_(in_use)
    deletions = [
        files.delete().where(files.c.created_at < before, ~unfinished),
        inbox.delete().where(inbox.c.received_at < before, inbox.c.status.not_in(OPEN)),
        outbox.delete().where(outbox.c.created_at < before, outbox.c.status != "pending"),
        jobs.delete().where(jobs.c.created_at < before, jobs.c.status.not_in(ACTIVE)),
        marks.delete().where(marks.c.at < before),
        passages.delete().where(passages.c.at < before, ~is_current_note),
        bookmarks.delete().where(bookmarks.c.session.in_(old_sessions)),
        transcripts.delete().where(transcripts.c.session_id.in_(old_sessions)),
        sessions.delete().where(sessions.c.id.in_(old_sessions)),
    ]
    return sum(db.execute(deletion).rowcount for deletion in deletions)


def _forget_single_runs(db: Connection, before: float) -> None:
    """Each has a conversation of its own. Its sessions then go with the other old ones."""
    waited_for = select(schedules.c.conversation).where(schedules.c.conversation.is_not(None))
    in_use = waited_for.union(select(inbox.c.conversation).where(inbox.c.status.in_(OPEN)))
    is_old = (conversations.c.platform == JOB) & (conversations.c.updated_at < before)
    has_files = conversations.c.id.in_([each.id for each in with_worktrees(db, before)])
    db.execute(conversations.delete().where(is_old, ~has_files, conversations.c.id.not_in(in_use)))
    db.execute(threads.delete().where(threads.c.conversation.not_in(select(conversations.c.id))))
