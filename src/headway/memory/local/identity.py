"""Which history belongs to a repository.

A history has an id, which the repository keeps in its git folder, so that it moves with it. A new clone has
no id yet, and finds the history by its origin.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob
from hashlib import blake2s
from typing import NamedTuple

from headway.locks import locked
from headway.project import location
from headway.project.folder import CheckpointStore, Directory, ProjectError, explaining_failure
from headway.project.git.origin import Origin, made_at
from headway.project.location import GitFolders
from headway.types import Json, StrPath

NOTE = "history.json"  # In the repository's git folder.
ABOUT = "about.json"  # In the history's folder.
TO_TAKE = "to_take"  # In `about`: for each other history, the folders whose sessions belong in this one.
ID = re.compile(r"[0-9a-f]{16}")


class Stay(NamedTuple):
    """When a folder was this repository's. Another may have been there before, or may be there now."""

    since: float = 0
    seen: float = 0  # The last time that it is known to have been.
    is_over: bool = False


class Home(Directory):
    """A history's folder. Only its owner can read anything in it."""

    def __init__(self, key: str) -> None:
        self.key, self._path = key, os.path.join(histories(), key)

    def path(self, *parts: str) -> str:
        return os.path.join(self._path, *parts)

    def make_directory(self, name: str = "") -> str:
        with explaining_failure(self._path):
            for each in (location.data_home(), histories(), self._path):
                os.makedirs(each, mode=0o700, exist_ok=True)
        return self._path

    def private(self, name: str) -> str:
        """The path of a file, which is made if it is missing."""
        with explaining_failure(self.make_directory()):
            os.close(os.open(self.path(name), os.O_CREAT | os.O_RDONLY, 0o600))
        return self.path(name)

    def write_bytes(self, name: str, content: bytes) -> None:
        self.private(name)
        super().write_bytes(name, content)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with locked(self.private(f"{name}.lock")):
            yield


class Repository:
    """A git repository with all its worktrees and clones, or a folder that is in none."""

    def __init__(self, folder: StrPath) -> None:
        self.git = location.repository_of(os.fspath(folder))
        self.trees = _trees(self.git) if self.git else [os.path.realpath(folder)]
        self.root = self.trees[0]
        note = _note_of(self.git)
        if self.git is None:
            self.id = _id_of_a_path(self.root)
        elif note.get("root") == self.root and note.get("config") == _config_time(self.git):
            self.id = note["id"]
        else:
            with explaining_failure(histories()), _all_histories_locked():
                self.id = self._identify(self.git, _note_of(self.git))
        self.home = Home(self.id)

    @property
    def about(self) -> Json:
        return self.home.read_or_empty(ABOUT)

    @property
    def origin(self) -> Origin:
        return _origin_in(self.about)

    @property
    def folders(self) -> dict[str, Stay]:
        """Every folder that it has been in."""
        return dict.fromkeys(self.trees, Stay()) | _folders_in(self.about)

    @contextmanager
    def changing(self) -> Iterator[Json]:
        """Gives `about`, and saves what is changed in it."""
        with _changing(self.home) as about:
            yield about

    def note_trees(self, is_in_use: bool = False) -> None:
        """A worktree's sessions must be found when it is gone."""
        known = _folders_in(self.about)
        if is_in_use or any(each not in known or known[each].is_over for each in self.trees):
            with self.changing() as about:
                known = _folders_in(about)
                here = {each: Stay(known.get(each, Stay()).since, time.time()) for each in self.trees}
                about["folders"] = known | here

    def was_in(self, folder: str, stay: Stay, at: float) -> bool:
        """Whether it was in one of its `folders` at that time."""
        if folder not in self.trees and stay.is_over:
            return stay.since <= at <= stay.seen
        there = None if folder in self.trees else location.repository_of(folder)
        if there and there.top == folder and _note_of(there).get("id") != self.id:
            return stay.since <= at <= max(stay.seen, made_at(there))
        return stay.since <= at

    def _identify(self, git: GitFolders, note: Json) -> str:
        was_at, origin = note.get("root", self.root), Origin.of(git)
        if was_at != self.root and _note_of(location.repository_of(was_at)).get("id") == note["id"]:
            note = {}  # This is a copy of the whole folder, which may go its own way.
        others = {each: Home(each) for each in os.listdir(histories())}
        abouts = {key: each.read_or_empty(ABOUT) for key, each in others.items()}
        key, left = note.get("id", ""), None
        if key in abouts and self._has_left(key, abouts[key], origin):
            key, left = "", key
        key = key or _history_of_a_clone(origin, abouts) or os.urandom(8).hex()
        try:
            # With no commit yet, the origin is looked at again the next time.
            is_settled = origin.first_commit or origin.remote
            config = _config_time(git) if is_settled else None
            if (new := {"id": key, "root": self.root, "config": config}) == note:
                return key
            _notes(git).write(NOTE, new)
        except ProjectError:  # A repository that cannot be written can still be searched.
            key = key if key in abouts else _id_of_a_path(self.root)
        if key not in abouts and (before_git := _id_of_a_path(self.root)) in abouts:
            os.rename(others.pop(before_git).path(), os.path.join(histories(), key))
        if left:
            _hand_over(Home(left), Home(key), self.trees)
        for other in [each for each, about in abouts.items() if _has_come_back(about, key, origin)]:
            for clone in _clones_of(other, abouts[other]):
                _notes(clone).write(NOTE, _note_of(clone) | {"id": key})
            _hand_over(Home(other), Home(key), list(_folders_in(abouts[other])))
        since = max(
            (self._take_folder(git, each) for other, each in others.items() if other != key), default=0
        )
        with _changing(Home(key)) as about:
            _take_in_old_note(note, about)
            folders, before = _folders_in(about), _origin_in(about)
            remote = None if origin.remote in folders else origin.remote
            about["origin"] = Origin(remote or before.remote, origin.first_commit or before.first_commit)
            here = Stay(max(since, folders.get(self.root, Stay()).since), time.time())
            about["folders"] = folders | {self.root: here}
        return str(key)

    def _has_left(self, key: str, about: Json, origin: Origin) -> bool:
        """A clone that is given another remote is another project, unless the remote has only moved."""
        before = _origin_in(about).remote
        if not (before and origin.remote) or origin.remote in (before, *_folders_in(about)):
            return False
        others = (each for each in _clones_of(key, about) if each.top not in self.trees)
        return any(Origin.of(each).remote != origin.remote for each in others)

    def _take_folder(self, git: GitFolders, other: Home) -> float:
        """Returns until when the folder was that other history's, or 0."""
        if (stay := _folders_in(other.read_or_empty(ABOUT)).get(self.root)) and not stay.is_over:
            with _changing(other) as about:
                about["folders"][self.root] = stay = Stay(stay.since, max(stay.seen, made_at(git)), True)
        return stay.seen if stay else 0


def histories() -> str:
    return os.path.join(location.data_home(), "history")


def _history_of_a_clone(origin: Origin, abouts: dict[str, Json]) -> str | None:
    """A clone of a local folder has that folder for its remote."""
    cloned = [
        key
        for key, about in abouts.items()
        if (stay := _folders_in(about).get(origin.remote or ""))
        and not stay.is_over
        and origin.first_commit in (None, _origin_in(about).first_commit or origin.first_commit)
    ]
    same_remote = [
        key for key, about in abouts.items() if origin.remote and _origin_in(about).remote == origin.remote
    ]
    alike = [key for key, about in abouts.items() if origin.is_like(_origin_in(about))]
    return next((each[0] for each in (cloned, same_remote, alike) if len(each) == 1), None)


def _clones_of(key: str, about: Json) -> list[GitFolders]:
    """Those that still exist."""
    found = (location.repository_of(each) for each in _folders_in(about) if os.path.isdir(each))
    return [each for each in found if each and _note_of(each).get("id") == key]


def _has_come_back(about: Json, key: str, origin: Origin) -> bool:
    """It left the history `key` for a remote that the rest have now moved to. One that syncs stays apart."""
    return about.get("left") == key and _origin_in(about).remote == origin.remote and "sync" not in about


def _hand_over(giver: Home, taker: Home, folders: list[str]) -> None:
    """The sessions of those folders follow at the next reading. See `moving.py`."""
    with _changing(giver) as old, _changing(taker) as new:
        stays = {each: old.get("folders", {}).pop(each, Stay()) for each in folders}
        new["folders"] = stays | new.get("folders", {})
        new.setdefault(TO_TAKE, {})[giver.key] = folders
        if old["folders"]:
            new["left"] = giver.key
        else:
            old.clear()


def _take_in_old_note(note: Json, about: Json) -> None:
    """The note of schema 0003 had the folders, each with the time at which it was gone, and the stores."""
    if "folders" in note or "stores" in note:
        stays = {path: Stay(seen=until or time.time()) for path, until in note.get("folders", {}).items()}
        about["folders"] = stays | about.get("folders", {})
        about["stores"] = note.get("stores", {}) | about.get("stores", {})


@contextmanager
def _changing(home: Home) -> Iterator[Json]:
    with home.lock("about"):
        yield (about := home.read_or_empty(ABOUT))
        home.write(ABOUT, about)


@contextmanager
def _all_histories_locked() -> Iterator[None]:
    for folder in (location.data_home(), histories()):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    with locked(histories()):
        yield


def _folders_in(about: Json) -> dict[str, Stay]:
    return {path: Stay(*each) for path, each in about.get("folders", {}).items()}


def _origin_in(about: Json) -> Origin:
    return Origin(*about.get("origin", ()))


def _notes(git: GitFolders) -> CheckpointStore:
    return CheckpointStore(git.own_folder)


def _note_of(git: GitFolders | None) -> Json:
    note = _notes(git).read_or_empty(NOTE) if git else {}
    return note if ID.fullmatch(str(note.get("id"))) else {}


def _config_time(git: GitFolders) -> int:
    """It changes with the remotes."""
    with suppress(OSError):
        return os.stat(os.path.join(git.common_dir, "config")).st_mtime_ns
    return 0


def _id_of_a_path(root: str) -> str:
    return blake2s(os.fsencode(root), digest_size=8).hexdigest()


def _trees(git: GitFolders) -> list[str]:
    """Its working trees, the main one first."""
    links = sorted(glob(os.path.join(escape(git.common_dir), "worktrees/*/gitdir")))
    linked = (
        os.path.dirname(os.path.join(os.path.dirname(each), location.first_line(each))) for each in links
    )
    return list(dict.fromkeys(map(os.path.realpath, [git.main_top or git.common_dir, *linked, git.top])))
