"""What the store knows of a conversation's folder and of its own worktree."""

from typing import Literal

from headway.store.record import Record


class GitSnapshot(Record):
    """A look at a working directory. With neither a branch nor a commit, it is no repository."""

    path: str
    at: float | None = None  # None until git has answered once.
    branch: str | None = None
    commit: str | None = None
    changes: int | None = None
    base: str | None = None  # For a conversation's own worktree, what it branched from, and how far it is.
    ahead: int | None = None
    behind: int | None = None
    standing: Literal["not_pushed", "pushed", "merged"] | None = None  # None with no commit of its own.
    unfinished: str | None = None  # A git command that has stopped part way, such as "merge" or "rebase".
    conflicts: int | None = None  # Files.
    problem: str | None = None


class WorktreeCopy(Record):
    """A worktree as a turn left it, for another worker. `key` names a git pack in the `files` table."""

    key: str
    head: str
    tree: str  # With the uncommitted changes.


class Worktree(Record):
    branch: str
    name: str | None = None  # Of its folder. If None, it gets one when it moves to another worker.
    base: str  # A commit.
    base_branch: str | None = None
    site: str  # The machine and the checkout that it was made from.
    path: str  # The agent's folder in it.
    exists: bool = False
    is_set_up: bool = False
    saved_as: str | None = None  # The checkpoint that has what was uncommitted when it was removed.
    copied: WorktreeCopy | None = None
    why_not_copied: str | None = None
