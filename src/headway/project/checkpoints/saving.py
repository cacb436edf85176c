"""Saving a checkpoint, whole, and freeing the space of those that go."""

import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from headway.project.checkpoints import borrowing
from headway.project.checkpoints.catalog import Catalog, Checkpoint
from headway.project.checkpoints.importing import CHECKPOINTS, UNCLAIMED
from headway.project.checkpoints.objects import Objects
from headway.project.checkpoints.snapshots import Snapshot, Snapshots
from headway.project.folder import HAD_STATE, LAST_SEEN, LOCAL, TURNS, UNFINISHED, Folder, ProjectError
from headway.project.git import git_status
from headway.project.git.process import GitError
from headway.project.state import error_files, pin_file
from headway.types import Json

SETTINGS = "settings.json"
KEPT_OF_EACH_KIND = 20
PRUNED = f"{LOCAL}/pruned.json"  # How many checkpoints the last pruning left.
BATCH_IS_ONE_IN = 25


class Saver:
    """Whoever calls these methods holds the checkpoints' lock."""

    def __init__(self, folder: Folder) -> None:
        self.catalog = Catalog(folder)
        self.objects = Objects(folder.store)
        self.snapshots = Snapshots(folder)
        self._folder, self._store = folder, folder.store

    def saves_files(self) -> bool:
        is_wanted = self._folder.read_strictly(SETTINGS).get("snapshotFiles", True)
        if not isinstance(is_wanted, bool):
            raise ProjectError(
                f"In {self._folder.path(SETTINGS)}, `snapshotFiles` must be true or false, unquoted."
            )
        return is_wanted

    def look(self) -> Snapshot | str | None:
        """A snapshot, or the reason why there is none, or None if people want none."""
        if not self.saves_files():
            return None
        try:
            return self.snapshots.take()
        except ProjectError as error:
            return str(error)

    def save(
        self,
        state: Json,
        label: str | None,
        files: Snapshot | str | None,
        automatic: bool = False,
        **more: object,
    ) -> Checkpoint:
        folder = self._folder
        branch, commit = self._head()
        no_files = {"tree": None, "leftOut": {"all files": files} if files else {}}
        details = {
            "label": label,
            "automatic": automatic,
            "worktree": folder.worktree,
            "branch": branch,
            "commit": commit,
            "errors": error_files.for_checkpoint(folder),
            "resolvedErrors": error_files.for_checkpoint(folder, error_files.RESOLVED),
            "pins": folder.read_or_empty(pin_file.FILE),
            "settings": folder.read_or_empty(SETTINGS),
            "ignoresItself": folder.has(".gitignore") or not folder.exists(),
            **(files.to_json() if isinstance(files, Snapshot) else no_files),
            **more,
        }
        checkpoint = self.catalog.add(state, details)
        if isinstance(files, Snapshot):
            self.note_last_seen(files)
        if state:
            self._store.mark(HAD_STATE)
        if details["pins"]:
            pin_file.keep_copy(folder, folder.read_or_empty(pin_file.FILE))
        return checkpoint

    def last_seen(self, worktree: str) -> Json:
        """Its latest snapshot and its commit, for the day that its folder is deleted."""
        return self._store.read_or_empty(_last_seen(worktree))

    def follow_worktree(self) -> None:
        self._store.mark(_last_seen(self._folder.worktree))

    def forget_worktree(self, worktree: str) -> None:
        self._store.remove(_last_seen(worktree))

    def note_last_seen(self, files: Snapshot) -> None:
        if is_followed(self._folder):
            seen = files.to_json() | {"commit": self._head()[1]}
            if seen != self.last_seen(self._folder.worktree):
                self._store.write(_last_seen(self._folder.worktree), seen)

    def snapshot_of(self, checkpoint: Checkpoint) -> Snapshot:
        if checkpoint.tree is None:
            raise ProjectError(f"Checkpoint {checkpoint} holds no files, only the state.")
        if not self.objects.has(checkpoint.tree):
            raise ProjectError(
                f"The files of checkpoint {checkpoint} are on the machine that took it, not here."
            )
        return Snapshot.from_json({**checkpoint.details, "leftOut": checkpoint.left_out})

    def prune_if_due(self) -> None:
        """Pruning reads the checkpoints of every worktree, so where there are many it waits for a batch."""
        left = self._store.read_or_empty(PRUNED).get("left", 0)
        if (
            abs(len(self._store.list(CHECKPOINTS)) - left) >= left // BATCH_IS_ONE_IN
            or self.snapshots.has_grown()
        ):
            self.prune()

    def prune(self, keep: int = KEPT_OF_EACH_KIND, thoroughly: bool = False) -> list[Checkpoint]:
        """Remove all but the newest `keep` automatic checkpoints of each kind, in each worktree."""
        seen: Counter[tuple[str, object]] = Counter()
        old = []
        for index, checkpoint in enumerate(self.catalog.newest_first()):
            kind = (checkpoint.label or "").partition("-")[0], checkpoint.details.get("worktree") or ""
            seen[kind] += checkpoint.automatic
            if index and checkpoint.automatic and seen[kind] > keep:
                old.append(checkpoint)
        needed = self._needed() if old else set()
        removed = [each for each in old if each.name not in needed]
        if removed or thoroughly or self.snapshots.has_grown():
            self.remove(removed)
        with suppress(ProjectError):  # The disk may be full.
            self._store.write(PRUNED, {"left": len(self._store.list(CHECKPOINTS))})
        return removed

    def remove(self, checkpoints: Iterable[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            self.catalog.remove(checkpoint)
        details = chain(
            (each.details for each in self.catalog.newest_first()),
            self._records_in(TURNS, UNFINISHED, LAST_SEEN),
        )
        trees = [each[key] for each in details for key in ("tree", "before", "after") if each.get(key)]
        kept = self.objects.among(
            [*trees, *self.snapshots.scanned_trees(), *self._store.read_or_empty(UNCLAIMED)]
        )
        self.objects.keep_only(kept)
        borrowing.give_back(self._folder, self.objects, kept)
        for leftover in Path(self._store.path(LOCAL)).glob("tmp*"):  # From a crash.
            shutil.rmtree(leftover, ignore_errors=True)
        self.snapshots.note_sweep()

    def _needed(self) -> set[object]:
        names = {
            each.get(key) for each in self._records_in(TURNS, UNFINISHED) for key in ("checkpoint", "undo")
        }
        return names | {last.name} if (last := self.catalog.with_project()) else names

    def _head(self) -> tuple[str | None, str | None]:
        with suppress(GitError):  # The state can be saved without git.
            if self._folder.repository:
                return git_status.head(self._folder.root)
        return None, None

    def _records_in(self, *directories: str) -> list[Json]:
        return [
            self._store.read_or_empty(f"{directory}/{name}")
            for directory in directories
            for name in self._store.list(directory)
        ]


def is_followed(folder: Folder) -> bool:
    return folder.store.has(_last_seen(folder.worktree))


def _last_seen(worktree: str) -> str:
    return f"{LAST_SEEN}/{worktree}.json"
