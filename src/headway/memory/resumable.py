"""The earlier work that a plain session can pick up. It reaches no further than that session's recall."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from headway.context.entries import ERASED, HistoryEntry, Kind
from headway.context.locating import find_transcript
from headway.memory import access, digest, plain_sessions, session_files
from headway.memory.access import Source
from headway.memory.exchanges import RELEVANT, essentials, exchanges
from headway.store import erasing, history
from headway.store.history import NEWEST_FIRST, Scope

LISTED = 9
REQUESTS = (Kind.PROMPT, Kind.PLAN)
REQUESTS_LOOKED_AT = 5000


class EarlierWork(NamedTuple):
    id: str  # Of a plain session, or of a gateway's conversation.
    request: str  # The first that still holds.
    last_request: str
    branch: str | None
    entries: list[HistoryEntry]
    pins: list[str]  # A conversation's own.

    @property
    def at(self) -> float:
        return self.entries[-1].at


def recent(folder: Path, session: str, only: str | None = None) -> list[EarlierWork]:
    """The newest first. A plain session that is still running is its own terminal's to go on with."""
    left_out = {session, *plain_sessions.running_ids()}
    with access.view(access.in_plain_session(folder, session), access.INDEXING_SECONDS) as seen:
        found = [work for each in seen.sources for work in islice(_of(each, left_out, only), LISTED)]
    return sorted(found, key=lambda each: -each.at)[:LISTED]


def pick_up(session: str, work: EarlierWork) -> None:
    """The agent gets the brief with its next prompt, and after every compaction."""
    if transcript := find_transcript(work.id):
        digest.take_over(session, work.id, transcript)
    else:
        digest.inherit(session, digest.Digest([work.id], work.entries, [], [], work.pins))
    session_files.save(session, session_files.PICKED_UP, True)


def _of(source: Source, left_out: set[str], only: str | None) -> Iterator[EarlierWork]:
    ending = f"{NEWEST_FIRST} LIMIT {REQUESTS_LOOKED_AT}"
    asked = source.database.run_here(
        history.passages, source.scope._replace(kinds=REQUESTS), "start = 0", ending=ending
    )
    for key in dict.fromkeys(each.conversation for each in asked):
        is_wanted = key not in left_out and only in (None, key)
        if is_wanted and _is_within_walls(source, key) and (work := _read(source, key)):
            yield work


def _read(source: Source, key: str) -> EarlierWork | None:
    run = source.database.run_here
    record = next(iter(run(erasing.conversations_in, Scope([key]))), {})
    since = record.get("reset_at", 0) if record.get("memory_from") is None else record["memory_from"]
    forked_from = [tuple(each) for each in record.get("inherits", []) if _is_within_walls(source, each[0])]
    entries = run(history.chosen, Scope([key], since, forked_from, kinds=RELEVANT), essentials)
    asked = [each.request for each in exchanges(entries) if each.is_live and each.request]
    if not (requests := [each for each in asked if each.text != ERASED]):
        return None
    branch = next((each.branch for each in reversed(entries) if each.branch), None)
    return EarlierWork(key, requests[0].text, requests[-1].text, branch, entries, record.get("pins", []))


def _is_within_walls(source: Source, key: str) -> bool:
    """Wholly. A DM's session that somebody went on with in a terminal is not."""
    everything = Scope([key], kinds=REQUESTS)
    asked = source.database.run_here(history.passages, everything, "start = 0")
    return all(each.entry.place in source.scope.places for each in asked)
