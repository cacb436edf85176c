"""Saving a checkpoint, whole, and freeing the space of those that go."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from headway.project.checkpoints import borrowing, open_turns
from headway.project.checkpoints.access import EVERYTHING, Access
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import (
    TREE_KEYS,
    Checkpoint,
    ProjectFiles,
    Snapshot,
    from_stored,
    to_stored,
)
from headway.project.checkpoints.objects import Objects
from headway.project.checkpoints.opening import note_path
from headway.project.checkpoints.snapshots import Snapshots
from headway.project.folder import (
    CHECKPOINTS,
    DETAILS,
    HAD_STATE,
    LAST_SEEN,
    LOCAL,
    TURNS,
    UNCLAIMED,
    UNFINISHED,
    Folder,
    ProjectError,
)
from headway.project.git import git_status
from headway.project.git.process import GitError
from headway.project.state import error_files, pin_file
from headway.types import Json

SETTINGS = "settings.json"
KEPT_OF_EACH_KIND = 20
TURNS_OF_REMOVED_WORKTREES = 200  # For all of them together.
PRUNED = f"{LOCAL}/pruned.json"  # How many checkpoints the last pruning left.
BATCH_IS_ONE_IN = 25


class Saver:
    """Whoever calls these methods holds the checkpoints' lock."""

    def __init__(self, folder: Folder, access: Access = EVERYTHING) -> None:
        self.catalog = Catalog(folder, access)
        self.objects = Objects(folder.store)
        self.snapshots = Snapshots(folder)
        self._folder, self._store, self._access = folder, folder.store, access

    def saves_files(self) -> bool:
        is_wanted = self._folder.read_strictly(SETTINGS).get("snapshotFiles", True)
        if not isinstance(is_wanted, bool):
            raise ProjectError(
                f"In {self._folder.path(SETTINGS)}, `snapshotFiles` must be true or false, unquoted."
            )
        return is_wanted

    def try_snapshot(self) -> Snapshot | str | None:
        """A snapshot, or the reason why there is none, or None if people want none."""
        if not self.saves_files():
            return None
        try:
            return self.snapshots.take()
        except ProjectError as error:
            return str(error)

    def draft(self, label: str | None, files: Snapshot | str | None, automatic: bool = False) -> Checkpoint:
        """A checkpoint of the present, for `save`. `files` is what `try_snapshot` gave."""
        folder, (branch, commit) = self._folder, self._head()
        project = ProjectFiles(
            errors=error_files.for_checkpoint(folder),
            resolved_errors=error_files.for_checkpoint(folder, error_files.RESOLVED),
            pins=folder.read_or_empty(pin_file.FILE),
            settings=folder.read_or_empty(SETTINGS),
            is_visible_to_git=folder.exists() and not folder.has(".gitignore"),
        )
        return Checkpoint(
            name="",
            path=Path(),
            created_at=time.time(),
            label=label,
            automatic=automatic,
            owner=self._access.owner,
            place=self._access.place,
            worktree=folder.worktree,
            branch=branch,
            commit=commit,
            files=files if isinstance(files, Snapshot) else None,
            why_no_files=files if isinstance(files, str) else None,
            project=project,
        )

    def save(self, state: Json, draft: Checkpoint) -> Checkpoint:
        checkpoint = self.catalog.add(state, draft)
        note_path(self._folder)
        if draft.files and draft.worktree == self._folder.worktree:
            self.note_last_seen(draft.files)
        if state:
            self._store.mark(HAD_STATE)
        if draft.project.pins:
            pin_file.keep_copy(self._folder, draft.project.pins)
        return checkpoint

    def last_seen(self, worktree: str) -> tuple[Snapshot | None, str | None]:
        """Its latest snapshot and its commit, for the day that its folder is deleted."""
        seen = self._store.read_or_empty(_last_seen(worktree))
        return from_stored(Snapshot, seen), seen.get("commit")

    def mark_worktree(self) -> None:
        self._store.mark(_last_seen(self._folder.worktree))

    def forget_worktree(self, worktree: str) -> None:
        self._store.remove(_last_seen(worktree))

    def note_last_seen(self, files: Snapshot) -> None:
        worktree = self._folder.worktree
        if is_conversation_worktree(self._folder) and (files, commit := self._head()[1]) != self.last_seen(
            worktree
        ):
            self._store.write(_last_seen(worktree), to_stored(files) | {"commit": commit})

    def snapshot_of(self, checkpoint: Checkpoint) -> Snapshot:
        if checkpoint.files is None:
            raise ProjectError(f"Checkpoint {checkpoint} holds no files, only the state.")
        if not self.objects.has(checkpoint.files.tree):
            raise ProjectError(
                f"The files of checkpoint {checkpoint} are on the machine that took it, not here."
            )
        return checkpoint.files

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
        seen: Counter[tuple[str, str | None]] = Counter()
        old, worktrees = [], self._worktrees()
        for index, checkpoint in enumerate(self.catalog.newest_first()):
            worktree = checkpoint.worktree or ""
            is_pooled = checkpoint.turn and worktree not in worktrees
            kind = (checkpoint.label or "").partition("-")[0], None if is_pooled else worktree
            limit = keep * TURNS_OF_REMOVED_WORKTREES // KEPT_OF_EACH_KIND if is_pooled else keep
            seen[kind] += checkpoint.automatic
            if index and checkpoint.automatic and seen[kind] > limit:
                old.append(checkpoint)
        needed = self._needed() if old else set()
        # Whoever asks for a thorough pruning removes only what they may see.
        removed = [
            each
            for each in old
            if each.name not in needed and (not thoroughly or self.catalog.is_visible(each))
        ]
        if removed or thoroughly or self.snapshots.has_grown():
            self.remove(removed)
        with suppress(ProjectError):  # The disk may be full.
            self._store.write(PRUNED, {"left": len(self._store.list(CHECKPOINTS))})
        return removed

    def remove(self, checkpoints: Iterable[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            self.catalog.remove(checkpoint)
        kept = self.objects.among(self._trees_in_use())
        self.objects.keep_only(kept)
        borrowing.free_dropped_packs(self._folder, self.objects, kept)
        for leftover in Path(self._store.path(LOCAL)).glob("tmp*"):  # From a crash.
            shutil.rmtree(leftover, ignore_errors=True)
        self.snapshots.note_sweep()

    def _trees_in_use(self) -> Iterator[str]:
        for record in self._records_in(DETAILS, LAST_SEEN):
            yield from filter(None, map(record.get, TREE_KEYS))
        for _, turn in open_turns.all_in(self._folder):
            yield from (each.tree for each in (turn.start, turn.saved) if each)
        yield from self.snapshots.scanned_trees()
        yield from self._store.read_or_empty(UNCLAIMED)

    def _worktrees(self) -> set[str]:
        """The names of those that exist."""
        repository = self._folder.repository
        linked = Path(repository.common_dir).glob("worktrees/*") if repository else ()
        return {"", *(each.name for each in linked)}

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


def is_conversation_worktree(folder: Folder) -> bool:
    """Whether it is a worktree that Headway made."""
    return folder.store.has(_last_seen(folder.worktree))


def _last_seen(worktree: str) -> str:
    return f"{LAST_SEEN}/{worktree}.json"
