"""Small facts, by name."""

from sqlalchemy import Connection, bindparam, select

from headway.store.database import insert, insert_new
from headway.store.tables import notes
from headway.types import Json

_GET = select(notes.c.body).where(notes.c.name == bindparam("wanted"))


def put(db: Connection, name: str, body: Json) -> None:
    statement = insert(db, notes).values(name=name, body=body)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"body": body}))


def get(db: Connection, name: str) -> Json | None:
    body: Json | None = db.scalar(_GET, {"wanted": name})
    return body


def lock(db: Connection, name: str) -> Json:
    """Like `get`, and nobody else can change it until the transaction ends."""
    db.execute(insert_new(db, notes), {"name": name, "body": {}})
    body: Json = db.execute(_GET.with_for_update(), {"wanted": name}).scalar_one()
    return body


def under(db: Connection, prefix: str) -> list[Json]:
    return list(db.scalars(select(notes.c.body).where(notes.c.name.startswith(prefix, autoescape=True))))


def remove(db: Connection, name: str) -> None:
    db.execute(notes.delete().filter_by(name=name))
