"""A project: its state, and the checkpoints that can bring it back."""

import difflib
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from headway.project.checkpoints import repair, triggers, undoing
from headway.project.checkpoints.catalog import Catalog, Checkpoint, tidy_label
from headway.project.checkpoints.previews import Restore
from headway.project.checkpoints.restoring import Planner, Restorer, plan_restore
from headway.project.checkpoints.saving import KEPT_OF_EACH_KIND, Saver
from headway.project.checkpoints.snapshots import Snapshot
from headway.project.checkpoints.undoing import TurnChoice
from headway.project.folder import Folder, ProjectError, parse_object, to_text
from headway.project.state import error_files, fields, state_file
from headway.project.state.recovery import note_action
from headway.project.state.state_file import NO_STATE, Warn, warn_on_stderr
from headway.types import Json, StrPath

LAST_STATUS = "local/status.json"
STATUS_CHECKPOINT_SECONDS = 60


class Project:
    """Safe to use from several threads and processes at once."""

    def __init__(self, root: StrPath | Folder, *, warn: Warn = warn_on_stderr) -> None:
        self._place = (root.root, root.home) if isinstance(root, Folder) else (os.path.realpath(root), None)
        self._warn = warn

    @classmethod
    def find(cls, start: StrPath = ".", *, warn: Warn = warn_on_stderr) -> "Project":
        """The nearest project at or above `start` within its repository, or else a new one in `start`."""
        return cls(Folder.find(start), warn=warn)

    @property
    def folder(self) -> Folder:
        """Not kept, because `git init` can move the checkpoints of a project that is in use."""
        return Folder(*self._place)

    @property
    def root(self) -> Path:
        return Path(self.folder.root)

    def exists(self) -> bool:
        return Path(self.folder.path(fields.FILE)).is_file()

    def read(self) -> Json | None:
        return repair.load_state(self.folder, self._warn)

    def init(
        self, name: str, type: str = "unknown", stack: Iterable[str] = (), *, force: bool = False
    ) -> Json:
        state = fields.new_state(name, type, list(stack))
        folder = self.folder
        folder.make_directory("")  # If this is refused, no store is made either.
        with folder.store.lock("history"), folder.lock("state"):
            if self.exists():
                if not force:
                    raise ProjectError(f"{self.folder.path(fields.FILE)} exists. Use --force to replace it.")
                saver = Saver(folder)
                saver.save(state_file.load_or_set_aside(folder, self._warn), "before-init", saver.look())
            state_file.save(folder, state)
            error_files.make_active(self.folder, {}, "a new state")
            self.folder.adopt()
            note_action(self.folder, "Initialised the project")
        return state

    def update(self, updates: Json) -> Json:
        """Merge `updates` into the state, and take the automatic checkpoints that the change calls for."""
        fields.check_updates(updates)
        try:
            updates = parse_object(to_text(updates))
        except (TypeError, ValueError) as error:
            raise ProjectError(f"The updates are not JSON: {error}. Nothing was written.") from error
        return self.change(lambda _: (updates, f"Updated {', '.join(updates) or 'nothing'}"))

    def change(self, decide: Callable[[Json], tuple[Json, str]]) -> Json:
        """Like `update`, as one atomic step: `decide` gets the state, and gives updates and a description."""
        if not self.exists():
            raise ProjectError(NO_STATE)
        with self.folder.lock("state"):
            before = repair.load_state_locked(self.folder, self._warn) or {}
            errors_before = len(self.folder.list(error_files.ACTIVE))
            updates, action = decide(before)
            after = fields.updated(before, updates)
            state_file.save(self.folder, after)
            errors = self.folder.list(error_files.ACTIVE)
            newest_error = errors[-1].removesuffix(".json") if len(errors) > errors_before else None
            note_action(self.folder, action)
        for label, state in triggers.triggered(before, after, newest_error):
            try:
                self._checkpoint_automatically(label, state)
            except ProjectError as error:
                self._warn(f"The state is saved, but its checkpoint {label} is not. {error}")
        return after

    def checkpoint(self, label: str | None = None) -> Checkpoint:
        folder = self.folder
        if not folder.is_guest:
            folder.make_directory("")
        with folder.store.lock("history"):
            saver = Saver(folder)
            checkpoint = saver.save(self.read() or {}, tidy_label(label), saver.look())
            self._note(checkpoint)
        return checkpoint

    def auto_checkpoint(self, label: str) -> Checkpoint | None:
        """A checkpoint that may be pruned later. None if it would repeat the last one."""
        if label == triggers.USER_STATUS and not self._status_is_due():
            return None
        return self._checkpoint_automatically(label, None)

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        return Catalog(self.folder).all()

    def find_checkpoint(self, name: str) -> Checkpoint:
        return Catalog(self.folder).find(name)

    def delete_checkpoint(self, name: str) -> Checkpoint:
        with self.folder.store.lock("history"):
            saver = Saver(self.folder)
            saver.remove([checkpoint := saver.catalog.find(name)])
        return checkpoint

    def prune(self, keep: int = KEPT_OF_EACH_KIND) -> list[Checkpoint]:
        """Remove all but the newest `keep` automatic checkpoints of each kind, and free their space."""
        if not (self.folder.exists() or self.folder.store.exists()):
            return []
        with self.folder.store.lock("history"):
            return Saver(self.folder).prune(keep, thoroughly=True)

    def diff(self, name: str, other: str | None = None) -> str:
        """A patch from one checkpoint to another, or to the present."""
        catalog = Catalog(self.folder)
        old, new = catalog.find(name), catalog.find(other) if other else None
        texts = (catalog.state_of(old), catalog.state_of(new) if new else self.read() or {})
        before, after = ((to_text(state) + "\n").splitlines(keepends=True) for state in texts)
        patch = "".join(difflib.unified_diff(before, after, f"a/{fields.FILE}", f"b/{fields.FILE}"))
        if old.tree and (new is None or new.tree):
            with self.folder.store.lock("history"):
                saver = Saver(self.folder)
                ends = saver.snapshot_of(old), saver.snapshot_of(new) if new else saver.snapshots.take()
                patch += saver.objects.patch(*(each.tree for each in ends))
        return patch

    def preview_restore(
        self, name: str, *, files: bool = False, only: Iterable[str] = (), state: bool = False
    ) -> Restore:
        return self._restorer.preview(partial(plan_restore, self.folder, name, files, list(only), state))

    def restore(
        self,
        name: str | Path,
        *,
        files: bool = False,
        only: Iterable[str] = (),
        state: bool = False,
        expected: str | None = None,
        by: str | None = None,
    ) -> Restore:
        """Checkpoint the present, then bring back the state and, if asked, the working files.

        `only` limits it to some files. In a worktree, `files` leaves the shared state alone, unless `state`
        is set. With a preview's fingerprint as `expected`, it does that or nothing.
        """
        planner = partial(plan_restore, self.folder, name, files, only := list(only), state)
        return self._restorer.carry_out(planner, files or bool(only), expected, by)

    def preview_undo(
        self,
        turn: str | None = None,
        *,
        redo: bool = False,
        only: Iterable[str] = (),
        by: str | None = None,
        own_only: bool = False,
    ) -> Restore:
        return self._restorer.preview(self._undo_planner(TurnChoice(turn, by, own_only), redo, list(only)))

    def undo(
        self,
        turn: str | None = None,
        *,
        redo: bool = False,
        only: Iterable[str] = (),
        expected: str | None = None,
        by: str | None = None,
        own_only: bool = False,
    ) -> Restore:
        """Take back what a turn did to the files, or to `only` some, or with `redo`, do it again.

        The turns of whoever it is asked `by` come first. With `own_only`, no other is ever chosen.
        """
        planner = self._undo_planner(TurnChoice(turn, by, own_only), redo, list(only))
        return self._restorer.carry_out(planner, True, expected, by)

    def turn_diff(
        self, turn: str | None = None, *, by: str | None = None, own_only: bool = False
    ) -> tuple[Checkpoint, str]:
        """The turn that `undo` would choose, or else the last one, and a patch of what it changed."""
        undoing.close_cut_turns(self.folder, choice := TurnChoice(turn, by, own_only))
        if not (turns := choice.among(Catalog(self.folder))):
            raise ProjectError(f"No turn{choice.whose} has changed a file here.")
        found = next(filter(undoing.can_undo, turns), turns[0])
        return found, undoing.patch_of(self.folder, found)

    @property
    def _restorer(self) -> Restorer:
        return Restorer(self.folder, self._warn)

    def _undo_planner(self, choice: TurnChoice, redo: bool, only: list[str]) -> Planner:
        if redo and only:
            raise ProjectError("A redo cannot be limited to some files.")
        undoing.close_cut_turns(self.folder, choice)
        if redo:
            return partial(undoing.plan_redo, self.folder, choice)
        return partial(undoing.plan_undo, self.folder, choice, only)

    def _checkpoint_automatically(self, label: str, state: Json | None) -> Checkpoint | None:
        with self.folder.store.lock("history"):
            saver, state = Saver(self.folder), state or self.read() or {}
            files, last = saver.look(), saver.catalog.latest()
            tree = files.tree if isinstance(files, Snapshot) else None
            if last and (last.label, last.tree, saver.catalog.valid_state_of(last)) == (
                tidy_label(label),
                tree,
                state,
            ):
                return None
            checkpoint = saver.save(state, tidy_label(label), files, automatic=True)
            if label != triggers.USER_STATUS:  # Looking is no action.
                self._note(checkpoint, incidental=label in triggers.INCIDENTAL)
            saver.prune_if_due()
        return checkpoint

    def _note(self, checkpoint: Checkpoint, incidental: bool = False) -> None:
        if (folder := self.folder).exists():
            with folder.lock("state"):
                action = f"Took checkpoint {checkpoint.label}" if checkpoint.label else "Took a checkpoint"
                note_action(folder, action, checkpoint.name, incidental)

    def _status_is_due(self) -> bool:
        store = self.folder.store
        with store.lock("status"):
            last = store.read_or_empty(LAST_STATUS).get("at")
            if isinstance(last, float) and 0 <= time.time() - last < STATUS_CHECKPOINT_SECONDS:
                return False
            store.write(LAST_STATUS, {"at": time.time()})
        return True
