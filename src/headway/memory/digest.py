"""What a plain session's brief needs from its transcript. It is kept, so each hook reads only new bytes."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple

from headway.context.activity import Activity
from headway.context.entries import ERASED, SYSTEM, USER, HistoryEntry, Kind
from headway.context.events import Called, decode
from headway.context.locating import find_transcript
from headway.context.reader import PLAN_OPENING, Reader
from headway.context.transcript import lines_backwards, rows
from headway.memory import session_files as files
from headway.memory.brief_words import shortened, where_to_read
from headway.memory.exchanges import RELEVANT, essentials
from headway.memory.forgotten import forgotten_ids
from headway.types import Json

TAIL_BYTES = 1 << 20
LATEST_ENTRIES = 300
ANSWER_BYTES = 6000
PLANNED_IN = re.compile(r"read the full transcript at: .*?([\w-]+)\.jsonl")


class Digest(NamedTuple):
    sessions: list[str]  # Those whose work it took over, and itself.
    messages: list[HistoryEntry]
    tasks: list[str]
    files: list[str]
    pins: Sequence[str] = ()  # Those of a conversation that it took over.


def digest_of(session: str, transcript: str) -> Digest:
    stored = _refreshed(session, transcript)
    if (planner := stored.get("plannedIn")) not in (None, session) and not files.load(
        session, files.INHERITED
    ):
        take_over(session, planner, find_transcript(planner) or "")
    earlier = files.load(session, files.INHERITED) or {"sessions": [], "messages": [], "files": []}
    entries = _without(forgotten_ids(), entries_in([*earlier["messages"], *stored["messages"]]))
    activity = Activity(**stored["activity"])
    return Digest(
        [*earlier["sessions"], session],
        [*entries, *_unwritten_rewind(session, transcript, stored), *_unwritten_request(session, stored)],
        # A session is given another's tasks only once, because it could never tick them off.
        activity.open_tasks if stored["messages"] else earlier.get("tasks", []),
        [*earlier["files"], *activity.files],
        earlier.get("pins", []),
    )


def outline_of(session: str, transcript: str) -> tuple[list[HistoryEntry], bool]:
    """The first exchange and the latest entries, and whether any were left out between them.

    A new session waits for this, so it reads only the digest and the end of the transcript.
    """
    stored = _refreshed(session, transcript, in_haste=True)
    every = entries_in(
        [*(files.load(session, files.INHERITED) or {}).get("messages", []), *stored["messages"]]
    )
    left_out = every[2:-LATEST_ENTRIES]
    kept = [*every[:2], *(each for each in left_out if each.kind is Kind.FATE), *every[2:][-LATEST_ENTRIES:]]
    return [*_without(forgotten_ids(), kept), *_unwritten_request(session, stored)], bool(left_out)


def first_request(session: str) -> str | None:
    """As far as the hooks have read, with no look at the transcript."""
    said = entries_in((files.load(session, files.DIGEST) or {}).get("messages", []))
    gone = {each.exchange for each in said if each.kind is Kind.FATE}
    requests = (each.text for each in said if each.is_request and each.id not in gone and each.text != ERASED)
    return next(requests, files.load(session, files.REQUEST))


def open_tasks(session: str) -> list[str]:
    """As far as the hooks have read."""
    return Activity(**(files.load(session, files.DIGEST) or {}).get("activity", {})).open_tasks


def take_over(session: str, earlier: str, transcript: str) -> None:
    inherit(session, digest_of(earlier, transcript))


def inherit(session: str, work: Digest) -> None:
    """It adds to what the session took over before. Two sessions can have a part of their past in common."""
    had = Digest(**files.load(session, files.INHERITED) or Digest([], [], [], [])._asdict())
    entries = {
        (each.id or each.at, each.kind, each.exchange): _cut(each)
        for each in (*entries_in(had.messages), *work.messages)
        if each.session != session
    }
    merged = Digest(
        [each for each in dict.fromkeys([*had.sessions, *work.sessions]) if each != session],
        list(entries.values()),
        work.tasks,
        list(dict.fromkeys([*had.files, *work.files])),
        list(dict.fromkeys([*had.pins, *work.pins])),
    )
    files.save(session, files.INHERITED, merged._asdict())


def entries_in(stored: list[Any]) -> list[HistoryEntry]:
    return [HistoryEntry(*each)._replace(kind=Kind(each[4])) for each in stored]


def _refreshed(session: str, transcript: str, in_haste: bool = False) -> Json:
    """`in_haste`, it reads no more than the end of what is new, and remembers nothing."""
    empty: Json = {"offset": 0, "reader": {}, "messages": [], "activity": {}, "lastPrompt": 0}
    stored = files.load(session, files.DIGEST) or empty
    if not os.path.isfile(transcript):
        return stored
    # An earlier release's has no reader, and knew nothing of rewinds. A shorter file was rewritten.
    if "reader" not in stored or (size := os.path.getsize(transcript)) < stored["offset"]:
        stored, size = empty, os.path.getsize(transcript)
    if size == stored["offset"]:
        return stored
    with open(transcript, "rb") as file:
        file.seek(max(stored["offset"], size - TAIL_BYTES) if in_haste else stored["offset"])
        stored = _read_on(file, stored)
    if not in_haste:
        files.save(session, files.DIGEST, stored)
    return stored


def _read_on(file: BinaryIO, stored: Json) -> Json:
    reader, activity, forgotten = Reader(stored["reader"]), Activity(**stored["activity"]), forgotten_ids()
    # By id, because a resumed session can write earlier rows again.
    entries = {(each.id, each.kind): each for each in entries_in(stored["messages"])}
    facts: Json = {"tasksBefore": {}} | stored
    first_changed: dict[str, str | None] = dict(stored.get("firstChanged", []))  # A file's, by which request.
    offset = file.tell()
    for line in file:
        if not (whole := list(rows([line]))) and not line.endswith(b"\n"):
            break  # Claude Code is still writing it.
        offset += len(line)
        for row in whole:
            found = _without(forgotten, reader.read(row))
            if abandoned := [each.exchange for each in found if each.kind is Kind.FATE]:
                activity.tasks = dict(facts["tasksBefore"].get(abandoned[-1], activity.tasks))
                activity.files = [each for each in activity.files if first_changed.get(each) not in abandoned]
                first_changed = {path: key for path, key in first_changed.items() if key not in abandoned}
            if not any(each.text == ERASED for each in found):
                activity.see(row)
            for path in activity.files[-1:]:
                first_changed.setdefault(path, next(reversed(facts["tasksBefore"]), None))
            for entry in (each for each in found if each.kind in RELEVANT):
                entries.setdefault((entry.id, entry.kind), _cut(entry))
                if entry.is_request or entry.kind is Kind.STEERING:
                    facts["lastPrompt"] = offset
                if entry.is_request:
                    facts["tasksBefore"][entry.id] = dict(activity.tasks)
                if entry.kind is Kind.PLAN and PLAN_OPENING.encode() in line:
                    facts["plannedIn"] = next(iter(PLANNED_IN.findall(line.decode(errors="replace"))), None)
    every = list(entries.values())
    kept = [every[index] for index in essentials([each.kind for each in every])]
    return facts | {
        "offset": offset,
        "reader": reader.to_json(),
        "messages": kept,
        "activity": activity.to_json(),
        "firstChanged": [(path, first_changed.get(path)) for path in activity.files],
    }


def _cut(entry: HistoryEntry) -> HistoryEntry:
    if entry.kind is Kind.AGENT:
        return entry._replace(text=shortened(entry.text, ANSWER_BYTES, where_to_read(entry)))
    return entry._replace(text="-") if entry.kind in (Kind.TOOL_CALL, Kind.NOTIFICATION) else entry


def _unwritten_request(session: str, stored: Json) -> list[HistoryEntry]:
    """The transcript lags behind, and can lack the prompt that set a compaction off or was cut by a kill."""
    request, turn = files.load(session, files.REQUEST), files.load(session, files.TURN) or {}
    prompts = [
        each.text for each in entries_in(stored["messages"][-LATEST_ENTRIES:]) if each.kind is Kind.PROMPT
    ]
    if (
        not request
        or not turn.get("running", True)
        or stored["lastPrompt"] > turn.get("size", 0)
        or prompts[-1:] == [request]
    ):
        return []
    return [HistoryEntry("", session, turn.get("at") or time.time(), USER, Kind.PROMPT, request)]


def _unwritten_rewind(session: str, transcript: str, stored: Json) -> list[HistoryEntry]:
    """A rewind shows in the transcript only with the next row. Until then, only the status line knows."""
    seen = files.load(session, files.REWIND)
    if not (seen and seen["tokens"] and os.path.isfile(transcript)) or stored["lastPrompt"] > seen["size"]:
        return []
    reader = Reader(stored.get("reader"))
    for row in rows(lines_backwards(transcript)):
        if isinstance(call := decode(row), Called) and call.tokens == seen["tokens"]:
            fates = reader.branches.go_on_from(row.get("uuid", ""))
            return [
                HistoryEntry("", session, time.time(), SYSTEM, Kind.FATE, fate, exchange=key)
                for key, fate in fates
            ]
    return []


def _without(ids: set[str], entries: Iterable[HistoryEntry]) -> list[HistoryEntry]:
    return [each._replace(text=ERASED) if each.id in ids else each for each in entries]
