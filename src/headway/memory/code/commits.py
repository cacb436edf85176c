"""Which commits added and removed each line. It is a cache in the git folder, by commit, so never stale."""

import os
import sqlite3
import time
from array import array
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import blake2s
from itertools import count
from typing import Any, NamedTuple

from headway.context import fingerprints
from headway.history.sql import in_batches, marks, run, storable, value
from headway.locks import is_locked
from headway.memory.code import diffs
from headway.memory.detached import start_detached
from headway.project.git.process import Git, GitError
from headway.project.location import GitFolders

FILE = "commits-1.db"  # Another kind of fingerprint needs another name.
SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000;
CREATE TABLE IF NOT EXISTS commits (number INTEGER PRIMARY KEY, id TEXT UNIQUE, at INTEGER);
CREATE TABLE IF NOT EXISTS paths (number INTEGER PRIMARY KEY, path TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS lines (line, "commit", path, sign, PRIMARY KEY (line, "commit", path))
    WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, holds_for TEXT, fact);
"""
REFS = ("refs/heads", "refs/remotes", "refs/tags", "refs/stash")
BATCH, BATCH_IN_A_HURRY = 500, 50
MOST_LINES = 20_000  # Nobody writes more into one file at once. It is generated, or copied in.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}  # A partial clone must not fetch for this.
UNREAD = -1


class Commit(NamedTuple):
    id: str
    at: int
    is_here: bool  # In the history of this worktree's HEAD.
    order: int  # The newest has 0. It tells commits of one second apart.


class LineChange(NamedTuple):
    line: int
    commit: Commit
    path: str
    sign: int  # 1 if it added the line, and -1 if it removed it.


class Commits:
    def __init__(self, repository: GitFolders) -> None:
        self._repository = repository
        self._refs = Git(
            repository.top, "for-each-ref", "--format=%(objectname) %(objecttype) %(refname)", *REFS
        )
        self._worktrees = Git(repository.top, "worktree", "list", "--porcelain")
        self.lock = os.path.join(repository.own_folder, "commits.lock")
        self._db = _opened(repository.own_folder)
        self.is_complete = False  # Every commit of a whole clone has been read.
        self.is_being_read = False  # The rest are, in the background.
        self._order: dict[int, int] = {}  # For each commit's number. This branch's come first.
        self._here = 0

    def close(self) -> None:
        with suppress(GitError):
            _ = self.tips
        self._db.close()

    def discard(self) -> None:
        """For a damaged file. The next search begins a new one."""
        _discard(self._repository.own_folder)

    @cached_property
    def worktrees(self) -> dict[str, tuple[str, str]]:
        """Each with its HEAD, and its branch or else its folder's name."""
        found = {}
        for block in os.fsdecode(self._worktrees.output()).split("\n\n"):
            facts = dict(line.partition(" ")[::2] for line in block.splitlines())
            if "HEAD" in facts:
                name = facts.get("branch", "").removeprefix("refs/heads/") or os.path.basename(
                    facts["worktree"]
                )
                found[os.path.realpath(facts["worktree"])] = facts["HEAD"], name
        return found

    @cached_property
    def head(self) -> str:
        """Empty before the first commit."""
        known = self.worktrees.get(self._repository.top)
        head = (
            known[0]
            if known
            else Git(self._repository.top, "rev-parse", "-q", "--verify", "HEAD").output(b"", (0, 1)).decode()
        )
        return head.strip() if head.strip("0") else ""

    @cached_property
    def tips(self) -> list[str]:
        refs = (line.split(" ", 2) for line in self._ref_lines)
        heads = (head for head, _ in self.worktrees.values() if head.strip("0"))
        return sorted(
            {*(key for key, kind, _ in refs if kind in ("commit", "tag")), *heads, *filter(None, [self.head])}
        )

    @cached_property
    def state(self) -> str:
        """It changes with any ref or worktree, and when a shallow clone is deepened."""
        facts = self._repository.top, self.head, self._ref_lines, self.worktrees, sorted(self._cut_off)
        return blake2s(ascii(facts).encode()).hexdigest()

    def read_new(self, seconds: float) -> None:
        """This branch's first, and the newest first. What there is no time for is read in the background."""
        name = f"reach of {self._repository.top}"
        if (known := self.fact(name, self.state)) is None:
            is_in_a_hurry = seconds < float("inf")
            here = self._listed([self.head])
            every = here + self._listed([*self.tips, self.head and f"^{self.head}"])
            numbers = dict(run(self._db, "SELECT id, number FROM commits"))
            unread = [each for each in every if each not in numbers and each not in self._cut_off]
            deadline = time.monotonic() + seconds  # Only now, since listing a long history takes a while.
            size, has_failed = BATCH_IN_A_HURRY if is_in_a_hurry else BATCH, False
            while unread and time.monotonic() < deadline and not (is_in_a_hurry and is_locked(self.lock)):
                has_failed |= not self._read(unread[:size], deadline)
                unread = unread[size:]
            self.is_being_read = bool(unread) or (has_failed and time.monotonic() > deadline)
            if self.is_being_read and not is_locked(self.lock):
                start_detached(__package__ or "", self._repository.top)
            numbers = dict(run(self._db, "SELECT id, number FROM commits"))
            known = array("i", [len(here), *(numbers.get(each, UNREAD) for each in every)]).tobytes()
            if unread or has_failed:
                self._take_reach(known)
                return
            self.keep(name, self.state, known)
        self._take_reach(known)
        self.is_complete = not self._cut_off

    def changes_of(self, lines: Collection[int]) -> Iterator[LineChange]:
        """By the commits that some ref still reaches."""
        for some in in_batches(lines):
            query = f"""SELECT line, commits.number, id, at, paths.path, sign FROM lines
                JOIN commits ON commits.number = "commit" JOIN paths ON paths.number = lines.path
                WHERE line IN {marks(some)}"""
            for line, number, key, at, path, sign in run(self._db, query, *some):
                if (order := self._order.get(number)) is not None:
                    yield LineChange(line, Commit(key, at, order < self._here, order), path, sign)

    def branch_with(self, commit: str) -> str | None:
        """A local branch if one has it, and of those the one that changed last."""
        if (known := self.fact(name := f"branch of {commit}", self.state)) is None:
            asking = Git(
                self._repository.top,
                "for-each-ref",
                "--contains",
                commit,
                "--sort=-committerdate",
                "--format=%(refname)",
                *REFS,
            )
            refs = [each for each in os.fsdecode(asking.output()).splitlines() if not each.endswith("/HEAD")]
            names = (
                each.removeprefix(f"{kind}/").removeprefix("refs/")
                for kind in REFS
                for each in refs
                if each.startswith(kind)
            )
            self.keep(name, self.state, known := storable(next(names, "")))
        return known or None

    def fact(self, name: str, holds_for: str) -> Any:
        return value(
            self._db, "SELECT fact FROM facts WHERE name = ? AND holds_for = ?", storable(name), holds_for
        )

    def keep(self, name: str, holds_for: str, fact: bytes | str) -> None:
        """Unless another process is writing. It can be worked out again."""
        with suppress(sqlite3.OperationalError), self._db:
            self._db.execute("PRAGMA busy_timeout = 0")
            run(self._db, "INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", storable(name), holds_for, fact)

    @cached_property
    def _ref_lines(self) -> list[str]:
        return os.fsdecode(self._refs.output()).splitlines()

    @cached_property
    def _cut_off(self) -> set[str]:
        """A shallow clone's oldest commits seem to add every line that they have."""
        with suppress(FileNotFoundError), open(os.path.join(self._repository.common_dir, "shallow")) as file:
            return set(file.read().split())
        return set()

    def _take_reach(self, packed: bytes) -> None:
        self._here, *numbers = array("i", packed)
        self._order = dict(zip(numbers, count(), strict=False))

    def _listed(self, tips: list[str]) -> list[str]:
        return (
            Git(self._repository.top, "rev-list", "--stdin")
            .output("\n".join([*filter(None, tips), ""]).encode())
            .decode()
            .split()
        )

    def _read(self, commits: list[str], deadline: float) -> bool:
        """False if git could not show them in time, or at all."""
        options = (
            "--no-walk=unsorted",
            "--stdin",
            "--format=%x00%H %ct",
            "--cc",
            "--no-renames",
            *diffs.PLAIN,
        )
        showing = Git(self._repository.top, "log", *options, env=OFFLINE, settings=diffs.SETTINGS)
        seconds = None if deadline == float("inf") else max(deadline - time.monotonic(), 0) + 1
        try:
            patches = (b"\n" + showing.output("\n".join(commits).encode() + b"\n", seconds=seconds)).split(
                b"\n\0"
            )[1:]
        except GitError:
            return False
        read = [(each.partition(b"\n")[0].decode().split(), list(_lines_in(each))) for each in patches]
        self._db.execute("PRAGMA busy_timeout = 10000")
        with self._db:
            for (key, at), files in read:
                if number := value(
                    self._db,
                    "INSERT OR IGNORE INTO commits (id, at) VALUES (?, ?) RETURNING number",
                    key,
                    int(at),
                ):
                    for path, signs in files:
                        self._add(number, storable(path), signs)
        return True

    def _add(self, commit: int, path: str, signs: dict[int, int]) -> None:
        run(self._db, "INSERT OR IGNORE INTO paths (path) VALUES (?)", path)
        number = value(self._db, "SELECT number FROM paths WHERE path = ?", path)
        self._db.executemany(f"INSERT OR IGNORE INTO lines VALUES (?, {commit}, {number}, ?)", signs.items())


def _lines_in(patch: bytes) -> Iterator[tuple[str, dict[int, int]]]:
    """A line that only moved within its file, or was reformatted, is neither added nor removed."""
    for path, hunks in diffs.files_in(patch):
        old, new = (b"\n".join(side) for side in zip(*hunks, strict=True))
        if max(old.count(b"\n"), new.count(b"\n")) <= MOST_LINES:
            removed, added = fingerprints.all_in(old), fingerprints.all_in(new)
            signs = dict.fromkeys(added - removed, 1) | dict.fromkeys(removed - added, -1)
            yield path, {line: sign for line, sign in signs.items() if fingerprints.is_telling(line)}


def _opened(folder: str) -> sqlite3.Connection:
    """A damaged cache is made again. Where none can be written, one in memory does for this search."""
    path = os.path.join(folder, FILE)
    for _ in range(2):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            (db := sqlite3.connect(path, timeout=10, isolation_level="IMMEDIATE")).executescript(SCHEMA)
            return db
        except (OSError, sqlite3.OperationalError):
            break
        except sqlite3.DatabaseError:
            _discard(folder)
    (db := sqlite3.connect(":memory:")).executescript(SCHEMA)
    return db


def _discard(folder: str) -> None:
    for ending in ("", "-wal", "-shm"):
        with suppress(OSError):
            os.unlink(os.path.join(folder, FILE + ending))
