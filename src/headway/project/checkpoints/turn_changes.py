"""Working out what a turn changed, from snapshots before and after.

Others may write in the folder meanwhile. An edit names its file, so a turn that only edits is held to those
files. A command can write anywhere, so all that changed while it could run counts as its doing, except what
another turn named or has claimed, and what git brought. The result is two small trees, `before` and `after`,
in the details of the turn's checkpoint.
"""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from headway.project.checkpoints import origins, triggers
from headway.project.checkpoints.catalog import Checkpoint, tidy_label
from headway.project.checkpoints.file_changes import is_under
from headway.project.checkpoints.importing import CHECKPOINTS
from headway.project.checkpoints.objects import EMPTY_TREE, Differences
from headway.project.checkpoints.saving import Saver
from headway.project.checkpoints.snapshots import Snapshot, folded, is_spelled_so
from headway.project.folder import TURNS, Folder, ProjectError
from headway.project.git import head_moves
from headway.project.git.process import printable
from headway.project.state import fields, pin_file, state_file
from headway.types import Json

REQUEST_CHARACTERS = 60
PATHS_KEPT = 20


class TurnChange(NamedTuple):
    checkpoint: str
    changed: int
    added: int
    deleted: int
    lost_project: bool = False
    paths: Sequence[str] = ()  # The first few.
    by_git: int = 0  # Files that a merge, a pull, a rebase or a switch changed.

    def __str__(self) -> str:
        counts = f"{self.changed:,} changed, {self.added:,} added, {self.deleted:,} deleted"
        if self.by_git:
            counts += f", and {self.by_git:,} more by git"
        return f"Files: {counts}" + (", and the project's state was removed" if self.lost_project else "")


def warm_up(folder: Folder) -> None:
    """Do the slow part of the turn's checkpoint while the model thinks."""
    with suppress(ProjectError), folder.store.lock("history"):  # The checkpoint itself reports a failure.
        (saver := Saver(folder)).look()
        saver.prune_if_due()


def watch(folder: Folder, name: str, owner: str, request: str, named: str | None) -> None:
    with folder.store.lock("history"):
        saver, turn = Saver(folder), folder.store.read_or_empty(name)
        if not saver.saves_files():
            return
        if not turn.get("tree"):
            began_at, snapshot = time.time_ns(), saver.snapshots.take()
            if not turn:
                state = state_file.with_meter(folder, folder.read_or_empty(fields.FILE))
                request = tidy_label(request) or ""
                short = request[:REQUEST_CHARACTERS] + ("…" if len(request) > REQUEST_CHARACTERS else "")
                saved = saver.save(state, triggers.TURN, snapshot, True, owner=owner, request=short)
                turn = {"checkpoint": saved.name, "worktree": folder.worktree, "owner": owner}
            turn |= {
                **snapshot.to_json(),
                "named": [],
                "ranCommands": False,
                "claimed": [],
                "beganAt": began_at,
            }
            turn |= {"head": None, "ignored": {}}
        if named:
            turn["named"].append(named)
        elif not turn["ranCommands"]:
            listing = saver.snapshots.list_ignored()
            try:
                turn |= {"ranCommands": True, "head": folder.repository and head_moves.position(folder.root)}
            finally:
                turn["ignored"] = origins.ignored_files(folder.root, listing.output())
        folder.store.write(name, turn)


def claim(folder: Folder, paths: Collection[str], but_for: str | None = None) -> None:
    """Keep the turns that are under way from taking these changes for their own."""
    for name, turn in _under_way(folder).items():
        if name != but_for:
            folder.store.write(name, turn | {"claimed": [*turn["claimed"], *paths]})


def pause(folder: Folder, name: str) -> None:
    with folder.store.lock("history"):
        if (turn := folder.store.read_or_empty(name)).get("tree"):
            _record(folder, Saver(folder), name, turn)
            folder.store.write(name, turn | {"tree": None})


def finish(folder: Folder, name: str, was_cut: bool) -> TurnChange | None:
    with folder.store.lock("history"):
        return finish_locked(folder, Saver(folder), name, was_cut)


def finish_locked(folder: Folder, saver: Saver, name: str, was_cut: bool) -> TurnChange | None:
    turn = folder.store.read_or_empty(name)
    if turn.get("checkpoint") not in folder.store.list(CHECKPOINTS):
        folder.store.remove(name)
        return None
    checkpoint = (
        _record(folder, saver, name, turn) if turn["tree"] else saver.catalog.load(turn["checkpoint"])
    )
    differences, details = differences_of(saver, checkpoint), checkpoint.details
    had_state, had_pins = saver.catalog.state_of(checkpoint), details["pins"]
    lost_project = bool(
        (had_state and not folder.has(fields.FILE)) or (had_pins and not folder.has(pin_file.FILE))
    )
    added = sum(before is None for before, _ in differences.values())
    deleted = sum(after is None for _, after in differences.values())
    lost = len(details.get("unsaved", {}))
    change = TurnChange(
        checkpoint.name,
        len(differences) - added - deleted,
        added,
        deleted + lost,
        lost_project,
        [printable(each) for each in list(differences)[:PATHS_KEPT]],
        sum(move["only"] for move in details.get("fromGit", [])),
    )
    if has_changed := any(change[1:]):
        is_unsure = details.get("unsure") or (was_cut and turn["tree"] and turn["ranCommands"])
        saver.catalog.amend(checkpoint, change=change._asdict(), unsure=bool(is_unsure), endedAt=time.time())
    else:
        saver.catalog.remove(checkpoint)
    folder.store.remove(name)
    return change if has_changed else None


def differences_of(saver: Saver, checkpoint: Checkpoint) -> Differences:
    before, after = (checkpoint.details.get(key, EMPTY_TREE) for key in ("before", "after"))
    return saver.objects.compare(before, after) if before != after else {}


def _under_way(folder: Folder) -> dict[str, Json]:
    turns = {
        f"{TURNS}/{each}": folder.store.read_or_empty(f"{TURNS}/{each}") for each in folder.store.list(TURNS)
    }
    return {
        name: turn for name, turn in turns.items() if turn.get("tree") and turn["worktree"] == folder.worktree
    }


def _record(folder: Folder, saver: Saver, name: str, turn: Json) -> Checkpoint:
    """Add what has changed since the turn's last snapshot to its checkpoint."""
    checkpoint = saver.catalog.load(turn["checkpoint"])
    then, now = Snapshot.from_json(turn), saver.snapshots.take()
    saver.note_last_seen(now)
    others = [each for key, each in _under_way(folder).items() if key != name]
    theirs = {*turn["claimed"], *(path for each in others for path in each["named"])}
    own = {
        path: each
        for path, each in _real_changes(folder, saver, then, now).items()
        if path in turn["named"] or (turn["ranCommands"] and path not in theirs)
    }
    unsaved = {
        path: f"{why}, so it was not saved, and the turn removed it"
        for path, why in then.left_out.items()
        if turn["ranCommands"] and not os.path.lexists(os.path.join(folder.root, path))
    }
    if not (own or unsaved):
        return checkpoint
    claim(folder, own, but_for=name)
    from_git = origins.from_git(folder, saver.objects, turn, own)
    for path in from_git.only:
        del own[path]
    moved = origins.from_elsewhere(folder.root, saver.objects, turn, own)
    own |= {
        origin: (own[path][1], None) for path, origin in moved.renamed.items()
    }  # So an undo moves it back.
    modes = {origin: now.modes[path] for path, origin in moved.renamed.items() if path in now.modes}
    details, whole = checkpoint.details, differences_of(saver, checkpoint)
    shared = [path for path in own if path in theirs or (path in whole and whole[path][1] != own[path][0])]
    whole |= {
        path: (whole[path][0] if path in whole else before, after) for path, (before, after) in own.items()
    }
    brought = sorted([*from_git.only, *from_git.also])
    move = {
        "command": from_git.command,
        "wayBack": from_git.way_back,
        "paths": brought[:PATHS_KEPT],
        "count": len(brought),
        "only": len(from_git.only),
    }
    gone = dict.fromkeys(
        moved.removed[:PATHS_KEPT], "git ignores it, so it was not saved, and the turn removed it"
    )
    return saver.catalog.amend(
        checkpoint,
        before=saver.objects.make_tree({path: before for path, (before, _) in whole.items()}),
        after=saver.objects.make_tree({path: after for path, (_, after) in whole.items()}),
        modes=details.get("modes", {}) | modes,
        modesAfter=details.get("modesAfter", {})
        | {path: now.modes[path] for path in own if path in now.modes},
        edited=[*details.get("edited", []), *(path for path in own if path in turn["named"])],
        shared=[*details.get("shared", []), *shared],
        kept=details.get("kept", {})
        | moved.only_copies
        | dict.fromkeys(from_git.also, f"{from_git.command} changed it too"),
        fromGit=[*details.get("fromGit", []), *([move] if brought else [])],
        unsaved=details.get("unsaved", {}) | unsaved,
        ignoredGone=details.get("ignoredGone", {}) | gone,
        unsure=details.get("unsure") or (turn["ranCommands"] and any(each["ranCommands"] for each in others)),
    )


def _real_changes(folder: Folder, saver: Saver, then: Snapshot, now: Snapshot) -> Differences:
    """A file that only entered or left the snapshots, as when the ignore rules change, was not touched."""
    differences = saver.objects.compare(then.tree, now.tree) if then.tree != now.tree else {}
    new = [path for path, (before, _) in differences.items() if before is None]
    unseen = saver.objects.ignored(new, [then.tree], now.tree)
    unseen.update(path for path in new if is_under(path, then.left_out))
    spellings = set(map(folded, new))
    for path, (_, after) in differences.items():
        place = os.path.join(folder.root, path)
        is_there = os.path.islink(place) or os.path.isfile(place)
        if is_there and after is None and folded(path) in spellings:  # The disk may ignore case.
            is_there = is_spelled_so(folder.root, path)
        if after is None and is_there and os.path.realpath(os.path.dirname(place)) == os.path.dirname(place):
            unseen.add(path)
    return {path: each for path, each in differences.items() if path not in unseen}


def paths_changed(
    folder: Folder, owners: Collection[str], edited: Sequence[str], since: float = 0
) -> tuple[list[str], list[str]]:
    """The files that the owners' turns have changed, the latest last, and a line for each undone turn.

    Only the latest turns have checkpoints, so the paths that their tools `edited` count too.
    """
    turns: list[tuple[Checkpoint, list[str]]] = []
    if folder.store.exists():
        with folder.store.lock("history"):
            saver = Saver(folder)
            turns = [
                (turn, list(map(printable, differences_of(saver, turn))))
                for turn in reversed(list(saver.catalog.here()))
                if turn.details.get("owner") in owners and turn.created_at >= since
            ]
    standing, gone, lines = [], set(), []
    for turn, paths in turns:
        undone = list(map(printable, fields.dig(turn.details, "undone", "paths") or []))
        standing += [path for path in paths if path not in undone]
        gone.update(undone)
        if undone:
            lines.append(f"Your changes of {turn.time_in_utc} to {', '.join(undone[:PATHS_KEPT])}")
    named = [path.removeprefix(folder.root + os.sep) for path in edited]
    latest_first = reversed([*standing, *(path for path in named if path not in gone)])
    return list(dict.fromkeys(latest_first))[::-1], lines
