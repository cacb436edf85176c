"""What a checkpoint holds, how that is stored, and what people call it."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from headway.project.checkpoints import triggers
from headway.project.git.process import first_few
from headway.redaction import hide
from headway.types import Json

T = TypeVar("T", bound=NamedTuple)
RequestAt = Callable[[str, float], str | None]  # Gets an owner and a time. See `Caller.request_at`.

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
TREE_KEYS = ("tree", "before", "after")
NOT_STORED = ("name", "path", "restored")
FILES_IN_TITLE = 3
REQUEST_CHARACTERS = 60


class Snapshot(NamedTuple):
    """The working files at one moment."""

    tree: str
    left_out: dict[str, str] = {}  # Path -> reason.
    # Git stores only the executable bit. These are the permissions of most files, and of the others.
    usual_mode: int = 0o644
    modes: dict[str, int] = {}

    def mode_of(self, path: str, is_program: bool) -> int:
        return self.modes.get(path, with_execution(self.usual_mode, is_program))


class ProjectFiles(NamedTuple):
    """What `.epct/` held beside the state. None stands for what the checkpoint does not know."""

    errors: dict[str, Json] | None = None
    resolved_errors: dict[str, Json] = {}
    pins: Json | None = None
    backup_pins: Json = {}  # Where `pins` is None: the project's, as they were when it was imported.
    settings: Json = {}
    is_visible_to_git: bool = False

    @property
    def known_pins(self) -> Json:
        return self.pins or self.backup_pins


class TurnChange(NamedTuple):
    """The figures for the line that ends an answer."""

    checkpoint: str
    changed: int
    added: int
    deleted: int
    lost_project: bool = False
    paths: list[str] = []  # The first few.
    by_git: int = 0  # Files that a merge, a pull, a rebase or a switch changed.
    lost: list[str] = []  # What it deleted or overwrote, and no checkpoint holds.
    unnamed: int = 0  # Of the changed and added files, those that an undo leaves by default.

    def __str__(self) -> str:
        line = f"Files: {self.changed:,} changed, {self.added:,} added, {self.deleted:,} deleted"
        line += f", and {self.by_git:,} more by git" if self.by_git else ""
        line += ", and the project's state was removed" if self.lost_project else ""
        return line + (f". Gone for good: {first_few(self.lost)}" if self.lost else "")


class GitMove(NamedTuple):
    """A merge, a pull, a rebase or a switch during a turn."""

    command: str
    way_back: str
    paths: list[str]  # The first few of the files that it changed.
    total: int
    by_git_alone: int


class Undone(NamedTuple):
    at: float
    paths: list[str]
    is_partial: bool = False  # Only some files were asked for, so the next undo takes the rest.
    left: list[str] = []  # The turn's unnamed files that stayed. They can still be asked for.


class Turn(NamedTuple):
    """What a turn did to the files. `before` and `after` are trees that hold only the files it changed."""

    before: str = EMPTY_TREE
    after: str = EMPTY_TREE
    modes_after: dict[str, int] = {}
    unnamed: list[str] = []  # They changed while it ran, but it never named them, so they may be a person's.
    kept: dict[str, str] = {}  # Path -> why no undo may touch it.
    lost: dict[str, str] = {}  # Path -> why no checkpoint holds it.
    git_moves: list[GitMove] = []
    change: TurnChange | None = None  # None until the turn has ended.
    ended_at: float | None = None
    undone: Undone | None = None

    @property
    def can_be_undone(self) -> bool:
        return self.undone is None or self.undone.is_partial

    @property
    def undone_paths(self) -> list[str]:
        return self.undone.paths if self.undone else []


class Checkpoint(NamedTuple):
    name: str
    path: Path  # Of a plain copy of its state.
    created_at: float
    label: str | None = None
    automatic: bool = False
    owner: str | None = None  # The conversation or the session that it belongs to. None for the project's.
    place: str = ""  # Where its owner was asked, as for an entry of the history.
    worktree: str | None = None  # "" for the main checkout, and None for one that was imported.
    branch: str | None = None
    commit: str | None = None
    files: Snapshot | None = None
    why_no_files: str | None = None
    ignored: list[str] = []  # Files that it holds although git ignores them. No diff shows their text.
    project: ProjectFiles = ProjectFiles()
    turn: Turn | None = None  # Set if it was taken at the start of a turn.
    restore_of: str | None = None  # Set if it was taken before a restore, an undo or a redo of that one.
    touched: list[str] = []  # The files that the restore went on to change.
    uncommitted: list[str] | None = None  # Set if it was taken before its worktree was removed.
    restored: "Checkpoint | None" = None  # The one that `restore_of` names, while that is kept.

    def __str__(self) -> str:
        return f"{self.name} ({self.title()})" if self.label else self.name

    @property
    def tree(self) -> str | None:
        return self.files.tree if self.files else None

    @property
    def left_out(self) -> dict[str, str]:
        if self.files:
            return self.files.left_out
        return {"all files": self.why_no_files} if self.why_no_files else {}

    @property
    def time_in_utc(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(self.created_at))

    @property
    def contents(self) -> str:
        return "the state and the working files" if self.files else "the state only"

    def title(self, request_at: RequestAt | None = None) -> str:
        """A turn is named by its request, if `request_at` gives that, and by its files."""
        if self.turn:
            request = request_at(self.owner, self.created_at) if request_at and self.owner else None
            return self._title_of_turn(self.turn.change, request)
        if not self.label:
            return f"the checkpoint of {self.time_in_utc}"
        if self.restore_of:
            return f"{triggers.OCCASIONS.get(self.label, self.label)} {self._what_followed(request_at)}"
        if self.label == triggers.END_OF_WORKTREE and self.branch:
            return f"end of {self.branch}"
        return triggers.OCCASIONS.get(self.label, self.label) if self.automatic else hide(self.label)

    def in_a_sentence(self, request_at: RequestAt | None = None) -> str:
        title = self.title(request_at)
        return f"checkpoint “{title}”" if self.label and not self.turn else title

    def to_json(self, request_at: RequestAt | None = None) -> Json:
        """For programs and the page."""
        return {
            "name": self.name,
            "label": self.label and hide(self.label),
            "title": self.title(request_at),
            "created_at": datetime.fromtimestamp(self.created_at, UTC).isoformat(timespec="seconds"),
            "automatic": self.automatic,
            "files": self.files is not None,
            "left_out": self.left_out,
            "branch": self.branch,
            "commit": self.commit,
            "worktree": self.worktree,
            "owner": self.owner,
            "is_turn": self.turn is not None,
            "restore_of": self.restore_of,
        }

    def to_stored(self) -> Json:
        """Its trees are repeated at the top, where pruning finds them even if the rest cannot be read."""
        trees = (self.tree, self.turn and self.turn.before, self.turn and self.turn.after)
        fields = {key: to_stored(each) for key, each in self._asdict().items() if key not in NOT_STORED}
        return dict(zip(TREE_KEYS, trees, strict=True)) | fields

    @classmethod
    def from_stored(cls, name: str, path: Path, stored: Json) -> "Checkpoint":
        """Raises TypeError if `stored` is damaged."""
        if turn := from_stored(Turn, stored.get("turn")):
            turn = turn._replace(
                git_moves=[GitMove(**each) for each in stored["turn"].get("git_moves", [])],
                change=from_stored(TurnChange, turn.change),
                undone=from_stored(Undone, turn.undone),
            )
        return cls(name, path, **_known(cls, stored))._replace(
            files=from_stored(Snapshot, stored.get("files")),
            project=from_stored(ProjectFiles, stored.get("project")) or ProjectFiles(),
            turn=turn,
        )

    def _title_of_turn(self, change: TurnChange | None, request: str | None) -> str:
        files = None
        if change and change.paths:
            files = first_few(change.paths, FILES_IN_TITLE, change.changed + change.added + change.deleted)
        elif change and change.lost:
            files = first_few(change.lost, FILES_IN_TITLE)
        if words := " ".join((request or "").split()):
            short = words[:REQUEST_CHARACTERS] + ("…" if len(words) > REQUEST_CHARACTERS else "")
            return f"the turn “{short}”" + (f" ({files})" if files else "")
        return f"the turn that changed {files}" if files else f"the turn of {self.time_in_utc}"

    def _what_followed(self, request_at: RequestAt | None) -> str:
        if (source := self.restored) and (source.turn or source.label not in (None, *triggers.OCCASIONS)):
            return source.title(request_at)
        return first_few(self.touched, FILES_IN_TITLE) if self.touched else "a checkpoint"


def to_stored(value: Any) -> Any:
    """As JSON, where a named tuple is an object."""
    if hasattr(value, "_asdict"):
        return {key: to_stored(each) for key, each in value._asdict().items()}
    return list(map(to_stored, value)) if isinstance(value, list) else value


def from_stored(kind: type[T], stored: Any) -> T | None:
    """The reverse, for one level."""
    make: Callable[..., T] = kind
    return make(**_known(kind, stored)) if stored else None


def _known(kind: type[T], stored: Json) -> Json:
    return {key: stored[key] for key in kind._fields if key in stored}


def with_execution(mode: int, is_program: bool) -> int:
    """A program may be run by whoever may read it."""
    return mode & 0o666 | ((mode & 0o444) >> 2 if is_program else 0)
