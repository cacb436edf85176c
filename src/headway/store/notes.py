"""Small facts, by name."""

from sqlalchemy import Connection, select

from headway.store.database import insert
from headway.store.records import Json
from headway.store.tables import notes


def put(db: Connection, name: str, body: Json) -> None:
    statement = insert(db, notes).values(name=name, body=body)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"body": body}))


def get(db: Connection, name: str) -> Json | None:
    body: Json | None = db.scalar(select(notes.c.body).where(notes.c.name == name))
    return body
