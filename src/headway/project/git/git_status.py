"""What git says about a working directory: its branch and its uncommitted changes."""

import os
from contextlib import suppress
from typing import NamedTuple

from headway.project import location
from headway.project.folder import IS_IGNORED, Folder
from headway.project.git.process import Git, GitError, NoRepository, fields, git, printable
from headway.types import StrPath

# In `--porcelain=v2`, the number of columns before the path for each kind of entry.
COLUMNS = {"1": 8, "2": 9, "u": 10, "?": 1}
EMPTY_TREE = ("hash-object", "-t", "tree", "--stdin")
# What git leaves in its directory while each is unfinished.
OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class GitStatus(NamedTuple):
    branch: str | None  # None on a detached head.
    commit: str | None  # None before the first commit.
    changed: list[str]  # From the top of the repository.
    untracked: list[str]
    conflicted: list[str]
    only_staged: list[str]  # The index has a version that is neither committed nor in the folder.


def inspect(folder: StrPath, *options: str) -> GitStatus | None:
    """None for a folder that is in no repository."""
    try:
        output = git(
            folder, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "-uall", *options
        )
    except NoRepository:
        return None
    headers: dict[str, str] = {}
    changed, untracked, conflicted, only_staged = [], [], [], []
    entries = map(printable, fields(output))
    for entry in entries:
        if entry[0] == "#":
            name, _, value = entry[2:].partition(" ")
            headers[name] = value
            continue
        changed.append(entry.split(" ", COLUMNS[entry[0]])[-1])
        if entry[0] == "?":
            untracked.append(changed[-1])
        elif entry[0] == "u":
            conflicted.append(changed[-1])
        elif entry[2] in "AMT" and entry[3] != "." and entry[5] == "N":
            only_staged.append(changed[-1])
        if entry[0] == "2":
            next(entries)  # The old name of a rename, which is one change.
    branch, commit = headers["branch.head"], headers["branch.oid"]
    return GitStatus(
        None if branch == "(detached)" else branch,
        None if commit == "(initial)" else commit[:7],
        changed,
        untracked,
        conflicted,
        only_staged,
    )


def operation_in(folder: StrPath) -> str | None:
    """The git command that has stopped part way there, such as "merge"."""
    if repository := location.repository_of(os.fspath(folder)):
        return next(
            (name for file, name in OPERATIONS.items() if os.path.exists(f"{repository.git_dir}/{file}")),
            None,
        )
    return None


def head(folder: StrPath) -> tuple[str | None, str | None]:
    """The branch and the commit."""
    asked = (("symbolic-ref", "--quiet", "--short", "HEAD"), ("rev-parse", "--quiet", "--verify", "HEAD"))
    running = [Git(folder, *arguments) for arguments in asked]
    branch, commit = (each.output(succeeds_with=(0, 1, 128)).decode(errors="replace") for each in running)
    return branch.strip() or None, commit.strip() or None


def is_ignored(folder: StrPath) -> bool:
    """Whether the repository around a folder ignores it."""
    parent, name = os.path.split(folder)
    return bool(git(parent, "check-ignore", "--", f"./{name}", succeeds_with=(0, 1, 128)))


def working_folder(start: StrPath, or_repository: bool = False) -> Folder:
    """Like `Folder.find`, for saving files: those of `start` are among them even if git ignores it."""
    found, start = Folder.find(start, or_repository), os.path.realpath(start)
    if found.root != start and found.repository and not found.store.has(IS_IGNORED):
        with suppress(GitError):
            return Folder(start, found.home) if is_ignored(start) else found
    return found


def uncommitted_patch(folder: StrPath, status: GitStatus, base: str | None = None) -> str:
    """With a `base`, it also has the commits since then."""
    base = base or ("HEAD" if status.commit else git(folder, *EMPTY_TREE).decode().strip())
    # Plumbing, because `git diff` may refresh the index, and that takes its lock.
    return git(folder, "diff-index", "--patch", "--find-renames", base, "--").decode(errors="replace")


def prefix(folder: StrPath) -> str:
    """The way from the top of the repository to `folder`: empty, or ending in a slash."""
    if os.path.exists(os.path.join(folder, ".git")):
        return ""
    return git(folder, "rev-parse", "--show-prefix").decode(errors="replace").removesuffix("\n")
