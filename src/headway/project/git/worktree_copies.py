"""Carrying a worktree's commits and uncommitted changes elsewhere: to a fork, or to another clone."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from headway.project import location
from headway.project.folder import ProjectError
from headway.project.git import git_status
from headway.project.git.process import Git, GitError, fields, first_few, git, joined, version
from headway.project.git.submodules import GITLINK

FETCH_OPTIONS = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
SPARSE_OPTION_SINCE = (2, 34)
WHOLE_INDEX = {"core.sparseCheckout": "false", "index.sparse": "false", "core.splitIndex": "false"}


class PackedWork(NamedTuple):
    head: str
    tree: str  # The working files, without those that git ignores.
    pack: bytes
    left_out: tuple[str, ...] = ()  # Other repositories in it, with changes that it does not hold.


def take(path: Path, known: str, limit: int, unless: tuple[str, str] | None = None) -> PackedWork | None:
    """`known` names the commits that the receiver has. None if the head and the tree are still `unless`."""
    repository, status = location.repository_of(str(path)), git_status.inspect(path)
    if not (repository and status and (head := git_status.head(path)[1])):
        raise ProjectError(f"{path} has no commit to copy.")
    too_large = ProjectError(f"Its commits and changes are over the limit of {limit / 2**20:g} MiB.")
    changed = (os.path.join(repository.top, name) for name in status.changed)
    if sum(os.path.getsize(each) for each in changed if os.path.isfile(each)) > limit:
        raise too_large
    nested = [name for name in status.untracked if name.endswith("/")]
    with git_status.scratch_index(repository) as env:
        but_nested = joined([".", *(f":(exclude,literal){name}" for name in nested)])
        sparse = ["--sparse"] if version() >= SPARSE_OPTION_SINCE else []
        adding = ("add", "--all", *sparse, "--pathspec-from-file=-", "--pathspec-file-nul")
        Git(repository.top, *adding, env=env).output(but_nested)
        tree = Git(path, "write-tree", env=env).output().decode().strip()
        if (head, tree) == unless:
            return None
        identity = {
            f"GIT_{role}_{part}": "headway" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
        }
        tip = Git(path, "commit-tree", "--no-gpg-sign", "-p", head, tree, env=env | identity).output()
        wanted = tip + git(path, "rev-parse", "--not", known)
        pack = Git(path, "pack-objects", "--revs", "--stdout", "--quiet", env=env).output(wanted)
    if len(pack) > limit:
        raise too_large
    with_files = (
        name for name in status.changed if name not in nested and _has_changes(Path(repository.top, name))
    )
    return PackedWork(head, tree, pack, (*nested, *with_files))


def shared_commits(path: Path, base: str) -> str:
    """What another clone can be expected to have, or to be able to fetch."""
    return "--remotes" if git(path, "for-each-ref", "--count=1", "refs/remotes") else base


def receive(checkout: Path, copy: PackedWork) -> None:
    Git(checkout, "index-pack", "--stdin").output(copy.pack)
    if not _is_whole(checkout, copy):
        with suppress(GitError):
            Git(checkout, "fetch", "--all", "--quiet", env=FETCH_OPTIONS).output()
        if not _is_whole(checkout, copy):
            raise ProjectError("This clone lacks commits that they build on, and could not fetch those.")


def put_changes(top: Path, copy: PackedWork) -> list[str]:
    """In a fresh worktree at the copy's head. What was staged arrives unstaged. Returns what to warn of."""
    listing = fields(git(top, "diff-tree", "-r", "-z", copy.head, copy.tree))
    written, left_out = [], list(copy.left_out)
    for facts, name in zip(listing[::2], listing[1::2], strict=True):
        old_mode, new_mode, _, commit, kind = facts[1:].split()
        if old_mode == new_mode == GITLINK and (top / name / ".git").exists():
            try:
                git(top / name, "checkout", "--quiet", "--detach", commit)
            except GitError:
                left_out.append(name)
        elif GITLINK in (old_mode, new_mode):
            left_out.append(name)
        elif kind == "D":
            (top / name).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((top / name).parent)
        else:
            written.append(name)
    with TemporaryDirectory() as scratch:  # An index of its own, so that a sparse checkout hides no change.
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        Git(top, "read-tree", "--no-recurse-submodules", copy.tree, env=env, settings=WHOLE_INDEX).output()
        Git(top, "checkout-index", "--force", "-z", "--stdin", env=env, settings=WHOLE_INDEX).output(
            joined(written)
        )
    return [not_copied(left_out)] if left_out else []


def not_copied(repositories: Iterable[str]) -> str:
    names = first_few(sorted(set(repositories)))
    return f"The changes in {names} were not copied, because that is another git repository."


def _has_changes(folder: Path) -> bool:
    """For a submodule. Its commits travel by themselves, and its uncommitted changes do not."""
    status = git_status.inspect(folder) if (folder / ".git").exists() else None
    return bool(status and status.changed)


def _is_whole(checkout: Path, copy: PackedWork) -> bool:
    with suppress(GitError):
        git(checkout, "rev-list", "--quiet", "--objects", copy.head, copy.tree, "--not", "--all")
        return True
    return False
