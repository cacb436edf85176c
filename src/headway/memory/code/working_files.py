"""The lines that a repository's working trees have now, and whether an answer that used them still holds."""

import os
import stat
from collections.abc import Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from headway.context import fingerprints
from headway.project.git.process import Git, GitError, fields

LARGEST_FILE = 2 << 20
MOST_NEW_FILES = 50
NEW_FILES = "new"  # It stands for their list among the versions. Each file's path there is absolute.
Versions = dict[str, str]


class WorkingFiles:
    def __init__(self, top: str) -> None:
        # It runs during the search, though only a file that is missing needs it.
        self._status = Git(top, "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules")
        self._versions: Versions = {}
        self._lines: dict[str, Set[int]] = {}
        self.used: Versions = {}  # What has been asked for since this was last cleared.

    def close(self) -> None:
        self._status.cancel()

    def lines_of(self, top: str, path: str) -> Set[int]:
        """A path may come from a colleague's history, so none is followed out of the tree."""
        file = os.path.normpath(os.path.join(top, path))
        self.used[file] = self._version_of(file)
        if file not in self._lines:
            self._lines[file] = set()
            with suppress(OSError):
                if self.used[file] and os.path.realpath(file).startswith(f"{top}/"):
                    text = Path(file).read_text("utf-8-sig", "replace")
                    self._lines[file] = fingerprints.all_in(text.encode())
        return self._lines[file]

    def new_files(self) -> list[str]:
        self.used[NEW_FILES] = self._version_of(NEW_FILES)
        return self._new_files

    def are_still(self, versions: Versions) -> bool:
        return all(self._version_of(name) == version for name, version in versions.items())

    def _version_of(self, name: str) -> str:
        """Empty for what cannot be read as a file of code."""
        if name == NEW_FILES:
            return "\0".join(self._new_files)
        if name not in self._versions:
            self._versions[name] = ""
            with suppress(OSError, ValueError):
                about = os.lstat(name)
                if stat.S_ISREG(about.st_mode) and about.st_size <= LARGEST_FILE:
                    self._versions[name] = f"{about.st_ctime_ns} {about.st_size} {about.st_ino}"
        return self._versions[name]

    @cached_property
    def _new_files(self) -> list[str]:
        with suppress(GitError):
            changes = fields(self._status.output(seconds=1))
            return [each[3:] for each in changes if each[0] in "A?" or each[1] == "A"][:MOST_NEW_FILES]
        return []
