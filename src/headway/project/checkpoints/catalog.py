"""The catalog of checkpoints: naming, finding and removing them.

In the store, `checkpoints/NAME` is the state, and `details/NAME` is everything else. The plain copies under
`.epct/history/` are for ACT's users and for clones. Nothing here depends on them.
"""

import heapq
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from headway.project.checkpoints import plain_copies, triggers
from headway.project.checkpoints.access import EVERYTHING, Access
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.checkpoints.opening import open_store
from headway.project.folder import (
    CHECKPOINTS,
    COPIES,
    DETAILS,
    PATCHES,
    REMOVED,
    Folder,
    ProjectError,
    parse_object,
    parse_time,
    to_text,
)
from headway.project.state import pin_file
from headway.project.state.state_file import is_committed
from headway.redaction import hide
from headway.types import Json

SIGNS_OF_A_STATE = ("project", "phase", "currentPhase", "currentChunk", "completedChunks")
LATEST = "latest"
MAX_LABEL = 200
LISTED_IN_ERRORS = 20


class Catalog:
    """Whoever adds, changes or removes a checkpoint holds the checkpoints' lock, unless a method takes it."""

    def __init__(self, folder: Folder, access: Access = EVERYTHING) -> None:
        self._folder, self._store, self._access = folder, folder.store, access
        open_store(folder)
        plain_copies.take_in(folder)

    def newest_first(self) -> Iterator[Checkpoint]:
        """All of them, whoever asks. Our names are in UTC and ACT's in local time, so the two are merged."""
        names, detailed = self._store.list(CHECKPOINTS)[::-1], set(self._store.list(DETAILS))
        ours = (self.load(name) for name in names if name in detailed)
        others = sorted((self.load(name) for name in names if name not in detailed), key=_age, reverse=True)
        return heapq.merge(ours, others, key=_age, reverse=True)

    def visible(self) -> Iterator[Checkpoint]:
        """Those that the asker may see, newest first."""
        return filter(self.is_visible, self.newest_first())

    def is_visible(self, checkpoint: Checkpoint) -> bool:
        """One with no owner is the project's, unless it holds the files of another linked worktree."""
        if checkpoint.owner is None and checkpoint.worktree in (None, "", self._folder.worktree):
            return True
        return self._access.sees(checkpoint.owner, checkpoint.place)

    def here(self) -> Iterator[Checkpoint]:
        """The visible ones, without those of other worktrees."""
        return filter(self.is_here, self.visible())

    def is_here(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.worktree in (None, self._folder.worktree)

    def latest(self) -> Checkpoint | None:
        """Turns do not count, since there is one for every turn that writes."""
        return next((each for each in self.here() if not each.turn), None)

    def with_project(self) -> Checkpoint | None:
        """The newest that can bring `.epct/` back."""
        with_state = (each for each in self.for_repair() if self.valid_state_of(each))
        with_pins = (each for each in self.for_repair() if each.project.pins)
        return next(chain(with_state, with_pins), None)

    def for_repair(self) -> Iterator[Checkpoint]:
        """The newest first. After a restore, that is what was restored, and not what it replaced."""
        newest = next(self.newest_first(), None)
        restored = newest.restored if newest and newest.label == triggers.BEFORE_RESTORE else None
        if restored:
            yield restored
        yield from (each for each in self.newest_first() if not restored or each.name != restored.name)

    def find(self, wanted: str | Path) -> Checkpoint:
        """A visible one: by file name, by label (the newest that has it), as `latest`, or by a unique prefix.

        Only a `Path` can name a file elsewhere, so text from a chat never does.
        """
        if isinstance(wanted, Path):
            if outside := self._outside_the_store(wanted):
                return outside
            wanted = wanted.name
        for name in set(self._store.list(CHECKPOINTS)) & {wanted, f"{wanted}.json"}:
            if self.is_visible(found := self.load(name)):
                return found
        saved = sorted(self.visible(), key=lambda each: not self.is_here(each))
        if labelled := next((each for each in saved if each.label == wanted), None):
            return labelled
        if wanted == LATEST and saved:
            return saved[0]
        matches = [
            each for each in saved if each.name.startswith(wanted) or (each.label or "").startswith(wanted)
        ]
        if wanted and len(matches) == 1:
            return matches[0]
        if matches and wanted:
            raise ProjectError(f"Several checkpoints begin with {wanted}:{_listing(matches)}")
        available = f"Available:{_listing(saved)}" if saved else "There are none yet."
        raise ProjectError(f"There is no checkpoint {wanted}. {available}")

    def state_of(self, checkpoint: Checkpoint) -> Json:
        """Empty for a checkpoint of a project that had no state."""
        name = f"{CHECKPOINTS}/{checkpoint.name}"
        is_ours = checkpoint.path in (Path(self._store.path(name)), Path(self._folder.path(COPIES, name)))
        return self._store.read_strictly(name if is_ours else str(checkpoint.path))

    def valid_state_of(self, checkpoint: Checkpoint) -> Json:
        """Empty if it is damaged."""
        return self._store.read_or_empty(f"{CHECKPOINTS}/{checkpoint.name}")

    def add(self, state: Json, unnamed: Checkpoint) -> Checkpoint:
        """It gets its name and its time here."""
        new = unnamed._replace(name=self._free_name(), created_at=time.time())
        if has_copy := self._gets_a_copy(new):
            self._folder.make_directory(f"{COPIES}/{CHECKPOINTS}")  # If this is refused, nothing is saved.
        # Details first: the checkpoint exists, whole, from the moment that its state does.
        self._store.write(f"{DETAILS}/{new.name}", new.to_stored())
        self._store.write(f"{CHECKPOINTS}/{new.name}", state)
        self._store.sync(DETAILS, CHECKPOINTS)
        if has_copy:
            plain_copies.write(self._folder, new, state)
        return self.load(new.name)

    def replace(self, changed: Checkpoint) -> Checkpoint:
        self._store.write(f"{DETAILS}/{changed.name}", changed.to_stored())
        return changed

    def labelled(self) -> list[Checkpoint]:
        """The visible ones whose label is somebody's words, newest first."""
        return [each for each in self.visible() if each.label and not triggers.is_fixed(each.label)]

    def erase_label(self, checkpoint: Checkpoint) -> None:
        """From its plain copy too. The checkpoint stays. This takes the lock itself."""
        with self._store.lock("history"):
            if self._store.has(f"{DETAILS}/{checkpoint.name}"):
                self.replace(self.load(checkpoint.name)._replace(label=None))
            plain_copies.erase_label(self._folder, checkpoint.name)

    def erase_pins(self, matches: Callable[[str], bool]) -> None:
        """From every checkpoint, so that no restore brings them back. This takes the lock itself."""

        def without(pins: Json) -> Json:
            return pin_file.without_pins(pins, matches) if any(map(matches, pins.get("pins", []))) else pins

        with self._store.lock("history"):
            for each in list(self.newest_first()):
                saved = each.project
                kept = saved._replace(
                    pins=saved.pins and without(saved.pins), backup_pins=without(saved.backup_pins)
                )
                if kept != saved:
                    self.replace(each._replace(project=kept))

    def rename_branch(self, old: str, new: str) -> None:
        """Wherever a checkpoint has the name. It holds nothing that JSON escapes."""
        for name in (f"{DETAILS}/{each}" for each in self._store.list(DETAILS)):
            if old in (text := to_text(self._store.read_or_empty(name))):
                self._store.write(name, parse_object(text.replace(old, new)))

    def remove(self, checkpoint: Checkpoint) -> None:
        """This needs no free space."""
        name, is_incidental = checkpoint.name, _is_incidental(checkpoint)
        if not checkpoint.turn:
            self._store.mark(f"{REMOVED}/{name}")  # Or a copy on another branch would bring it back.
        for directory in (CHECKPOINTS, DETAILS, PATCHES):
            self._store.remove(f"{directory}/{name}")
            copy = f"{COPIES}/{directory}/{name}"
            if self._folder.has(copy) and not (is_incidental and is_committed(self._folder)):
                self._folder.remove(copy)

    def has(self, name: str) -> bool:
        return self._store.has(f"{CHECKPOINTS}/{name}")

    def load(self, name: str) -> Checkpoint:
        found = self._read(name)
        if found.restore_of and self.has(found.restore_of):
            return found._replace(restored=self._read(found.restore_of))
        return found

    def _read(self, name: str) -> Checkpoint:
        stored, copy = self._store.path(CHECKPOINTS, name), self._folder.path(COPIES, CHECKPOINTS, name)
        path = Path(copy if os.path.exists(copy) else stored)
        with suppress(TypeError):  # ACT's have no details. With damaged ones, the state can still be used.
            return Checkpoint.from_stored(name, path, self._store.read_or_empty(f"{DETAILS}/{name}"))
        local_time = re.sub(r"^(.{10}T\d\d)-(\d\d)-(\d\d).*", r"\1:\2:\3", name)
        return Checkpoint(name, path, parse_time(local_time) or os.path.getmtime(stored))

    def _outside_the_store(self, file: Path) -> Checkpoint | None:
        if not file.is_file():
            raise ProjectError(f"There is no checkpoint file {file}.")
        own = (self._folder.path(COPIES, CHECKPOINTS), self._store.path(CHECKPOINTS))
        if os.path.realpath(file.parent) in map(os.path.realpath, own):
            return None
        if self._folder.read_strictly(str(file.resolve())).keys().isdisjoint(SIGNS_OF_A_STATE):
            raise ProjectError(f"{file} is not a project's state. Nothing was changed.")
        return Checkpoint(file.name, file.resolve(), file.stat().st_mtime)

    def _gets_a_copy(self, new: Checkpoint) -> bool:
        is_of_a_turn = new.automatic and new.label in triggers.OF_TURNS
        if self._folder.shares_state or new.worktree != self._folder.worktree or is_of_a_turn:
            return False
        return not _is_incidental(new) or (self._folder.exists() and not is_committed(self._folder))

    def _free_name(self) -> str:
        stem = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime())
        used = (*self._store.list(CHECKPOINTS), *self._store.list(REMOVED))
        if not (taken := sorted(name for name in used if name.startswith(stem))):
            return f"{stem}.json"
        numbered = re.search(r"_(\d+)\.json$", taken[-1])  # "_" sorts after ".", so names stay in order.
        return f"{stem}_{int(numbered[1]) + 1 if numbered else 2:03}.json"


def tidy_label(label: str | None) -> str | None:
    """One line of text, with secrets hidden. It is never part of a path, so it may hold anything else."""
    return " ".join(hide(label or "").split())[:MAX_LABEL] or None


def _age(checkpoint: Checkpoint) -> tuple[float, str]:
    return checkpoint.created_at, checkpoint.name


def _is_incidental(checkpoint: Checkpoint) -> bool:
    """Nobody asked for it, and the state did not call for it."""
    return bool(checkpoint.restore_of) or (checkpoint.automatic and checkpoint.label in triggers.INCIDENTAL)


def _listing(checkpoints: list[Checkpoint]) -> str:
    lines = [f"\n  {each}" for each in checkpoints[:LISTED_IN_ERRORS]]
    more = len(checkpoints) - len(lines)
    return "".join(lines) + (f"\n  and {more} more" if more else "")
