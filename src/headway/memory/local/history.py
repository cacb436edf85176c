"""A repository's own history: opening it, and reading what is new in Claude Code's transcripts.

Each session is a conversation of its own, so `/clear` begins a new one.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar
from zlib import crc32

from headway.context.entries import LOCAL, PEOPLES_WORDS, USER, HistoryEntry, Kind
from headway.context.locating import OF_A_GATEWAY, claude_home
from headway.history import bookmarks, erasure, intake
from headway.history.bookmarks import Bookmark
from headway.history.intake import Scrub
from headway.history.sql import marks, run, storable
from headway.locks import locked
from headway.memory import indexing, plain_sessions
from headway.memory.detached import start_detached
from headway.memory.edited_files import EditedFiles
from headway.memory.known_secrets import known_secrets
from headway.memory.local import finding, mending, stores, upgrading
from headway.memory.local.forgotten import forgotten_ids
from headway.memory.local.identity import TO_TAKE, Repository
from headway.memory.local.sqlite_file import Damaged, SqliteFile
from headway.project.folder import Folder, ProjectError
from headway.project.git.process import GitError, git_text
from headway.types import StrPath

P = ParamSpec("P")
T = TypeVar("T")
Progress: TypeAlias = Callable[[int, int], None] | None  # Gets the bytes that are read, and that are to read.
Sources = dict[str, tuple[str, int]]  # For each file, its session and how much of it has been read.

FILE = "history.db"
SETTINGS = "settings.json"
QUICK_UPGRADE_BYTES, FOR_TWO_BYTES = 5 << 20, 20 << 20
PACKAGE, OTHER_HALF = "headway.memory.local", "--other-half"  # See `__main__.py`.
SCAN = ("", "scan")  # The bookmark that says when Claude Code's folders were last looked through.


class LocalHistory(SqliteFile):
    def __init__(self, folder: StrPath, scrub: Scrub = str) -> None:
        self.repository = Repository(folder)
        self.location = Path(self.repository.home.make_directory(), FILE)
        self._folder = Path(folder)
        self._files = EditedFiles(self.repository.root, self.repository.folders)
        self._is_of_a_gateway: dict[str, bool] = {}
        known, self._knows_every_secret = known_secrets(self._folder), scrub is str
        self.scrub: Scrub = lambda text: known(scrub(text))
        try:
            self.open()
        except Damaged as damage:
            self.mend(damage)

    def open(self) -> None:
        if not (self.location.exists() and self.location.stat().st_size) and mending.held(self.repository):
            raise Damaged(f"{self.location} was empty or missing.")
        super().open()
        self.inode = self.location.stat().st_ino
        # What a power cut loses is read again.
        self._db.executescript(
            """PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 10000;
            PRAGMA temp_store = MEMORY"""
        )

    def run_here(self, work: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return super().run_here(work, *args, **kwargs)
        except Damaged as damage:
            self.mend(damage)
            return super().run_here(work, *args, **kwargs)

    def mend(self, damage: Damaged) -> None:
        """Puts the file aside, and fills a new one with what can be read of it and with the transcripts."""
        with self.repository.home.lock("mending"):
            aside = mending.put_aside(self.location, getattr(self, "inode", None))
            with suppress(AttributeError):
                self.close()
            SqliteFile(self.location).close()
            self.open()
            if aside is not None:
                is_whole = mending.salvage(aside, self)
                self.refresh(waits=False)
                print(f"Warning: {mending.report(self, str(damage), aside, is_whole)}", file=sys.stderr)

    def refresh(
        self,
        first: Collection[str] = (),
        patience: float | None = None,
        progress: Progress = None,
        waits: bool = True,
    ) -> int:
        """Reads what is new. With a `patience`, it returns how many sessions it left for later."""
        deadline = time.monotonic() + (patience or float("inf"))
        if self.repository.about.get(TO_TAKE):
            from headway.memory.local.moving import take_sessions

            with self.repository.home.lock("upgrade"):
                take_sessions(self, FILE)
        erasure.erase_again(self, forgotten_ids())
        left = self._take_over_old_files(in_haste=patience is not None)
        known = self._with_new_transcripts(self.run_here(bookmarks.sources))
        unread = _unread(known)
        self.repository.note_trees(is_in_use=bool(unread))
        # A search prefers what was stored last, so only one who may run out of time begins with the newest.
        waiting = sorted(
            reversed(unread) if patience else unread, key=lambda path: Path(path).stem not in first
        )
        done, total = 0, sum(unread.values())
        is_thorough = waits and patience is None and bool(waiting)
        # An agent does not wait for another process. Each batch is stored once, whoever reads it.
        with (
            self._one_reader(is_thorough),
            self._second_reader(is_thorough and len(waiting) > 1 and total > FOR_TWO_BYTES) as has_help,
        ):
            if has_help:  # After its own half, it reads the other from the end, until the two meet.
                waiting = _half(waiting, 0) + _half(waiting, 1)[::-1]
            for path in list(waiting):
                if not all(time.monotonic() < deadline for _ in self._in_steps(path)):
                    break
                waiting.remove(path)
                if progress:
                    progress(done := done + unread[path], total)
        if left := left + len(waiting):
            start_detached(PACKAGE, self._folder)
        self._note_killed_turns({session for session, _ in known.values()})
        self._expire()
        return left

    def read_the_other_half(self) -> None:
        """For the second of two readers."""
        for path in _half(_unread(self.run_here(bookmarks.sources)), 1):
            for _ in self._in_steps(path):
                pass

    def read(self, session: str, transcript: str) -> None:
        """What is new in one session, for whoever cannot wait for the others."""
        erasure.erase_again(self, forgotten_ids())
        for _ in self._in_steps(transcript, session) if transcript else ():
            pass
        self._note_killed_turns([session])

    def add(self, conversation: str, entries: list[HistoryEntry]) -> None:
        """For what no transcript tells."""
        self.run_here(intake.add, conversation, self.adjusted(entries), self.scrub)

    def adjusted(self, entries: list[HistoryEntry], ran_in: Collection[str] = ()) -> list[HistoryEntry]:
        """Gives people their name and files theirs, and leaves out what a gateway's store has."""
        self._files.ran_in = ran_in
        return self._files.located(
            each._replace(speaker=self.person) if _is_by_the_user(each) else each
            for each in entries
            if each.place or not self._is_in_a_store(each.session)
        )

    @cached_property
    def person(self) -> str:
        with suppress(GitError):
            return " ".join(git_text(self.repository.root, "config", "user.name").split()) or USER
        return USER

    @cached_property
    def kept_since(self) -> float:
        folder = Folder.find(self._folder, or_repository=True)
        try:
            if (days := folder.read_strictly(SETTINGS).get("history_days")) is None:
                return 0
            if type(days) in (int, float) and days > 0:
                return max(float(time.time() - days * 86400), 0)
            problem = f"In {folder.path(SETTINGS)}, `history_days` must be a number above 0, unquoted."
        except ProjectError as error:
            problem = str(error)
        print(f"Warning: {problem} Until that is mended, nothing expires.", file=sys.stderr)
        return 0

    def _in_steps(self, path: str, session: str | None = None) -> Iterator[int]:
        session = session or Path(path).stem
        if Path(path).parent.name.startswith(OF_A_GATEWAY):
            self._is_of_a_gateway[session] = True
        try:
            for added in indexing.in_steps(self, session, path, self.scrub, self.adjusted):
                if added:
                    mending.note_session(self.repository, session)
                yield added
        except OSError as error:
            print(f"Warning: Skipped {path}: {error.strerror}.", file=sys.stderr)

    def _with_new_transcripts(self, known: Sources) -> Sources:
        """Each gets a bookmark at once, so that only what has changed since need be looked at next time."""
        folders = sorted([path, each.since] for path, each in self.repository.folders.items())
        scan = {"of": [claude_home(), folders], "at": time.time()}
        last = self.run_here(bookmarks.get, *SCAN).reader or {}
        found = dict(
            finding.changed_since(self.repository, last["at"] if last.get("of") == scan["of"] else 0, known)
        )
        new = {storable(path): Path(path).stem for path, is_ours in found.items() if is_ours}
        if found:
            self.run_here(bookmarks.begin, new)
            self.run_here(bookmarks.put, *SCAN, "", Bookmark(reader=scan))
        return known | {path: (session, 0) for path, session in new.items()}

    def _take_over_old_files(self, in_haste: bool) -> int:
        """Returns how many were too large to wait for."""
        old = upgrading.old_indexes(self.repository)
        quick = [each for each in old if not in_haste or each.stat().st_size < QUICK_UPGRADE_BYTES]
        if quick or upgrading.has_digests():
            with self.repository.home.lock("upgrade"):
                upgrading.take_over(self, quick)
        return len(old) - len(quick)

    def _note_killed_turns(self, sessions: Collection[str]) -> None:
        plain_sessions.note_killed_turns(
            lambda record: record.id in sessions or record.root in self.repository.trees, self.add
        )

    def _expire(self) -> None:
        kinds = list(map(str, Kind))  # Naming them lets the database use its index of kinds and times.
        if self.kept_since and erasure.delete(
            self, f"kind IN {marks(kinds)} AND at < ?", *kinds, self.kept_since
        ):
            erasure.drop_deleted_terms(self)
            erasure.empty_the_log(self)
            mending.note_all_sessions(self, self.repository.home)

    def _is_in_a_store(self, session: str) -> bool:
        if session not in self._is_of_a_gateway:
            with stores.opened(self.repository) as found:
                self._is_of_a_gateway[session] = any(
                    store.run_here(run, "SELECT 1 FROM sessions WHERE id = ?", storable(session))
                    for store, _ in found
                )
        return self._is_of_a_gateway[session]

    @contextmanager
    def _one_reader(self, waits: bool) -> Iterator[None]:
        """A second process waits, and then finds the work done."""
        with ExitStack() as held:
            with suppress(BlockingIOError):
                held.enter_context(
                    locked(self.repository.home.private("reading.lock"), patience=None if waits else 0)
                )
            yield

    @contextmanager
    def _second_reader(self, is_worth_it: bool) -> Iterator[bool]:
        """It would not know the secrets that a gateway was given, so a gateway reads alone."""
        if not (is_worth_it and self._knows_every_secret and (os.cpu_count() or 1) > 1):
            yield False
            return
        quiet, command = subprocess.DEVNULL, [sys.executable, "-P", "-m", PACKAGE, OTHER_HALF]
        with subprocess.Popen(command, cwd=self._folder, stdin=quiet, stdout=quiet, stderr=quiet) as other:
            try:
                yield True
            finally:
                other.kill()
        mending.note_all_sessions(self, self.repository.home)


def _is_by_the_user(entry: HistoryEntry) -> bool:
    return entry.speaker == USER and entry.place == LOCAL and entry.kind in PEOPLES_WORDS


def _unread(known: Sources) -> dict[str, int]:
    """The bytes that are new in each transcript, the oldest first."""
    transcripts = (path for path, (session, _) in known.items() if Path(path).stem == session)
    sizes = {path: size for path in transcripts if (size := indexing.unread_bytes(path, known))}
    return {path: sizes[path] for path in sorted(sizes, key=_modified)}


def _half(paths: Iterable[str], which: int) -> list[str]:
    return [each for each in paths if crc32(os.fsencode(each)) % 2 == which]


def _modified(path: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(path)
    return 0
