"""Plain SQL on either kind of connection.

The history's queries use this and not SQLAlchemy's expressions, which `headway recall` has no time to import.
"""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from sqlalchemy import Connection

P = ParamSpec("P")
T = TypeVar("T")
Db: TypeAlias = "sqlite3.Connection | Connection"

REVISIONS = ("0001", "0002", "0003", "0004")  # Of the schema in `tables.py`.
VALUES_AT_ONCE = 500
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Database(Protocol):
    @property
    def location(self) -> Path | str: ...

    def run_here(self, work: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, on the calling thread."""


def is_sqlite(db: Db) -> bool:
    return isinstance(db, sqlite3.Connection) or db.dialect.name == "sqlite"


def run(db: Db, statement: str, *values: object) -> Sequence[Any]:
    """Each `?` stands for the next value."""
    if isinstance(db, sqlite3.Connection):
        return db.execute(statement, values).fetchall()
    result = db.exec_driver_sql(statement if is_sqlite(db) else statement.replace("?", "%s"), values)
    return result.cursor.fetchall() if result.returns_rows else []


def value(db: Db, statement: str, *values: object) -> Any:
    rows = run(db, statement, *values)
    return rows[0][0] if rows else None


def marks(values: Collection[object]) -> str:
    """For `IN`, or for one row of an `INSERT`."""
    return f"({', '.join('?' * len(values)) or 'NULL'})"


def in_batches(values: Collection[T], size: int = VALUES_AT_ONCE) -> Iterator[list[T]]:
    every = list(values)
    return (every[start : start + size] for start in range(0, len(every), size))


def storable(text: str) -> str:
    """PostgreSQL refuses a NUL, and UTF-8 has no lone surrogates."""
    with suppress(UnicodeEncodeError):
        if b"\0" not in text.encode():  # Far quicker than the pattern.
            return text
    return UNSTORABLE.sub("\ufffd", text)
