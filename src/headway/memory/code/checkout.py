"""Checking exchanges and sessions against the searcher's checkout."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from hashlib import blake2s
from typing import Protocol

from headway.context import edits
from headway.context.entries import HistoryEntry, Kind
from headway.history import passages
from headway.history.scope import Scope
from headway.history.sql import Db, storable
from headway.memory.access import Source
from headway.memory.code.commits import Commits
from headway.memory.code.states import FEWEST_LINES, MOST, NEARLY_ALL, SOME, Code, State, Trace
from headway.memory.code.working_files import WorkingFiles
from headway.memory.exchanges import Exchange, exchanges
from headway.project import location
from headway.project.git.process import GitError
from headway.project.location import GitFolders
from headway.types import StrPath

READING_SECONDS = 0.3  # For commits that have not been read yet.
SAMPLE = 200  # Lines.
OF_CODE = (Kind.PROMPT, Kind.PLAN, Kind.EDIT, Kind.STATUS, Kind.OUTCOME)
UNREAD = "Commits are still being read, so code that never landed is not marked yet."


@contextmanager
def opened(folder: StrPath) -> Iterator["Checkout"]:
    """Open it before the search, so that git answers meanwhile."""
    checkout = Checkout(location.repository_of(os.fspath(folder)))
    try:
        yield checkout
    finally:
        checkout.close()


class Checker(Protocol):
    """One checkout, or several that each answer for their own repository."""

    def of_exchange(self, source: Source, conversation: str, exchange: Exchange) -> Code | None: ...


class Checkout:
    """Each answer is None where too little was written to tell, or where this clone cannot know."""

    def __init__(self, repository: GitFolders | None) -> None:
        self._top, self._commits = repository.top if repository else "", None
        with suppress(GitError):
            if repository:
                self._files, self._commits = WorkingFiles(self._top), Commits(repository)
        self._known: dict[str, Code | None] = {}
        self._of_sessions: dict[tuple[str, str], Code | None] = {}

    def close(self) -> None:
        if self._commits:
            self._files.close()
            self._commits.close()

    def of_exchange(self, source: Source, conversation: str, exchange: Exchange) -> Code | None:
        """One that only talked or planned takes the state of its session's code."""
        if any(not os.path.isabs(each) for each in exchange.files):
            return self._of_edits(exchange.edits)
        return self.of_session(source, conversation, exchange.request.session) if exchange.request else None

    def of_session(self, source: Source, conversation: str, session: str) -> Code | None:
        if self._commits and (conversation, session) not in self._of_sessions:
            writing = source.run(_writing_exchanges, conversation, session, source.undos(conversation))
            code = self._of_exchanges(writing)
            self._of_sessions[conversation, session] = code and code._replace(of="session")
        return self._of_sessions.get((conversation, session))

    @property
    def remark(self) -> str | None:
        return UNREAD if self._commits and self._commits.is_being_read else None

    def _of_exchanges(self, writing: Sequence[Exchange]) -> Code | None:
        """A long scratch file must not make a session's work seem abandoned, when some of it landed."""
        whole = self._of_edits([edit for each in writing for edit in each.edits])
        if not (whole and whole.state is State.ABSENT):
            return whole
        landed = [each for each in writing if (own := self._of_edits(each.edits)) and own.has_landed]
        rest = self._of_edits([edit for each in landed for edit in each.edits])
        if rest and rest.state is State.PRESENT:
            return Code(State.PARTLY, rest.commit)
        return rest or whole

    def _of_edits(self, made: Sequence[HistoryEntry]) -> Code | None:
        key = blake2s(storable("".join(f"{each.id}{each.text}" for each in made)).encode()).hexdigest()
        if made and self._commits and key not in self._known:
            self._known[key] = None
            try:
                self._known[key] = self._kept_or_judged(f"code of {key}", made)
            except (GitError, sqlite3.OperationalError):
                pass
            except sqlite3.DatabaseError:
                self._commits.discard()
        return self._known.get(key)

    def _kept_or_judged(self, name: str, made: Sequence[HistoryEntry]) -> Code | None:
        """An answer is kept until a ref moves, or a file that it looked at changes."""
        assert self._commits
        if kept := self._commits.fact(name, self._commits.state):
            (state, *rest), versions = json.loads(kept)
            if self._files.are_still(versions):
                return Code(State(state), *rest)
        written = edits.left_by((each.text for each in made), SAMPLE)
        if sum(map(len, written.values())) < FEWEST_LINES:
            return None
        wanted = {form for lines in written.values() for line in lines for form in line}
        self._files.used.clear()
        code = self._judge(Trace(written, self._read.changes_of(wanted), made[0].at))
        if code and self._read.is_complete:
            self._read.keep(name, self._read.state, json.dumps([code, self._files.used]))
        return code

    def _judge(self, trace: Trace) -> Code | None:
        top, is_complete = self._top, self._read.is_complete
        here = trace.in_files(lines_of := partial(self._files.lines_of, top))
        lacks_a_file = (not any(map(lines_of, homes)) for homes in trace.homes.values())
        if trace.share(here) < NEARLY_ALL and any(lacks_a_file):  # A rename may be uncommitted.
            here = trace.in_files(lines_of, self._files.new_files())
        landed, committed, anywhere = trace.added(is_here=True), trace.committed(), trace.added(is_here=False)
        if trace.share(here) >= NEARLY_ALL:
            is_committed = len(here & committed) >= MOST * len(here)
            commit = trace.bringer(here) if is_committed else None
            return Code(State.PRESENT, commit, is_uncommitted=is_complete and not is_committed)
        if trace.share(landed) < MOST and trace.share(anywhere - here - landed) >= MOST:
            commit = trace.bringer(anywhere - landed, is_here=False)
            branch = commit and self._read.branch_with(commit)
            return Code(State.ELSEWHERE, commit, branch or "a detached worktree")
        if trace.share(here) > SOME:
            return Code(State.PARTLY, trace.bringer(here & committed))
        if trace.share(landed) >= MOST:
            gone = landed - here
            is_committed = len(gone - committed) >= MOST * len(gone)
            commit = trace.remover(gone) if is_committed else None
            return Code(State.REMOVED, commit, is_uncommitted=is_complete and not is_committed)
        for folder, (_, branch) in self._read.worktrees.items():
            if trace.share(trace.in_files(partial(self._files.lines_of, folder)) - here) >= MOST:
                return Code(State.ELSEWHERE, branch=branch, is_uncommitted=is_complete)
        return Code(State.ABSENT) if is_complete else None

    @cached_property
    def _read(self) -> Commits:
        assert self._commits
        self._commits.read_new(READING_SECONDS)
        return self._commits


def _writing_exchanges(
    db: Db, scope: Scope, conversation: str, session: str, undos: Sequence[tuple[float, bool]]
) -> list[Exchange]:
    """Those that still stand. A session that only planned has those of the one that carried the plan out."""

    def made_in(conversation: str, session: str | None = None) -> list[Exchange]:
        own = scope.unfiltered()._replace(kinds=OF_CODE, conversation=conversation, session=session)
        found = exchanges((each.entry for each in passages.select(db, own, "start = 0")), undos)
        writing = [each for each in found if not all(map(os.path.isabs, each.files))]
        return [each for each in writing if each.is_live and not each.is_undone] or writing

    if made := made_in(conversation, session):
        return made
    later = passages.select(
        db, scope.unfiltered()._replace(kinds=[Kind.CONTINUES]), "text LIKE ?", f"%{session}%"
    )
    return [exchange for each in later for exchange in made_in(each.conversation)]
