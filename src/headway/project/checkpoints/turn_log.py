"""What is stored of a turn while it is under way, so that any process can end it later.

Each has a record, which `open_turns.py` describes, and a log of its tools, which is only appended to. Hooks
use both around every tool, so this module imports nothing that is slow.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from headway.project import location
from headway.project.folder import TURNS, Folder, explaining_failure
from headway.types import Json


class ToolCall(NamedTuple):
    """A line of the log. Its paths are from the project's folder."""

    at: int
    targets: list[str] = []  # What it edits, deletes or overwrites.
    named: list[str] = []  # The files, folders and globs among a command's words.
    mentioned: list[str] = []  # What looks like a file's name in its quoted text.
    is_command: bool = False
    is_end: bool = False  # This line only says that the running tool has ended.


class TurnFiles:
    """The record and the log of one turn."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.name, self._store = name, folder.store
        self._record, self._log = f"{TURNS}/{name}.json", f"{TURNS}/{name}.log"

    @classmethod
    def of(cls, folder: Folder, owner: str) -> "TurnFiles":
        return cls(folder, location.short_name(os.path.join(folder.worktree, owner, "turn")))

    def exists(self) -> bool:
        return self._store.has(self._record)

    def record(self) -> Json:
        return self._store.read_or_empty(self._record)

    def keep_record(self, record: Json) -> None:
        self._store.write(self._record, record)

    def log(self, call: ToolCall) -> None:
        with explaining_failure(self._store.path()), open(self._store.path(self._log), "ab", 0) as file:
            file.write(f"\n{json.dumps(call)}".encode())  # One write, so parallel hooks cannot mix lines.

    def calls(self) -> list[ToolCall]:
        found = []
        with suppress(FileNotFoundError), open(self._store.path(self._log), "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # The first is empty, and a kill can cut one short.
                    found.append(ToolCall(*json.loads(line)))
        return found

    def clear_log(self) -> None:
        self._store.remove(self._log)

    def remove(self) -> None:
        self._store.remove(self._record)
        self.clear_log()
