"""Opening a store: checking it, and bringing its schema up to date."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from headway.history.sql import REVISIONS, run
from headway.store.database import Store, StoreError, damaged
from headway.store.tables import metadata

log = logging.getLogger(__name__)

# Alembic's own table. Reading it ourselves spares its 0.6 s import unless there is work for it.
versions = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))
# PostgreSQL advisory locks: one for changing the schema, and one that the running gateway holds.
ADVISORY_LOCK = 0x68656164
GATEWAY_LOCK = ADVISORY_LOCK + 1
OLDEST_SQLITE = (3, 35)  # For RETURNING.


def open_store(location: Path | str, verify: bool = False, tables: Sequence[Table] | None = None) -> Store:
    """`verify` also reads a SQLite file through, to find damage before anything is written to it.

    A new database gets only `tables`, if those are given.
    """
    if isinstance(location, Path):
        check_sqlite()
    store = Store(location)
    try:
        revision = store.run_here(_revision)
        if revision not in (None, *REVISIONS):
            raise StoreError(
                f"{store} was written by a newer Headway (schema {revision}). Upgrade Headway to open it."
            )
        if verify and isinstance(location, Path) and (finding := store.run_here(_quick_check)) != "ok":
            raise StoreError(damaged(store, finding.splitlines()[-1]))
        if revision != REVISIONS[-1]:
            if revision:
                log.warning("Upgrading %s. A large one takes a minute or two.", store)
            store.run_here(_bring_up_to_date, tables)
            if revision and isinstance(location, Path):
                store.run_here(run, "VACUUM")  # Its free pages may hold text that people forget later.
                store.run_here(run, "PRAGMA wal_checkpoint(TRUNCATE)")
    except BaseException:
        store.close()
        raise
    return store


def check_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as db:
        has_full_text = ("ENABLE_FTS5",) in db.execute("PRAGMA compile_options")
    if sqlite3.sqlite_version_info < OLDEST_SQLITE or not has_full_text:
        raise StoreError(
            f"Headway needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, with FTS5. This Python has "
            f"{sqlite3.sqlite_version}{'' if has_full_text else ', without FTS5'}. Install Headway with "
            "another Python, such as one from `uv python install`."
        )


def migrate(db: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "headway.store:migrations")
    command.upgrade(config, revision)


def has_gateway(db: Connection) -> bool:
    """For PostgreSQL only."""
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    query = f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = {GATEWAY_LOCK} AND {here}"
    return bool(db.exec_driver_sql(query).scalar())


def _revision(db: Connection) -> str | None:
    return db.scalar(select(versions)) if inspect(db).has_table(versions.name) else None


def _quick_check(db: Connection) -> str:
    return str(db.exec_driver_sql("PRAGMA quick_check(1)").scalar())


def _bring_up_to_date(db: Connection, tables: Sequence[Table] | None) -> None:
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("PRAGMA journal_mode=WAL")
        db.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})")
    revision = _revision(db)  # Again, under the lock: another process may have been first.
    if revision is None:
        if taken := sorted(set(inspect(db).get_table_names()) & set(metadata.tables)):
            raise StoreError(
                f"The database has tables that Headway did not make ({', '.join(taken)}). Use an empty one."
            )
        metadata.create_all(db, tables, checkfirst=False)
        versions.create(db, checkfirst=True)
        db.execute(versions.insert().values(version_num=REVISIONS[-1]))
    elif revision != REVISIONS[-1]:
        migrate(db)
