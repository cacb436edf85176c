"""What a repository has in common with its clones: its remote and its first commit."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from headway.project.git.process import GitError, git_text
from headway.project.location import GitFolders

URL = re.compile(r"(?:[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?|(?:[^/]*@)?([^/:]+):(?!//))/*(.*)")


class Origin(NamedTuple):
    remote: str | None = None  # As `address_of` gives it.
    first_commit: str | None = None  # A shallow clone does not know it.

    @classmethod
    def of(cls, repository: GitFolders) -> "Origin":
        remotes, first = {}, None
        with suppress(GitError):
            listed = git_text(repository.top, "remote", "-v").splitlines()
            remotes = {
                name: url.rsplit(" (", 1)[0]
                for name, _, url in (each.partition("\t") for each in reversed(listed))
            }
            if not is_shallow(repository):
                first = git_text(
                    repository.top, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--"
                )
        url = remotes.get("origin") or next(reversed(remotes.values()), None)
        return cls(url and address_of(url, repository.top), first)

    def is_like(self, other: "Origin") -> bool:
        """Two projects from one template have the same first commit, and different remotes."""
        if self.remote and other.remote:
            return self.remote == other.remote
        return self.first_commit is not None and self.first_commit == other.first_commit


def address_of(url: str, folder: str) -> str:
    """The same for each way to reach one remote, and without credentials. A local one's is its folder."""
    if found := URL.fullmatch(url):
        return f"{found[1] or found[2]}/{found[3]}".rstrip("/").removesuffix(".git").lower()
    return os.path.realpath(os.path.join(folder, url.removeprefix("file://"))).removesuffix("/.git")


def is_shallow(repository: GitFolders) -> bool:
    return os.path.exists(os.path.join(repository.common_dir, "shallow"))


def made_at(repository: GitFolders) -> float:
    """About when it was cloned or begun. Git never touches some of its first files again."""
    with os.scandir(repository.common_dir) as entries:
        return min(each.stat(follow_symlinks=False).st_mtime for each in entries)
