"""What a plain session remembers: its own entries, and those of the work that it took over."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from headway.context.entries import FOR_EVER, LOCAL, SYSTEM, HistoryEntry, Kind, Span
from headway.context.events import Called, decode
from headway.context.locating import OF_A_GATEWAY
from headway.context.transcript import lines_backwards, rows
from headway.history import bookmarks, passages
from headway.history.scope import Scope
from headway.history.sql import Database, storable
from headway.memory import indexing, plain_sessions, session_record
from headway.memory.exchanges import RELEVANT, essentials
from headway.memory.local import stores
from headway.memory.local.history import LocalHistory
from headway.memory.session_record import SessionRecord
from headway.types import StrPath

Choose = Callable[[list[str]], list[int]]


class Remembered(NamedTuple):
    conversations: list[str]  # Those whose work it took over, and itself.
    entries: list[HistoryEntry]
    pins: list[str]  # Those of a gateway's conversation that it took over.


def of_session(
    folder: StrPath, record: SessionRecord, transcript: str | None = None, choose: Choose = essentials
) -> Remembered:
    """`choose` says which entries of each conversation to read."""
    transcript = transcript or plain_sessions.transcript_of(record)
    with closing(LocalHistory(folder)) as history:
        history.read(record.id, transcript)
        spans, pins = _continued(history, record.id, {record.id}), []
        scopes = [Scope([], [each]) for each in (*spans, (record.id, 0, FOR_EVER))]
        entries = [_chosen(history, each, choose) for each in scopes]
        if Path(transcript).parent.name.startswith(OF_A_GATEWAY):  # Somebody went on with it in a terminal.
            scopes[-1] = Scope([], sessions=[record.id])
        if scopes[-1].sessions or any(":" in key for key, _, _ in spans):
            from headway.store import erasing

            with stores.opened(history.repository) as found:
                for store, _ in found:
                    entries = [
                        _chosen(store, scope, choose) + own
                        for scope, own in zip(scopes, entries, strict=True)
                    ]
                    records = store.run_here(erasing.conversations_in, Scope([key for key, _, _ in spans]))
                    pins += [pin for each in records for pin in each["pins"]]
        unwritten = [
            *_unwritten_rewind(history, record, transcript),
            *history.adjusted(plain_sessions.unwritten_request(record)),
        ]
    once = {(each.id, each.kind): each for some in entries for each in some}  # A fork repeats its rows.
    return Remembered([*(key for key, _, _ in spans), record.id], [*once.values(), *unwritten], pins)


def taken_over_by(folder: StrPath, session: str) -> list[str]:
    """The sessions and conversations whose work it goes on with, the oldest first."""
    with closing(LocalHistory(folder)) as history:
        return [key for key, _, _ in _continued(history, session, {session}, reads=False)]


def take_over(folder: StrPath, session: str, spans: Sequence[Span]) -> None:
    entry = HistoryEntry(
        os.urandom(16).hex(), session, time.time(), SYSTEM, Kind.CONTINUES, json.dumps(spans), place=LOCAL
    )
    with closing(LocalHistory(folder)) as history:
        history.add(session, [entry])


def count_rewinds(folder: StrPath, session: str, transcript: str) -> int:
    with closing(LocalHistory(folder)) as history:
        history.read(session, transcript)
        return len(history.run_here(passages.select, Scope([session], kinds=[Kind.STATUS]), "start = 0"))


def _continued(history: LocalHistory, session: str, seen: set[str], reads: bool = True) -> list[Span]:
    spans: list[Span] = []
    for each in history.run_here(
        passages.select, Scope([session], kinds=[Kind.CONTINUES]), "text LIKE '[[%'"
    ):
        for key, since, until in json.loads(each.entry.text):
            if key not in seen:
                seen.add(key)
                if reads and ":" not in key:
                    history.read(key, plain_sessions.transcript_of(session_record.load(key)))
                spans += [*_continued(history, key, seen, reads), (key, since, until)]
    return spans


def _chosen(database: Database, scope: Scope, choose: Choose) -> list[HistoryEntry]:
    return database.run_here(passages.chosen, scope._replace(kinds=RELEVANT), choose)


def _unwritten_rewind(
    history: LocalHistory, record: SessionRecord, transcript: str
) -> Iterator[HistoryEntry]:
    """A rewind shows in the transcript only with the next row. Until then, only the status line knows."""
    tokens, offset = record.rewind or (0, 0)
    if not (tokens and os.path.isfile(transcript)) or plain_sessions.has_words_after(transcript, offset):
        return
    branches = indexing.reader_at(
        history.run_here(bookmarks.get, record.id, storable(transcript)), str
    ).branches
    for row in rows(lines_backwards(transcript)):
        if isinstance(call := decode(row), Called) and call.tokens == tokens:
            for key, status in branches.go_on_from(row.get("uuid", "")):
                yield HistoryEntry("", record.id, time.time(), SYSTEM, Kind.STATUS, status, exchange=key)
            return
