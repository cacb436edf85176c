"""Forgetting old history. Conversations, pins, current sessions and notes, and unfinished work are kept."""

from sqlalchemy import Connection, select

from headway.context.messages import Kind
from headway.store.inbox import OPEN
from headway.store.tables import (
    bookmarks,
    conversations,
    files,
    inbox,
    marks,
    outbox,
    passages,
    sessions,
    transcripts,
)


def forget(db: Connection, before: float) -> int:
    """Returns how many rows went."""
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
        marks.delete().where(marks.c.at < before),
        passages.delete().where(passages.c.at < before, ~is_current_note),
        bookmarks.delete().where(bookmarks.c.session.in_(old_sessions)),
        transcripts.delete().where(transcripts.c.session_id.in_(old_sessions)),
        sessions.delete().where(sessions.c.id.in_(old_sessions)),
    ]
    return sum(db.execute(deletion).rowcount for deletion in deletions)
