"""A project's two directories, `.epct/` and the checkpoint store: finding them, and using their files safely.

Hooks run this on every tool call, so it uses `os.path`: importing `pathlib` would be a fifth of their time.
"""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from headway.errors import HeadwayError
from headway.locks import locked
from headway.project import location
from headway.types import Json, StrPath

NAMES = (".epct", ".act")
STAGING = ".headway-restore"
OWN_FOLDERS = {*NAMES, ".headway", STAGING}
LOCAL = "local"  # What belongs to this machine alone, and is never committed.
# These are rewritten after every action, or can be made again, so they are not worth a wait for the disk.
REBUILT = ("session/", f"{LOCAL}/session/", "scans/", "turns/", f"{LOCAL}/pruned")
# In the store: checkpoints' states and details, the names of removed ones, and removed worktrees' diffs.
CHECKPOINTS, DETAILS, REMOVED, PATCHES = "checkpoints", "details", "removed", "patches"
COPIES = "history"  # Under `.epct/`, this has plain copies of the first two.
OBJECTS_IN_PROJECT = f"{LOCAL}/snapshots"  # Under `.epct/`, where the first format kept the files.
UNCLAIMED = "unclaimed.json"  # In the store: trees to keep, although no checkpoint here names them.
TURNS, UNFINISHED = "turns", "unfinished"  # In the store: the turns and the restores that are under way.
LAST_SEEN = "last-seen"  # In the store: the latest files of each worktree that Headway made.
# Empty files in the store, which mark what is known of its folder.
HAD_STATE, HAD_PINS, IS_IGNORED = "had-state", "had-pins", "is-ignored"
FORMAT = "format-2"  # Without it, the store is migrated first.
UNTRUSTED_REPOSITORY = "untrusted-repository"  # A container can write git's objects, so none is borrowed.
IGNORE_ITSELF = "# Made by Headway. Nothing in this folder belongs in git.\n*\n"
DISK_FULL = "The disk is full. Nothing stored was damaged. Free some space: `headway checkpoint prune`."


class ProjectError(HeadwayError):
    """A project operation was refused or failed. The message says why, and what to do."""


class Directory:
    """JSON files, each of which is replaced whole."""

    def path(self, *parts: str) -> str:
        raise NotImplementedError

    def make_directory(self, name: str) -> str:
        raise NotImplementedError

    def has(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def exists(self) -> bool:
        return os.path.isdir(self.path())

    def list(self, directory: str) -> list[str]:
        """The JSON files in one of our directories, in order."""
        try:
            return sorted(name for name in os.listdir(self.path(directory)) if name.endswith(".json"))
        except FileNotFoundError:
            return []

    def read(self, name: str) -> Json | None:
        """None if the file is missing. Raises ValueError if it is not a JSON object."""
        try:
            with open(self.path(name), "rb") as file:
                return parse_object(file.read())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ProjectError(f"Cannot read {self.path(name)}: {error.strerror}.") from error

    def read_or_empty(self, name: str) -> Json:
        """For the files that we rebuild anyway, where damage is no reason to stop."""
        try:
            return self.read(name) or {}
        except ValueError:
            return {}

    def read_strictly(self, name: str) -> Json:
        """For the files that people wrote, where damage must not be overwritten."""
        try:
            return self.read(name) or {}
        except ValueError as error:
            raise ProjectError(f"{self.path(name)} is damaged ({error}). Repair or delete it.") from error

    def write(self, name: str, data: Json) -> None:
        self.write_bytes(name, (to_text(data) + "\n").encode())

    def write_bytes(self, name: str, content: bytes) -> None:
        with explaining_failure(self.path()):
            staging = self.make_directory(LOCAL)
            replace_file(
                os.path.join(self.make_directory(os.path.dirname(name)), os.path.basename(name)),
                content,
                staging,
                is_precious=bool(content) and not name.startswith(REBUILT),
            )

    def remove(self, name: str) -> None:
        with explaining_failure(self.path()), suppress(FileNotFoundError):
            os.unlink(self.path(name))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Exclusive across threads and processes, and released by a crash.

        Take the store's "history" before the folder's "state".
        """
        with ExitStack() as held:
            with explaining_failure(self.path()):
                held.enter_context(locked(os.path.join(self.make_directory(LOCAL), f"{name}.lock")))
            yield


class CheckpointStore(Directory):
    """It is outside the working tree, so that no accident there can reach it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def path(self, *parts: str) -> str:
        return os.path.join(self._path, *parts)

    def make_directory(self, name: str) -> str:
        with explaining_failure(self._path):
            os.makedirs(self._path, mode=0o700, exist_ok=True)
            os.makedirs(self.path(name), exist_ok=True)
        return self.path(name)

    def sync(self, *directories: str) -> None:
        """A new file's name outlives a power cut only once its directory is on the disk."""
        for name in directories:
            descriptor = os.open(self.path(name), os.O_RDONLY)
            with suppress(OSError):  # Some file systems cannot.
                os.fsync(descriptor)
            os.close(descriptor)

    def mark(self, name: str) -> None:
        if not self.has(name):
            self.write_bytes(name, b"")


class Folder(Directory):
    """`root` has the working files and `home` has `.epct/`. They differ in a linked worktree."""

    def __init__(self, root: StrPath, home: str | None = None) -> None:
        self.root = os.path.realpath(root)
        self.repository = location.repository_of(self.root)
        self.store = CheckpointStore(location.store_of(self.root, self.repository))
        self.home = home or self._shared_home() or self.root

    @classmethod
    def find(cls, start: StrPath, or_repository: bool = False) -> "Folder":
        """The nearest project at or above `start`, up to the top of its git repository.

        Where there is none, it will be made in `start`. With `or_repository`, it is the nearest folder that
        has checkpoints, or else that top.
        """
        line: list[Folder] = []
        for path in location.upward(os.path.realpath(start)):
            line.append(found := cls(path))
            if found.exists() or found.store.has(HAD_STATE) or found.store.has(HAD_PINS):
                break
        else:
            saved = (each for each in line if each.store.exists() and not each.store.has(IS_IGNORED))
            found = next(saved, line[-1] if found.repository else line[0]) if or_repository else line[0]
        # The checkpoints of the project above cannot hold a folder that git ignores, so it has its own.
        ignored = next((each for each in line if each.store.has(IS_IGNORED)), None)
        return cls(ignored.root, found.home) if ignored else found

    @property
    def worktree(self) -> str:
        """Git's name for a linked worktree, and "" for the main checkout. It outlasts a move of either."""
        repository = self.repository
        is_linked = repository and repository.git_dir != repository.common_dir
        return os.path.basename(repository.git_dir) if repository and is_linked else ""

    @property
    def shares_state(self) -> bool:
        """Whether it is a worktree that uses the main checkout's `.epct/`, and adds no copies there."""
        return bool(self.worktree) and self.home != self.root

    def path(self, *parts: str) -> str:
        return os.path.join(_project_directory(self.home), *parts)

    def remove(self, name: str) -> None:
        self._check_inside(self.path(os.path.dirname(name)))
        super().remove(name)

    def make_directory(self, name: str) -> str:
        path = self.path(name)
        self._check_inside(path)
        if not os.path.isdir(self.home):
            raise ProjectError(f"{self.home} is not a folder.")
        with explaining_failure(self.path()):
            # A new `.epct/` ignores itself until `init` adopts it: nobody asked to have it in git.
            for ignored in (self.path(), self.path(LOCAL)):
                with suppress(FileExistsError):
                    os.mkdir(ignored)
                    replace_file(os.path.join(ignored, ".gitignore"), IGNORE_ITSELF.encode(), ignored)
            os.makedirs(path, exist_ok=True)
        return path

    def adopt(self) -> None:
        """Let git see the folder, unless someone has written their own ignore rules."""
        with suppress(FileNotFoundError), open(self.path(".gitignore"), "rb") as file:
            if file.read() == IGNORE_ITSELF.encode():
                self.remove(".gitignore")

    def _shared_home(self) -> str | None:
        """A linked worktree shares the main checkout's project, unless it has been keeping its own."""
        repository = self.repository
        if repository is None or repository.main_top in (None, repository.top):
            return None
        main = repository.counterpart(self.root, str(repository.main_top))
        own = _project_directory(self.root)
        names = os.listdir(own) if os.path.isdir(own) else []
        keeps_its_own = LOCAL in names and ("state.json" in names or "pins.json" in names)
        has_the_only_one = bool(names) and not os.path.isdir(_project_directory(main))
        return None if keeps_its_own or has_the_only_one or not os.path.isdir(main) else main

    def _check_inside(self, path: str) -> None:
        if os.path.commonpath([self.home, os.path.realpath(path)]) != self.home:
            raise ProjectError(f"{path} leads outside the project through a symlink. Nothing was written.")


def _project_directory(home: str) -> str:
    candidates = [os.path.join(home, name) for name in NAMES]
    return next(filter(os.path.isdir, candidates), candidates[0])


@contextmanager
def explaining_failure(path: str) -> Iterator[None]:
    """For writes in or under `path`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise ProjectError(DISK_FULL) from error
        raise ProjectError(f"Cannot write {error.filename or path}: {error.strerror}.") from error


def replace_file(path: str, content: bytes, staging: str, is_precious: bool = True) -> None:
    """Readers, and whoever comes after a crash, see the old content or the new."""
    temporary = os.path.join(staging, f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), os.stat(path).st_mode)
            file.write(content)
            file.flush()
            if is_precious:  # It must outlive a power cut too.
                os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def parse_object(text: str | bytes) -> Json:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        data = json.loads(text, parse_constant=refuse)
    except RecursionError:
        raise ValueError("it nests too deeply") from None
    if not isinstance(data, dict):
        raise ValueError("it is not a JSON object")
    return data


def to_text(data: object) -> str:
    # A lone surrogate, as an undecodable file name gives, becomes the JSON escape for itself.
    return json.dumps(data, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()


def timestamp(at: float | None = None) -> str:
    """It ends in Z: herdctl discards a whole file for one time that does not."""
    moment = datetime.now(UTC) if at is None else datetime.fromtimestamp(at, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: object) -> float | None:
    """A time with no zone is local, which is how ACT wrote them."""
    try:
        return datetime.fromisoformat(text).timestamp() if isinstance(text, str) else None
    except ValueError:
        return None
