"""What is stored of a turn while it is under way, so that any process can end it later.

Each has a record, which changes under the checkpoints' lock, and a log of its tools, which is only appended
to. Hooks use both around every tool, so this module imports nothing that is slow.
"""

import json
import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from headway.project import location
from headway.project.folder import TURNS, Folder, explaining_failure
from headway.types import Json

if TYPE_CHECKING:
    from headway.project.checkpoints.checkpoint import Snapshot

Signature = list[int]  # A file's inode, size and time. It stays the same when the file is moved.


class OpenTurn(NamedTuple):
    checkpoint: str
    owner: str
    place: str
    session: str  # Claude Code's. For a plain session it is the owner.
    worktree: str
    start: "Snapshot | None" = None  # None while it is paused.
    began_at: int = 0  # In nanoseconds, like the files' times.
    has_run_commands: bool = False
    head: Json | None = None  # A `head_moves.Position`, from before its first command.
    unsaved: dict[str, Signature] = {}  # What `start` lacks. An ignored folder ends with a slash.
    claimed: list[str] = []  # What another turn, or a restore, has changed since.
    # For the files that `start` lacks, and that one of its tools was about to delete or overwrite:
    saved: "Snapshot | None" = None
    at_risk: dict[str, tuple[str, Signature]] = {}  # Those that could not be saved, and why.
    targets: list[str] = []  # The paths that the tools gave for them.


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

    @classmethod
    def all_in(cls, folder: Folder) -> list["TurnFiles"]:
        return [cls(folder, each.removesuffix(".json")) for each in folder.store.list(TURNS)]

    def exists(self) -> bool:
        return self._store.has(self._record)

    def peek(self) -> Json:
        """The record as JSON, for a hook that has no time to import its types."""
        return self._store.read_or_empty(self._record)

    def read(self) -> OpenTurn | None:
        from headway.project.checkpoints.checkpoint import Snapshot, from_stored

        turn = from_stored(OpenTurn, self.peek())
        return turn and turn._replace(
            start=from_stored(Snapshot, turn.start), saved=from_stored(Snapshot, turn.saved)
        )

    def write(self, turn: OpenTurn) -> None:
        from headway.project.checkpoints.checkpoint import to_stored

        self._store.write(self._record, to_stored(turn))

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
