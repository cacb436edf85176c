"""Carrying out a restore, an undo or a redo: it does what its preview said, or nothing."""

import os
import shlex
import time
from collections.abc import Callable, Iterable, Set
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from headway.project.checkpoints import file_changes, folder_lock, restore_log, triggers, undone_log
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.checkpoint import Checkpoint, Snapshot
from headway.project.checkpoints.file_changes import FileChanges
from headway.project.checkpoints.previews import OutdatedPreview, Restore
from headway.project.checkpoints.restore_log import LoggedRestore, journal_of, ways_out
from headway.project.checkpoints.saving import SETTINGS, Saver, is_conversation_worktree
from headway.project.checkpoints.turn_changes import claim, differences_of
from headway.project.folder import Folder, ProjectError, explaining_failure
from headway.project.git import git_status
from headway.project.paths import is_under
from headway.project.state import error_files, fields, pin_file, state_file
from headway.project.state.recovery import note_action
from headway.project.state.state_file import Warn

SHARED_STATE = (
    "The project's state, pins and errors stay, since all worktrees share them. "
    "Add --state to restore those too."
)


@dataclass
class Plan:
    checkpoint: Checkpoint
    action: str
    command: str  # What finishes it, after a crash.
    undo_label: str = triggers.BEFORE_RESTORE
    present: Snapshot | None = None  # None if no files are involved.
    source: Snapshot | None = None
    also: list[str] = field(default_factory=list)  # Files that count even if they are ignored now.
    files: FileChanges = field(default_factory=FileChanges)
    not_compared: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    only: list[str] = field(default_factory=list)
    is_partial: bool = False  # For an undo: some of the turn's own changes stay.
    widest: FileChanges | None = None  # For an undo: what it would do if it took the unnamed files too.
    left: list[str] = field(default_factory=list)
    lost: dict[str, str] = field(default_factory=dict)
    with_state: bool = False
    with_pins: bool = False
    when_done: Callable[[], object] = lambda: None


Planner = Callable[[Saver], Plan]


class Restorer:
    def __init__(self, folder: Folder, access: Access, warn: Warn) -> None:
        self._folder, self._root, self._access, self._warn = folder, Path(folder.root), access, warn

    def preview(self, planner: Planner) -> Restore:
        with self._folder.store.lock("history"):
            return self._describe(saver := Saver(self._folder, self._access), planner(saver))

    def carry_out(self, planner: Planner, with_files: bool, expected: str | None, by: str | None) -> Restore:
        """`expected` is a preview's fingerprint. `by` is the conversation that asked, and so knows."""
        folder = self._folder
        with ExitStack() as locks:
            if with_files:
                locks.enter_context(folder_lock.alone(folder.root))
            locks.enter_context(folder.store.lock("history"))
            plan = planner(saver := Saver(folder, self._access))
            if plan.with_state or folder.exists():
                locks.enter_context(folder.lock("state"))
            preview = self._describe(saver, plan)
            if expected not in (None, preview.fingerprint):
                raise OutdatedPreview
            undo = self._save_present(saver, plan)
            if plan.present:
                self._change_files(saver, plan, undo)
            self._change_project(saver, plan)
            undone_log.add(folder, _turns_affected(saver, plan))
            plan.when_done()
            if plan.present:
                folder.store.remove(journal_of(folder))
                claim(folder, plan.files.differences)
                if is_conversation_worktree(folder):
                    saver.note_last_seen(saver.snapshots.take())
            if preview.changes_anything:
                saved, paths = plan.checkpoint, restore_log.in_words(preview.written, preview.deleted)
                action = "partial undo" if plan.is_partial else plan.action
                news = LoggedRestore(time.time(), folder.worktree, action, paths, by, saved.name)
                restore_log.add(folder, news._replace(owner=undo.owner, place=undo.place))
            saver.prune_if_due()
        return replace(preview, undo=undo)

    def _save_present(self, saver: Saver, plan: Plan) -> Checkpoint:
        """Its title names what was restored. So if the asker is no owner, it is as private as that."""
        source, automatic = plan.checkpoint, plan.undo_label != triggers.BEFORE_RESTORE
        draft = saver.draft(plan.undo_label, plan.present or saver.try_snapshot(), automatic)._replace(
            restore_of=source.name, touched=list(plan.files.differences), ignored=source.ignored
        )
        if draft.owner is None:
            draft = draft._replace(owner=source.owner, place=source.place)
        return saver.save(state_file.load_or_set_aside(self._folder, self._warn), draft)

    def _change_files(self, saver: Saver, plan: Plan, undo: Checkpoint) -> None:
        assert plan.present and plan.source
        store, journal, has_begun = self._folder.store, journal_of(self._folder), False
        entry = {"checkpoint": plan.checkpoint.name, "undo": undo.name, "command": plan.command}
        earlier = store.read_or_empty(journal)  # If this finishes another, the way back is that one's.
        try:
            store.write(journal, earlier if earlier.get("command") == plan.command else entry)
            with (
                explaining_failure(str(self._root)),
                file_changes.staged(self._root, saver.objects, plan.files) as files,
            ):
                since = saver.objects.compare(plan.present.tree, saver.snapshots.take(plan.also).tree)
                if not since.keys().isdisjoint(plan.files.differences):
                    raise OutdatedPreview
                has_begun = True
                is_undo_point = bool(plan.checkpoint.restore_of)
                file_changes.apply(self._root, files, plan.files, plan.source, may_widen=is_undo_point)
        except ProjectError as error:
            if has_begun:
                raise ProjectError(f"{error} {ways_out(entry)}") from error
            saver.catalog.remove(undo)
            store.write(journal, earlier) if earlier else store.remove(journal)
            if isinstance(error, OutdatedPreview):
                raise
            raise ProjectError(f"No file was changed. {error}") from error

    def _change_project(self, saver: Saver, plan: Plan) -> None:
        folder, checkpoint, saved = self._folder, plan.checkpoint, plan.checkpoint.project
        if plan.with_state and (state := saver.catalog.state_of(checkpoint)):
            state_file.save(folder, state)
            if saved.errors is not None:
                error_files.make_active(folder, saved.errors, f"the restore of {checkpoint.name}")
            error_files.bring_back_resolved(folder, saved.resolved_errors)
            if saved.is_visible_to_git:
                folder.adopt()
        if plan.with_state and saved.settings and not folder.has(SETTINGS):
            folder.write(SETTINGS, saved.settings)
        if plan.with_pins and saved.known_pins != folder.read_or_empty(pin_file.FILE):
            pin_file.save(folder, saved.known_pins)
        if plan.with_state:
            note_action(folder, f"Restored checkpoint {checkpoint.name}", checkpoint.name, incidental=True)

    def _describe(self, saver: Saver, plan: Plan) -> Restore:
        folder, saved = self._folder, plan.checkpoint.project
        state = saver.catalog.state_of(plan.checkpoint) if plan.with_state else {}
        present = state_file.with_meter(folder, folder.read_or_empty(fields.FILE))
        resolved = [
            f"{name.removesuffix('.json')}: {error.get('message')}"
            for name, error in (error_files.for_checkpoint(folder) if state else {}).items()
            if error and saved.errors is not None and name not in saved.errors
        ]
        pinned = fields.listed(folder.read_or_empty(pin_file.FILE).get("pins"))
        wanted = fields.listed(saved.known_pins.get("pins")) if plan.with_pins else pinned
        warnings = [*self._head_warning(plan), *plan.warnings]
        # An undo's preview shows what `all` would add, so it is a preview of that too.
        asked = (plan.action, plan.checkpoint.name, plan.only) if plan.widest else plan.command
        files = plan.widest or plan.files
        facts = (
            asked,
            files,
            warnings,
            resolved,
            pinned if plan.with_pins else [],
            state and fields.progress(present),
        )
        return Restore(
            plan.checkpoint,
            state_changes=bool(state) and fields.progress(state) != fields.progress(present),
            written=plan.files.written,
            deleted=plan.files.deleted,
            kept=plan.files.kept,
            not_compared=plan.not_compared,
            warnings=warnings,
            resolved_errors=resolved,
            pinned=[each for each in wanted if each not in pinned],
            unpinned=[each for each in pinned if each not in wanted],
            fingerprint=sha256(ascii(facts).encode()).hexdigest()[:12],
            action=plan.action,
            left=plan.left,
            lost=plan.lost,
        )

    def _head_warning(self, plan: Plan) -> list[str]:
        saved = plan.checkpoint
        if not (plan.present and self._folder.repository and (saved.branch or saved.commit)):
            return []
        then, now = (saved.branch, saved.commit), git_status.head(self._folder.root)
        if then == now or (plan.action == "undo" and saved.turn and saved.turn.git_moves):
            return []  # A move by git has a warning of its own.
        return [
            f"This was saved on {_place(*then)}, and the folder is now on {_place(*now)}. "
            "The branch and its commits stay as they are."
        ]


def plan_restore(
    folder: Folder, name: str | Path, files: bool, only: Iterable[str], state: bool, saver: Saver
) -> Plan:
    """A worktree's files come without the `state` that it shares, unless that is asked for, or lost."""
    checkpoint, only = saver.catalog.find(name), [inside(folder, each) for each in only]
    options = "".join(f" --only {shlex.quote(each)}" for each in only) or (" --files" if files else "")
    spares_state = files and folder.shares_state and not state and folder.exists()
    with_state = not (only or spares_state)
    plan = Plan(
        checkpoint,
        "restore",
        command=f"headway checkpoint restore {checkpoint.name}{options}{' --state' if state else ''}",
        with_state=with_state,
        with_pins=with_state
        and ((files and checkpoint.project.pins is not None) or not folder.has(pin_file.FILE)),
        warnings=[SHARED_STATE]
        if spares_state and not only and _has_other_state(folder, saver, checkpoint)
        else [],
    )
    if files or only:
        plan.only = only
        _plan_files(folder, saver, plan, set(only))
    elif not checkpoint.tree:
        plan.not_compared = {"the working files": "this checkpoint holds the state only"}
    return plan


def inside(folder: Folder, path: str) -> str:
    """From the project's folder."""
    relative = os.path.relpath(os.path.join(folder.root, path), folder.root)
    if relative.split(os.sep)[0] == os.pardir:
        raise ProjectError(f"{path} is outside the project's folder.")
    return relative


def _has_other_state(folder: Folder, saver: Saver, checkpoint: Checkpoint) -> bool:
    saved, present = saver.catalog.valid_state_of(checkpoint), folder.read_or_empty(fields.FILE)
    pins = checkpoint.project.known_pins.get("pins")
    has_other_pins = pins != folder.read_or_empty(pin_file.FILE).get("pins")
    return has_other_pins or (bool(saved) and fields.progress(saved) != fields.progress(present))


def _plan_files(folder: Folder, saver: Saver, plan: Plan, only: set[str]) -> None:
    def is_wanted(path: str) -> bool:
        return not only or is_under(path, only)

    checkpoint = plan.checkpoint
    plan.also = checkpoint.touched
    plan.source = source = saver.snapshot_of(checkpoint)
    plan.present = present = saver.snapshots.take(plan.also)
    differences = saver.objects.compare(present.tree, source.tree)
    differences = {path: each for path, each in differences.items() if is_wanted(path)}
    if only:
        known = [*saver.objects.entries(source.tree), *source.left_out, *differences, "."]
        for path in only.difference(known):
            if not any(is_under(each, {path}) for each in known):
                raise ProjectError(f"Checkpoint {checkpoint} has nothing at {path}.")
    # A file that was ignored at the checkpoint is not in it, and must not be deleted for that. The same holds
    # for one that was ignored until an earlier restore removed a newer .gitignore.
    later = (each for each in _all_here(saver) if each.created_at >= checkpoint.created_at)
    rules = [source.tree, *(each.tree for each in later if each.tree and each.restore_of)]
    gone = {path for path, (_, wanted) in differences.items() if wanted is None}.difference(plan.also)
    kept = dict.fromkeys(saver.objects.ignored(gone, rules, present.tree), "it was ignored, and so not saved")
    kept |= {path: "the checkpoint left it out" for path in gone if is_under(path, source.left_out)}
    plan.files = file_changes.plan(Path(folder.root), differences, kept, bool(checkpoint.restore_of))
    for path, why in (present.left_out | source.left_out).items():
        if is_wanted(path) and path not in plan.files.kept:
            is_gone = not os.path.lexists(os.path.join(folder.root, path))
            plan.not_compared[path] = why + (", so it was not saved, and it is gone now" if is_gone else "")


def _all_here(saver: Saver) -> list[Checkpoint]:
    """Whoever may see them. Nothing of them is shown."""
    return list(filter(saver.catalog.is_here, saver.catalog.newest_first()))


def _place(branch: str | None, commit: str | None) -> str:
    return f"{f'branch {branch}' if branch else 'no branch'} at {commit[:7] if commit else 'no commit'}"


def _turns_affected(saver: Saver, plan: Plan) -> list[tuple[str, float, bool]]:
    """Each turn's owner and time, and whether the plan takes its changes back or else brings them back."""
    target, paths = plan.checkpoint, plan.files.differences.keys()
    if not paths or plan.is_partial:
        return []
    if plan.undo_label != triggers.BEFORE_RESTORE:
        return [(str(target.owner), target.created_at, plan.undo_label == triggers.BEFORE_UNDO)]

    def is_affected(changed: Set[str]) -> bool:
        return bool(changed & paths) and (not plan.only or changed <= paths)

    return [
        (str(each.owner), each.created_at, each.created_at >= target.created_at or bool(each.turn.undone))
        for each in _all_here(saver)
        if each.turn and each.turn.change and is_affected(differences_of(saver, each).keys())
    ]
