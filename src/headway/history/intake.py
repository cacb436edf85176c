"""The one way into the history. It hides secrets, and stores entries as passages with their search terms."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import chain
from typing import NamedTuple

from headway import redaction
from headway.context.edits import edits_in
from headway.context.entries import ERASED, PEOPLES_WORDS, UNSAID, USER, HistoryEntry, Kind
from headway.context.fingerprints import length_of
from headway.history import terms
from headway.history.passages import FIELDS, LONGEST, PASSAGE, Passage, exchange_at, is_of_a_file, joined
from headway.history.scope import tag
from headway.history.sql import Db, in_batches, marks, run, storable, value

Scrub = Callable[[str], str]  # Hides the secrets that are known by their value.

PASSAGE_OF_A_FILE = 8000  # Files are most of a history. In longer passages, fewer terms are stored again.
LEFT_OUT = "\n[… the middle was left out …]\n"
ROWS_AT_ONCE = 200
# Where a passage may end, the best first.
BREAKS = [re.compile(f".*{each}", re.DOTALL) for each in (r"\n", r"\s", r"[^\w.-]")]
LINE_NUMBER = re.compile(r"\n *\d+[→\t]")
IN_A_FILE, OF_AN_EDIT = "·", "¶"  # No text gives a term with one of these signs.
SHORTEST_INDEXED_LINE = 8
ONE_ENTRY = "id = ? AND conversation = ? AND kind = ?"


class Piece(NamedTuple):
    start: int
    text: str
    terms: str


Key = tuple[str, Kind]  # It names one entry of a conversation.
Prepared = list[tuple[HistoryEntry, list[Piece]]]


def add(db: Db, conversation: str, entries: Iterable[HistoryEntry], scrub: Scrub = str) -> int:
    """Returns how many were new."""
    return store(db, conversation, prepare(conversation, entries, scrub))


def prepare(conversation: str, entries: Iterable[HistoryEntry], scrub: Scrub = str) -> Prepared:
    """The slow half of `add`, which needs no database."""
    prepared = []
    for entry in entries:
        text = entry.text if entry.kind is Kind.EDIT else _shortened(redaction.hide(scrub(entry.text)))
        prepared.append((_with_storable_names(entry), pieces_of(entry, conversation, storable(text))))
    return prepared


def as_stored(rows: list[Passage], entry: HistoryEntry | None = None) -> tuple[HistoryEntry, list[Piece]]:
    """An entry from another history, prepared for this one. Its text is not searched for secrets again."""
    entry = entry or joined(rows)
    return entry._replace(text=""), pieces_of(entry, rows[0].conversation, entry.text)


def store(db: Db, conversation: str, prepared: Prepared, revises: bool = False) -> int:
    """An entry is stored once, and one that was erased only as a mark. Only a title is ever replaced.

    With `revises`, the entries come from a better reading of rows that may be stored already.
    """
    given = {(entry.id, entry.kind): (entry, pieces) for entry, pieces in prepared}
    if not given:
        return 0
    conversation, erased, stored = storable(conversation), set[str](), set[tuple[str, Kind]]()
    for ids in in_batches({key for key, _ in given}):
        erased.update(key for (key,) in run(db, f"SELECT id FROM erased WHERE id IN {marks(ids)}", *ids))
        query = f"SELECT id, kind, conversation FROM passages WHERE id IN {marks(ids)} AND start = 0"
        stored |= {(row[0], Kind(row[1])) for row in run(db, query, *ids) if row[2] == conversation}
    for key, kind in _outdated(stored, given.keys(), revises):
        run(db, f"DELETE FROM passages WHERE {ONE_ENTRY}", key, conversation, str(kind))
        stored.remove((key, kind))
    position = value(db, "SELECT max(position) FROM passages WHERE conversation = ?", conversation) or 0
    rows, request = [], None
    for (key, kind), (entry, pieces) in given.items():
        if entry.is_request:
            entry = request = entry._replace(exchange=key)
        if (key, kind) in stored:
            if revises:
                _correct(db, conversation, entry)
            continue
        if entry.exchange is None:
            latest = request.id if request and request.at <= entry.at else None
            entry = entry._replace(exchange=latest or exchange_at(db, conversation, entry.at))
        for piece in pieces_of(entry, conversation, ERASED) if key in erased else pieces:
            position += kind not in UNSAID  # So that neighbours are what was said one after another.
            rows.append(row_of(entry, conversation, position, piece))
    insert(db, rows)
    return len(given.keys() - stored)


def _outdated(stored: Set[Key], given: Set[Key], revises: bool) -> list[Key]:
    """A better reading has other lines for an edit, and may take a row for another kind of message."""
    said = {key for key, kind in given if kind not in UNSAID}
    return [
        (key, kind)
        for key, kind in stored
        if ((key, kind) in given and (kind is Kind.TITLE or (revises and kind is Kind.EDIT)))
        or (revises and (key, kind) not in given and key in said and kind not in UNSAID)
    ]


def _correct(db: Db, conversation: str, entry: HistoryEntry) -> None:
    """The stored text stays: the row may have lost a large output since, or show a secret that was hidden."""
    same = (entry.id, conversation, str(entry.kind))
    statement = "UPDATE passages SET exchange = coalesce(?, exchange), branch = coalesce(?, branch)"
    run(db, f"{statement} WHERE {ONE_ENTRY}", entry.exchange, entry.branch, *same)
    if entry.place:  # Its place is among a passage's terms, and those are only ever stored anew.
        unplaced = f"DELETE FROM passages WHERE {ONE_ENTRY} AND place = '' RETURNING position, start, text"
        rows = sorted(run(db, unplaced, *same), key=lambda row: row[1])
        pieces = [(at, Piece(start, text, terms_of(entry, conversation, text))) for at, start, text in rows]
        insert(db, [row_of(entry, conversation, at, piece) for at, piece in pieces])


def pieces_of(entry: HistoryEntry, conversation: str, text: str) -> list[Piece]:
    if entry.kind in UNSAID:
        size = LONGEST
    else:
        size = PASSAGE_OF_A_FILE if is_of_a_file(entry.kind, entry.speaker) else PASSAGE
    return [Piece(start, each, terms_of(entry, conversation, each)) for start, each in _split(text, size)]


def row_of(entry: HistoryEntry, conversation: str, position: int, piece: Piece) -> list[object]:
    """In the order of FIELDS, and then its size and its terms."""
    fields = [*entry[:4], str(entry.kind), piece.text, *entry[6:]]
    return [*fields, conversation, position, piece.start, len(piece.text), piece.terms]


def terms_of(entry: HistoryEntry, conversation: str, text: str) -> str:
    """Files and tools' arguments are most of a history. Their terms are kept apart, and crowd nothing out."""
    tags = f"{tag(conversation)} {tag(entry.place)}"
    if entry.kind is Kind.EDIT:
        lines = chain.from_iterable((*edit.added, *edit.removed) for edit in edits_in(text))
        indexed = {each for line in lines for each in line if length_of(each) >= SHORTEST_INDEXED_LINE}
        return " ".join([tags, *map(term_of_a_line, indexed)])
    if text == ERASED or entry.kind in UNSAID:
        return ""
    text = LINE_NUMBER.sub("\n", text) if entry.speaker == "Read" else text
    is_named = entry.kind in PEOPLES_WORDS and entry.speaker != USER
    found = terms.of_text(f"{entry.speaker} {text}" if is_named else text)
    return f" {IN_A_FILE if is_of_a_file(entry.kind, entry.speaker) else ''}".join([tags, *found])


def term_of_a_line(fingerprint: int) -> str:
    return f"{OF_AN_EDIT}{fingerprint:010x}"


def insert(db: Db, rows: list[list[object]]) -> None:
    """One statement for many rows, because FTS5 writes a segment for each statement."""
    for some in in_batches(rows, ROWS_AT_ONCE):
        values = ", ".join([marks(some[0])] * len(some))
        statement = (
            f"INSERT INTO passages ({', '.join(FIELDS)}, size, terms) VALUES {values} ON CONFLICT DO NOTHING"
        )
        run(db, statement, *chain(*some))


def _with_storable_names(entry: HistoryEntry) -> HistoryEntry:
    entry = entry._replace(text="")
    if storable(names := "".join([each for each in entry if type(each) is str])) == names:
        return entry
    return HistoryEntry._make(storable(each) if type(each) is str else each for each in entry)


def _split(text: str, size: int) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(text):
        end = len(text)
        if end - start > size * 1.5:
            breaks = (pattern.match(text, start + size // 2, start + size) for pattern in BREAKS)
            end = next((found.end() for found in breaks if found), start + size)
        yield start, text[start:end]
        start = end


def _shortened(text: str) -> str:
    half = (LONGEST - len(LEFT_OUT)) // 2
    return text if len(text) <= LONGEST else text[:half] + LEFT_OUT + text[-half:]
