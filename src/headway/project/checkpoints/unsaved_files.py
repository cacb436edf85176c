"""The files that a snapshot lacks: those that git ignores, large ones, and those in nested repositories.

When a tool is about to delete or overwrite some, they are saved with its turn if they fit. What is destroyed
all the same is noticed at the turn's end, so that people can be told.
"""

import os
import stat
from collections.abc import Iterable, Set
from contextlib import suppress
from itertools import islice

from headway.project.checkpoints.checkpoint import EMPTY_TREE, Snapshot
from headway.project.checkpoints.objects import Differences, Objects
from headway.project.checkpoints.open_turns import OpenTurn, Signature
from headway.project.checkpoints.snapshots import why_not_saved
from headway.project.git.process import fields
from headway.project.paths import is_under, overlapping
from headway.project.rebuildable import files_under, is_rebuildable

MOST_FILES, MOST_BYTES = 2000, 100 << 20  # For one path that a tool names.
TOO_MUCH = f"over {MOST_FILES:,} files or {MOST_BYTES >> 20} MiB"
WATCHED_IN_A_FOLDER = 500
REPOSITORY = "a git repository"
IGNORED = "git ignores it"
# Programs delete these by themselves.
TEMPORARY = (".swp", ".swo", "~", "-wal", "-shm", "-journal", ".pid", ".sock", ".tmp", ".lock")


def list_ignored(root: str, listing: bytes) -> dict[str, Signature]:
    """With what recognises each of them under another name, unless there are very many."""
    paths = sorted(fields(listing), key=lambda each: each.count("/"))
    paths = [each for each in paths if not is_rebuildable(root, each)]
    return {path: signature(root, path) if index < MOST_FILES else [] for index, path in enumerate(paths)}


def list_inside(root: str, unsaved: Iterable[str]) -> dict[str, Signature]:
    """The first files of each ignored folder, so that it is noticed when a script deletes only some."""
    folders = (each.rstrip("/") for each in unsaved if each.endswith("/"))
    files = (path for each in folders for path in islice(files_under(root, each), WATCHED_IN_A_FOLDER))
    found: dict[str, Signature] = {}
    with suppress(OSError):
        found.update((path, signature(root, path)) for path in islice(files, MOST_FILES))
    return found


def signature(root: str, path: str) -> Signature:
    """Empty if nothing is there."""
    with suppress(OSError):
        facts = os.lstat(os.path.join(root, path.rstrip("/")))
        return [facts.st_ino, facts.st_size, facts.st_mtime_ns]
    return []


def save(root: str, objects: Objects, turn: OpenTurn, targets: list[str]) -> tuple[OpenTurn, dict[str, str]]:
    """Saves what the turn's snapshot lacks under `targets`. Also returns what could not be saved, and why."""
    if not (paths := overlapping(targets, turn.unsaved)):
        return turn, {}
    earlier = turn.saved or Snapshot(EMPTY_TREE)
    files, at_risk = list[str](), dict[str, str]()
    for path in paths:
        fitting, others = _sort_out(root, path)
        files += [each for each in fitting if each not in earlier.modes]
        at_risk |= others
    saved = earlier
    if files:
        entries = objects.entries(earlier.tree) | objects.store_files(root, files)
        saved = Snapshot(objects.make_tree(entries), modes=earlier.modes | _modes(root, files))
    # A file that cannot be saved may be on its way to another of the targets, where it is still at risk.
    destinations: dict[str, Signature] = {
        each: [] for each in targets if at_risk and not signature(root, each)
    }
    return turn._replace(
        saved=saved,
        at_risk={path: (why, signature(root, path)) for path, why in at_risk.items()} | turn.at_risk,
        targets=list(dict.fromkeys([*turn.targets, *paths])),
        unsaved=destinations | turn.unsaved,
    ), at_risk


def changes(root: str, objects: Objects, turn: OpenTurn) -> tuple[Differences, dict[str, int]]:
    """What has become of the saved files, and their permissions now."""
    if not turn.saved:
        return {}, {}
    before = objects.entries(turn.saved.tree)
    present = [each for each in before if _is_file(root, each)]
    fitting = [each for each in present if not why_not_saved(root, each, os.lstat(f"{root}/{each}"))]
    now = objects.store_files(root, fitting)
    # One that has grown too large counts as deleted, so that an undo names it as being in the way.
    differences: Differences = {
        path: (entry, now.get(path)) for path, entry in before.items() if entry != now.get(path)
    }
    return differences, _modes(root, now)


def lost(
    root: str, turn: OpenTurn, now: Snapshot, named: Set[str], elsewhere: Iterable[str]
) -> dict[str, str]:
    """What is gone or overwritten and was never saved. A file that was moved to `elsewhere` is not lost.

    Servers and builds rewrite ignored files all the time, so a change counts only in one that was `named`.
    """
    assert turn.start
    found = {path: (why, old) for path, (why, old) in turn.at_risk.items() if signature(root, path) != old}
    watched = turn.unsaved | turn.inside if turn.has_run_commands else {}
    gone = {
        path
        for path, old in watched.items()
        if old and not (path.endswith(TEMPORARY) or is_under(path.rstrip("/"), turn.targets))
        if not (new := signature(root, path)) or (path in named and _was_overwritten(old, new))
    }
    folders = {path.rstrip("/") for path in gone if path.endswith("/")}
    for path in gone:
        if not is_under(os.path.dirname(path.rstrip("/")), folders):
            found[path] = turn.start.left_out.get(path, IGNORED), watched[path]
    if not found:
        return {}
    places = {*elsewhere, *now.left_out}
    places.update(list_inside(root, sorted(places)))
    places.update(folder for each in list(places) for folder in _folders_above(each))
    moved = [signature(root, each) for each in places]
    return {path: why for path, (why, old) in sorted(found.items()) if not (old and old in moved)}


def _was_overwritten(old: Signature, new: Signature) -> bool:
    """One that has grown in place was most likely only added to."""
    return new != old and not (new[0] == old[0] and new[1] > old[1])


def _sort_out(root: str, path: str) -> tuple[list[str], dict[str, str]]:
    """The files under `path` that can be saved, and the reasons for the others."""
    fitting, others, size = [], {}, 0
    for each in files_under(root, path):
        if ".git" in (parts := each.split("/")):
            others["/".join(parts[: parts.index(".git")]) or each] = REPOSITORY
        elif why := why_not_saved(root, each, facts := os.lstat(f"{root}/{each}")):
            # A socket or a pipe holds nothing.
            if stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode):
                others[each] = why
        else:
            fitting.append(each)
            size += facts.st_size
        if len(fitting) + len(others) > MOST_FILES or size > MOST_BYTES:
            return [], {path: TOO_MUCH}
    return fitting, others


def _is_file(root: str, path: str) -> bool:
    return os.path.islink(f"{root}/{path}") or os.path.isfile(f"{root}/{path}")


def _modes(root: str, paths: Iterable[str]) -> dict[str, int]:
    return {path: os.lstat(f"{root}/{path}").st_mode & 0o777 for path in paths}


def _folders_above(path: str) -> list[str]:
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
