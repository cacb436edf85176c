"""The sessions of plain Claude Code in a folder: which are running, and how the last one ended."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from headway.context.entries import LOCAL, SYSTEM, HistoryEntry, Kind
from headway.context.locating import claude_home, find_transcript
from headway.memory import session_files
from headway.project.folder import Folder
from headway.project.state.recovery import CURRENT, read_newer
from headway.types import Json

REQUEST_CHARACTERS = 300
KILLED = "Claude Code was killed during it."


class PlainSession(NamedTuple):
    id: str
    transcript: str
    root: str
    was_interrupted: bool = False
    was_cleared: bool = False

    def last_request(self) -> str:
        request = " ".join(str(session_files.load(self.id, session_files.REQUEST) or "").split())
        return request[:REQUEST_CHARACTERS] + ("…" if len(request) > REQUEST_CHARACTERS else "")

    def facts(self) -> dict[str, str]:
        """For `headway resume`."""
        shown = self.last_request()
        title = "Interrupted" if self.was_interrupted else "Last request"
        return ({title: shown} if shown else {}) | {"Reopen it": f"claude --resume {self.id}"}


def load(session_id: str) -> PlainSession | None:
    if not (turn := session_files.load(session_id, session_files.TURN)):
        return None
    path = turn["transcript"] if os.path.exists(turn["transcript"]) else find_transcript(session_id)
    return PlainSession(session_id, path or "", turn["root"], turn["running"], turn.get("cleared", False))


def newest_first(folder: Folder) -> list[PlainSession]:
    """Those in which somebody said something."""
    keys = [
        key
        for key in session_files.sessions_with(session_files.TURN)
        if (session_files.load(key, session_files.TURN) or {}).get("root") == folder.root
    ]
    if found := list(filter(None, map(load, keys))):
        return found
    # An earlier release kept only the id and the request.
    key = str(read_newer(folder, CURRENT).get("sessionId"))
    return (
        [PlainSession(key, find_transcript(key) or "", folder.root)]
        if session_files.load(key, session_files.REQUEST)
        else []
    )


def everywhere() -> Iterator[PlainSession]:
    """On this machine, the newest first."""
    return filter(None, map(load, session_files.sessions_with(session_files.TURN)))


def previous(folder: Folder, own: str | None) -> PlainSession | None:
    """The last session here that has ended. There is none after a `/clear`."""
    running = running_ids()
    last = next((each for each in newest_first(folder) if each.id != own and each.id not in running), None)
    return None if last is None or last.was_cleared else last


def interruptions(sessions: Collection[str]) -> Iterator[tuple[str, HistoryEntry]]:
    """A transcript does not show that Claude Code was killed in the middle of a turn. The hooks know."""
    running = running_ids()
    for key in session_files.sessions_with(session_files.TURN):
        turn = session_files.load(key, session_files.TURN) if key in sessions and key not in running else None
        if turn and turn["running"] and not turn.get("ended") and os.path.exists(turn["transcript"]):
            at = os.path.getmtime(turn["transcript"]) + 1
            yield (
                key,
                HistoryEntry(
                    f"{key}/killed/{turn['at']}", key, at, SYSTEM, Kind.INTERRUPTION, KILLED, place=LOCAL
                ),
            )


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
