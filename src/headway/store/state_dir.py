"""The `.headway/` folder: private to the user, ignored by git, and run by one process at a time."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from headway.locks import is_locked, locked
from headway.project import location
from headway.store.database import FILE_NAME, StoreError

NAME = ".headway"
GATEWAY = "gateway"
REPORT = "reload.json"  # The running gateway's process id, and how its last reload went.
WEB_TOKEN_FILE = "web-token"
IGNORE_ALL = "*\n"
SECOND_GATEWAY = (
    "Stop that one first, or add your agent to its config. "
    "A second gateway needs bots of its own: two on one token would both answer. "
    "A `headway trigger` that found no gateway also counts as one, until its run ends."
)
SECOND_CHAT = "Leave that chat first, or give this one its own --state-dir."


class AlreadyRunning(StoreError):
    pass


def chat_role(agent: str) -> str:
    return f"chat-{agent}"


class StateDir:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.database = self.path / FILE_NAME
        self._locks = ExitStack()
        self._claim: tuple[str, str] | None = None

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # A folder with other things in it is not ours to hide.
                self.path.chmod(0o700)
                (self.path / ".gitignore").write_text(IGNORE_ALL)
        except OSError as error:
            raise StoreError(f"Cannot make the state folder {self.path}: {error.strerror}.") from error
        with suppress(OSError):
            self._shield_from_git_clean()

    @contextmanager
    def claim(self, role: str, command: str) -> Iterator[None]:
        self._claim = role, command
        with self._locks:
            self.renew()
            if role == GATEWAY:  # A killed one's, whose id another program may have by now.
                (self.path / REPORT).unlink(missing_ok=True)
            yield

    def renew(self) -> None:
        """Make the folder and take its locks, again if they were deleted."""
        self.create()
        assert self._claim
        role, command = self._claim
        self._locks.close()
        try:
            self._locks.enter_context(locked(self.path / f"{role}.lock", patience=0))
        except BlockingIOError:
            advice = SECOND_GATEWAY if role == GATEWAY else SECOND_CHAT
            raise AlreadyRunning(f"`{command}` is already running on {self.path}. {advice}") from None
        # `is_claimed` probes this second lock, so that a probe can never refuse a start.
        self._locks.enter_context(locked(self.path / f"{role}.alive"))

    def _shield_from_git_clean(self) -> None:
        """`git clean -fdx` spares a nested repository, so the folder is made to look like an empty one."""
        repository = location.repository_of(str(self.path.parent))
        marker = self.path / ".git"
        if repository is None or marker.exists() or (self.path / ".gitignore").read_text() != IGNORE_ALL:
            return
        # Git does not read a nested repository's .gitignore, so the outer one must be told to ignore it.
        rule = "/" + re.sub(r"([][*?\\ ])", r"\\\1", os.path.relpath(self.path, repository.top)) + "/"
        (exclude := Path(repository.common_dir, "info/exclude")).parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as file:
            file.seek(0)
            if os.fsencode(rule) not in file.read().splitlines():
                file.write(os.fsencode(f"\n{rule}\n"))
        for name in ("objects", "refs"):
            (marker / name).mkdir(parents=True)
        (marker / "HEAD").write_text("ref: refs/heads/unused\n")

    def web_token(self, renew: bool = False) -> str:
        """It is kept, so that an open page comes back after a restart."""
        self.create()
        path = self.path / WEB_TOKEN_FILE
        try:
            if renew or not (path.exists() and re.fullmatch(rb"[\w-]{16,}", path.read_bytes().strip())):
                path.unlink(missing_ok=True)
                path.touch(0o600)
                path.write_text(secrets.token_urlsafe(24) + "\n")
            return path.read_text().strip()
        except OSError as error:
            raise StoreError(f"Cannot keep the page's token in {path}: {error.strerror}.") from error

    def is_claimed(self, role: str) -> bool:
        return is_locked(self.path / f"{role}.alive", shared=True)
