"""Taking colleagues' sessions into the history, and removing what they have withdrawn.

Each is a conversation of its own, `team/MACHINE/SESSION`, whose bookmark names the blob that was read.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field

from headway.context.entries import ERASED, TEAM, HistoryEntry, Kind
from headway.history import bookmarks, erasure, intake
from headway.history.bookmarks import Bookmark
from headway.history.sql import Db, in_batches, marks, run
from headway.memory.access import Source
from headway.memory.local.history import LocalHistory
from headway.replies.words import plural
from headway.sync import format
from headway.sync.format import Unusable
from headway.sync.mirror import REFS, Mirror, Shared

UNPURGED = "needs-purging"  # This file is there from before text is deleted until it has left the disk.
OF_THE_TEAM = f"conversation >= '{TEAM}/' AND conversation < '{TEAM}0'"  # This form uses the index.


@dataclass
class Arrivals:
    taken: Counter[str] = field(default_factory=Counter)  # For each person, new or changed sessions.
    withdrawn: int = 0  # Sessions.
    refused: list[str] = field(default_factory=list)  # What, and why.


class Incoming:
    def __init__(self, history: LocalHistory, own: Sequence[Source]) -> None:
        self._history, self._own, self._arrivals = history, own, Arrivals()
        self._home = history.repository.home

    def take_in(self, mirror: Mirror, refs: Mapping[str, Shared], excluded: Set[str]) -> Arrivals:
        """A ref that is missing or was refused withdraws nothing."""
        known = self._history.run_here(_blobs_read)
        wanted = {
            f"{TEAM}/{machine}/{session}": (blob, shared.manifest.person)
            for machine, shared in refs.items()
            for session, blob in shared.blobs.items()
            if session not in excluded
        }
        for conversation in known.keys() - wanted.keys():
            _, machine, session = conversation.split("/")
            if machine in refs or session in excluded:
                self._arrivals.withdrawn += self._history.run_here(self._replace, conversation, None, [])
        repeated = self._repeating_own_requests()
        stale = [key for key, (blob, _) in wanted.items() if known.get(key) != blob or key in repeated]
        contents = mirror.read([wanted[each][0] for each in stale], format.LARGEST_SESSION)
        for conversation, content in zip(stale, contents, strict=True):
            self._take(conversation, *wanted[conversation], content)
        self._purge()
        self._arrivals.refused += [
            f"{plural(each.others, 'file')} in {each.manifest.person}'s {REFS}{machine}: not a session's file"
            for machine, each in refs.items()
            if each.others
        ]
        return self._arrivals

    def _take(self, conversation: str, blob: str, person: str, content: bytes | Unusable | None) -> None:
        _, machine, session = conversation.split("/")
        try:
            if not isinstance(content, bytes):
                raise content or Unusable("it is missing")
            entries = self._wanted(format.read_session(session, content))
        except Unusable as problem:
            self._arrivals.refused.append(f"{person}'s session {session} in {REFS}{machine}: {problem}")
            return
        prepared = intake.prepare(conversation, entries, self._history.scrub)
        had_any = self._history.run_here(self._replace, conversation, blob, prepared)
        if entries:
            self._arrivals.taken[person] += 1
        else:
            self._arrivals.withdrawn += had_any

    def _wanted(self, entries: list[HistoryEntry]) -> list[HistoryEntry]:
        """Without what has expired, and whatever has the id of an entry or an exchange of this machine."""
        ids = {each.id for each in entries}
        own = set[str]().union(*(each.database.run_here(_own_ids, ids) for each in self._own))
        since = self._history.kept_since
        requests = {each.id for each in entries if each.is_request and each.at >= since} - own
        return [
            each
            for each in (entries if requests else ())
            if each.id not in own
            and each.at >= since
            and (each.kind is Kind.TITLE or each.exchange in requests)
        ]

    def _repeating_own_requests(self) -> set[str]:
        """A session can become this machine's own after it was taken in, as when its transcript is copied."""
        found = [row for each in self._own for row in each.database.run_here(_requests)]
        own = {key for key, _, place in found if place != TEAM}
        return {conversation for key, conversation, place in found if place == TEAM and key in own}

    def _replace(self, db: Db, conversation: str, blob: str | None, prepared: intake.Prepared) -> bool:
        """One transaction. Returns whether the conversation had any entry."""
        statement = "DELETE FROM passages WHERE conversation = ? RETURNING kind, text"
        old = run(db, statement, conversation)
        kept = {piece.text for _, pieces in prepared for piece in pieces} | {ERASED}
        if any(kind != Kind.OUTCOME and text not in kept for kind, text in old):
            self._home.private(UNPURGED)
        intake.store(db, conversation, prepared)
        run(db, "DELETE FROM bookmarks WHERE conversation = ?", conversation)
        if blob:
            bookmarks.put(db, conversation, f"{TEAM}:{blob}:{conversation}", "", Bookmark())
        return bool(old)

    def _purge(self) -> None:
        if self._home.has(UNPURGED):
            erasure.drop_deleted_terms(self._history)
            if erasure.empty_the_log(self._history):
                self._home.remove(UNPURGED)


def sessions_taken_in(history: LocalHistory) -> set[str]:
    """With this machine's own that were sent, whether or not the history still has them."""
    return {each.split("/")[2] for each in history.run_here(_blobs_read)}


def _blobs_read(db: Db) -> dict[str, str | None]:
    """For each conversation. A history that was mended has entries with no bookmark."""
    stored = run(db, f"SELECT DISTINCT conversation FROM passages WHERE {OF_THE_TEAM}")
    noted = run(db, f"SELECT conversation, source FROM bookmarks WHERE {OF_THE_TEAM}")
    return {key: None for (key,) in stored} | {key: source.split(":")[1] for key, source in noted}


def _own_ids(db: Db, ids: Collection[str]) -> set[str]:
    query = "SELECT id FROM passages WHERE id IN {} AND place != ?"
    return {key for some in in_batches(ids) for (key,) in run(db, query.format(marks(some)), *some, TEAM)}


def _requests(db: Db) -> Sequence[tuple[str, str, str]]:
    query = (
        "SELECT id, conversation, place FROM passages WHERE kind IN (?, ?) AND id = exchange AND start = 0"
    )
    return run(db, query, str(Kind.PROMPT), str(Kind.PLAN))
