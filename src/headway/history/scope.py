"""Which entries a query may see, and the filters that narrow that."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2s
from typing import NamedTuple

from headway.context.entries import PEOPLES_WORDS, TEAM, Kind, Span
from headway.history.sql import marks, storable

TAG = "§"  # No text gives a term with this sign.
Clause = tuple[str, Collection[object]]  # SQL, and the values of its marks.


class Scope(NamedTuple):
    """By default, everything."""

    # Unless `conversations` is None, an entry must be within one of these five.
    conversations: Collection[str] | None = None
    spans: Sequence[Span] = ()
    sessions: Collection[str] = ()
    places: Collection[str] = ()
    agents: Collection[str] = ()
    # It must also pass each of these.
    since: float = 0
    until: float | None = None
    kinds: Collection[Kind] | None = None
    conversation: str | None = None
    session: str | None = None
    speaker: str | None = None  # A part of the name, or the whole id.
    # And so must its exchange.
    person: str | None = None  # Who spoke in it, given like `speaker`.
    branch: str | None = None
    paths: Collection[str] | None = None  # It changed one of these files, or a file in one of these folders.

    def where(self) -> tuple[str, list[object]]:
        return _joined(" AND ", [*self._reach(), *self._filters()] or [("1 = 1", [])])

    def unfiltered(self) -> "Scope":
        """All that may be seen."""
        return Scope(self.conversations, self.spans, self.sessions, self.places, self.agents)

    def tags(self) -> list[str]:
        """Each of its passages has one of these terms. Empty if there are no such terms."""
        if self.conversations is None or self.agents or self.sessions:
            return []
        return list(map(tag, {*self.conversations, *(each[0] for each in self.spans), *self.places}))

    def _reach(self) -> Iterator[Clause]:
        if self.conversations is not None:
            # A colleague chooses a session's id, so that alone gives no reach.
            own_sessions = _joined(" AND ", [_among("session", self.sessions), ("place != ?", [TEAM])])
            any_of: list[Clause] = [
                _among("conversation", self.conversations),
                *([own_sessions] if self.sessions else []),
                *([_among("place", self.places)] if self.places else []),
                *(("(conversation = ? AND at >= ? AND at < ?)", each) for each in self.spans),
                *(("substr(conversation, 1, ?) = ?", (len(each) + 1, f"{each}:")) for each in self.agents),
            ]
            yield _joined(" OR ", any_of)

    def _filters(self) -> Iterator[Clause]:
        if self.since:
            yield "at >= ?", [self.since]
        if self.until is not None:
            yield "at < ?", [self.until]
        if self.kinds is not None:
            yield _among("kind", self.kinds)
        if self.conversation is not None:
            yield _among("conversation", [self.conversation])
        if self.session is not None:
            yield _among("session", [self.session])
        if self.speaker:
            yield _spoken_by(self.speaker)
        if self.person:
            yield _exchange_has(_among("kind", PEOPLES_WORDS), _spoken_by(self.person))
        if self.branch:
            kinds = {*PEOPLES_WORDS, Kind.AGENT, Kind.EDIT}
            yield _exchange_has(_among("kind", kinds), _among("branch", [self.branch]))
        if self.paths is not None:
            yield _exchange_has(_among("kind", [Kind.EDIT]), changes_any_of(self.paths))


EVERYTHING = Scope()


def changes_any_of(paths: Collection[str]) -> Clause:
    """For EDIT entries, which have each file's path on a line of its own."""
    patterns = ["%" if path == "." else f"%\n{_literal(path)}{end}%" for path in paths for end in ("\n", "/")]
    return _joined(" OR ", [("'\n' || text LIKE ? ESCAPE '!'", [each]) for each in patterns or [""]])


@lru_cache(maxsize=1000)
def tag(name: str) -> str:
    """A term that all the passages of one conversation, or of one place, have."""
    return TAG + blake2s(storable(name).encode(), digest_size=4).hexdigest()


def _exchange_has(*conditions: Clause) -> Clause:
    text, values = _joined(" AND ", list(conditions))
    return f"exchange IN (SELECT exchange FROM passages WHERE {text})", values


def _spoken_by(name: str) -> Clause:
    values = [f"%{_literal(name)}%", storable(name)]
    return "(lower(speaker) LIKE lower(?) ESCAPE '!' OR speaker_id = ?)", values


def _literal(text: str) -> str:
    return re.sub(r"[%_!]", r"!\g<0>", storable(text))


def _among(column: str, values: Collection[str]) -> Clause:
    return f"{column} IN {marks(values)}", [storable(str(each)) for each in values]


def _joined(word: str, parts: list[Clause]) -> tuple[str, list[object]]:
    return f"({word.join(text for text, _ in parts)})", [each for _, values in parts for each in values]
