"""How far each transcript has been indexed."""

import json
from typing import Any, NamedTuple

from headway.history.sql import Db, run, value


class Bookmark(NamedTuple):
    offset: int = 0  # Bytes of a file, or mirrored rows.
    checksum: int = 0  # Of a file's bytes just before the offset.
    reader: dict[str, Any] | None = None  # What it needs to go on.
    revises: bool = False  # Its rows are stored already, and are being read again. See `intake.store`.


def get(db: Db, conversation: str, source: str) -> Bookmark:
    query = "SELECT CAST(body AS TEXT) FROM bookmarks WHERE conversation = ? AND source = ?"
    return Bookmark(**json.loads(value(db, query, conversation, source) or "{}"))


def put(db: Db, conversation: str, source: str, session: str, bookmark: Bookmark) -> None:
    statement = """INSERT INTO bookmarks (conversation, source, session, size, body) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (conversation, source) DO UPDATE SET size = excluded.size, body = excluded.body"""
    run(db, statement, conversation, source, session, bookmark.offset, json.dumps(bookmark._asdict()))


def sources(db: Db) -> dict[str, tuple[str, int]]:
    """For each, its conversation and how much of it has been read."""
    return {
        source: (key, size)
        for source, key, size in run(db, "SELECT source, conversation, size FROM bookmarks")
    }


def begin(db: Db, sessions: dict[str, str]) -> None:
    """For each source, the session that is its own conversation. Nothing of it has been read yet."""
    statement = "INSERT INTO bookmarks (conversation, source, session, body) VALUES (?, ?, ?, '{}')"
    for source, session in sessions.items():
        run(db, f"{statement} ON CONFLICT DO NOTHING", session, source, session)
