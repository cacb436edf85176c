"""Erasing messages from the index for good: `find`, then `erase`, then `purge`."""

from collections.abc import Collection
from itertools import groupby

from sqlalchemy import Connection, select

from headway.context.messages import ERASED
from headway.errors import HeadwayError
from headway.store import terms
from headway.store.database import insert
from headway.store.messages import (
    COLUMNS,
    EVERYTHING,
    PASSAGE,
    ROWS_AT_ONCE,
    Scope,
    identity,
    joined,
    storable,
)
from headway.store.search import Hit
from headway.store.tables import erased, passages


def holds(wanted: str, text: str) -> bool:
    """Whatever the case, accents and spacing."""
    return terms.folded(storable(wanted)) in terms.folded(text)


def find(db: Connection, text: str, scope: Scope = EVERYTHING) -> list[Hit]:
    """Every message that holds `text`, the oldest first.

    It reads all of the scope, because the full-text index would miss a secret inside a longer word.
    """
    if not terms.folded(storable(text)):
        raise HeadwayError("Say which text to forget.")
    order = (passages.c.id, passages.c.conversation, passages.c.kind, passages.c.start)
    query = select(*COLUMNS).where(scope.condition(), passages.c.text != ERASED).order_by(*order)
    hits: dict[str, Hit] = {}
    for _, group in groupby(db.execute(query.execution_options(yield_per=PASSAGE)), identity):
        if holds(text, joined(rows := list(group)).text):
            shown = next((row for row in rows if holds(text, row.text)), rows[0])
            hits[shown.id] = Hit(joined([shown]), shown.conversation, shown.start)
    return sorted(hits.values(), key=lambda hit: hit.message.at)


def erase(db: Connection, ids: Collection[str]) -> bool:
    """From every conversation, because a forked session repeats its rows. False if none was stored."""
    keys, removed = list(ids), 0
    for start in range(0, len(keys), ROWS_AT_ONCE):
        some = keys[start : start + ROWS_AT_ONCE]
        db.execute(insert(db, erased).on_conflict_do_nothing(), [{"id": key} for key in some])
        stored = passages.delete().where(passages.c.id.in_(some), passages.c.text != ERASED)
        rows = db.execute(stored.returning(*COLUMNS)).all()
        if marks := [row._asdict() | {"text": ERASED, "terms": ""} for row in rows if row.start == 0]:
            db.execute(passages.insert(), marks)
        removed += len(rows)
    if removed and db.dialect.name == "sqlite":  # Until its segments are merged, FTS5 keeps deleted terms.
        db.exec_driver_sql("INSERT INTO full_text(full_text) VALUES ('optimize')")
    return bool(removed)


def purge(db: Connection) -> bool:
    """Rewrite a SQLite file without its free pages, and empty its log. It needs a transaction of its own.

    Returns whether the erased text has left the files. PostgreSQL cannot promise that: it keeps dead rows
    until it vacuums, and its log and its backups for longer.
    """
    if db.dialect.name != "sqlite":
        return False
    db.exec_driver_sql("VACUUM")
    is_blocked = db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    return not is_blocked


def erased_ids(db: Connection) -> set[str]:
    return set(db.scalars(select(erased.c.id)))
