"""A SQLite database, opened without SQLAlchemy, which a short command has no time to import."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from headway.errors import HeadwayError
from headway.history.sql import REVISIONS, Database, value

P = ParamSpec("P")
T = TypeVar("T")

DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Damaged(HeadwayError):
    pass


class OpenDatabase(Database, Protocol):
    def close(self) -> None: ...


class SqliteFile:
    """A new one gets only the history's tables. An older one is brought up to date."""

    def __init__(self, path: Path) -> None:
        self.location: Path = path
        self.open()

    def open(self) -> None:
        if not (self.location.exists() and self._connect() == REVISIONS[-1]):
            from headway.history.tables import HISTORY
            from headway.store.schema import open_store

            open_store(self.location, tables=HISTORY).close()
            self._connect()

    def run_here(self, work: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            with self._db:
                return work(self._db, *args, **kwargs)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGE:
                raise Damaged(f"{self.location} is damaged ({error}).") from error
            raise HeadwayError(f"Cannot use {self.location}: {error}.") from error

    def close(self) -> None:
        self._db.close()

    def _connect(self) -> str | None:
        try:
            self._db = sqlite3.connect(self.location, timeout=30, isolation_level="IMMEDIATE")
        except sqlite3.OperationalError as error:
            raise HeadwayError(f"Cannot use {self.location}: {error}.") from error
        return SqliteFile.run_here(self, _revision)


def open_database(url: str) -> OpenDatabase:
    from headway.store.schema import open_store

    return open_store(url)


def _revision(db: sqlite3.Connection) -> str | None:
    db.execute("PRAGMA secure_delete = ON")
    with suppress(sqlite3.OperationalError):  # It has no tables yet.
        return str(value(db, "SELECT version_num FROM alembic_version"))
    return None
