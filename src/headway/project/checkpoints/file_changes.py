"""Changing working files so that none is ever half written, and none is lost that we could not bring back."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from headway.project.checkpoints.checkpoint import Snapshot, with_execution
from headway.project.checkpoints.objects import Differences, Entry, Objects, content_of
from headway.project.checkpoints.snapshots import folded, is_spelled_so
from headway.project.folder import IGNORE_ITSELF, STAGING
from headway.project.git.process import printable


@dataclass(frozen=True)
class FileChanges:
    differences: Differences = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # Path -> why it stays as it is.

    @property
    def written(self) -> list[str]:
        return [path for path, (_, wanted) in self.differences.items() if wanted]

    @property
    def deleted(self) -> list[str]:
        return [path for path, (_, wanted) in self.differences.items() if wanted is None]


def plan(
    root: Path, differences: Differences, kept: dict[str, str], into_repositories: bool = False
) -> FileChanges:
    """`differences` lead from a snapshot of the present. What that snapshot lacks is never replaced.

    A folder that has become a nested repository gets no new file, unless `into_repositories` is set.
    """
    deleted = {path for path, (_, wanted) in differences.items() if wanted is None and path not in kept}
    by_spelling = set(map(folded, deleted))  # These go first, which frees every spelling of their names.
    blocked = {
        path: "something that no checkpoint can hold is in its place"
        for path, (present, _) in differences.items()
        if present is None
        and not (folded(path) in by_spelling and _is_another_spelling(root, path))
        and _is_in_the_way(root, path, deleted, into_repositories)
    }
    kept = dict(sorted((blocked | kept).items()))
    return FileChanges({path: each for path, each in differences.items() if path not in kept}, kept)


def only_copies(changes: FileChanges, needed: Differences, present: dict[str, Entry]) -> dict[str, str]:
    """The files that would go although they hold what belongs at a path which is not being written."""
    unwritten = {
        content_of(wanted): path
        for path, (_, wanted) in needed.items()
        if wanted and path not in changes.differences
    }
    if unwritten:
        after = present | {path: wanted for path, (_, wanted) in changes.differences.items()}
        for entry in after.values():
            unwritten.pop(content_of(entry), None)
    return {
        path: f"it is the only copy of what {printable(origin)} held"
        for path, (now, _) in changes.differences.items()
        if (origin := unwritten.get(content_of(now)))
    }


@contextmanager
def staged(root: Path, objects: Objects, changes: FileChanges) -> Iterator[Path]:
    """The new files, written in full beside the old ones. A disk that fills does so here."""
    staging = root / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir(mode=0o700)
        (staging / ".gitignore").write_text(IGNORE_ITSELF)
        (files := staging / "files").mkdir()
        objects.check_out({path: wanted for path, (_, wanted) in changes.differences.items()}, str(files))
        yield files
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def apply(root: Path, files: Path, changes: FileChanges, source: Snapshot, may_widen: bool) -> None:
    """Unless `may_widen` is set, a file that is private now stays so."""
    for path in changes.deleted:
        (root / path).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (root / parent).rmdir()
    for path in changes.written:
        new, place = files / path, root / path
        if not new.is_symlink():
            is_program = bool(new.stat().st_mode & stat.S_IXUSR)
            mode = source.mode_of(path, is_program)
            if place.is_file() and not place.is_symlink() and not may_widen:
                mode &= with_execution(place.stat().st_mode, is_program) | 0o700
            new.chmod(mode)
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)  # The plan found only empty folders in it.
        place.parent.mkdir(parents=True, exist_ok=True)
        new.replace(place)


def _is_another_spelling(root: Path, path: str) -> bool:
    """Whether the path finds something only because the disk ignores case."""
    return os.path.lexists(root / path) and not is_spelled_so(str(root), path)


def _is_in_the_way(root: Path, path: str, deleted: set[str], into_repositories: bool) -> bool:
    for parent in reversed(Path(path).parents[:-1]):
        if str(parent) in deleted:
            return False
        place = root / parent
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            return True
        if (place / ".git").exists() and not into_repositories:
            return True
    place = root / path
    if place.is_symlink() or not place.is_dir():
        return os.path.lexists(place)
    inside = (each for each in place.rglob("*") if each.is_symlink() or not each.is_dir())
    return any(str(each.relative_to(root)) not in deleted for each in inside)
