"""Queries on mirrored transcripts."""

import json
import uuid
from pathlib import Path

from sqlalchemy import Connection, select

from headway.context import transcript
from headway.store.database import insert_new
from headway.store.tables import transcripts
from headway.types import Json


def append(db: Connection, session_id: str, subpath: str, entries: list[Json]) -> None:
    """An entry with an id is stored once, however often its batch is repeated."""
    rows = [
        {
            "session_id": session_id,
            "subpath": subpath,
            "key": f"{session_id}/{subpath}/{entry.get('uuid') or uuid.uuid4()}",
            "body": entry,
        }
        for entry in entries
    ]
    if rows:
        db.execute(insert_new(db, transcripts), rows)


def replace(db: Connection, session_id: str, entry: Json) -> None:
    db.execute(transcripts.update().filter_by(key=f"{session_id}//{entry['uuid']}").values(body=entry))


def load(db: Connection, session_id: str, subpath: str) -> list[Json]:
    query = select(transcripts.c.body).filter_by(session_id=session_id, subpath=subpath)
    return list(db.scalars(query.order_by(transcripts.c.id)))


def read_file(path: str) -> list[Json]:
    with open(path, "rb") as file:
        return list(transcript.rows(file))


def write_file(path: Path, entries: list[Json]) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(0o600)
    path.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in entries))


def after(db: Connection, session_id: str, offset: int, limit: int) -> list[Json]:
    """A session's rows, its subagents' too. They are counted, because a copy of the store renumbers them."""
    ids = select(transcripts.c.id).filter_by(session_id=session_id).order_by(transcripts.c.id)
    query = select(transcripts.c.body).where(transcripts.c.id.in_(ids.limit(limit).offset(offset)))
    return list(db.scalars(query.order_by(transcripts.c.id)))
