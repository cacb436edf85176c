"""The connection to the store. Every transaction runs on one thread, in the order that it was asked for."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError

from headway.errors import HeadwayError

P = ParamSpec("P")
T = TypeVar("T")

FILE_NAME = "headway.db"
NO_PRIVILEGE = "42501"
NEEDS_OWNER = "Let Headway's role make tables: ALTER DATABASE name OWNER TO role;"
# A link that goes silent must fail within seconds, as one that is refused does.
LINK_SETTINGS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "client_encoding": "utf8",
}
NEEDS_EXTRA = "PostgreSQL needs the `postgres` extra. In Headway's checkout: pip install '.[postgres]'"


class StoreError(HeadwayError):
    pass


class StoreUnavailable(StoreError):
    """Nothing was stored, or it is not known. The same transaction may work later."""


class Store:
    def __init__(self, location: Path | str) -> None:
        """`location` is a SQLite file, or a PostgreSQL URL."""
        self.location = location
        self._engine = _sqlite(location) if isinstance(location, Path) else _postgres(location)
        self._thread = ThreadPoolExecutor(1, "store")

    def __str__(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else "the PostgreSQL database"

    async def run(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        future = self._thread.submit(lambda: self.run_here(work, *args, **kwargs))
        return await asyncio.wrap_future(future)

    def run_here(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, on the calling thread."""
        try:
            with self._engine.begin() as db:
                return work(db, *args, **kwargs)
        except (DataError, IntegrityError, ProgrammingError) as error:
            if getattr(error.orig, "sqlstate", None) == NO_PRIVILEGE:
                raise StoreError(f"{self._explain(error)} {NEEDS_OWNER}") from None
            raise  # Our mistake, which waiting would not cure.
        except DBAPIError as error:
            raise StoreUnavailable(self._explain(error)) from None

    def close(self) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    def _explain(self, error: DBAPIError) -> str:
        cause = str(error.orig).strip().splitlines()[0]
        if "malformed" in cause or "not a database" in cause:
            return damaged(self, cause)
        if "disk is full" in cause or "disk I/O" in cause or "No space" in cause:
            return f"Cannot write to {self}: {cause}. The disk may be full; free some space."
        return f"Cannot use {self}: {cause}."


def damaged(store: Store, cause: str) -> str:
    return (
        f"{store} is damaged ({cause}). It was left as it is. "
        "Put a copy from `headway backup` in its place, or move it away to start afresh."
    )


def insert(db: Connection, table: Table) -> Any:
    """The dialect's own INSERT, which has ON CONFLICT."""
    return _inserts(db.dialect.name, table)[0]


def insert_new(db: Connection, table: Table) -> Any:
    """Passes over a row that is there already."""
    return _inserts(db.dialect.name, table)[1]


@cache
def _inserts(dialect: str, table: Table) -> tuple[Any, Any]:
    """Building a statement takes longer than running it."""
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    return statement, statement.on_conflict_do_nothing()


def create_private(path: Path) -> None:
    """SQLite gives its journal the mode of the main file."""
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))


def _sqlite(path: Path) -> Engine:
    if not path.exists():
        create_private(path)
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": 10}, hide_parameters=True
    )
    # With `secure_delete`, a message that is forgotten leaves no earlier version of its row in the file.
    settings = "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
    event.listen(engine, "connect", lambda connection, _: connection.executescript(settings))
    return engine


def postgres_settings(text: str) -> dict[str, Any]:
    """A URL as libpq's settings. It is parsed here only, so that every connection reads it alike."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in ("postgres", "postgresql"):
        raise StoreError("The database URL must look like postgresql://user:password@host/name.")
    return LINK_SETTINGS | url.translate_connect_args(username="user", database="dbname") | dict(url.query)


def _postgres(text: str) -> Engine:
    settings = postgres_settings(text)
    try:
        engine = create_engine("postgresql+psycopg://", connect_args=settings, hide_parameters=True)
    except ImportError:
        raise StoreError(NEEDS_EXTRA) from None
    event.listen(engine, "connect", _limit_idle_transactions)
    return engine


def _limit_idle_transactions(connection: Any, _: object) -> None:
    """A paused process must not hold its locks for long. PgBouncer refuses this as a start-up option."""
    connection.execute("SET idle_in_transaction_session_timeout = 5000")
    connection.commit()
