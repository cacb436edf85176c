"""Drafts that are on show, so that each can still be closed after a crash."""

from sqlalchemy import Connection, select

from headway.store import notes
from headway.store.records import Json
from headway.store.tables import notes as table


def put(db: Connection, conversation: str, key: str, body: Json) -> None:
    notes.put(db, _name(conversation, key), body)


def get(db: Connection, conversation: str, key: str) -> Json | None:
    return notes.get(db, _name(conversation, key))


def remove(db: Connection, conversation: str, key: str) -> None:
    db.execute(table.delete().where(table.c.name == _name(conversation, key)))


def of(db: Connection, conversation: str) -> list[Json]:
    is_own = table.c.name.startswith(_name(conversation, ""), autoescape=True)
    return list(db.scalars(select(table.c.body).where(is_own)))


def _name(conversation: str, key: str) -> str:
    return f"draft/{conversation}/{key}"
