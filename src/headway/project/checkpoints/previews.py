"""What a restore, an undo or a redo would do or has done, in words for the shell, chat and page."""

import time
from dataclasses import dataclass, field

from headway.errors import Outdated
from headway.project.checkpoints.catalog import Checkpoint
from headway.project.folder import ProjectError
from headway.project.git.process import printable

BY_COMMANDS = "These only changed while its commands ran"
NOTHING_TO_TAKE_BACK = "This undo would change no file. It only lets the next one go further back."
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
    by_commands: list[str] = field(default_factory=list)  # Of an undo's files, those that no edit named.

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
        groups = {
            ("Will write", "Wrote"): (["the project state"] if self.state_changes else []) + self.written,
            ("Will delete", "Deleted"): self.deleted,
            (f"{BY_COMMANDS}, so check that none is your own", BY_COMMANDS): self.by_commands,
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
        return "Nothing else differs." if self.kept or self.not_compared else "Nothing differs."


class OutdatedPreview(Outdated, ProjectError):
    def __init__(self, preview: Restore) -> None:
        super().__init__()
        self.preview = preview


def in_plain_text(restore: Restore, session: str | None = None) -> str:
    """A preview or a result. A reader in a `session` is not shown what was asked in another."""
    saved = restore.checkpoint
    subject = about_turn(saved, session) if saved.owner else saved.in_a_sentence(session)
    lines = [*(f"Warning: {each}" for each in restore.warnings), f"{restore.verb} {subject}:"]
    for heading, paths in restore.groups().items():
        lines += [f"  {heading}:", *(f"    {each}" for each in paths)]
    return "\n".join([*lines, f"  {verdict}"] if (verdict := restore.verdict()) else lines)


def about_turn(turn: Checkpoint, session: str | None = None) -> str:
    """Which turn it is, whose, and when."""
    whose = "this session" if turn.owner == session else owner_in_words(str(turn.owner))
    return f"{turn.title_for(session or turn.owner)}, of {whose}, at {local_time(turn)}"


def local_time(saved: Checkpoint) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(saved.created_at))


def owner_in_words(owner: str) -> str:
    """A conversation's id has colons. The start of a session's id is enough to choose it."""
    return f"conversation {owner}" if ":" in owner else f"session {owner[:8]}"


def with_reasons(paths: dict[str, str]) -> list[str]:
    return [f"{printable(path)} ({reason})" for path, reason in paths.items()]
