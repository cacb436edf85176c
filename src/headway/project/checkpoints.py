"""The history of checkpoints: naming, finding and pruning them.

`history/checkpoints/NAME` is a plain copy of the state, as other tools expect. What we know beyond that
is in `history/details/NAME`.
"""

import os
import re
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from headway.project import error_files
from headway.project.folder import Folder, Json, ProjectError, parse_time, timestamp
from headway.project.recovery import read_recovery
from headway.project.triggers import BEFORE_RESTORE

if TYPE_CHECKING:
    from headway.project.snapshots import Snapshot

CHECKPOINTS = "history/checkpoints"
DETAILS = "history/details"
SIGNS_OF_A_STATE = ("project", "phase", "currentPhase", "currentChunk", "completedChunks")
KEPT_OF_EACH_KIND = 20
MAX_LABEL = 200
LISTED_IN_ERRORS = 20


class Checkpoint(NamedTuple):
    name: str
    path: Path
    created_at: float
    label: str | None = None
    automatic: bool = False
    tree: str | None = None  # The snapshot of the working files, if it has one.
    left_out: dict[str, str] = {}

    def __str__(self) -> str:
        return f"{self.name} ({self.label})" if self.label else self.name

    @property
    def contents(self) -> str:
        return "the state and the working files" if self.tree else "the state only"

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "label": self.label,
            "created_at": datetime.fromtimestamp(self.created_at, UTC).isoformat(timespec="seconds"),
            "automatic": self.automatic,
            "files": self.tree is not None,
            "left_out": self.left_out,
        }


class History:
    """Whoever adds or removes a checkpoint holds the history lock."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def all(self) -> list[Checkpoint]:
        return self._in_order(self._folder.list(CHECKPOINTS))

    def newest(self, count: int) -> list[Checkpoint]:
        """Our names are in UTC and ACT's in local time, so names give the order only within each kind."""
        names, detailed = self._folder.list(CHECKPOINTS), set(self._folder.list(DETAILS))
        ours, others = ([name for name in names if (name in detailed) == own] for own in (True, False))
        return self._in_order(ours[-count:] + others[-count:])[::-1][:count]

    def latest(self) -> Checkpoint | None:
        return next(iter(self.newest(1)), None)

    def for_repair(self) -> list[Checkpoint]:
        """The newest first. After a restore, that is what was restored, and not what it replaced."""
        saved, recovery = self.all()[::-1], read_recovery(self._folder)
        if saved and saved[0].label == BEFORE_RESTORE and recovery:
            saved.sort(key=lambda each: each.name != recovery.last_checkpoint)
        return saved

    def find(self, wanted: str | Path) -> Checkpoint:
        """By file name, by label (the newest that has it), or by a unique prefix of either.

        Only a `Path` can name a file elsewhere, so text from a chat never does.
        """
        if isinstance(wanted, Path):
            if not wanted.is_file():
                raise ProjectError(f"There is no checkpoint file {wanted}.")
            if wanted.parent.resolve() != Path(self._folder.path(CHECKPOINTS)).resolve():
                if self._folder.read_strictly(str(wanted.resolve())).keys().isdisjoint(SIGNS_OF_A_STATE):
                    raise ProjectError(f"{wanted} is not a project's state. Nothing was changed.")
                return Checkpoint(wanted.name, wanted.resolve(), wanted.stat().st_mtime)
            wanted = wanted.name
        names = self._folder.list(CHECKPOINTS)
        for name in (wanted, f"{wanted}.json"):
            if name in names:
                return self._load(name)
        newest_first = self.all()[::-1]
        if labelled := next((each for each in newest_first if each.label == wanted), None):
            return labelled
        matches = [
            each
            for each in newest_first
            if each.name.startswith(wanted) or (each.label or "").startswith(wanted)
        ]
        if wanted and len(matches) == 1:
            return matches[0]
        if matches and wanted:
            raise ProjectError(f"Several checkpoints begin with {wanted}:{_listing(matches)}")
        available = f"Available:{_listing(newest_first)}" if names else "There are none yet."
        raise ProjectError(f"There is no checkpoint {wanted}. {available}")

    def state_of(self, checkpoint: Checkpoint) -> Json:
        """Empty for a checkpoint of a project that had no state."""
        return self._folder.read_strictly(str(checkpoint.path))

    def errors_of(self, checkpoint: Checkpoint) -> dict[str, Json] | None:
        """The errors that were active. None for another tool's checkpoint."""
        errors = self._folder.read_or_empty(f"{DETAILS}/{checkpoint.name}").get("errors")
        return errors if isinstance(errors, dict) else None

    def add(
        self,
        state: Json,
        label: str | None,
        automatic: bool,
        snapshot: "Snapshot | None",
        why_not: str | None,
    ) -> Checkpoint:
        name = self._free_name()
        details = {
            "label": label,
            "automatic": automatic,
            "created": timestamp(),
            "errors": error_files.for_checkpoint(self._folder),
            "tree": snapshot and snapshot.tree,
            "leftOut": snapshot.left_out if snapshot else {"all files": why_not} if why_not else {},
        }
        # Details first: the checkpoint exists, whole, from the moment that its copy of the state does.
        self._folder.write(f"{DETAILS}/{name}", details)
        self._folder.write(f"{CHECKPOINTS}/{name}", state)
        return self._load(name)

    def prune(self, keep: int) -> tuple[list[Checkpoint], list[Checkpoint]]:
        """Remove all but the newest `keep` automatic checkpoints of each kind. Returns removed and kept."""
        seen: Counter[str] = Counter()
        removed: list[Checkpoint] = []
        kept: list[Checkpoint] = []
        for checkpoint in reversed(self.all()):
            kind = (checkpoint.label or "").partition("-")[0]
            seen[kind] += checkpoint.automatic
            if kept and checkpoint.automatic and seen[kind] > keep:
                self._folder.remove(f"{CHECKPOINTS}/{checkpoint.name}")
                self._folder.remove(f"{DETAILS}/{checkpoint.name}")
                removed.append(checkpoint)
            else:
                kept.append(checkpoint)
        return removed, kept

    def _in_order(self, names: list[str]) -> list[Checkpoint]:
        return sorted(map(self._load, names), key=lambda each: (each.created_at, each.name))

    def _free_name(self) -> str:
        stem = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime())
        taken = [name for name in self._folder.list(CHECKPOINTS) if name.startswith(stem)]
        if not taken:
            return f"{stem}.json"
        numbered = re.search(r"_(\d+)\.json$", taken[-1])  # "_" sorts after ".", so names stay in order.
        return f"{stem}_{int(numbered[1]) + 1 if numbered else 2:03}.json"

    def _load(self, name: str) -> Checkpoint:
        details = self._folder.read_or_empty(f"{DETAILS}/{name}")
        path = Path(self._folder.path(CHECKPOINTS, name))
        named_time = re.sub(r"^(.{10}T\d\d)-(\d\d)-(\d\d).*", r"\1:\2:\3", name)  # ACT's, so local.
        label, tree, left_out = details.get("label"), str(details.get("tree")), details.get("leftOut")
        return Checkpoint(
            name=name,
            path=path,
            created_at=parse_time(details.get("created")) or parse_time(named_time) or os.path.getmtime(path),
            label=label if isinstance(label, str) else None,
            automatic=details.get("automatic") is True,
            tree=tree if re.fullmatch("[0-9a-f]{40,64}", tree) else None,
            left_out=left_out if isinstance(left_out, dict) else {},
        )


def tidy_label(label: str | None) -> str | None:
    """One line of text. A label is never part of a path, so it may hold anything else."""
    return " ".join((label or "").split())[:MAX_LABEL] or None


def _listing(checkpoints: list[Checkpoint]) -> str:
    lines = [f"\n  {each}" for each in checkpoints[:LISTED_IN_ERRORS]]
    more = len(checkpoints) - len(lines)
    return "".join(lines) + (f"\n  and {more} more" if more else "")
