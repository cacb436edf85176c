"""Making and removing a conversation's worktree, with checkpoints for what is uncommitted in it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from headway.project.checkpoints import file_changes, triggers
from headway.project.checkpoints.access import EVERYTHING, Access
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import Checkpoint, Snapshot
from headway.project.checkpoints.saving import Saver, is_conversation_worktree
from headway.project.folder import OWN_FOLDERS, PATCHES, Folder, ProjectError
from headway.project.git import branch_names, branches, git_status, patches, submodules, worktree_copies
from headway.project.git.branches import Base
from headway.project.git.branches import base_of as base_of
from headway.project.git.patches import FilePatch
from headway.project.git.process import fields, first_few, git, printable
from headway.project.git.worktree_copies import PackedWork
from headway.project.git.worktrees import (
    REMOVING,
    UNCLAIMED,
    WorktreeFolder,
    has_lost_links,
    made_by_headway,
    repair_all,
    repository_of,
)
from headway.project.paths import is_under
from headway.project.project import Project
from headway.project.state import fields as state_fields
from headway.types import Json

PATCH_CHARACTERS = 2_000_000  # Of the diff that is kept when a worktree is removed.
TIDYING_SECONDS = 10


class Made(NamedTuple):
    branch: str
    warnings: list[str]


class Removal(NamedTuple):
    branch: str
    keeps_branch: bool
    checkpoint: str | None
    had_changes: bool
    was_squashed: bool = False  # Its commits are not in the base, but all of their changes are.
    left_behind: str | None = None  # A folder with files that could not be deleted.
    kept_files: list[str] = []  # Ignored ones, which come back with the worktree.


def make(
    worktree: WorktreeFolder,
    branch: str,
    start: str | None = None,
    copy: PackedWork | None = None,
    saved_as: str | None = None,
    source: Path | None = None,
    note: Json | None = None,
) -> Made:
    """With the changes of a `copy`, or those `saved_as` a checkpoint. A fork has a `source`.

    A `note` stays until the caller drops it, and lets `tidy` clear the worktree away meanwhile.
    """
    with worktree.locked():
        worktree.recover()
        if worktree.top.exists():  # An earlier attempt was finished, or only the agent's folder is gone.
            worktree.check()
            is_gone = not worktree.path.is_dir()
            worktree.path.mkdir(parents=True, exist_ok=True)
            warnings = _put_back(worktree.path, saved_as) if saved_as and is_gone else []
            return Made(git_status.head(worktree.top)[0] or branch, warnings)
        if copy:  # It replaces whatever an earlier stay on this machine left.
            worktree.delete_git_dir()
        with worktree.making(branch, copy.head if copy else start, source, note) as branch:
            original = Path(repository_of(source or worktree.checkout).top)
            warnings = submodules.check_out(worktree.top, original)
            if copy:
                warnings += worktree_copies.put_changes(worktree.top, copy)
            if saved_as:
                warnings += _put_back(worktree.path, saved_as)
            worktree.copy_included(original)
            warnings += worktree.run_hook()
            worktree.ignored_files.note_made()
            keep_latest_files(worktree.path, snapshot_now=bool(copy or saved_as))
    return Made(branch, warnings)


def recover(worktree: WorktreeFolder) -> Removal | None:
    """Before its conversation uses it. Returns a removal that a kill kept from being stored."""
    if worktree.note:
        with worktree.locked():
            worktree.recover()
            if worktree.note.get("doing") == REMOVING:
                return _conclude(worktree)
            worktree.drop_note()
    return None


def tidy(checkout: Path, is_abandoned: Callable[[Json], bool]) -> None:
    """At a start: repair worktrees after a move, clear away what a kill left, and mark any that is not."""
    if has_lost_links(checkout):
        repair_all(checkout)
    for worktree in WorktreeFolder.with_notes(checkout):
        with worktree.locked(TIDYING_SECONDS):
            worktree.recover()
            if worktree.note.get("doing") == UNCLAIMED and is_abandoned(worktree.note):
                name = worktree.name
                worktree.cancel_making()
                _remove_automatic_checkpoints(checkout, name)
    for top in made_by_headway(checkout):
        path = Path(repository_of(checkout).counterpart(os.path.realpath(checkout), str(top)))
        if path.is_dir() and not is_conversation_worktree(Folder.find(path)):
            keep_latest_files(path, snapshot_now=True)


def keep_latest_files(path: Path, snapshot_now: bool = False) -> None:
    """From now on its latest files are kept, in case somebody deletes the folder."""
    folder = git_status.working_folder(path)
    with folder.store.lock("history"):
        (saver := Saver(folder)).mark_worktree()
        if snapshot_now and isinstance(files := saver.try_snapshot(), Snapshot):
            saver.note_last_seen(files)


def save_deleted(worktree: WorktreeFolder, branch: str) -> str | None:
    """A checkpoint of the files that were last seen in a folder which is gone."""
    folder = git_status.working_folder(worktree.checkout)
    with folder.store.lock("history"):
        files, commit = (saver := Saver(folder)).last_seen(worktree.name)
        if files is None:
            return None
        draft = saver.draft(triggers.DELETED_WORKTREE, files)
        draft = draft._replace(worktree=worktree.name, branch=branch, commit=commit)
        return saver.save(folder.read_or_empty(state_fields.FILE), draft).name


def is_untouched(path: Path, base: Base, scratch: str) -> bool:
    """An untracked or ignored file at `scratch` does not count, and is deleted if nothing else does."""
    status, name = git_status.inspect(path), os.path.normpath(git_status.prefix(path) + scratch)
    can_redo = any(each.turn and each.turn.undone for each in Catalog(Folder.find(path)).here())
    if not status or can_redo or branches.distance(path, base).ahead:
        return False
    is_ignored = not status.changed and (path / scratch).is_file() and git_status.is_ignored(path / scratch)
    if is_ignored or status.changed == status.untracked == [name]:
        (path / scratch).unlink()
        return True
    return not status.changed


def remove(
    worktree: WorktreeFolder,
    own_branch: str,
    base: Base,
    with_checkpoint: bool = True,
    access: Access = EVERYTHING,
) -> Removal:
    """It refuses unless a checkpoint holds every change. The ignored files are kept beside it.

    The caller drops the worktree's note, once the result is stored.
    """
    path, project = worktree.path, Project.find(worktree.path).with_access(access)
    status = git_status.inspect(path, "--ignore-submodules=none")
    assert status
    _refuse_for_git_s_sake(worktree, status, base)
    changed = status.changed
    saved = project.checkpoint(triggers.END_OF_WORKTREE) if with_checkpoint or changed else None
    inside = git_status.prefix(project.root)
    if unsaved := [name for name in changed if not _holds(saved, inside, name)]:
        if saved:
            project.delete_checkpoint(saved.name)
        raise ProjectError(
            f"The worktree stays, because no checkpoint can hold {first_few(unsaved)}. "
            "Commit or delete that first."
        )
    branch, commit = git_status.head(path)
    if branch is None:  # Its commits would be on no branch.
        git(path, "branch", "--force", branch := f"{own_branch}-{str(commit)[:7]}")
    # The agent may have switched to somebody else's branch, in this stay or an earlier one.
    is_ours = branch == own_branch and branch_names.is_ours(branch) and branch != base.branch
    is_merged = is_ours and not changed and branches.is_merged(path, base)
    distance, to_keep = branches.distance(path, base), worktree.ignored_files.worth_keeping()
    if saved:
        found = git_status.uncommitted_patch(path, status, distance.fork_point, with_untracked=True)
        cut = [
            each._replace(text=text)
            for each, text in zip(found, patches.within(found, PATCH_CHARACTERS), strict=True)
        ]
        with project.folder.store.lock("history"):
            project.folder.store.write(f"{PATCHES}/{saved.name}", {"files": cut})
            project.catalog.replace(
                saved._replace(uncommitted=[name.removeprefix(inside) for name in changed])
            )
    removal = Removal(
        branch,
        keeps_branch=not is_merged,
        checkpoint=saved.name if saved else None,
        had_changes=bool(changed),
        was_squashed=is_merged and distance.ahead > 0,
        kept_files=list(map(printable, to_keep)),
    )
    with worktree.locked():
        worktree.remove({**removal._asdict(), "name": worktree.name}, branch if is_merged else None, to_keep)
        return _conclude(worktree)


def last_patches(folder: Folder, last: Checkpoint) -> list[FilePatch]:
    """What a worktree held beyond its base, commits included, when `last` was taken before its removal."""
    return [
        FilePatch(*each) for each in folder.store.read_or_empty(f"{PATCHES}/{last.name}").get("files", [])
    ]


def rename_branch(checkout: Path, branch: str, conversation: str) -> branch_names.Renaming:
    """`rename_to_neutral`, and the same in the checkpoints that were taken on the branch."""
    renaming = branch_names.rename_to_neutral(checkout, branch, conversation)
    folder = git_status.working_folder(checkout)
    if renaming.branch != branch and folder.store.exists():
        with folder.store.lock("history"):
            Catalog(folder).rename_branch(branch, renaming.branch)
    return renaming


def _refuse_for_git_s_sake(worktree: WorktreeFolder, status: git_status.GitStatus, base: Base) -> None:
    """What git keeps for the worktree alone goes with it, and no checkpoint holds that."""
    if (reason := worktree.why_locked()) is not None:
        cause, fix = "it is locked" + (f" ({reason})" if reason else ""), "Run `git worktree unlock` on it"
    elif operation := git_status.operation_in(worktree.top):
        cause, fix = f"a `git {operation}` is unfinished in it", "Finish or abort that"
    elif status.only_staged:
        cause = f"the staged version of {first_few(status.only_staged)} is nowhere else"
        fix = "Commit it, or drop it with `git restore --staged`"
    elif nested := submodules.with_unsaved_work(worktree.top, base.commit):
        cause = f"it has the only copy of the work in {first_few(nested)}, which is another repository"
        fix = "Push that work, or delete it"
    else:
        return
    raise ProjectError(f"The worktree stays, because {cause}. {fix} first.")


def _holds(saved: Checkpoint | None, inside: str, name: str) -> bool:
    if not (saved and saved.tree and name.startswith(inside) and OWN_FOLDERS.isdisjoint(name.split("/"))):
        return False
    return name.removeprefix(inside).rstrip("/") not in saved.left_out


def _conclude(worktree: WorktreeFolder) -> Removal:
    result = worktree.note["result"]
    _remove_automatic_checkpoints(worktree.checkout, result.pop("name"))
    keeps_branch = bool(branches.commit_of(worktree.checkout, result["branch"]))
    return Removal(**result)._replace(keeps_branch=keeps_branch, left_behind=worktree.left_behind)


def _put_back(path: Path, checkpoint: str) -> list[str]:
    """What was uncommitted, but for the files that newer commits have changed. Returns what to warn of."""
    folder, lost = git_status.working_folder(path), "Not all of the uncommitted changes came back."
    with folder.store.lock("history"):
        try:
            saved = (saver := Saver(folder)).catalog.find(checkpoint)
            since = ("diff-tree", "-r", "-z", "--name-only", "--relative", str(saved.commit), "HEAD")
            moved, source = set(fields(git(folder.root, *since))), saver.snapshot_of(saved)
        except ProjectError as error:
            return [f"{lost} {error}"]
        differences = saver.objects.compare(saver.snapshots.take().tree, source.tree)
        wanted = {
            name: each
            for name, each in differences.items()
            if name not in moved and not is_under(name, source.left_out)
        }
        changes = file_changes.plan(root := Path(folder.root), wanted, {})
        with file_changes.staged(root, saver.objects, changes) as files:
            file_changes.apply(root, files, changes, source, may_widen=True)
    warnings = []
    if overtaken := sorted(moved.intersection(saved.uncommitted or differences)):
        warnings.append(
            f"{lost} Newer commits have changed {first_few(overtaken)}. Checkpoint {saved} has them."
        )
    if saved.label == triggers.DELETED_WORKTREE and source.left_out:
        warnings.append(
            f"No checkpoint could hold {first_few(list(source.left_out))}, so changes there are gone."
        )
    return warnings


def _remove_automatic_checkpoints(checkout: Path, name: str) -> None:
    """They are pruned for each worktree, so those of a removed one would stay for ever.

    Its turns stay, so that their diffs can be read, and so that they can be undone when it comes back.
    """
    folder = git_status.working_folder(checkout)
    if folder.store.exists():
        with folder.store.lock("history"):
            (saver := Saver(folder)).forget_worktree(name)
            its_own = [each for each in saver.catalog.newest_first() if each.worktree == name]
            saver.remove(each for each in its_own if each.automatic and not each.turn)
