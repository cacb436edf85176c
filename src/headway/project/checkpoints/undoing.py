"""Planning an undo or a redo of what one turn did. What others changed stays."""

import shlex
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from headway.project.checkpoints import file_changes, folder_lock, open_turns, triggers
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import Checkpoint, Snapshot, Turn, Undone
from headway.project.checkpoints.file_changes import FileChanges
from headway.project.checkpoints.objects import Differences
from headway.project.checkpoints.restoring import Plan, inside
from headway.project.checkpoints.saving import Saver
from headway.project.checkpoints.turn_changes import BOTH_CHANGED, differences_of, finish_locked
from headway.project.folder import TURNS, Folder, ProjectError
from headway.project.git import git_status
from headway.project.git.process import first_few
from headway.project.paths import is_under
from headway.project.state import fields, pin_file


class TurnChoice(NamedTuple):
    """The named turn, or else the last: that of `owners` if they have any, and with `own_only` no other."""

    name: str | None = None
    owners: Collection[str] = ()
    own_only: bool = False

    def among(self, catalog: Catalog) -> list[Checkpoint]:
        """Newest first."""
        turns = ended_turns(catalog)
        own = [each for each in turns if each.owner in self.owners]
        if self.name is None:
            return own if own or self.own_only else turns
        names = (self.name, f"{self.name}.json")
        if named := [each for each in (own if self.own_only else turns) if each.name in names]:
            return named
        raise ProjectError(f"No turn{self.whose} that is still kept here has the name {self.name}.")

    @property
    def whose(self) -> str:
        return " of this session" if self.own_only else ""


def ended_turns(catalog: Catalog) -> list[Checkpoint]:
    """Those of this worktree that the asker may see, newest first."""
    return [each for each in catalog.here() if each.turn and each.turn.change]


def turn_of(checkpoint: Checkpoint) -> Turn:
    assert checkpoint.turn
    return checkpoint.turn


def plan_undo(
    folder: Folder, choice: TurnChoice, only: Sequence[str], everything: bool, saver: Saver
) -> Plan:
    """The turn's unnamed files stay, unless `everything` or `only` asks for them."""
    only = [inside(folder, each) for each in only]
    chosen, waiting = set(only or ["."]), _candidates(saver, choice, only, everything)
    branch = git_status.head(folder.root)[0] if folder.repository else None
    for saved in waiting:
        turn, remaining = turn_of(saved), _left_to_undo(saver, saved)
        planner = _Planner(folder, saver, saved, remaining, turn.kept)
        asked = {path for path in remaining if is_under(path, chosen)}
        widest = planner.changes(asked)
        # After a switch the preview says how to go back, and what was lost must be told on any branch.
        if widest.differences or turn.git_moves or turn.lost or saved.branch in (None, branch):
            break
    else:  # Its changes are most likely still on that branch, so it must not count as undone.
        raise ProjectError(f"That turn ran on {waiting[0].branch}. None of its changes are on this branch.")
    # Naming a folder is not enough for an unnamed file in it.
    spared = set() if everything else asked.intersection(turn.unnamed).difference(only)
    plan = planner.plan("undo", planner.changes(asked - spared) if spared else widest)
    plan.widest, plan.only = widest, only
    plan.left = [path for path in widest.differences if path in spared]
    plan.lost, plan.warnings = turn.lost, about_git(saved)
    plan.command += "".join(f" --only {shlex.quote(each)}" for each in only) + (
        " --all" if everything else ""
    )
    if turn.change and turn.change.lost_project and not (only or folder.has(fields.FILE)):
        plan.with_state, plan.with_pins = True, not folder.has(pin_file.FILE)
    paths = [*turn.undone_paths, *sorted(asked - spared - plan.files.kept.keys())]
    rest = remaining.keys() - paths
    plan.is_partial = bool(only and turn.can_be_undone and rest.difference(turn.unnamed, turn.kept))
    left = sorted(rest.intersection(turn.unnamed)) if only else plan.left
    undone = Undone(time.time(), paths, plan.is_partial, left)
    if plan.files.differences or not only:
        plan.when_done = lambda: saver.catalog.replace(saved._replace(turn=turn._replace(undone=undone)))
    return plan


def plan_redo(folder: Folder, choice: TurnChoice, saver: Saver) -> Plan:
    if (saved := _last_undone(choice.among(saver.catalog))) is None:
        raise ProjectError(f"There is no undo{choice.whose} to reverse here.")
    turn = turn_of(saved)
    paths = set(turn.undone_paths)
    forwards = {path: each for path, each in differences_of(saver, saved).items() if path in paths}
    planner = _Planner(folder, saver, saved, forwards, {})
    plan = planner.plan("redo", planner.changes(forwards))
    plan.source = saver.snapshot_of(saved)._replace(modes=turn.modes_after)
    plan.when_done = lambda: saver.catalog.replace(saved._replace(turn=turn._replace(undone=None)))
    return plan


def about_git(saved: Checkpoint) -> list[str]:
    """A sentence for each merge, pull, rebase or switch in the turn."""
    return [
        f"`{move.command}` changed {first_few(move.paths, total=move.total)}. That is not the turn's edit, "
        f"and an undo leaves it. To take it back: `{move.way_back}`"
        for move in turn_of(saved).git_moves
    ]


def close_cut_turns(folder: Folder, choice: TurnChoice) -> None:
    """A turn that was killed or interrupted never said that it had ended, and can be undone all the same."""
    if not folder.store.list(TURNS):
        return
    with suppress(folder_lock.Occupied), folder_lock.alone(folder.root), folder.store.lock("history"):
        saver = Saver(folder)
        for files, turn in open_turns.all_in(folder):
            if turn.worktree == folder.worktree and (not choice.own_only or turn.owner in choice.owners):
                finish_locked(folder, saver, files, was_cut=True)


def _candidates(saver: Saver, choice: TurnChoice, only: Sequence[str], everything: bool) -> list[Checkpoint]:
    """The turns that the undo may be of, the likeliest first."""
    turns = choice.among(saver.catalog)
    waiting = [each for each in turns if turn_of(each).can_be_undone]
    with_leftovers = [each for each in turns if (undone := turn_of(each).undone) and undone.left]
    if only and (waiting or with_leftovers):
        return [_with_paths(saver, [each for each in turns if each in (*waiting, *with_leftovers)], only)]
    # Straight after an undo that left files, `all` means those.
    last = _last_undone(turns)
    if everything and last and last in with_leftovers and _undone_at(last) > turns[0].created_at:
        return [last]
    if not waiting:
        none = f"There is no turn{choice.whose} left to undo here."
        raise ProjectError("That turn is undone already." if choice.name else none)
    return waiting


def _last_undone(turns: list[Checkpoint]) -> Checkpoint | None:
    return max(filter(_undone_at, turns), key=_undone_at, default=None)


def _undone_at(saved: Checkpoint) -> float:
    return undone.at if (undone := turn_of(saved).undone) else 0


def _left_to_undo(saver: Saver, saved: Checkpoint) -> Differences:
    undone = set(turn_of(saved).undone_paths)
    changes = differences_of(saver, saved).items()
    return {path: (after, before) for path, (before, after) in changes if path not in undone}


def _with_paths(saver: Saver, turns: list[Checkpoint], only: Sequence[str]) -> Checkpoint:
    """The latest that changed any of the paths. It must have changed them all."""
    missing = list(only)
    for turn in turns:
        left = _left_to_undo(saver, turn)
        others = [each for each in only if each not in left]
        if not (missing := [each for each in others if not any(is_under(path, [each]) for path in left)]):
            return turn
        if len(missing) < len(only):
            raise ProjectError(f"Nothing at {first_few(missing)} is left to undo of {turn.title()}.")
    raise ProjectError(f"No turn has a change at {first_few(missing)} left to undo.")


class _Planner:
    """Plans parts of one change against one snapshot of the present. `whole` leads to what is wanted."""

    def __init__(
        self, folder: Folder, saver: Saver, saved: Checkpoint, whole: Differences, why_kept: dict[str, str]
    ) -> None:
        self._root, self._saved, self._whole, self._why_kept = Path(folder.root), saved, whole, why_kept
        self._source: Snapshot = saver.snapshot_of(saved)
        self._present = saver.snapshots.take(whole)
        self._entries = entries = saver.objects.entries(self._present.tree)
        self._needed = {
            path: (entries.get(path), to) for path, (_, to) in whole.items() if entries.get(path) != to
        }

    def changes(self, paths: Collection[str]) -> FileChanges:
        differences = {path: each for path, each in self._needed.items() if path in paths}
        kept = {
            path: self._why_kept.get(path, BOTH_CHANGED)
            for path, (now, _) in differences.items()
            if now != self._whole[path][0] or path in self._why_kept
        }
        files = file_changes.plan(self._root, differences, kept, into_repositories=True)
        while only_copies := file_changes.only_copies(files, self._needed, self._entries):
            files = file_changes.plan(
                self._root, differences, files.kept | only_copies, into_repositories=True
            )
        return files

    def plan(self, action: str, files: FileChanges) -> Plan:
        return Plan(
            self._saved,
            action,
            command=f"headway {action} {self._saved.name}",
            undo_label=triggers.BEFORE_UNDO if action == "undo" else triggers.BEFORE_REDO,
            present=self._present,
            source=self._source,
            also=list(self._whole),
            files=files,
        )
