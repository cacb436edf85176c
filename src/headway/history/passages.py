"""Reading entries back from the history. A long one is stored as several passages."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from headway import redaction
from headway.context.entries import UNSAID, HistoryEntry, Kind
from headway.history.scope import EVERYTHING, Scope
from headway.history.sql import Db, in_batches, marks, run, storable, value

PASSAGE = 2000  # Characters. The last passage of a long entry has between a half and one and a half.
LONGEST = 4_000_000  # Of a longer entry, the start and the end are kept.
ROWS_AT_ONCE = 200
# Their output is a file's content, which says little of what happened.
FILE_TOOLS = frozenset({"Read", "Grep", "Glob", "LS", "Edit", "MultiEdit", "Write", "NotebookEdit"})

FIELDS = (*HistoryEntry._fields, "conversation", "position", "start")
COLUMNS = ", ".join((*FIELDS, "key"))
SAID = "kind NOT IN ({})".format(", ".join(f"'{each}'" for each in sorted(UNSAID)))
NO_SUBAGENT_S_CALL = "(kind != 'tool_call' OR speaker != 'subagent')"  # It may come after the agent's answer.
IN_ORDER, NEWEST_FIRST = "ORDER BY at, position, key", "ORDER BY at DESC, position DESC, key DESC"


class Passage(NamedTuple):
    entry: HistoryEntry  # Of a long one, the text is only this passage.
    conversation: str
    position: int  # Counts up in each conversation.
    start: int  # In characters, from the start of the entry.
    key: int

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Passage":
        return cls(HistoryEntry(*row[:4], Kind(row[4]), *row[5:11]), *row[11:15])  # type: ignore[call-arg]


class Surroundings(NamedTuple):
    before: list[HistoryEntry]
    entries: list[HistoryEntry]  # One row can hold several, such as a tool's output and a person's remark.
    after: list[HistoryEntry]
    conversation: str


def select(db: Db, scope: Scope, condition: str, *values: object, ending: str = IN_ORDER) -> list[Passage]:
    allowed, its_values = scope.where()
    query = f"SELECT {COLUMNS} FROM passages WHERE {allowed} AND {condition} {ending}"
    return list(map(Passage.of, run(db, query, *its_values, *values)))


def in_order(
    db: Db, scope: Scope, limit: int, skip: int = 0, newest_first: bool = False, cut: int = LONGEST
) -> list[HistoryEntry]:
    """One page of what was said, each entry cut to `cut` characters."""
    ending = f"{NEWEST_FIRST if newest_first else IN_ORDER} LIMIT {limit:d} OFFSET {skip:d}"
    return whole(db, select(db, scope, f"start = 0 AND {SAID}", ending=ending), cut)


def count(db: Db, scope: Scope, before: str | None = None) -> int | None:
    """Of all that was said, or of what came before the entry with this id. None if there is no such entry."""
    allowed, values = scope.where()
    if before:
        if not (found := select(db, scope, "id = ? AND start = 0", storable(before))):
            return None
        allowed = f"{allowed} AND (at, position) < (?, ?)"
        values = [*values, found[0].entry.at, found[0].position]
    return int(value(db, f"SELECT count(*) FROM passages WHERE {allowed} AND start = 0 AND {SAID}", *values))


def around(db: Db, key: str, scope: Scope, each_side: int = 2, cut: int = 500) -> Surroundings | None:
    """An entry in full, and its neighbours cut to `cut` characters."""
    if not (found := select(db, scope, f"id = ? AND start = 0 AND {SAID}", storable(key))):
        return None
    first = found[0]

    def side(sign: str, order: str) -> list[HistoryEntry]:
        near = f"conversation = ? AND id != ? AND start = 0 AND {SAID} AND (at, position) {sign} (?, ?)"
        values = (first.conversation, first.entry.id, first.entry.at, first.position)
        return whole(db, select(db, scope, near, *values, ending=f"{order} LIMIT {each_side:d}"), cut)

    own = whole(db, [each for each in found if each.conversation == first.conversation])
    return Surroundings(side("<", NEWEST_FIRST)[::-1], own, side(">", IN_ORDER), first.conversation)


def chosen(db: Db, scope: Scope, choose: Callable[[list[str]], list[int]]) -> list[HistoryEntry]:
    """`choose` gets the kinds of the scope's entries, in order, and says which to read."""
    allowed, values = scope.where()
    query = (
        f"SELECT key, kind FROM passages WHERE {allowed} AND start = 0 AND {NO_SUBAGENT_S_CALL} {IN_ORDER}"
    )
    outline = run(db, query, *values)
    return with_keys(db, [outline[index][0] for index in choose([kind for _, kind in outline])])


def with_keys(db: Db, keys: list[int]) -> list[HistoryEntry]:
    """`keys` are those of their first passages, in order."""
    return whole(db, by_key(db, keys))


def by_key(db: Db, keys: list[int], ending: str = IN_ORDER) -> list[Passage]:
    """No scope applies, so the keys must come from a query that had one."""
    return [
        each
        for some in in_batches(keys)
        for each in select(db, EVERYTHING, f"key IN {marks(some)}", *some, ending=ending)
    ]


def whole(db: Db, openings: list[Passage], cut: int = LONGEST) -> list[HistoryEntry]:
    entries = []
    for entry, conversation, *_ in openings:
        text = entry.text
        if PASSAGE // 2 <= len(text) < cut:
            query = """SELECT text FROM passages WHERE id = ? AND conversation = ? AND kind = ?
                AND start BETWEEN 1 AND ? ORDER BY start"""
            text += "".join(
                piece for (piece,) in run(db, query, entry.id, conversation, str(entry.kind), cut)
            )
        entries.append(shown(entry._replace(text=text[:cut])))
    return entries


def shown(entry: HistoryEntry) -> HistoryEntry:
    """An upgrade cleans the only copy of no more than unmistakable secrets, so the rest are hidden here."""
    return entry if entry.kind is Kind.EDIT else entry._replace(text=redaction.hide(entry.text))


def every_entry(run_here: Callable[..., Any], scope: Scope) -> Iterator[list[Passage]]:
    """Each as its passages. It reads a few at a time, so that no transaction lasts long."""

    def read_all() -> Iterator[Passage]:
        last = 0
        while some := run_here(select, scope, "key > ?", last, ending=f"ORDER BY key LIMIT {ROWS_AT_ONCE}"):
            yield from some
            last = some[-1].key

    return (list(group) for _, group in groupby(read_all(), lambda each: (each.conversation, each.entry[:5])))


def joined(rows: Sequence[Passage]) -> HistoryEntry:
    """The entry that these are the passages of, exactly as it is stored."""
    return rows[0].entry._replace(text="".join(each.entry.text for each in rows))


def exchange_at(db: Db, conversation: str, at: float) -> str | None:
    query = (
        f"SELECT exchange FROM passages WHERE conversation = ? AND at <= ? AND {SAID} {NEWEST_FIRST} LIMIT 1"
    )
    found: str | None = value(db, query, conversation, at)
    return found


def is_of_a_file(kind: str, speaker: str) -> bool:
    return kind == Kind.TOOL_CALL or (kind == Kind.TOOL_OUTPUT and speaker in FILE_TOOLS)
