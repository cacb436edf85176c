"""The state folder: private to the user, ignored by git, and run by one process at a time."""

import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from headway.locks import is_locked, locked
from headway.store.database import FILE_NAME, StoreError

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

    @property
    def secret_files(self) -> list[Path]:
        return [self.path / name for name in (FILE_NAME, f"{FILE_NAME}-wal", WEB_TOKEN_FILE)]

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # A folder with other things in it is not ours to hide.
                self.path.chmod(0o700)
                (self.path / ".gitignore").write_text(IGNORE_ALL)
        except OSError as error:
            raise StoreError(f"Cannot make the state folder {self.path}: {error.strerror}.") from error

    @contextmanager
    def claim(self, role: str, command: str) -> Iterator[None]:
        self.create()
        with ExitStack() as locks:
            try:
                locks.enter_context(locked(self.path / f"{role}.lock", patience=0))
            except BlockingIOError:
                advice = SECOND_GATEWAY if role == GATEWAY else SECOND_CHAT
                raise AlreadyRunning(f"`{command}` is already running on {self.path}. {advice}") from None
            # `is_claimed` probes this second lock, so that a probe can never refuse a start.
            locks.enter_context(locked(self.path / f"{role}.alive"))
            if role == GATEWAY:  # A killed gateway's report names a process id that may be in use again.
                (self.path / REPORT).unlink(missing_ok=True)
            yield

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
