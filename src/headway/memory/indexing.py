"""Indexing what is new in a session's transcript. These functions block, so a gateway runs them in a thread.

Each batch is committed with its bookmark, and an entry is stored only once. So a run can be killed or
repeated, and two can run at once.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from headway.context.entries import HistoryEntry, Kind
from headway.context.reader import OF_A_COMMAND, Reader, without_injected
from headway.context.transcript import READ_BUFFER, rows
from headway.store import bookmarks, history
from headway.store.bookmarks import Bookmark
from headway.store.history import LEFT_OUT, LONGEST, Scrub
from headway.store.sql import Database, Db
from headway.types import StrPath

BATCH_CHARACTERS = 500_000
BATCH_MESSAGES = 1000
MIRRORED_ROWS = 200
CHECKED_BYTES = 4096
# Many of a transcript's rows hold no entry, and a search is far cheaper than a parse.
MAY_HOLD_AN_ENTRY = re.compile(
    f'"(?:user|assistant|queued_command|compact_boundary|{"|".join(OF_A_COMMAND)})"'.encode()
)
SPILLED = re.compile(r"saved to:? .*/tool-results/([\w-]+\.\w+)")
SPILL_NOTICE = 1000


def index_transcript(
    store: Database, conversation: str, path: StrPath, scrub: Scrub, place: str | None = None
) -> int:
    """Returns how many entries were new. `place` is theirs, where the rows cannot tell it."""
    return sum(in_steps(store, conversation, path, scrub, place))


def in_steps(
    store: Database, conversation: str, path: StrPath, scrub: Scrub, place: str | None = None
) -> Iterator[int]:
    """It takes in the session's subagents and spilled output too."""
    for each in _files_of(os.fspath(path)):
        with suppress(FileNotFoundError), open(each, "rb", READ_BUFFER) as file:  # Claude Code cleans up.
            source = history.storable(each)
            start = store.run_here(bookmarks.get, conversation, source)
            for batch, bookmark in _batches(file, start, Path(path)):
                placed = _placed(batch, Path(path).stem, place)
                yield store.run_here(_commit, conversation, source, Path(path).stem, placed, bookmark, scrub)


def unread_bytes(transcript: str, known: Mapping[str, tuple[str, int]]) -> int:
    with suppress(OSError):
        files = _files_of(transcript)
        return sum(
            abs(os.path.getsize(each) - known.get(history.storable(each), ("", 0))[1]) for each in files
        )
    return 0


def index_mirrored(
    store: Database, conversation: str, session: str, scrub: Scrub, place: str | None = None
) -> int:
    """The same for a session that workers mirrored in the store. Spilled output is not mirrored."""
    source, added = f"mirrored:{session}", 0
    bookmark = store.run_here(bookmarks.get, conversation, source)
    reader = Reader(bookmark.reader)
    while mirrored := store.run_here(bookmarks.mirrored_after, session, bookmark.offset, MIRRORED_ROWS):
        batch = _placed(
            [entry for row in mirrored for entry in reader.read(row, time.time())], session, place
        )
        bookmark = Bookmark(bookmark.offset + len(mirrored), reader=reader.to_json())
        added += store.run_here(_commit, conversation, source, session, batch, bookmark, scrub)
    return added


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
    file: BinaryIO, start: Bookmark, transcript: Path
) -> Iterator[tuple[list[HistoryEntry], Bookmark]]:
    if _checksum(file, start.offset) != start.checksum:  # The file was rewritten.
        start = Bookmark()
    reader, offset = Reader(start.reader), file.seek(start.offset)
    modified = os.fstat(file.fileno()).st_mtime
    batch: list[HistoryEntry] = []
    characters = 0
    for line in file:
        if not line.endswith(b"\n") and not any(rows([line])):
            break  # Claude Code is still writing it.
        offset += len(line)
        for row in rows([line]) if MAY_HOLD_AN_ENTRY.search(line) else ():
            for entry in reader.read(row, modified):
                batch.append(with_spilled_output(entry, transcript))
                characters += len(batch[-1].text)
        if characters >= BATCH_CHARACTERS or len(batch) >= BATCH_MESSAGES:
            yield batch, Bookmark(offset, _checksum(file, offset), reader.to_json(), start.replaces)
            batch, characters = [], 0
    if offset > start.offset:
        yield batch, Bookmark(offset, _checksum(file, offset), reader.to_json(), start.replaces)


def _placed(batch: list[HistoryEntry], session: str, place: str | None) -> list[HistoryEntry]:
    return [
        each
        if each.session and not place
        else each._replace(session=each.session or session, place=place or each.place)
        for each in batch
    ]


def _commit(
    db: Db,
    conversation: str,
    source: str,
    session: str,
    batch: list[HistoryEntry],
    bookmark: Bookmark,
    scrub: Scrub,
) -> int:
    bookmarks.put(db, conversation, source, session, bookmark)  # First: another run waits for this write.
    if bookmark.replaces:
        history.remove(db, conversation, [each.id for each in batch if each.kind is not Kind.EDIT])
    return history.add(db, conversation, batch, scrub)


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
