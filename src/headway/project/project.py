"""A project: its state, and the checkpoints that can bring it back."""

import difflib
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from headway.project.checkpoints import repair, triggers, undoing
from headway.project.checkpoints.access import EVERYTHING, Access
from headway.project.checkpoints.catalog import Catalog, tidy_label
from headway.project.checkpoints.checkpoint import Checkpoint, Snapshot
from headway.project.checkpoints.previews import Restore
from headway.project.checkpoints.restoring import Planner, Restorer, plan_restore
from headway.project.checkpoints.saving import KEPT_OF_EACH_KIND, Saver
from headway.project.checkpoints.undoing import TurnChoice
from headway.project.folder import Folder, ProjectError, parse_object, to_text
from headway.project.git import patches
from headway.project.git.patches import FilePatch
from headway.project.state import error_files, fields, state_file
from headway.project.state.recovery import note_action
from headway.project.state.state_file import NO_STATE, Warn, warn_on_stderr
from headway.types import Json, StrPath

LAST_STATUS = "local/status.json"
STATUS_CHECKPOINT_SECONDS = 60
LAST_TURN = TurnChoice()


class Project:
    """Safe to use from several threads and processes at once."""

    def __init__(
        self, root: StrPath | Folder, *, warn: Warn = warn_on_stderr, access: Access = EVERYTHING
    ) -> None:
        """`access` decides which checkpoints it finds, and whose the ones are that it is asked to take."""
        self._place = (root.root, root.home) if isinstance(root, Folder) else (os.path.realpath(root), None)
        self._warn, self._access = warn, access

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

    def with_access(self, access: Access) -> "Project":
        return Project(self.folder, warn=self._warn, access=access)

    @property
    def catalog(self) -> Catalog:
        return Catalog(self.folder, self._access)

    def exists(self) -> bool:
        return Path(self.folder.path(fields.FILE)).is_file()

    def read(self) -> Json | None:
        return repair.load_state(self.folder, self._warn)

    def init(
        self, name: str, type: str = "unknown", stack: Iterable[str] = (), *, force: bool = False
    ) -> Json:
        state: Json = fields.without_secrets(fields.new_state(name, type, list(stack)))
        folder = self.folder
        folder.make_directory("")  # If this is refused, no store is made either.
        with folder.store.lock("history"), folder.lock("state"):
            if self.exists():
                if not force:
                    raise ProjectError(f"{self.folder.path(fields.FILE)} exists. Use --force to replace it.")
                saver, before = Saver(folder), state_file.load_or_set_aside(folder, self._warn)
                saver.save(before, saver.draft(triggers.BEFORE_INIT, saver.try_snapshot()))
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
            after = fields.updated(before, fields.without_secrets(updates))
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
        if not folder.shares_state:
            folder.make_directory("")
        with folder.store.lock("history"):
            saver = Saver(folder, self._access)
            checkpoint = saver.save(self.read() or {}, saver.draft(tidy_label(label), saver.try_snapshot()))
            self._note(checkpoint)
        return checkpoint

    def auto_checkpoint(self, label: str) -> Checkpoint | None:
        """A checkpoint that may be pruned later. None if it would repeat the last one."""
        if label == triggers.USER_STATUS and not self._status_is_due():
            return None
        return self._checkpoint_automatically(label, None)

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        return list(self.catalog.visible())[::-1]

    def find_checkpoint(self, name: str) -> Checkpoint:
        return self.catalog.find(name)

    def delete_checkpoint(self, name: str) -> Checkpoint:
        with self.folder.store.lock("history"):
            saver = Saver(self.folder, self._access)
            saver.remove([checkpoint := saver.catalog.find(name)])
        return checkpoint

    def prune(self, keep: int = KEPT_OF_EACH_KIND) -> list[Checkpoint]:
        """Remove all but the newest `keep` automatic checkpoints of each kind, and free their space."""
        if not (self.folder.exists() or self.folder.store.exists()):
            return []
        with self.folder.store.lock("history"):
            return Saver(self.folder, self._access).prune(keep, thoroughly=True)

    def diff(self, name: str, other: str | None = None) -> str:
        """A patch from one checkpoint to another, or to the present."""
        return patches.joined(self.patches(self.find_checkpoint(name), other))

    def patches(self, old: Checkpoint, other: str | None = None) -> list[FilePatch]:
        """The same, file by file."""
        catalog = self.catalog
        new = catalog.find(other) if other else None
        texts = (catalog.state_of(old), catalog.state_of(new) if new else self.read() or {})
        before, after = ((to_text(state) + "\n").splitlines(keepends=True) for state in texts)
        of_state = "".join(difflib.unified_diff(before, after, f"a/{fields.FILE}", f"b/{fields.FILE}"))
        found = [FilePatch.of(patches.STATE, of_state)] if of_state else []
        if old.tree and (new is None or new.tree):
            with self.folder.store.lock("history"):
                saver = Saver(self.folder)
                start = saver.snapshot_of(old)
                end = saver.snapshot_of(new) if new else saver.snapshots.take(old.touched)
                found += saver.objects.patch(
                    start.tree, end.tree, [*old.ignored, *(new.ignored if new else [])]
                )
        return found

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
        choice: TurnChoice = LAST_TURN,
        *,
        redo: bool = False,
        only: Iterable[str] = (),
        everything: bool = False,
    ) -> Restore:
        return self._restorer.preview(self._undo_planner(choice, redo, list(only), everything))

    def undo(
        self,
        choice: TurnChoice = LAST_TURN,
        *,
        redo: bool = False,
        only: Iterable[str] = (),
        everything: bool = False,
        expected: str | None = None,
        by: str | None = None,
    ) -> Restore:
        """Take back what a turn did to the files, or to `only` some, or with `redo`, do it again.

        With `everything`, that includes the files which changed while it ran and which it never named.
        """
        planner = self._undo_planner(choice, redo, list(only), everything)
        return self._restorer.carry_out(planner, True, expected, by)

    def turns(self, choice: TurnChoice = LAST_TURN) -> list[Checkpoint]:
        """The turns that `choice` allows, newest first, with any that was cut short."""
        undoing.close_cut_turns(self.folder, choice)
        return choice.among(self.catalog)

    def patches_of_turn(self, saved: Checkpoint) -> list[FilePatch]:
        turn = undoing.turn_of(saved)
        with self.folder.store.lock("history"):
            return Saver(self.folder).objects.patch(turn.before, turn.after, saved.ignored)

    @property
    def _restorer(self) -> Restorer:
        return Restorer(self.folder, self._access, self._warn)

    def _undo_planner(self, choice: TurnChoice, redo: bool, only: list[str], everything: bool) -> Planner:
        if redo and only:
            raise ProjectError("A redo cannot be limited to some files.")
        undoing.close_cut_turns(self.folder, choice)
        if redo:
            return partial(undoing.plan_redo, self.folder, choice)
        return partial(undoing.plan_undo, self.folder, choice, only, everything)

    def _checkpoint_automatically(self, label: str, state: Json | None) -> Checkpoint | None:
        with self.folder.store.lock("history"):
            saver, state = Saver(self.folder), state or self.read() or {}
            files, last = saver.try_snapshot(), saver.catalog.latest()
            tree = files.tree if isinstance(files, Snapshot) else None
            present = (tidy_label(label), tree, state)
            if last and (last.label, last.tree, saver.catalog.valid_state_of(last)) == present:
                return None
            checkpoint = saver.save(state, saver.draft(tidy_label(label), files, automatic=True))
            if label != triggers.USER_STATUS:  # Asking for the status is not recorded as the last action.
                self._note(checkpoint, incidental=label in triggers.INCIDENTAL)
            saver.prune_if_due()
        return checkpoint

    def _note(self, checkpoint: Checkpoint, incidental: bool = False) -> None:
        if (folder := self.folder).exists():
            with folder.lock("state"):
                # Everybody can read this note, so it does not repeat a label that a person chose.
                action = f"Took checkpoint {checkpoint.label if checkpoint.automatic else checkpoint.name}"
                note_action(folder, action, checkpoint.name, incidental)

    def _status_is_due(self) -> bool:
        store = self.folder.store
        with store.lock("status"):
            last = store.read_or_empty(LAST_STATUS).get("at")
            if isinstance(last, float) and 0 <= time.time() - last < STATUS_CHECKPOINT_SECONDS:
                return False
            store.write(LAST_STATUS, {"at": time.time()})
        return True
