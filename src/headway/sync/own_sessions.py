"""The sessions that may be shared: plain Claude Code's, the terminal's and the page's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from headway.context.entries import LOCAL, HistoryEntry, Kind
from headway.history import passages
from headway.history.scope import Scope
from headway.history.sql import Db, run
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
    version: str  # It changes with whatever is shared of the session.

    def entries(self) -> list[HistoryEntry]:
        scope = self.source.scope._replace(conversation=self.conversation, session=self.id)
        return self.source.database.run_here(_entries, scope)

    def undos(self) -> list[tuple[float, bool]]:
        """A conversation's log also has the turns of its other sessions."""
        return [each for each in self.source.undos(self.conversation) if each[0] <= self.ended + 1]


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
        rows = sorted(source.run(_outline), key=lambda row: (row[0] == row[1], row[2]))
        for conversation, key, _, started, ended, *changing in rows:
            version = repr((ended, *changing, source.undos(conversation)))
            found[key] = OwnSession(key, source, conversation, started, ended, version)
    return found


def _outline(
    db: Db, scope: Scope
) -> Sequence[tuple[str, str, int, float, float, int, str | None, str | None]]:
    """A title is replaced under the same key, so the titles' own text is a part of the version."""
    allowed, values = scope._replace(kinds=[*KINDS, *ENDING_AN_EXCHANGE]).where()
    asked, title = "CASE WHEN id = exchange THEN at END", "CASE WHEN kind = 'title' THEN text END"
    query = f"""SELECT conversation, session, count(*), min({asked}), max(at), max(key),
        min({title}), max({title}) FROM passages WHERE {allowed}
        GROUP BY conversation, session HAVING min({asked}) IS NOT NULL"""
    return run(db, query, *values)


def _entries(db: Db, scope: Scope) -> list[HistoryEntry]:
    condition = f"start = 0 AND {passages.NO_SUBAGENT_S_CALL}"
    found = passages.select(db, scope._replace(kinds=[*KINDS, *ENDING_AN_EXCHANGE]), condition)
    return [passages.whole(db, [each])[0] if each.entry.kind in KINDS else each.entry for each in found]
