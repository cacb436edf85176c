"""Planning an undo or a redo of what one turn did. What others changed stays."""

import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from headway.project.checkpoints import file_changes, folder_lock, triggers
from headway.project.checkpoints.catalog import Catalog, Checkpoint
from headway.project.checkpoints.file_changes import is_under
from headway.project.checkpoints.objects import EMPTY_TREE, Differences
from headway.project.checkpoints.restoring import Plan, inside
from headway.project.checkpoints.saving import Saver
from headway.project.checkpoints.turn_changes import differences_of, finish_locked
from headway.project.folder import TURNS, Folder, ProjectError
from headway.project.git import git_status
from headway.project.git.process import first_few
from headway.project.state import fields, pin_file
from headway.types import Json

BOTH_CHANGED = "somebody else changed it too"
UNSURE = (
    "This turn ran commands beside another turn, or Headway did not see it end. "
    "Some of these changes may be somebody else's."
)


class TurnChoice(NamedTuple):
    """The named turn, or else the last: the `owner`'s if it has any, and with `own_only` nobody else's."""

    name: str | None = None
    owner: str | None = None
    own_only: bool = False

    def among(self, catalog: Catalog) -> list[Checkpoint]:
        """Newest first."""
        turns = [each for each in catalog.here() if "change" in each.details]
        own = [each for each in turns if each.owner == self.owner]
        if self.name is None:
            return own if own or self.own_only else turns
        if named := [
            each
            for each in (own if self.own_only else turns)
            if each.name in (self.name, f"{self.name}.json")
        ]:
            return named
        raise ProjectError(f"No turn{self.whose} that is still kept here has the name {self.name}.")

    @property
    def whose(self) -> str:
        return " of this session" if self.own_only else ""


def plan_undo(folder: Folder, choice: TurnChoice, only: Sequence[str], saver: Saver) -> Plan:
    """With `only`, the rest of the turn can still be undone later."""
    waiting = [each for each in choice.among(saver.catalog) if can_undo(each)]
    if not waiting:
        none = f"There is no turn{choice.whose} left to undo here."
        raise ProjectError("That turn is undone already." if choice.name else none)
    only = [inside(folder, each) for each in only]
    if only:
        waiting = [_with_paths(saver, waiting, only)]
    branch = git_status.head(folder.root)[0] if folder.repository else None
    for turn in waiting:
        details, left = turn.details, _left_to_undo(saver, turn)
        backwards = {path: each for path, each in left.items() if _is_among(path, only)}
        plan = _plan(folder, saver, turn, "undo", backwards, _why_kept(details), left)
        has_switched = details.get("fromGit")  # Then the preview says how to go back.
        if plan.files.differences or has_switched or details.get("branch") in (None, branch):
            break
    else:  # Its changes are most likely still on that branch, so it must not count as undone.
        raise ProjectError(
            f"That turn ran on {waiting[0].details['branch']}. None of its changes are on this branch."
        )
    plan.command += "".join(f" --only {shlex.quote(each)}" for each in only)
    plan.warnings += about_git(turn)
    if "edited" in details:  # An earlier release did not note it.
        plan.by_commands = [path for path in plan.files.differences if path not in details["edited"]]
    if not only:
        plan.not_compared = details.get("unsaved", {}) | (
            details.get("ignoredGone", {}) if plan.files.deleted else {}
        )
    if details["change"]["lost_project"] and not (only or folder.has(fields.FILE)):
        plan.with_state, plan.with_pins = True, not folder.has(pin_file.FILE)
    paths = [*_undone_paths(turn), *(path for path in backwards if path not in plan.files.kept)]
    undone = {"at": time.time(), "paths": paths, "inPart": bool(only and left.keys() - paths)}
    if plan.files.differences or not only:
        plan.when_done = lambda: saver.catalog.amend(turn, undone=undone)
    return plan


def plan_redo(folder: Folder, choice: TurnChoice, saver: Saver) -> Plan:
    undone = [each for each in choice.among(saver.catalog) if each.details.get("undone")]
    if not undone:
        raise ProjectError(f"There is no undo{choice.whose} to reverse here.")
    turn = max(undone, key=lambda each: each.details["undone"]["at"])
    paths = set(_undone_paths(turn))
    forwards = {path: each for path, each in differences_of(saver, turn).items() if path in paths}
    plan = _plan(folder, saver, turn, "redo", forwards, {}, forwards)
    assert plan.source
    plan.source = plan.source._replace(modes=turn.details.get("modesAfter", {}))
    plan.when_done = lambda: saver.catalog.amend(turn, undone=None)
    return plan


def can_undo(turn: Checkpoint) -> bool:
    undone = turn.details.get("undone")
    return not undone or bool(undone.get("inPart"))


def patch_of(folder: Folder, turn: Checkpoint) -> str:
    with folder.store.lock("history"):
        return Saver(folder).objects.patch(
            *(turn.details.get(key, EMPTY_TREE) for key in ("before", "after"))
        )


def about_git(turn: Checkpoint) -> list[str]:
    """A sentence for each merge, pull, rebase or switch in the turn."""
    return [
        f"`{move['command']}` changed {first_few(move['paths'], total=move['count'])}. "
        "That is not the turn's edit, "
        f"and an undo leaves it. To take it back: `{move['wayBack']}`"
        for move in turn.details.get("fromGit", [])
    ]


def close_cut_turns(folder: Folder, choice: TurnChoice) -> None:
    """A turn that was killed or interrupted never said that it had ended, and can be undone all the same."""
    if not folder.store.list(TURNS):
        return
    with suppress(folder_lock.Occupied), folder_lock.alone(folder.root), folder.store.lock("history"):
        for name in (f"{TURNS}/{each}" for each in folder.store.list(TURNS)):
            turn = folder.store.read_or_empty(name)
            is_chosen = not choice.own_only or turn.get("owner", choice.owner) == choice.owner
            if is_chosen and turn.get("worktree") == folder.worktree:
                finish_locked(folder, Saver(folder), name, was_cut=True)


def _undone_paths(turn: Checkpoint) -> list[str]:
    return list(fields.dig(turn.details, "undone", "paths") or [])


def _left_to_undo(saver: Saver, turn: Checkpoint) -> Differences:
    undone = set(_undone_paths(turn))
    return {
        path: (after, before)
        for path, (before, after) in differences_of(saver, turn).items()
        if path not in undone
    }


def _is_among(path: str, only: Sequence[str]) -> bool:
    return not only or "." in only or is_under(path, only)


def _with_paths(saver: Saver, turns: list[Checkpoint], only: Sequence[str]) -> Checkpoint:
    """The latest that changed any of the paths. It must have changed them all."""
    missing = list(only)
    for turn in turns:
        left = _left_to_undo(saver, turn)
        if not (missing := [each for each in only if not any(_is_among(path, [each]) for path in left)]):
            return turn
        if len(missing) < len(only):
            raise ProjectError(f"Nothing at {first_few(missing)} is left to undo of {turn.title_for(None)}.")
    raise ProjectError(f"No turn has a change at {first_few(missing)} left to undo.")


def _why_kept(details: Json) -> dict[str, str]:
    return dict.fromkeys(details.get("shared", []), BOTH_CHANGED) | dict(details.get("kept", {}))


def _plan(
    folder: Folder,
    saver: Saver,
    turn: Checkpoint,
    action: str,
    wanted: Differences,
    why_kept: dict[str, str],
    whole: Differences,
) -> Plan:
    """`wanted` is the part of the `whole` change that is asked for."""
    present = saver.snapshots.take(whole)
    entries, root = saver.objects.entries(present.tree), Path(folder.root)
    needed = {path: (entries.get(path), to) for path, (_, to) in whole.items() if entries.get(path) != to}
    differences = {path: each for path, each in needed.items() if path in wanted}
    kept = {
        path: why_kept.get(path, BOTH_CHANGED)
        for path, (now, _) in differences.items()
        if now != wanted[path][0] or path in why_kept
    }
    files = file_changes.plan(root, differences, kept)
    while only_copies := file_changes.only_copies(files, needed, entries):
        files = file_changes.plan(root, differences, files.kept | only_copies)
    return Plan(
        turn,
        action,
        command=f"headway {action} {turn.name}",
        undo_label=triggers.BEFORE_UNDO if action == "undo" else triggers.BEFORE_REDO,
        present=present,
        source=saver.snapshot_of(turn),
        also=list(whole),
        files=files,
        warnings=[UNSURE] if turn.details.get("unsure") else [],
    )
