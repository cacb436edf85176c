"""The sessions that may be shared: plain Claude Code's, the terminal's and the page's."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from headway.context.entries import FOR_EVER, LOCAL, HistoryEntry, Kind
from headway.history import passages
from headway.history.scope import Scope
from headway.history.sql import Db, in_batches, marks, run
from headway.memory.access import Source
from headway.memory.local import stores
from headway.memory.local.history import LocalHistory
from headway.project.checkpoints import undone_log
from headway.project.folder import Folder
from headway.sync.format import KINDS

ENDING_AN_EXCHANGE = (Kind.STATUS, Kind.NOTIFICATION, Kind.TOOL_CALL)  # Only their effect is shared.


class OwnSession(NamedTuple):
    id: str
    source: Source
    conversation: str
    started: float
    ended: float
    undos: list[tuple[float, bool]]
    version: str  # It changes with whatever is shared of the session.

    def entries(self) -> list[HistoryEntry]:
        scope = self.source.scope._replace(conversation=self.conversation, session=self.id)
        return self.source.database.run_here(_entries, scope)


class Requests(NamedTuple):
    """One session's, with the times of the first and the last."""

    conversation: str
    session: str
    number: int
    first: float
    last: float


@contextmanager
def sources(history: LocalHistory, folder: Folder) -> Iterator[list[Source]]:
    """The places are named one by one, so that no other is ever shared."""
    undone = undone_log.read(folder)
    with stores.opened(history.repository) as found:
        yield [
            Source(history, Scope([], places=[LOCAL]), undone),
            *(
                Source(store, Scope([], places=[f"{each}:{LOCAL}" for each in agents]), undone)
                for store, agents in found
            ),
        ]


def listed(own: Sequence[Source]) -> dict[str, OwnSession]:
    """A later session's transcript can repeat an earlier one's rows. Each is taken where it is at home."""
    found = {}
    for source in own:
        asked = source.run(_requests)
        states = source.database.run_here(_states, {each.conversation for each in asked})
        starts = defaultdict(list)
        for requests in asked:
            starts[requests.conversation].append(requests.first)
        for conversation, key, count, first, last in sorted(
            asked, key=lambda row: (row[0] == row[1], row[2])
        ):
            until = min((each for each in starts[conversation] if each > last), default=FOR_EVER)
            # A conversation's log also has the turns of its later sessions.
            undos = [each for each in source.undos(conversation) if each[0] < until]
            ended = states[conversation][0] if until == FOR_EVER else last
            version = repr((count, states[conversation], undos))
            found[key] = OwnSession(key, source, conversation, first, ended, undos, version)
    return found


def _requests(db: Db, scope: Scope) -> list[Requests]:
    allowed, values = scope._replace(kinds=[Kind.PROMPT, Kind.PLAN]).where()
    query = f"""SELECT conversation, session, count(*), min(at), max(at) FROM passages
        WHERE {allowed} AND id = exchange GROUP BY conversation, session"""
    return [Requests(*row) for row in run(db, query, *values)]


def _states(db: Db, conversations: Collection[str]) -> dict[str, list[Any]]:
    """For each, the time of its last entry, and then more that changes with it. An index has all but titles.

    A title can be replaced under the same key, so only its text tells.
    """
    query = """SELECT conversation, max(at), max(key), count(*) FROM passages
        WHERE conversation IN {} GROUP BY conversation"""
    states = {
        row[0]: list(row[1:])
        for some in in_batches(conversations)
        for row in run(db, query.format(marks(some)), *some)
    }
    for conversation, title in run(
        db, "SELECT conversation, text FROM passages WHERE kind = 'title' ORDER BY key"
    ):
        states.get(conversation, []).append(title)
    return states


def _entries(db: Db, scope: Scope) -> list[HistoryEntry]:
    condition = f"start = 0 AND {passages.NO_SUBAGENT_S_CALL}"
    found = passages.select(db, scope._replace(kinds=[*KINDS, *ENDING_AN_EXCHANGE]), condition)
    return [passages.whole(db, [each])[0] if each.entry.kind in KINDS else each.entry for each in found]
