"""Drafts that are on show, so that each can still be closed after a crash."""

from sqlalchemy import Connection

from headway.store import notes
from headway.store.records import Json


def put(db: Connection, conversation: str, key: str, body: Json) -> None:
    notes.put(db, _name(conversation, key), body)


def get(db: Connection, conversation: str, key: str) -> Json | None:
    return notes.get(db, _name(conversation, key))


def remove(db: Connection, conversation: str, key: str) -> None:
    notes.remove(db, _name(conversation, key))


def of(db: Connection, conversation: str) -> list[Json]:
    return notes.under(db, _name(conversation, ""))


def _name(conversation: str, key: str) -> str:
    return f"draft/{conversation}/{key}"
