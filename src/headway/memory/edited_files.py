"""Naming each edit's file as the repository does, whichever worktree, clone or container it was made in."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from headway.context.edits import Edit, edits_in
from headway.context.entries import ERASED, HistoryEntry, Kind
from headway.context.locating import composed
from headway.project import location
from headway.project.git.process import Git, GitError, fields, joined
from headway.types import StrPath

CLAUDE_S_WORKTREE = re.compile(r"^\.claude/worktrees/[^/]+/")


class EditedFiles:
    def __init__(self, folder: StrPath, tops: Collection[str] = (), ran_in: Collection[str] = ()) -> None:
        """`tops` are the repository's other working trees, and `ran_in` the folders of the session."""
        self._folder = os.path.realpath(folder)
        self._repository = location.repository_of(self._folder)
        self._top = self._repository.top if self._repository else self._folder
        self._tops = sorted(map(composed, {self._top, *tops}), key=len, reverse=True)
        self._is_ignored: dict[str, bool] = {}
        self.ran_in = ran_in

    def located(self, entries: Iterable[HistoryEntry]) -> list[HistoryEntry]:
        """The lines of an ignored or an outside file get no fingerprints, since those may be secrets."""
        entries = list(entries)
        edits = {
            each: [edit._replace(path=self._relative(edit.path)) for edit in edits_in(each.text)]
            for each in entries
            if each.kind is Kind.EDIT and each.text != ERASED
        }
        paths = {edit.path for made in edits.values() for edit in made if not os.path.isabs(edit.path)}
        self._ask_git(sorted(paths - self._is_ignored.keys()))
        return [
            each._replace(text="\n".join(map(self._as_text, edits[each]))) if each in edits else each
            for each in entries
        ]

    def _as_text(self, edit: Edit) -> str:
        return (Edit(edit.path, [], []) if self._is_ignored.get(edit.path, True) else edit).to_text()

    def _relative(self, path: str) -> str:
        """A session's folder that is gone was a worktree, or lay in a container."""
        path = os.path.normpath(os.path.join(self._folder, path))
        gone = sorted((each for each in self.ran_in if not os.path.exists(each)), key=len)
        for spelling in map(composed, (path, os.path.realpath(path))):
            for top in (*self._tops, *gone):
                if spelling.startswith(f"{top}/"):
                    return CLAUDE_S_WORKTREE.sub("", spelling[len(top) + 1 :])
        other = location.repository_of(os.path.dirname(path))
        is_worktree = other and self._repository and other.common_dir == self._repository.common_dir
        if other and is_worktree:
            return os.path.relpath(os.path.realpath(path), other.top)
        if self.ran_in or os.path.exists(os.path.dirname(path)):
            return path
        # Neither its folder nor the session's is known any more, so the end of the path must tell.
        parts = path.split("/")
        endings = ("/".join(parts[first:]) for first in range(1, len(parts)))
        return next((each for each in endings if os.path.isfile(os.path.join(self._top, each))), path)

    def _ask_git(self, paths: list[str]) -> None:
        self._is_ignored |= dict.fromkeys(paths, False)
        if not (paths and self._repository):
            return
        with suppress(GitError):
            asking = Git(self._top, "check-ignore", "--stdin", "-z")
            self._is_ignored |= dict.fromkeys(fields(asking.output(joined(paths), (0, 1))), True)
            return
        # Git refuses them all for one that lies in a submodule or behind a link.
        for half in (paths[: len(paths) // 2], paths[len(paths) // 2 :]) if paths[1:] else ():
            self._ask_git(half)
