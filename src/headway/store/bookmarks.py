"""How far each transcript has been indexed."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from headway.store.database import insert
from headway.store.tables import bookmarks, passages, transcripts


class Bookmark(NamedTuple):
    offset: int = 0  # Bytes of a file, or mirrored rows.
    checksum: int = 0  # Of a file's bytes just before the offset.
    calls: dict[str, str] | None = None  # The reader's open calls.


def get(db: Connection, conversation: str, source: str) -> Bookmark:
    body = db.scalar(select(bookmarks.c.body).filter_by(conversation=conversation, source=source))
    return Bookmark(**body or {})


def put(db: Connection, conversation: str, source: str, session: str, bookmark: Bookmark) -> None:
    body = bookmark._asdict()
    row = {"conversation": conversation, "source": source, "session": session, "body": body}
    statement = insert(db, bookmarks).values(row)
    db.execute(
        statement.on_conflict_do_update(index_elements=["conversation", "source"], set_={"body": body})
    )


def mirrored_after(db: Connection, session: str, offset: int, limit: int) -> list[dict[str, Any]]:
    """A session's mirrored rows, its subagents' too. They are counted, because a copy renumbers them."""
    ids = select(transcripts.c.id).filter_by(session_id=session).order_by(transcripts.c.id)
    wanted = transcripts.c.id.in_(ids.offset(offset).limit(limit).correlate(None))
    return list(db.scalars(select(transcripts.c.body).where(wanted).order_by(transcripts.c.id)))


def sources(db: Connection) -> dict[str, str]:
    """The conversation of each."""
    rows = db.execute(select(bookmarks.c.source, bookmarks.c.conversation))
    return {row.source: row.conversation for row in rows}


def expire(db: Connection, conversations: Collection[str], before: float) -> None:
    """For conversations whose transcripts are gone: drop the old messages, and at last the bookmarks."""
    for key in conversations:
        db.execute(passages.delete().where(passages.c.conversation == key, passages.c.at < before))
        has_more = select(passages.c.key).filter_by(conversation=key).exists()
        db.execute(bookmarks.delete().where(bookmarks.c.conversation == key, ~has_more))
