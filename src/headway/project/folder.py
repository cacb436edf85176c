"""The `.epct/` folder: finding it, and reading and replacing its files safely.

Hooks run this on every tool call, so it uses `os.path`: importing `pathlib` would be a fifth of their time.
"""

import errno
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from headway.errors import HeadwayError

Json = dict[str, Any]
StrPath = str | os.PathLike[str]

NAMES = (".epct", ".act")
OWN_FOLDERS = {*NAMES, ".headway"}
LOCAL = "local"  # What belongs to this machine alone, and is never committed.
REBUILT = "session/"  # Rewritten after every action, so not worth a wait for the disk.
IGNORE_ITSELF = "# Made by Headway. Nothing in this folder belongs in git.\n*\n"
DISK_FULL = "The disk is full. Nothing stored was damaged. Free some space: `headway checkpoint prune`."


class ProjectError(HeadwayError):
    """A project operation was refused or failed. The message says why, and what to do."""


class Folder:
    def __init__(self, root: StrPath) -> None:
        self.root = os.path.realpath(root)

    @classmethod
    def find(cls, start: StrPath, or_repository: bool = False) -> "Folder":
        """The nearest project at or above `start`, up to the top of its git repository.

        Where there is none, it will be made in `start`, or at that top if `or_repository` is set.
        """
        folder = cls(start)
        while not folder.exists():
            at_top = os.path.exists(os.path.join(folder.root, ".git"))
            if at_top or folder.root == os.path.dirname(folder.root):
                return folder if at_top and or_repository else cls(start)
            folder = cls(os.path.dirname(folder.root))
        return folder

    def exists(self) -> bool:
        return os.path.isdir(self.path())

    def path(self, *parts: str) -> str:
        candidates = [os.path.join(self.root, name) for name in NAMES]
        return os.path.join(next(filter(os.path.isdir, candidates), candidates[0]), *parts)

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
        with self._writing():
            staging = self.make_directory(LOCAL)
            replace_file(
                os.path.join(self.make_directory(os.path.dirname(name)), os.path.basename(name)),
                content,
                staging,
                is_precious=not name.startswith(REBUILT),
            )

    def remove(self, name: str) -> None:
        with self._writing(), suppress(FileNotFoundError):
            self._check_inside(self.path(os.path.dirname(name)))
            os.unlink(self.path(name))

    def make_directory(self, name: str) -> str:
        path = self.path(name)
        self._check_inside(path)
        if not os.path.isdir(self.root):
            raise ProjectError(f"{self.root} is not a folder.")
        with self._writing():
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

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Exclusive across threads and processes, and released by a crash. Take "history" before "state"."""
        with self._writing():
            path = os.path.join(self.make_directory(LOCAL), f"{name}.lock")
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _check_inside(self, path: str) -> None:
        if os.path.commonpath([self.root, os.path.realpath(path)]) != self.root:
            raise ProjectError(f"{path} leads outside the project through a symlink. Nothing was written.")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ProjectError(DISK_FULL) from error
            raise ProjectError(f"Cannot write {error.filename or self.path()}: {error.strerror}.") from error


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
