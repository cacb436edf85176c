"""Indexing what is new in a session's transcript. These functions block, so a gateway runs them in a thread.

Each batch is committed with its bookmark, and an entry is stored only once. So a run can be killed or
repeated, and two can run at once.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from zlib import crc32

from headway.context import Row
from headway.context.entries import HistoryEntry, Kind
from headway.context.events import OF_A_COMMAND, TITLE_ROWS
from headway.context.injected import without_injected
from headway.context.transcript import READ_BUFFER, rows
from headway.history import bookmarks, intake
from headway.history.bookmarks import Bookmark
from headway.history.intake import LEFT_OUT, Scrub
from headway.history.passages import LONGEST
from headway.history.sql import Database, Db, storable
from headway.redaction import hide
from headway.types import StrPath

if TYPE_CHECKING:
    from headway.context.reader import Reader

BATCH_CHARACTERS = 500_000
BATCH_MESSAGES = 1000
CHECKED_BYTES = 4096
MUCH_BYTES = 1 << 20
# Many of a transcript's rows hold no entry, and a search is far cheaper than a parse.
MAY_HOLD_AN_ENTRY = re.compile(
    f'"(?:user|assistant|queued_command|compact_boundary|{"|".join([*OF_A_COMMAND, *TITLE_ROWS])})"'.encode()
)
SPILLED = re.compile(r"saved to:? .*/tool-results/([\w-]+\.\w+)")
SPILL_NOTICE = 1000
# Adds what the rows cannot tell, or leaves entries out. It also gets the folders that the session ran in.
Adjust = Callable[[list[HistoryEntry], list[str]], list[HistoryEntry]]


def as_read(entries: list[HistoryEntry], _: list[str]) -> list[HistoryEntry]:
    return entries


def index_transcript(
    store: Database, conversation: str, path: StrPath, scrub: Scrub = str, adjust: Adjust = as_read
) -> int:
    """Returns how many entries were new."""
    return sum(in_steps(store, conversation, path, scrub, adjust))


def in_steps(
    store: Database, conversation: str, path: StrPath, scrub: Scrub, adjust: Adjust
) -> Iterator[int]:
    """It takes in the session's subagents and spilled output too."""
    session = Path(path).stem
    for each in _files_of(os.fspath(path)):
        with suppress(FileNotFoundError), open(each, "rb", READ_BUFFER) as file:  # Claude Code cleans up.
            start = store.run_here(bookmarks.get, conversation, source := storable(each))
            for batch, bookmark in _batches(file, start, Path(path), scrub):
                yield store_batch(store, (conversation, source, session), bookmark, batch, scrub, adjust)


def store_batch(
    store: Database,
    of: tuple[str, str, str],
    bookmark: Bookmark,
    batch: list[HistoryEntry],
    scrub: Scrub,
    adjust: Adjust,
) -> int:
    """`of` names the conversation, the source and the session."""
    conversation, source, session = of
    entries = adjust(
        [_in_session(each, session) for each in batch], (bookmark.reader or {}).get("folders", [])
    )
    prepared = intake.prepare(conversation, entries, scrub)

    def commit(db: Db) -> int:
        bookmarks.put(db, conversation, source, session, bookmark)  # First: another run waits for this write.
        return intake.store(db, conversation, prepared, bookmark.revises)

    return store.run_here(commit)


def reader_at(bookmark: Bookmark, scrub: Scrub) -> "Reader":
    from headway.context.reader import Reader  # Most hooks and searches find nothing new.

    return Reader(bookmark.reader, lambda text: hide(scrub(text)))


def read_again(db: Db, conversation: str, path: str) -> None:
    """The next reading begins at the start, and corrects what is stored."""
    for each in _files_of(path):
        bookmarks.put(db, conversation, storable(each), Path(path).stem, Bookmark(revises=True))


def unread_bytes(transcript: str, known: Mapping[str, tuple[str, int]]) -> int:
    with suppress(OSError):
        files = _files_of(transcript)
        return sum(abs(os.path.getsize(each) - known.get(storable(each), ("", 0))[1]) for each in files)
    return 0


def with_spilled_output(entry: HistoryEntry, transcript: StrPath) -> HistoryEntry:
    """Claude Code saves a large output beside the transcript, and keeps only its start in the row.

    Only the file's name is taken from the text, and no link is followed: a tool can write anything.
    """
    if entry.kind is not Kind.TOOL_OUTPUT or not (named := SPILLED.search(entry.text, 0, SPILL_NOTICE)):
        return entry
    transcript = Path(transcript)
    path = transcript.parent.resolve() / transcript.stem / "tool-results" / named[1]
    with suppress(OSError):
        if path.is_file() and path.resolve() == path:
            return entry._replace(text=without_injected(_start_and_end(path)))
    return entry


def _files_of(transcript: str) -> list[str]:
    subagents = os.walk(os.path.join(transcript.removesuffix(".jsonl"), "subagents"))
    return [
        transcript,
        *sorted(
            os.path.join(at, name) for at, _, names in subagents for name in names if name.endswith(".jsonl")
        ),
    ]


def _batches(
    file: BinaryIO, start: Bookmark, transcript: Path, scrub: Scrub
) -> Iterator[tuple[list[HistoryEntry], Bookmark]]:
    if _checksum(file, start.offset) != start.checksum:  # The file was rewritten.
        start = Bookmark()
    if not (unread := os.fstat(file.fileno()).st_size - start.offset):
        return
    reader, offset = reader_at(start, scrub), file.seek(start.offset)
    modified = os.fstat(file.fileno()).st_mtime
    batch: list[HistoryEntry] = []
    characters = 0
    for line in file:
        if not line.endswith(b"\n") and not any(rows([line])):
            break  # Claude Code is still writing it.
        offset += len(line)
        for row in _rows_in(line, unread > MUCH_BYTES) if MAY_HOLD_AN_ENTRY.search(line) else ():
            for entry in reader.read(row, modified):
                batch.append(with_spilled_output(entry, transcript))
                characters += len(batch[-1].text)
        if characters >= BATCH_CHARACTERS or len(batch) >= BATCH_MESSAGES:
            yield batch, Bookmark(offset, _checksum(file, offset), reader.to_json(), start.revises)
            batch, characters = [], 0
    if offset > start.offset:
        yield batch, Bookmark(offset, _checksum(file, offset), reader.to_json(), start.revises)


def _rows_in(line: bytes, is_one_of_many: bool) -> Iterable[Row]:
    """Pydantic's parser is twice as quick, but is slow to import and cannot read a torn line."""
    if is_one_of_many:
        from pydantic_core import from_json

        with suppress(ValueError):
            return [row] if isinstance(row := from_json(line, cache_strings="keys"), dict) else []
    return rows([line])


def _in_session(entry: HistoryEntry, session: str) -> HistoryEntry:
    """A title's row has no id of its own."""
    if entry.kind is Kind.TITLE:
        return entry._replace(id=f"{session}/{entry.id}", session=session)
    return entry if entry.session else entry._replace(session=session)


def _checksum(file: BinaryIO, offset: int) -> int:
    size = min(offset, CHECKED_BYTES)
    return crc32(os.pread(file.fileno(), size, offset - size))


def _start_and_end(path: Path) -> str:
    with path.open("rb") as file:
        if path.stat().st_size <= LONGEST:
            return file.read(LONGEST).decode(errors="replace")
        half = (LONGEST - len(LEFT_OUT)) // 2
        start = file.read(half)
        file.seek(-half, os.SEEK_END)
        return (start + LEFT_OUT.encode() + file.read(half)).decode(errors="replace")
