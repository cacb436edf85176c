"""The list of sessions. A gateway's, a plain one and a colleague's are all known from their entries."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headway.context.entries import ERASED, TEAM, HistoryEntry, Kind
from headway.context.events import TITLE_ROWS
from headway.context.task_list import open_tasks
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.scope import Scope
from headway.history.sql import Db, run, storable
from headway.memory.access import Source
from headway.memory.exchanges import (
    RELEVANT,
    Exchange,
    Outcome,
    essentials,
    exchanges,
    notes_of,
    says_something,
)
from headway.replies.words import one_line

TITLE_CHARACTERS = 80
OF_ACTIVITY = (Kind.PROMPT, Kind.PLAN, Kind.STEERING, Kind.AGENT)
NAMED_IN_AN_ERROR = 5


class Session(NamedTuple):
    id: str
    conversation: str
    source: Source
    entries: list[HistoryEntry]  # Those that its exchanges are made of, and its titles.
    exchanges: list[Exchange]  # Each has a request.

    @property
    def requests(self) -> list[HistoryEntry]:
        return [each.request for each in self.exchanges if each.request]

    @property
    def live(self) -> list[Exchange]:
        return [each for each in self.exchanges if each.is_live]

    @property
    def title(self) -> str:
        return as_title(self.title_entry)

    @property
    def title_entry(self) -> HistoryEntry:
        """The title that Claude Code recorded, or else the first request that says something."""
        named = {each.speaker: each for each in self.entries if each.kind is Kind.TITLE}
        asked = [each.request for each in self.live if each.request]
        choices = [
            *(named[each] for each in reversed(TITLE_ROWS) if each in named),
            *(each for each in asked if says_something(each.text)),
            *asked,
        ]
        return next((each for each in choices if each.text != ERASED), self.requests[0])

    @property
    def person(self) -> str:
        return self.requests[0].speaker

    @property
    def place(self) -> str:
        return self.requests[0].place

    @property
    def is_a_colleague_s(self) -> bool:
        return self.place == TEAM

    @property
    def branch(self) -> str | None:
        return next(reversed(self.branches), None)

    @property
    def branches(self) -> list[str]:
        """In the order of their last use."""
        return list(dict.fromkeys(each.branch for each in reversed(self.entries) if each.branch))[::-1]

    @property
    def started(self) -> float:
        return self.requests[0].at

    @property
    def ended(self) -> float:
        return max(each.at for each in self.entries if each.kind is not Kind.TITLE)

    @property
    def open_tasks(self) -> list[str]:
        return open_tasks(entry for each in self.live for entry in each.task_changes)

    @property
    def next_step(self) -> str | None:
        return notes_of(self.live).next_step

    @property
    def was_cut(self) -> bool:
        return bool(self.live) and self.live[-1].outcome is Outcome.INTERRUPTED


def as_title(entry: HistoryEntry) -> str:
    return one_line(entry.text.lstrip("# "), TITLE_CHARACTERS)


def newest_first(sources: Sequence[Source]) -> Iterator[Session]:
    """The sources' filters choose the sessions, and each is then read whole, as far as it may be seen."""
    return filter(
        None, (read(source, conversation, key) for source, conversation, key in _listed(sources, ""))
    )


def find(sources: Sequence[Source], start_of_id: str) -> Session:
    listed = _listed(sources, start_of_id) if start_of_id else []
    listed = [each for each in listed if each[2] == start_of_id] or listed
    keys = list(dict.fromkeys(key for _, _, key in listed))
    if len(keys) > 1:
        raise HeadwayError(
            f"Several sessions begin with {start_of_id}: {', '.join(keys[:NAMED_IN_AN_ERROR])}."
        )
    if not (found := next(filter(None, (read(*each) for each in listed)), None)):
        raise HeadwayError(f"There is no session {one_line(start_of_id, 80)} in this history.")
    return found


def any_begins(sources: Sequence[Source], start_of_id: str) -> bool:
    return bool(start_of_id and _listed(sources, start_of_id))


def read(source: Source, conversation: str, key: str) -> Session | None:
    """None if nobody asked for anything in it."""
    scope = source.scope.unfiltered()._replace(
        conversation=conversation, session=key, kinds={*RELEVANT, Kind.TITLE}
    )
    entries = source.database.run_here(passages.chosen, scope, _with_titles)
    found = exchanges((each for each in entries if each.kind is not Kind.TITLE), source.undos(conversation))
    asked = [each for each in found if each.request]
    return Session(key, conversation, source, entries, asked) if asked else None


def branches_like(sources: Sequence[Source], part: str) -> list[str]:
    every = {name for source in sources for name in source.run(_branches)}
    return sorted(each for each in every if part.casefold() in each.casefold() and each != part)


def _branches(db: Db, scope: Scope) -> list[str]:
    allowed, values = scope.unfiltered()._replace(kinds=OF_ACTIVITY).where()
    return [
        name for (name,) in run(db, f"SELECT DISTINCT branch FROM passages WHERE {allowed}", *values) if name
    ]


def _with_titles(kinds: list[str]) -> list[int]:
    return sorted([*essentials(kinds), *(index for index, kind in enumerate(kinds) if kind == Kind.TITLE)])


def _listed(sources: Sequence[Source], start_of_id: str) -> list[tuple[Source, str, str]]:
    """A later session's transcript can repeat an earlier one's rows. Each is listed where it is at home."""
    found: dict[tuple[int, str], tuple[float, Source, str, str]] = {}
    for number, source in enumerate(sources):
        rows = source.run(_outline, start_of_id)
        for conversation, key, at, _ in sorted(rows, key=lambda row: (row[0] == row[1], row[3])):
            found[number, key] = at, source, conversation, key
    return [each[1:] for each in sorted(found.values(), key=lambda each: -each[0])]


def _outline(db: Db, scope: Scope, start_of_id: str) -> Sequence[tuple[str, str, float, int]]:
    allowed, values = scope._replace(kinds=OF_ACTIVITY).where()
    query = f"""SELECT conversation, session, max(at), count(*) FROM passages
        WHERE {allowed} AND substr(session, 1, ?) = ? GROUP BY conversation, session"""
    return run(db, query, *values, len(start_of_id), storable(start_of_id))
