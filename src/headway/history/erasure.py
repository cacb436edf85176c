"""Taking entries out of the history, in steps so short that nobody else waits long for the database."""

import time
from collections.abc import Collection, Set

from headway.context.entries import ERASED
from headway.history import intake
from headway.history.passages import COLUMNS, Passage
from headway.history.sql import Database, Db, in_batches, is_sqlite, marks, run, value

ERASED_AT_ONCE, DELETED_AT_ONCE = 10, 200
MERGED_PAGES = 50
LOG_ATTEMPTS = 20
# Between steps. A writer that waits for SQLite looks only every 25 ms or so, and would miss a shorter gap.
PAUSE_SECONDS = 0.03


def erase(database: Database, ids: Collection[str]) -> bool:
    """A mark stays in each one's place. Returns whether any was stored."""
    was_stored = False
    for some in in_batches(ids, ERASED_AT_ONCE):
        was_stored |= database.run_here(_erase, some)
        time.sleep(PAUSE_SECONDS if was_stored else 0)
    return was_stored


def erase_again(database: Database, ids: Set[str]) -> None:
    """For a history that may have missed a forget, as one from a backup has."""
    if erase(database, ids - database.run_here(erased_ids)):
        drop_deleted_terms(database)
        empty_the_log(database)


def delete(database: Database, condition: str, *values: object) -> bool:
    """With no mark. Returns whether there was anything to delete."""
    some = f"SELECT key FROM passages WHERE {condition} LIMIT {DELETED_AT_ONCE}"
    has_deleted = False
    while keys := [key for (key,) in database.run_here(run, some, *values)]:
        database.run_here(run, f"DELETE FROM passages WHERE key IN {marks(keys)}", *keys)
        has_deleted = True
        time.sleep(PAUSE_SECONDS)
    return has_deleted


def drop_deleted_terms(database: Database) -> None:
    """SQLite's full-text index keeps them until it merges its segments."""
    is_first = True
    while database.run_here(is_sqlite) and database.run_here(_merge_index, is_first):
        is_first = False
        time.sleep(PAUSE_SECONDS)


def empty_the_log(database: Database) -> bool:
    """Returns whether what was deleted has left the database's files.

    PostgreSQL cannot promise that: it keeps dead rows until it vacuums, and its log and backups for longer.
    """
    return database.run_here(is_sqlite) and any(database.run_here(_truncate_log) for _ in range(LOG_ATTEMPTS))


def erased_ids(db: Db) -> set[str]:
    return {key for (key,) in run(db, "SELECT id FROM erased")}


def _erase(db: Db, ids: list[str]) -> bool:
    """From every conversation, because a forked session repeats its rows."""
    for key in ids:
        run(db, "INSERT INTO erased (id) VALUES (?) ON CONFLICT DO NOTHING", key)
    statement = f"DELETE FROM passages WHERE id IN {marks(ids)} AND text != ? RETURNING {COLUMNS}"
    gone = list(map(Passage.of, run(db, statement, *ids, ERASED)))
    mark = intake.Piece(0, ERASED, "")
    intake.insert(db, [intake.row_of(*each[:3], mark) for each in gone if each.start == 0])
    return bool(gone)


def _merge_index(db: Db, is_first: bool) -> bool:
    """Does a little of it. False once nothing is left to do."""
    before = value(db, "SELECT total_changes()")
    pages = -MERGED_PAGES if is_first else MERGED_PAGES
    run(db, "INSERT INTO full_text (full_text, rank) VALUES ('merge', ?)", pages)
    return bool(value(db, "SELECT total_changes()") - before >= 2)


def _truncate_log(db: Db) -> bool:
    patience = value(db, "PRAGMA busy_timeout")
    run(db, "PRAGMA busy_timeout = 100")  # It keeps writers out while it waits for readers.
    try:
        return not value(db, "PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        run(db, f"PRAGMA busy_timeout = {patience}")
