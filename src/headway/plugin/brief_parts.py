"""Delivering a brief that is too long for one hook.

Each later part has a hook of its own. All of an event's hooks start together, so whoever knows that a long
brief will be due leaves a marker for each part beforehand. Without its marker, a part's hook ends in the
shell, long before Python could start. The markers lie in a folder that mirrors the project's path.
"""

import os
import shlex
import time
from contextlib import suppress
from glob import escape, glob

from headway.memory import session_record

MOST_PARTS = 24
WAIT_SECONDS = 30


def if_due(number: int, command: str) -> str:
    """For the shell. Claude Code may have been started below the project's top."""
    markers = f'{shlex.quote(_markers(""))}"$d"/*.{number}'
    check = f'set -- {markers}; [ -e "$1" ] && exec {command}'
    return f'd=$CLAUDE_PROJECT_DIR; while [ "${{d%/*}}" != "$d" ]; do {check}; d=${{d%/*}}; done'


def expect(root: str, session: str, count: int) -> None:
    withdraw(root, session)
    for number in range(2, min(count, MOST_PARTS) + 1):
        session_record.write(os.path.join(_markers(root), f"{os.path.basename(session)}.{number}"), None)


def withdraw(root: str, session: str) -> None:
    markers = glob(f"{escape(os.path.join(_markers(root), os.path.basename(session)))}.*")
    for path in [*markers, _parts(session)]:
        with suppress(FileNotFoundError):
            os.unlink(path)


def hooks_running(project: str) -> int:
    """How many parts can be delivered to a session that was started in `project`."""
    numbers = {1}
    while (parent := os.path.dirname(project)) != project:
        numbers.update(
            int(each.rpartition(".")[2])
            for each in glob(f"{escape(_markers(project))}/*.[0-9]*")
            if os.path.isfile(each)
        )
        project = parent
    return max(each for each in numbers if each <= MOST_PARTS)


def hand_over(session: str, parts: list[str]) -> None:
    session_record.write(_parts(session), {"parts": parts})


def take(session: str, number: int) -> str | None:
    """It waits for the first hook to build the brief."""
    deadline = time.monotonic() + WAIT_SECONDS
    while not (found := session_record.read(_parts(session))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return next(iter(found.get("parts", [])[number - 1 :]), None)


def _markers(root: str) -> str:
    return os.path.join(session_record.folder(), "due") + root


def _parts(session: str) -> str:
    return os.path.join(session_record.parts_folder(), f"{os.path.basename(session)}.json")
