"""The catalog of checkpoints: naming, finding and removing them.

In the store, `checkpoints/NAME` is the state, and `details/NAME` is everything else. The plain copies under
`.epct/history/` are for ACT's users and for clones. Nothing here depends on them.
"""

import heapq
import os
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from headway.project.checkpoints import triggers
from headway.project.checkpoints.importing import CHECKPOINTS, COPIES, DETAILS, REMOVED, take_in
from headway.project.folder import Folder, ProjectError, parse_object, parse_time, timestamp, to_text
from headway.project.git.process import first_few
from headway.project.state.state_file import is_committed
from headway.types import Json

SIGNS_OF_A_STATE = ("project", "phase", "currentPhase", "currentChunk", "completedChunks")
COPIED_DETAILS = ("label", "automatic", "created", "errors", "tree", "leftOut")
LATEST = "latest"
MAX_LABEL = 200
FILES_IN_TITLE = 3
LISTED_IN_ERRORS = 20


class Checkpoint(NamedTuple):
    name: str
    path: Path  # Of a plain copy of its state.
    created_at: float
    label: str | None = None
    automatic: bool = False
    tree: str | None = None  # The snapshot of the working files, if it has one.
    left_out: dict[str, str] = {}
    details: Json = {}
    undone: "Checkpoint | None" = None  # The turn whose undo or redo this preceded, while that is kept.

    def __str__(self) -> str:
        """Fit for anybody to read."""
        return f"{self.name} ({self.title_for(None)})" if self.label else self.name

    @property
    def owner(self) -> str | None:
        """For a turn, its conversation, or its session of plain Claude Code."""
        return self.details.get("owner")

    @property
    def title(self) -> str:
        """For the shell and the page, whose users can read every conversation."""
        return self.title_for((self.undone or self).owner)

    def title_for(self, conversation: str | None) -> str:
        """One conversation is not shown what was asked in another, whose people may be others."""
        details = self.details
        if self.owner:
            change = details.get("change", {})
            count = sum(change.get(key, 0) for key in ("changed", "added", "deleted"))
            files = first_few(change["paths"], FILES_IN_TITLE, count) if change.get("paths") else None
            if self.owner == conversation and details.get("request"):
                return f"the turn “{details['request']}”" + (f" ({files})" if files else "")
            return f"the turn that changed {files}" if files else f"the turn of {self.time_in_utc}"
        if not self.label:
            return f"the checkpoint of {self.time_in_utc}"
        occasion = triggers.OCCASIONS.get(self.label, self.label)
        if "restoreOf" in details:
            return f"{occasion} {self._what_followed(conversation)}"
        return occasion if self.automatic else self.label

    def _what_followed(self, conversation: str | None) -> str:
        if self.undone:
            return self.undone.title_for(conversation)
        label, touched = self.details.get("restoreLabel"), self.details.get("touched")
        if label and label not in (*triggers.OCCASIONS, triggers.TURN):
            return str(label)
        return first_few(touched, FILES_IN_TITLE) if touched else "a checkpoint"

    def in_a_sentence(self, conversation: str | None) -> str:
        title = self.title_for(conversation)
        return f"checkpoint “{title}”" if self.label and not self.owner else title

    @property
    def time_in_utc(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(self.created_at))

    @property
    def contents(self) -> str:
        return "the state and the working files" if self.tree else "the state only"

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "label": self.label,
            "title": self.title,
            "created_at": datetime.fromtimestamp(self.created_at, UTC).isoformat(timespec="seconds"),
            "automatic": self.automatic,
            "files": self.tree is not None,
            "left_out": self.left_out,
            **{key: self.details.get(key) for key in ("branch", "commit", "worktree", "owner")},
            "restore_of": self.details.get("restoreOf"),
        }


class Catalog:
    """Whoever adds, changes or removes a checkpoint holds the checkpoints' lock."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._store = folder, folder.store
        take_in(folder)

    def newest_first(self) -> Iterator[Checkpoint]:
        """Our names are in UTC and ACT's in local time, so names give the order only within each kind."""
        names, detailed = self._store.list(CHECKPOINTS)[::-1], set(self._store.list(DETAILS))
        ours = (self.load(name) for name in names if name in detailed)
        others = sorted((self.load(name) for name in names if name not in detailed), key=_age, reverse=True)
        return heapq.merge(ours, others, key=_age, reverse=True)

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        return list(self.newest_first())[::-1]

    def newest(self, count: int) -> list[Checkpoint]:
        return list(islice(self.newest_first(), count))

    def here(self) -> Iterator[Checkpoint]:
        """Without those of other worktrees, newest first."""
        return filter(self.is_here, self.newest_first())

    def is_here(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.details.get("worktree") in (None, self._folder.worktree)

    def without_turns(self) -> Iterator[Checkpoint]:
        """There is one for every turn that writes, and they would crowd out the others."""
        return (each for each in self.newest_first() if "owner" not in each.details)

    def latest(self) -> Checkpoint | None:
        return next(filter(self.is_here, self.without_turns()), None)

    def with_project(self) -> Checkpoint | None:
        """The newest that can bring `.epct/` back."""
        with_state = (each for each in self.for_repair() if self.valid_state_of(each))
        with_pins = (each for each in self.for_repair() if each.details.get("pins"))
        return next(chain(with_state, with_pins), None)

    def for_repair(self) -> Iterator[Checkpoint]:
        """The newest first. After a restore, that is what was restored, and not what it replaced."""
        newest = next(self.newest_first(), None)
        is_after_restore = newest and newest.label == triggers.BEFORE_RESTORE
        restored = newest.details.get("restoreOf") if newest and is_after_restore else None
        if restored in self._store.list(CHECKPOINTS):
            yield self.load(str(restored))
        yield from (each for each in self.newest_first() if each.name != restored)

    def find(self, wanted: str | Path) -> Checkpoint:
        """By file name, by label (the newest that has it), as `latest`, or by a unique prefix.

        Only a `Path` can name a file elsewhere, so text from a chat never does.
        """
        if isinstance(wanted, Path):
            if not wanted.is_file():
                raise ProjectError(f"There is no checkpoint file {wanted}.")
            own = (self._folder.path(COPIES, CHECKPOINTS), self._store.path(CHECKPOINTS))
            if os.path.realpath(wanted.parent) not in map(os.path.realpath, own):
                state = self._folder.read_strictly(str(wanted.resolve()))
                if state.keys().isdisjoint(SIGNS_OF_A_STATE):
                    raise ProjectError(f"{wanted} is not a project's state. Nothing was changed.")
                return Checkpoint(
                    wanted.name, wanted.resolve(), wanted.stat().st_mtime, details={"state": state}
                )
            wanted = wanted.name
        names = self._store.list(CHECKPOINTS)
        for name in (wanted, f"{wanted}.json"):
            if name in names:
                return self.load(name)
        saved = sorted(self.newest_first(), key=lambda each: not self.is_here(each))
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
        available = f"Available:{_listing(saved)}" if names else "There are none yet."
        raise ProjectError(f"There is no checkpoint {wanted}. {available}")

    def state_of(self, checkpoint: Checkpoint) -> Json:
        """Empty for a checkpoint of a project that had no state."""
        return checkpoint.details.get("state") or self._store.read_strictly(
            f"{CHECKPOINTS}/{checkpoint.name}"
        )

    def valid_state_of(self, checkpoint: Checkpoint) -> Json:
        """Empty if it is damaged."""
        return self._store.read_or_empty(f"{CHECKPOINTS}/{checkpoint.name}")

    def add(self, state: Json, details: Json) -> Checkpoint:
        name, details = self._free_name(), {**details, "created": timestamp()}
        if has_copy := self._gets_a_copy(details):
            self._folder.make_directory(f"{COPIES}/{CHECKPOINTS}")  # If this is refused, nothing is saved.
        # Details first: the checkpoint exists, whole, from the moment that its state does.
        self._store.write(f"{DETAILS}/{name}", details)
        self._store.write(f"{CHECKPOINTS}/{name}", state)
        self._store.sync(DETAILS, CHECKPOINTS)
        if has_copy:
            self._folder.write(f"{COPIES}/{DETAILS}/{name}", {key: details[key] for key in COPIED_DETAILS})
            self._folder.write(f"{COPIES}/{CHECKPOINTS}/{name}", state)
        return self.load(name)

    def amend(self, checkpoint: Checkpoint, **details: object) -> Checkpoint:
        self._store.write(f"{DETAILS}/{checkpoint.name}", checkpoint.details | details)
        return self.load(checkpoint.name)

    def replace_in_details(self, old: str, new: str) -> None:
        """For a branch's name, which holds nothing that JSON escapes."""
        for name in (f"{DETAILS}/{each}" for each in self._store.list(DETAILS)):
            if old in (text := to_text(self._store.read_or_empty(name))):
                self._store.write(name, parse_object(text.replace(old, new)))

    def remove(self, checkpoint: Checkpoint) -> None:
        """This needs no free space."""
        name, is_incidental = checkpoint.name, _is_incidental(checkpoint.details)
        if checkpoint.label != triggers.TURN or not checkpoint.automatic:
            self._store.mark(f"{REMOVED}/{name}")  # Or a copy on another branch would bring it back.
        for directory in (CHECKPOINTS, DETAILS):
            self._store.remove(f"{directory}/{name}")
            copy = f"{COPIES}/{directory}/{name}"
            if self._folder.has(copy) and not (is_incidental and is_committed(self._folder)):
                self._folder.remove(copy)

    def load(self, name: str) -> Checkpoint:
        details = self._store.read_or_empty(f"{DETAILS}/{name}")
        stored, copy = self._store.path(CHECKPOINTS, name), self._folder.path(COPIES, CHECKPOINTS, name)
        named_time = re.sub(r"^(.{10}T\d\d)-(\d\d)-(\d\d).*", r"\1:\2:\3", name)  # ACT's, so local.
        label, tree, left_out = details.get("label"), str(details.get("tree")), details.get("leftOut")
        return Checkpoint(
            name=name,
            path=Path(copy if os.path.exists(copy) else stored),
            created_at=parse_time(details.get("created"))
            or parse_time(named_time)
            or os.path.getmtime(stored),
            label=label if isinstance(label, str) else None,
            automatic=details.get("automatic") is True,
            tree=tree if re.fullmatch("[0-9a-f]{40,64}", tree) else None,
            left_out=left_out if isinstance(left_out, dict) else {},
            details=details,
            undone=self._turn_undone(details),
        )

    def _turn_undone(self, details: Json) -> Checkpoint | None:
        """It is looked up, so that there is no second copy of its request to forget."""
        name = details.get("restoreOf")
        is_of_a_turn = details.get("label") in (triggers.BEFORE_UNDO, triggers.BEFORE_REDO)
        if not (name and is_of_a_turn and self._store.has(f"{CHECKPOINTS}/{name}")):
            return None
        return self.load(name)

    def _gets_a_copy(self, details: Json) -> bool:
        is_for_another = details["worktree"] != self._folder.worktree
        if (
            self._folder.is_guest
            or is_for_another
            or (details["automatic"] and details["label"] in triggers.OF_TURNS)
        ):
            return False
        return not _is_incidental(details) or (self._folder.exists() and not is_committed(self._folder))

    def _free_name(self) -> str:
        stem = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime())
        used = (*self._store.list(CHECKPOINTS), *self._store.list(REMOVED))
        if not (taken := sorted(name for name in used if name.startswith(stem))):
            return f"{stem}.json"
        numbered = re.search(r"_(\d+)\.json$", taken[-1])  # "_" sorts after ".", so names stay in order.
        return f"{stem}_{int(numbered[1]) + 1 if numbered else 2:03}.json"


def _age(checkpoint: Checkpoint) -> tuple[float, str]:
    return checkpoint.created_at, checkpoint.name


def _is_incidental(details: Json) -> bool:
    """Nobody asked for it, and the state did not call for it."""
    return "restoreOf" in details or (
        details.get("automatic") is True and details.get("label") in triggers.INCIDENTAL
    )


def tidy_label(label: str | None) -> str | None:
    """One line of text. A label is never part of a path, so it may hold anything else."""
    return " ".join((label or "").split())[:MAX_LABEL] or None


def _listing(checkpoints: list[Checkpoint]) -> str:
    lines = [f"\n  {each}" for each in checkpoints[:LISTED_IN_ERRORS]]
    more = len(checkpoints) - len(lines)
    return "".join(lines) + (f"\n  and {more} more" if more else "")
