"""Plain sessions' titles, for a list that is drawn again every few seconds.

Choosing a title means reading its whole session. So the choice is remembered, but only as an entry's id: the
text is looked up each time, and what a person has forgotten is in no cache.
"""

from contextlib import suppress

from headway.context.entries import ERASED, Kind
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.scope import Scope
from headway.memory import sessions
from headway.memory.access import Source
from headway.memory.local.forgotten import forgotten_ids
from headway.memory.local.history import LocalHistory
from headway.memory.session_record import SessionRecord

# By folder and session: the transcript's size when the title was chosen, and its entry's id and kind.
_chosen: dict[tuple[str, str], tuple[int, str, Kind]] = {}


class Titles:
    """For one list. It opens each folder's history once."""

    def __init__(self) -> None:
        self._histories: dict[str, LocalHistory] = {}
        self._forgotten = forgotten_ids()

    def close(self) -> None:
        for history in self._histories.values():
            history.close()

    def of(self, record: SessionRecord, transcript: str, size: int) -> str | None:
        with suppress(HeadwayError):
            if record.root not in self._histories:
                self._histories[record.root] = LocalHistory(record.root)
            history, name = self._histories[record.root], (record.root, record.id)
            if (known := _chosen.get(name)) and known[0] == size and known[1] not in self._forgotten:
                scope = Scope(conversation=record.id, kinds=[known[2]])
                for found in history.run_here(passages.select, scope, "id = ? AND start = 0", known[1]):
                    if found.entry.text != ERASED:
                        return sessions.as_title(passages.shown(found.entry))
            history.read(record.id, transcript)
            if session := sessions.read(Source(history), record.id, record.id):
                _chosen[name] = size, session.title_entry.id, session.title_entry.kind
                return session.title
        return None
