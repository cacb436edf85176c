"""A worktree's ignored files, such as its `.env`. They outlive its removal, and come back with it.

Only what can be made again goes: see `rebuildable.py`, and what Headway itself put there and nobody changed.
"""

import os
import time
from pathlib import Path

from headway.project.folder import CheckpointStore
from headway.project.git import submodules
from headway.project.git.process import fields, git
from headway.project.rebuildable import files_under, is_rebuildable


class IgnoredFiles:
    def __init__(self, top: Path, notes: CheckpointStore) -> None:
        self._top, self._notes, self._note = top, notes, f"made/{top.name}.json"
        self.kept_in = kept_in(top)

    def note_made(self, since: int | None = None) -> None:
        """Notes what was copied into a new worktree, or with `since`, what its setup has written."""
        made = self._notes.read_or_empty(self._note) if since else {}
        for path in (path for entry in self._entries() for path in files_under(str(self._top), entry)):
            if (self._top / path).lstat().st_ctime_ns >= (since or 0):
                made[path] = _signature(self._top / path)
        self._notes.write(self._note, made)

    def worth_keeping(self) -> list[str]:
        """Files, and folders that are to be kept whole."""
        made = self._notes.read_or_empty(self._note)

        def under(path: str) -> list[str]:
            place = self._top / path
            if is_rebuildable(str(self._top), path) or made.get(path) == _signature(place):
                return []
            if place.is_symlink() or not place.is_dir() or not os.access(place, os.R_OK | os.X_OK):
                return [path]
            inside = [f"{path}/{name}" for name in sorted(os.listdir(place))]
            kept = [each for child in inside for each in under(child)]
            return [path] if kept == inside else kept

        found = (under(entry) for entry in self._entries())
        return [path for paths in found if self._has_files(paths) for path in paths]

    def keep(self, removed: Path, paths: list[str]) -> None:
        """Moves them out of a worktree that is being removed. After a kill, this can be repeated."""
        for path in (each for each in paths if os.path.lexists(removed / each)):
            self.kept_in.mkdir(mode=0o700, exist_ok=True)
            (place := self.kept_in / path).parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(place):  # It could not come back last time.
                place.rename(place.with_name(f"{place.name}.before-{time.time_ns()}"))
            (removed / path).rename(place)
        self._notes.remove(self._note)

    def bring_back(self) -> list[str]:
        """They replace what was just copied in or set up, and nothing else. Returns those that stay kept."""
        made = self._notes.read_or_empty(self._note)

        def move(path: str) -> list[str]:
            kept, place = self.kept_in / path, self._top / path
            if _is_folder(kept) and _is_folder(place):
                staying = [
                    each for name in sorted(os.listdir(kept)) for each in move(os.path.join(path, name))
                ]
                if not staying:
                    kept.rmdir()
                return staying
            if os.path.lexists(place) and (_is_folder(kept) or made.get(path) != _signature(place)):
                return [path]
            kept.replace(place)
            return []

        return move("") if self.kept_in.is_dir() else []

    def _entries(self) -> list[str]:
        """As git lists them, so a folder that it ignores whole is one entry."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        nested = (each for each in submodules.nested(self._top) if (each / ".git").exists())
        found = {
            str((folder / path).relative_to(self._top))
            for folder in (self._top, *nested)
            for path in fields(git(folder, *listing))
        }
        return sorted(each for each in found if found.isdisjoint(map(str, Path(each).parents)))

    def _has_files(self, paths: list[str]) -> bool:
        return any(next(files_under(str(self._top), each), None) for each in paths)


def kept_in(top: Path) -> Path:
    """Beside the worktree: in no agent's working directory, and on the same disk."""
    return top.with_name(f"{top.name}.kept")


def _signature(path: Path) -> list[int]:
    facts = path.lstat()
    return [facts.st_size, facts.st_mtime_ns]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
