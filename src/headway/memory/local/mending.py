"""Going on after a history's file was damaged or lost. It may be the only copy, so it is never deleted."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Protocol

from headway.context.entries import TEAM
from headway.context.locating import find_transcript
from headway.history import intake
from headway.history.passages import COLUMNS, Passage
from headway.history.sql import Database, run
from headway.memory.local.identity import Home, Repository
from headway.replies.words import plural

SESSIONS = "sessions.txt"  # Which sessions the history has held, so that a loss can be told.
ASIDE = "damaged-*.db"
ROWS_AT_ONCE = 200
SESSIONS_NAMED = 10


class History(Database, Protocol):
    @property
    def repository(self) -> Repository: ...


def held(repository: Repository) -> list[str]:
    with suppress(FileNotFoundError):
        return list(dict.fromkeys(Path(repository.home.path(SESSIONS)).read_text("utf-8", "replace").split()))
    return []


def note_session(repository: Repository, session: str) -> None:
    if session not in held(repository):
        with open(repository.home.private(SESSIONS), "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{session}\n")


def note_all_sessions(history: Database, home: Home) -> None:
    home.write_bytes(SESSIONS, "".join(f"{each}\n" for each in _sessions_in(history)).encode())


def put_aside(path: Path, inode: int | None) -> Path | None:
    """None if another process has done it since this one opened the file with that `inode`."""
    if inode and path.exists() and path.stat().st_ino != inode:
        return None
    aside = path.with_name(ASIDE.replace("*", f"{time.strftime('%Y-%m-%dT%H-%M-%S')}-{os.urandom(2).hex()}"))
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{ending}", f"{aside}{ending}")
    return aside


def salvage(damaged: Path, history: Database) -> bool:
    """Returns whether every row could be read."""
    gaps: list[int] = []
    if not damaged.exists():
        return False
    with closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = lambda content: content.decode(errors="replace")
        with suppress(sqlite3.DatabaseError):
            db.execute("PRAGMA writable_schema = ON")  # With this, a file that was cut short can be read.
        rows = _readable_rows(db, damaged.stat().st_size // 50, gaps)
        for conversation, of_one in groupby(rows, lambda each: each.conversation):
            entries = (list(pieces) for _, pieces in groupby(of_one, lambda each: each.entry[:5]))
            history.run_here(intake.store, conversation, [intake.as_stored(each) for each in entries])
    return not gaps


def report(history: History, damage: str, aside: Path, is_whole: bool) -> str:
    """It is kept for `headway doctor` too."""
    present, before = _sessions_in(history), held(history.repository)
    lost = [each for each in before if each not in present]
    in_part = [] if is_whole else [each for each in before if each in present and not find_transcript(each)]
    sentences = [
        damage,
        f"It was put aside as {aside}." if aside.exists() else None,
        "Headway has read again what it could, and what the transcripts still hold.",
        lost and f"It could not recover {_listed(lost)}.",
        in_part and f"It may lack parts of {_listed(in_part)}.",
        f"A backup may have them: put it in the place of {history.location}, while no session runs."
        if lost or in_part
        else "No session was lost.",
    ]
    text = " ".join(each for each in sentences if isinstance(each, str))
    with history.repository.changing() as about:
        about["damage"] = {"at": time.time(), "report": text, "file": str(aside) if aside.exists() else None}
    note_all_sessions(history, history.repository.home)
    return text


def _listed(sessions: list[str]) -> str:
    names = ", ".join(each.rpartition("/")[2][:8] for each in sessions[:SESSIONS_NAMED])
    return f"{plural(len(sessions), 'session')} ({names}{', …' if sessions[SESSIONS_NAMED:] else ''})"


def _sessions_in(history: Database) -> set[str]:
    """Without colleagues', which the next sync brings back."""
    found = history.run_here(run, "SELECT DISTINCT conversation FROM passages")
    return {key for (key,) in found if not key.startswith(f"{TEAM}/")}


def _readable_rows(db: sqlite3.Connection, most: int, gaps: list[int]) -> Iterator[Passage]:
    """After a damaged page it tries further and further ahead. `gaps` gets where that happened."""
    last, step = 0, 1
    while step <= max(most, 1) * 2:
        try:
            for row in db.execute(f"SELECT {COLUMNS} FROM passages WHERE key > ? ORDER BY key", (last,)):
                last, step = row[-1], 1
                yield Passage.of(row)
            return
        except (sqlite3.DatabaseError, ValueError):
            gaps.append(last)
            last, step = last + step, step + 1 + step // 8
