"""Which repository a folder is in, and where its checkpoints are kept. For hooks' sake, it runs no git."""

import os
from typing import NamedTuple
from zlib import crc32

HOME_PARENTS = ("/home", "/Users")


class GitFolders(NamedTuple):
    top: str  # Of this worktree.
    git_dir: str
    common_dir: str  # Shared by all worktrees.

    @property
    def main_top(self) -> str | None:
        """None where the git directory is kept elsewhere, as in a bare repository."""
        parent, name = os.path.split(self.common_dir)
        return parent if name == ".git" else None

    @property
    def own_folder(self) -> str:
        """Where Headway keeps its files for this repository. It is closed to a gateway's agents."""
        return os.path.join(self.common_dir, "headway")

    def counterpart(self, folder: str, other_top: str) -> str:
        """The same folder, in another worktree."""
        return os.path.normpath(os.path.join(other_top, os.path.relpath(folder, self.top)))


def upward(folder: str) -> list[str]:
    """`folder` and those above it, up to the top of its repository."""
    parent = os.path.dirname(folder)
    is_last = parent == folder or os.path.exists(os.path.join(folder, ".git"))
    return [folder] if is_last else [folder, *upward(parent)]


def repository_of(folder: str) -> GitFolders | None:
    top = upward(os.path.realpath(folder))[-1]
    git_dir = os.path.join(top, ".git")
    if os.path.isfile(git_dir):  # A worktree or a submodule.
        git_dir = os.path.join(top, first_line(git_dir).removeprefix("gitdir: "))
    if not os.path.exists(os.path.join(git_dir, "HEAD")):
        return None
    common_dir = os.path.join(git_dir, first_line(os.path.join(git_dir, "commondir")))
    return GitFolders(top, os.path.realpath(git_dir), os.path.realpath(common_dir))


def follow(folder: str, cwd: str) -> str:
    """Where an agent that began in `folder` works, now that it is in `cwd`. Only a worktree counts."""
    began, now = repository_of(folder), repository_of(cwd)
    if not (began and now) or began.common_dir != now.common_dir or began.top == now.top:
        return folder
    return there if os.path.isdir(there := began.counterpart(os.path.realpath(folder), now.top)) else now.top


def store_of(folder: str, repository: GitFolders | None) -> str:
    if repository is None:
        return os.path.join(data_home(), "checkpoints", short_name(folder))
    inside = os.path.relpath(folder, repository.top)
    return os.path.join(repository.own_folder, "top" if inside == "." else short_name(inside))


def data_home() -> str:
    return os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "headway")


def short_name(path: str) -> str:
    return f"{os.path.basename(path)[:40]}-{crc32(os.fsencode(path)):08x}"


def is_home_or_above(folder: str) -> bool:
    home = os.path.realpath(os.path.expanduser("~"))
    is_a_home = folder in (*HOME_PARENTS, "/root") or os.path.dirname(folder) in HOME_PARENTS
    return is_a_home or os.path.commonpath([folder, home]) == folder


def first_line(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline().strip())
    except OSError:
        return ""
