"""A project: its state, and the checkpoints that can bring it back."""

import difflib
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from headway.project import error_files, occupancy, state_file, triggers
from headway.project import state as states
from headway.project.checkpoints import KEPT_OF_EACH_KIND, Checkpoint, History, tidy_label
from headway.project.folder import LOCAL, Folder, Json, ProjectError, StrPath, parse_object, to_text
from headway.project.git import GitError, NoRepository
from headway.project.recovery import note_action
from headway.project.snapshots import FileChanges, Snapshot, Snapshots
from headway.project.state_file import NO_STATE, Warn, warn_on_stderr

SETTINGS = "settings.json"
LAST_STATUS = f"{LOCAL}/status.json"
STATUS_CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Restore:
    """What a restore did, or would do."""

    checkpoint: Checkpoint
    undo: Checkpoint | None = None  # None in a preview.
    state_changes: bool = False
    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # Path -> why it was not restored.


class Project:
    """Safe to use from several threads and processes at once."""

    def __init__(self, root: StrPath, *, warn: Warn = warn_on_stderr) -> None:
        self._folder = Folder(root)
        self._history = History(self._folder)
        self._warn = warn

    @classmethod
    def find(cls, start: StrPath = ".", *, warn: Warn = warn_on_stderr) -> "Project":
        """The nearest project at or above `start` within its repository, or else a new one in `start`."""
        return cls(Folder.find(start).root, warn=warn)

    @property
    def root(self) -> Path:
        return Path(self._folder.root)

    def exists(self) -> bool:
        return Path(self._folder.path(states.FILE)).is_file()

    def read(self) -> Json | None:
        return state_file.load(self._folder, self._warn)

    def init(
        self, name: str, type: str = "unknown", stack: Iterable[str] = (), *, force: bool = False
    ) -> Json:
        state = states.new_state(name, type, list(stack))
        with self._folder.lock("history"), self._folder.lock("state"):
            if self.exists():
                if not force:
                    raise ProjectError(f"{self._folder.path(states.FILE)} exists. Use --force to replace it.")
                self._add(self._state_or_set_aside(), "before-init")
            self._folder.write(states.FILE, state)
            error_files.make_active(self._folder, {}, "a new state")
            self._folder.adopt()
            note_action(self._folder, "Initialised the project")
        return state

    def update(self, updates: Json) -> Json:
        """Merge `updates` into the state, and take the automatic checkpoints that the change calls for."""
        states.check_updates(updates)
        try:
            updates = parse_object(to_text(updates))
        except (TypeError, ValueError) as error:
            raise ProjectError(f"The updates are not JSON: {error}. Nothing was written.") from error
        return self.change(lambda _: (updates, f"Updated {', '.join(updates) or 'nothing'}"))

    def change(self, decide: Callable[[Json], tuple[Json, str]]) -> Json:
        """Like `update`, as one atomic step: `decide` gets the state, and gives updates and a description."""
        if not self.exists():
            raise ProjectError(NO_STATE)
        with self._folder.lock("state"):
            before = state_file.load_locked(self._folder, self._warn) or {}
            updates, action = decide(before)
            after = states.merged(before, updates)
            self._folder.write(states.FILE, after)
            errors = self._folder.list(error_files.ACTIVE)
            newest_error = (
                errors[-1].removesuffix(".json") if len(errors) >= states.active_errors(after) > 0 else None
            )
            note_action(self._folder, action)
        for label, state in triggers.triggered(before, after, newest_error):
            try:
                self._checkpoint_automatically(label, state)
            except ProjectError as error:
                self._warn(f"The state is saved, but its checkpoint {label} is not. {error}")
        return after

    def checkpoint(self, label: str | None = None) -> Checkpoint:
        with self._folder.lock("history"):
            checkpoint = self._add(self.read() or {}, tidy_label(label))
            self._note(checkpoint)
        return checkpoint

    def auto_checkpoint(self, label: str) -> Checkpoint | None:
        """A checkpoint that may be pruned later. None if it would repeat the last one."""
        if label == triggers.USER_STATUS and not self._status_is_due():
            return None
        return self._checkpoint_automatically(label, None)

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        return self._history.all()

    def find_checkpoint(self, name: str) -> Checkpoint:
        return self._history.find(name)

    def diff(self, name: str, other: str | None = None) -> str:
        """A patch from one checkpoint to another, or to the present."""
        old = self._history.find(name)
        new = self._history.find(other) if other else None
        texts = (self._history.state_of(old), self._history.state_of(new) if new else self.read() or {})
        before, after = ((to_text(state) + "\n").splitlines(keepends=True) for state in texts)
        patch = "".join(difflib.unified_diff(before, after, f"a/{states.FILE}", f"b/{states.FILE}"))
        if old.tree and (new is None or new.tree):
            with self._folder.lock("history"):
                snapshots = Snapshots(self._folder)
                trees = (
                    self._snapshot_of(old).tree,
                    (self._snapshot_of(new) if new else snapshots.take()).tree,
                )
                patch += snapshots.patch(*trees)
        return patch

    def preview_restore(self, name: str, *, files: bool = False) -> Restore:
        checkpoint = self._history.find(name)
        changes = FileChanges()
        if files:
            with self._folder.lock("history"):
                snapshots, target = Snapshots(self._folder), self._snapshot_of(checkpoint)
                changes = snapshots.plan(snapshots.take(), target)
        differs = self._history.state_of(checkpoint) not in ({}, self._folder.read_or_empty(states.FILE))
        return Restore(checkpoint, None, differs, changes.write, changes.delete, changes.kept)

    def restore(self, name: str | Path, *, files: bool = False) -> Restore:
        """Checkpoint the present, then bring back the state and, if asked, the working files."""
        checkpoint = self._history.find(name)
        alone = occupancy.alone(self._folder.root) if files else nullcontext()
        with alone, self._folder.lock("history"), self._folder.lock("state"):
            state = self._history.state_of(checkpoint)
            target = self._snapshot_of(checkpoint) if files else None
            present = self._state_or_set_aside()
            undo = self._add(present, triggers.BEFORE_RESTORE, needs_files=files)
            changes = FileChanges()
            if target:
                snapshots = Snapshots(self._folder)
                changes = snapshots.plan(self._snapshot_of(undo), target)
                try:
                    snapshots.apply(target.tree, changes)
                except (OSError, GitError) as error:
                    raise ProjectError(
                        f"The restore stopped part way: {error} Checkpoint {undo.name} undoes it."
                    ) from error
            if state:
                self._folder.write(states.FILE, state)
                if (errors := self._history.errors_of(checkpoint)) is not None:
                    error_files.make_active(self._folder, errors, f"the restore of {checkpoint.name}")
            note_action(self._folder, f"Restored checkpoint {checkpoint}", checkpoint.name)
        return Restore(
            checkpoint, undo, state not in ({}, present), changes.write, changes.delete, changes.kept
        )

    def prune(self, keep: int = KEPT_OF_EACH_KIND) -> list[Checkpoint]:
        """Remove all but the newest `keep` automatic checkpoints of each kind, and free their space."""
        if not self._folder.exists():
            return []
        with self._folder.lock("history"):
            return self._prune(keep, thoroughly=True)

    def _checkpoint_automatically(self, label: str, state: Json | None) -> Checkpoint | None:
        with self._folder.lock("history"):
            state = state or self.read() or {}
            snapshot, why_not = self._snapshot()
            last = self._history.latest()
            same = last and (last.label, last.tree) == (tidy_label(label), snapshot and snapshot.tree)
            if last and same and self._folder.read_or_empty(str(last.path)) == state:
                return None
            checkpoint = self._history.add(state, tidy_label(label), True, snapshot, why_not)
            self._note(checkpoint)
            self._prune(KEPT_OF_EACH_KIND, thoroughly=False)
        return checkpoint

    def _add(self, state: Json, label: str | None, needs_files: bool = False) -> Checkpoint:
        return self._history.add(state, label, False, *self._snapshot(needs_files))

    def _snapshot(self, required: bool = False) -> tuple[Snapshot | None, str | None]:
        """A kept snapshot, or None and the reason if there should have been one."""
        is_wanted = required or self._folder.read_strictly(SETTINGS).get("snapshotFiles", True)
        if not isinstance(is_wanted, bool):
            raise ProjectError(
                f"In {self._folder.path(SETTINGS)}, `snapshotFiles` must be true or false, unquoted."
            )
        if not is_wanted:
            return None, None
        snapshots = Snapshots(self._folder)
        try:
            snapshot = snapshots.take()
            snapshots.keep(snapshot.tree)
        except GitError as error:
            if required:
                raise
            return None, None if isinstance(error, NoRepository) else str(error)
        return snapshot, None

    def _snapshot_of(self, checkpoint: Checkpoint) -> Snapshot:
        if checkpoint.tree is None:
            raise ProjectError(f"Checkpoint {checkpoint} holds no files, only the state.")
        if not Snapshots(self._folder).has(checkpoint.tree):
            raise ProjectError(
                f"The files of checkpoint {checkpoint} are on the machine that took it, not here."
            )
        return Snapshot(checkpoint.tree, checkpoint.left_out)

    def _state_or_set_aside(self) -> Json:
        try:
            return self._folder.read(states.FILE) or {}
        except ValueError:
            self._warn(f"The damaged state is kept as {state_file.set_aside(self._folder)}.")
            return {}

    def _note(self, checkpoint: Checkpoint) -> None:
        with self._folder.lock("state"):
            note_action(
                self._folder, f"Took checkpoint {checkpoint.label or checkpoint.name}", checkpoint.name
            )

    def _prune(self, keep: int, thoroughly: bool) -> list[Checkpoint]:
        removed, kept = self._history.prune(keep)
        if removed or thoroughly:
            Snapshots(self._folder).keep_only({each.tree for each in kept if each.tree}, thoroughly)
        return removed

    def _status_is_due(self) -> bool:
        with self._folder.lock("state"):
            last = self._folder.read_or_empty(LAST_STATUS).get("at")
            if isinstance(last, float) and 0 <= time.time() - last < STATUS_CHECKPOINT_SECONDS:
                return False
            self._folder.write(LAST_STATUS, {"at": time.time()})
        return True
