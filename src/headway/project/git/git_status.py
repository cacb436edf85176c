"""What git says about a working directory: its branch and its uncommitted changes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from headway.project import location
from headway.project.folder import IS_IGNORED, Folder
from headway.project.git import patches
from headway.project.git.process import Git, GitError, NoRepository, fields, git, joined, printable
from headway.types import StrPath

# In `--porcelain=v2`, the number of columns before the path for each kind of entry.
COLUMNS = {"1": 8, "2": 9, "u": 10, "?": 1}
EMPTY_TREE = ("hash-object", "-t", "tree", "--stdin")
DIFF_SETTINGS = {"core.quotePath": "false", "core.bigFileThreshold": "10m", "core.splitIndex": "false"}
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


def uncommitted_patch(
    folder: StrPath, status: GitStatus, base: str | None = None, with_untracked: bool = False
) -> list[patches.FilePatch]:
    """With a `base`, it also has the commits since then."""
    base = base or ("HEAD" if status.commit else git(folder, *EMPTY_TREE).decode().strip())
    repository = location.repository_of(os.fspath(folder))
    # Plumbing, because `git diff` may refresh the index, and that takes its lock.
    comparing = ("diff-index", "--patch", "--find-renames", base, "--")
    if not (
        with_untracked and repository and (new := [each for each in status.untracked if each[-1] != "/"])
    ):
        return patches.split(Git(folder, *comparing, settings=DIFF_SETTINGS).output())
    with scratch_index(repository) as env:
        adding = ("add", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
        literally = env | {"GIT_LITERAL_PATHSPECS": "1"}
        with suppress(GitError):  # Such as a name that is not UTF-8. The tracked files are still shown.
            Git(repository.top, *adding, env=literally, settings=DIFF_SETTINGS).output(joined(new))
        return patches.split(Git(folder, *comparing, env=env, settings=DIFF_SETTINGS).output())


@contextmanager
def scratch_index(repository: location.GitFolders) -> Iterator[dict[str, str]]:
    """An environment in which git works on a copy of the index, and adds no object to the repository."""
    import shutil  # Hooks import this module, and these two are slow.
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        yield {
            "GIT_INDEX_FILE": shutil.copy2(os.path.join(repository.git_dir, "index"), scratch),
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.path.join(repository.common_dir, "objects"),
        }


def prefix(folder: StrPath) -> str:
    """The way from the top of the repository to `folder`: empty, or ending in a slash."""
    if os.path.exists(os.path.join(folder, ".git")):
        return ""
    return git(folder, "rev-parse", "--show-prefix").decode(errors="replace").removesuffix("\n")
