"""What the hooks and the status line remember of a session between their runs.

It is kept in Claude Code's own folder, so a project that nobody set up gains no files.
"""

import json
import os
import time
from typing import Any

from headway.context.transcript import claude_home

KEPT_SECONDS = 30 * 86400


def recall(session_id: str, topic: str) -> Any:
    try:
        with open(_path(session_id, topic), "rb") as file:
            return json.load(file)
    except (OSError, ValueError):
        return None


def remember(session_id: str, topic: str, value: object) -> None:
    """Each topic has a file of its own, so that two programs never undo each other's writes."""
    if value == recall(session_id, topic):
        return
    path = _path(session_id, topic)
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with open(unfinished := f"{path}.{os.getpid()}", "w") as file:
        json.dump(value, file)
    os.replace(unfinished, path)


def forget_old() -> None:
    for entry in os.scandir(folder()) if os.path.isdir(folder()) else []:
        if entry.stat().st_mtime < time.time() - KEPT_SECONDS:
            os.unlink(entry.path)


def folder() -> str:
    return os.path.join(claude_home(), "headway-sessions")


def _path(session_id: str, topic: str) -> str:
    return os.path.join(folder(), f"{os.path.basename(session_id)}.{topic}.json")
