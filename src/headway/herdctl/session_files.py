"""Reading herdctl's session files. Their `version` is not always true, so this goes by their shape."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from headway.config.problems import Problems, listed
from headway.config.yaml_file import read_mapping

FOLDER = ".herdctl"
PLATFORMS = ("slack", "discord")
MAX_BYTES = 4 << 20
SESSION_ID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


class SessionEntry(NamedTuple):
    """A stored `contextUsage` is not read: herdctl computed it without the cached tokens."""

    channel: str
    thread: str | None
    session_id: str
    last_message_at: float
    started_at: float | None
    messages: int | None
    agent_config: dict[str, Any]


def read_entries(path: Path, warn: Callable[[str], None]) -> list[SessionEntry]:
    """The newest first. A bad entry is skipped, and the others are still read."""
    problems = Problems()
    data = read_mapping(path, problems, max_bytes=MAX_BYTES)
    for problem in listed(problems.errors):
        warn(problem)
    if data is not None and not data.keys() & {"channels", "threads"}:
        warn(f"{path}: it has neither `channels` nor `threads`, so nothing was imported from it")
    entries = []
    for kind in ("channels", "threads"):
        section = (data or {}).get(kind) or {}
        if not isinstance(section, dict):
            warn(f"{path}: `{kind}` must hold `key: value` lines, so it was skipped")
            continue
        for key, stored in section.items():
            try:
                entries.append(_entry(str(key), stored, is_thread=kind == "threads"))
            except ValueError as error:
                warn(f"{getattr(key, 'place', path)}: {key} was skipped: {error}")
    return sorted(entries, key=lambda entry: entry.last_message_at, reverse=True)


def _entry(key: str, stored: object, is_thread: bool) -> SessionEntry:
    if not isinstance(stored, dict) or not stored.get("sessionId"):
        raise ValueError("it has no `sessionId`")
    if not SESSION_ID.fullmatch(session_id := str(stored["sessionId"]).strip()):
        raise ValueError("its `sessionId` is a placeholder, which cannot be resumed")
    channel = stored.get("channelId") if is_thread else key
    if not isinstance(channel, str) or not re.fullmatch(r"[\w-]+", channel):
        raise ValueError("it names no channel")
    if (last := _time(stored.get("lastMessageAt"))) is None:
        raise ValueError(f"its `lastMessageAt` is not an ISO 8601 time: {stored.get('lastMessageAt')!r}")
    count, config = str(stored.get("messageCount")), stored.get("agentConfig")
    return SessionEntry(
        channel=channel,
        thread=key if is_thread else None,
        session_id=session_id,
        last_message_at=last,
        started_at=_time(stored.get("sessionStartedAt")),
        messages=int(count) if count.isdecimal() else None,
        agent_config=config if isinstance(config, dict) else {},
    )


def _time(text: object) -> float | None:
    """herdctl writes UTC, so a time with no zone is taken as that."""
    try:
        moment = datetime.fromisoformat(str(text).strip().upper().replace(" UTC", "Z"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
