"""Drafts that are on show, so that each can still be closed after a crash."""

from sqlalchemy import Connection

from headway.store import key_value
from headway.types import Json


def put(db: Connection, conversation: str, key: str, body: Json) -> None:
    key_value.put(db, _name(conversation, key), body)


def get(db: Connection, conversation: str, key: str) -> Json | None:
    return key_value.get(db, _name(conversation, key))


def remove(db: Connection, conversation: str, key: str) -> None:
    key_value.remove(db, _name(conversation, key))


def of(db: Connection, conversation: str) -> list[Json]:
    return key_value.under(db, _name(conversation, ""))


def _name(conversation: str, key: str) -> str:
    return f"draft/{conversation}/{key}"
