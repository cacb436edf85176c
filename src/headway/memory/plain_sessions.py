"""The sessions of plain Claude Code in a folder: which are running, and how the last one ended."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from headway.context.entries import LOCAL, SYSTEM, USER, HistoryEntry, Kind
from headway.context.locating import claude_home, find_transcript
from headway.context.transcript import rows
from headway.memory import session_record
from headway.memory.session_record import SessionRecord
from headway.project.folder import Folder
from headway.types import Json

KILLED = "Claude Code was killed during it."


def find(session_id: str) -> SessionRecord | None:
    """One in which somebody said something."""
    return record if (record := session_record.load(session_id)).root else None


def newest_first(folder: Folder) -> list[SessionRecord]:
    return [each for each in session_record.every() if each.root == folder.root]


def transcript_of(record: SessionRecord) -> str:
    """It moves when its session enters a worktree. Empty if it is gone."""
    return record.transcript if os.path.exists(record.transcript) else find_transcript(record.id) or ""


def everywhere() -> list[SessionRecord]:
    """On this machine, the newest first."""
    return [each for each in session_record.every() if each.root]


def previous(folder: Folder, own: str | None) -> SessionRecord | None:
    """The last session here that has ended. There is none after a `/clear`."""
    running = running_ids()
    last = next((each for each in newest_first(folder) if each.id != own and each.id not in running), None)
    return None if last is None or last.was_cleared else last


def unwritten_request(record: SessionRecord) -> list[HistoryEntry]:
    """The transcript lags behind, and can lack the prompt that set a compaction off or was cut by a kill."""
    if not (record.request and record.is_working) or has_words_after(
        transcript_of(record), record.request_offset
    ):
        return []
    return [HistoryEntry("", record.id, record.turn_at, USER, Kind.PROMPT, record.request, place=LOCAL)]


def has_words_after(transcript: str, offset: int) -> bool:
    from headway.context.reader import Reader

    with suppress(OSError), open(transcript, "rb") as file:
        file.seek(offset)
        entries = chain.from_iterable(map(Reader().read, rows(file)))
        return any(each.is_request or each.kind is Kind.STEERING for each in entries)
    return False


def note_killed_turns(
    is_ours: Callable[[SessionRecord], bool], add: Callable[[str, list[HistoryEntry]], None]
) -> None:
    """A transcript does not show that Claude Code was killed in the middle of a turn. The hooks know."""
    cut = [
        each for each in session_record.every() if each.is_working and not each.has_ended and is_ours(each)
    ]
    for record in cut:
        if record.id not in running_ids():
            transcript, name = transcript_of(record), f"{record.id}/killed/{record.turn_at}"
            at = max(os.path.getmtime(transcript) if transcript else 0, record.turn_at) + 0.001
            asked = [each._replace(id=f"{name}/request") for each in unwritten_request(record)]
            add(
                record.id,
                [*asked, HistoryEntry(name, record.id, at, SYSTEM, Kind.INTERRUPTION, KILLED, place=LOCAL)],
            )
            record.request = None
            record.save()


def running_ids() -> set[str]:
    return {each["sessionId"] for each in _running()}


def running_in(folder: Folder) -> list[str]:
    """The latest first. A terminal's counts even without the plugin, and a gateway's never."""
    running = _running()
    in_terminals = (
        each["sessionId"]
        for each in running
        if each.get("entrypoint") == "cli" and f"{each.get('cwd')}/".startswith(f"{folder.root}/")
    )
    ids = {each["sessionId"] for each in running}
    return list(dict.fromkeys([*(each.id for each in newest_first(folder) if each.id in ids), *in_terminals]))


def _running() -> list[Json]:
    """Claude Code keeps a file for each of its processes. One that was killed leaves its file behind."""
    found, registry = [], os.path.join(claude_home(), "sessions")
    for name in os.listdir(registry) if os.path.isdir(registry) else []:
        with (
            suppress(OSError, ValueError, KeyError, TypeError),
            open(os.path.join(registry, name), "rb") as file,
        ):
            record = json.load(file)
            os.kill(record["pid"], 0)
            if record["sessionId"]:
                found.append(record)
    return found
