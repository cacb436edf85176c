"""Checking a repository's history, and copying it."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from headway.errors import HeadwayError
from headway.history.sql import value
from headway.memory.local.history import LocalHistory
from headway.memory.local.sqlite_file import Damaged
from headway.project.folder import explaining_failure

REPORTED_SECONDS = 30 * 86400
OF_REQUESTS = "FROM passages WHERE kind IN ('prompt', 'plan')"


class Health(NamedTuple):
    path: Path
    size: int
    sessions: int
    oldest: float | None
    damage: str | None  # What the last damage cost, until its file is deleted or it is a month old.


def examine(history: LocalHistory) -> Health:
    """It reads the whole file, and mends it if it is damaged."""
    history.run_here(_check, history.location)
    history.refresh()
    damage = history.repository.about.get("damage", {})
    is_recent = damage.get("at", 0) > time.time() - REPORTED_SECONDS
    return Health(
        history.location,
        sum(each.stat().st_size for each in history.location.parent.glob(f"{history.location.name}*")),
        sessions_in(history),
        history.run_here(value, f"SELECT min(at) {OF_REQUESTS}"),
        damage["report"]
        if is_recent and (damage["file"] is None or os.path.exists(damage["file"]))
        else None,
    )


def sessions_in(history: LocalHistory) -> int:
    return int(history.run_here(value, f"SELECT count(DISTINCT session) {OF_REQUESTS}"))


def back_up(history: LocalHistory, path: Path) -> None:
    if os.path.lexists(path):
        raise HeadwayError(f"{path} exists. Choose another name.")
    unfinished = path.with_name(f".{path.name}.unfinished")
    with explaining_failure(str(path)):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished.unlink(missing_ok=True)
        unfinished.touch(0o600)
        try:
            with closing(sqlite3.connect(unfinished)) as copy:
                history.run_here(sqlite3.Connection.backup, copy)
            unfinished.rename(path)
        finally:
            unfinished.unlink(missing_ok=True)


def _check(db: sqlite3.Connection, path: Path) -> None:
    if (finding := value(db, "PRAGMA quick_check(1)")) != "ok":
        raise Damaged(f"{path} is damaged ({str(finding).splitlines()[-1]}).")
    db.execute("INSERT INTO full_text (full_text) VALUES ('integrity-check')")
