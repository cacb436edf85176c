"""The record of a turn that is under way. It changes only under the checkpoints' lock."""

from collections.abc import Iterator
from typing import NamedTuple

from headway.project.checkpoints.checkpoint import Snapshot, from_stored, to_stored
from headway.project.checkpoints.turn_log import TurnFiles
from headway.project.folder import TURNS, Folder
from headway.types import Json

Signature = list[int]  # A file's inode, size and time. It stays the same when the file is moved.


class OpenTurn(NamedTuple):
    checkpoint: str
    owner: str
    place: str
    session: str  # Claude Code's. For a plain session it is the owner.
    worktree: str
    start: Snapshot | None = None  # None while it is paused.
    began_at: int = 0  # In nanoseconds, like the files' times.
    has_run_commands: bool = False
    head: Json | None = None  # A `head_moves.Position`, from before its first command.
    unsaved: dict[str, Signature] = {}  # What `start` lacks. An ignored folder ends with a slash.
    inside: dict[str, Signature] = {}  # Files in those folders, from before its first command.
    claimed: list[str] = []  # What another turn, or a restore, has changed since.
    # For the files that `start` lacks, and that one of its tools was about to delete or overwrite:
    saved: Snapshot | None = None
    at_risk: dict[str, tuple[str, Signature]] = {}  # Those that could not be saved, and why.
    targets: list[str] = []  # The paths that the tools gave for them.


def read(files: TurnFiles) -> OpenTurn | None:
    turn = from_stored(OpenTurn, files.record())
    return turn and turn._replace(
        start=from_stored(Snapshot, turn.start), saved=from_stored(Snapshot, turn.saved)
    )


def write(files: TurnFiles, turn: OpenTurn) -> None:
    files.keep_record(to_stored(turn))


def all_in(folder: Folder) -> Iterator[tuple[TurnFiles, OpenTurn]]:
    """Of every worktree."""
    for name in folder.store.list(TURNS):
        if turn := read(files := TurnFiles(folder, name.removesuffix(".json"))):
            yield files, turn
