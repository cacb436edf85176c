"""What a turn's commands brought into the folder and did not write: through git, or by moving a file."""

import os
from contextlib import suppress
from typing import NamedTuple

from headway.project.checkpoints.authorship import rounding_of
from headway.project.checkpoints.objects import Differences, Entry, Objects, content_of
from headway.project.checkpoints.open_turns import OpenTurn, Signature
from headway.project.checkpoints.turn_log import ToolCall
from headway.project.folder import Folder
from headway.project.git import head_moves

ATTRIBUTE_FILES = ":(glob)**/.gitattributes"
OLDER = "it is older than the turn, and no checkpoint has it, so this may be the only copy"


class FromGit(NamedTuple):
    command: str = ""
    way_back: str = ""
    only: list[str] = []  # What git alone changed.
    also: list[str] = []  # What the turn changed too.


class FromElsewhere(NamedTuple):
    renamed: dict[str, str]  # Path -> the ignored file that it was.
    only_copies: dict[str, str]  # Path -> why an undo must leave it.


def from_git(
    folder: Folder, objects: Objects, turn: OpenTurn, changes: Differences, calls: list[ToolCall]
) -> FromGit:
    if not (changes and folder.repository and turn.head and turn.start):
        return FromGit()
    move = head_moves.since(folder.root, folder.repository, head_moves.Position(**turn.head))
    if move is None:
        return FromGit()
    files = {path: each for path, each in move.files.items() if path in changes}
    was_clean, is_clean = (
        _as_committed(
            folder,
            objects,
            turn.start.tree,
            {path: (changes[path][end], (files[path].before, files[path].after)[end]) for path in files},
        )
        for end in (0, 1)
    )
    written = {path for call in calls for path in call.targets}
    untouched = {path for path in is_clean if not (files[path].is_committed_too or path in written)}
    # What is in neither list held uncommitted work that git overwrote, and an undo must bring that back.
    return FromGit(
        move.command, move.way_back, sorted(untouched & was_clean), sorted(files.keys() - untouched)
    )


def from_elsewhere(root: str, objects: Objects, turn: OpenTurn, changes: Differences) -> FromElsewhere:
    """Among the files that a turn left, those whose content was there before it, but in no snapshot."""
    gone = {
        path: each
        for path, each in turn.unsaved.items()
        if each and not (path.endswith("/") or path in changes or os.path.lexists(f"{root}/{path}"))
    }
    renamed, only_copies = {}, {}
    for path, (before, after) in changes.items():
        if after is None or content_of(before) == content_of(after):
            continue
        with suppress(OSError):
            facts = os.lstat(f"{root}/{path}")
            known = [facts.st_ino, facts.st_size, facts.st_mtime_ns]
            if origin := next((name for name, each in gone.items() if each == known), None):
                renamed[path] = origin
                del gone[origin]
            elif facts.st_mtime_ns < turn.began_at - rounding_of(facts.st_mtime_ns):
                only_copies[path] = OLDER
            elif facts.st_size and (origin := _resembled(gone, known)):
                only_copies[path] = (
                    f"it may be the only copy of {origin}, which git ignores and the turn removed"
                )
    if only_copies:
        trees = (each.tree for each in (turn.start, turn.saved) if each)
        saved = {content_of(entry) for tree in trees for entry in objects.entries(tree).values()}
        only_copies = {
            path: why for path, why in only_copies.items() if content_of(changes[path][1]) not in saved
        }
    return FromElsewhere(renamed, only_copies)


def _resembled(gone: dict[str, Signature], known: Signature) -> str | None:
    """A file that was moved and then changed has its inode, and one that was copied has its size."""
    return next((name for name, each in gone.items() if each[0] == known[0] or each[1] == known[1]), None)


def _as_committed(
    folder: Folder, objects: Objects, tree: str, files: dict[str, tuple[Entry | None, str | None]]
) -> set[str]:
    """The paths whose entry in our store is the content that git knows by the id beside it."""
    assert folder.repository
    same = {path for path, (entry, theirs) in files.items() if content_of(entry) == theirs}
    if others := {
        path: entry for path, (entry, theirs) in files.items() if entry and theirs and path not in same
    }:
        inside = os.path.relpath(folder.root, folder.repository.top)
        with objects.scratch() as top:  # They may differ only by a conversion, such as `autocrlf`.
            os.makedirs(copies := os.path.join(top, inside), exist_ok=True)
            objects.check_out(objects.entries(tree, ATTRIBUTE_FILES) | others, copies)
            ids = head_moves.ids_of(folder.repository, top, inside, list(others))
        same.update(path for path in others if ids.get(path) == files[path][1])
    return same
