"""What a restore, an undo or a redo would do or has done."""

from dataclasses import dataclass, field

from headway.errors import Outdated
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.folder import ProjectError
from headway.project.git.process import printable

UNNAMED = "since the turn did not name them and they may be yours"
VERBS = {"restore": ("Restoring", "Restored"), "undo": ("Undoing", "Undid"), "redo": ("Redoing", "Redid")}


@dataclass(frozen=True)
class Restore:
    """What a restore did, or would do."""

    checkpoint: Checkpoint
    undo: Checkpoint | None = None  # None in a preview.
    state_changes: bool = False
    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # Path -> why it was not restored.
    not_compared: dict[str, str] = field(default_factory=dict)  # Path -> why.
    warnings: list[str] = field(default_factory=list)
    resolved_errors: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    unpinned: list[str] = field(default_factory=list)
    fingerprint: str = ""  # It is the same for as long as the restore would do the same.
    action: str = "restore"  # Or "undo", or "redo".
    left: list[str] = field(default_factory=list)  # A turn's unnamed files, which only `all` takes back.
    lost: dict[str, str] = field(default_factory=dict)  # What a turn destroyed -> why it was not saved.

    @property
    def changes_anything(self) -> bool:
        lists = (self.written, self.deleted, self.resolved_errors, self.pinned, self.unpinned)
        return self.state_changes or any(lists)

    @property
    def verb(self) -> str:
        if self.undo and self.action != "restore" and not self.changes_anything:
            return "Nothing was changed for"
        return VERBS[self.action][self.undo is not None]

    def groups(self) -> dict[str, list[str]]:
        """The lists that are not empty, by their headings."""
        gone = "Gone for good, since no checkpoint holds them"
        groups = {
            ("Will write", "Wrote"): (["the project state"] if self.state_changes else []) + self.written,
            ("Will delete", "Deleted"): self.deleted,
            (f"Will leave these, {UNNAMED}", f"Left these, {UNNAMED}"): self.left,
            (gone, gone): with_reasons(self.lost),
            ("Will resolve these errors", "Resolved these errors"): self.resolved_errors,
            ("Will pin", "Pinned"): self.pinned,
            ("Will unpin", "Unpinned"): self.unpinned,
            ("Will leave alone", "Left alone"): with_reasons(self.kept),
            ("Cannot be compared", "Could not be compared"): with_reasons(self.not_compared),
        }
        is_done = self.undo is not None
        return {titles[is_done]: list(map(printable, each)) for titles, each in groups.items() if each}

    def verdict(self) -> str | None:
        """For a restore with nothing to do."""
        if self.changes_anything:
            return None
        return "Nothing else differs." if self.groups() else "Nothing differs."


class OutdatedPreview(Outdated, ProjectError):
    pass


def with_reasons(paths: dict[str, str]) -> list[str]:
    return [f"{printable(path)} ({reason})" for path, reason in paths.items()]
