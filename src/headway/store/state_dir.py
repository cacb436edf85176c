"""The `.headway/` folder: private to the user, ignored by git, and run by one process at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headway.store.database import FILE_NAME, StoreError

NAME = ".headway"
GATEWAY = "gateway"
SECOND_GATEWAY = (
    "Stop that one first, or add your agent to its config. "
    "A second gateway needs bots of its own: two on one token would both answer."
)
SECOND_CHAT = "Leave that chat first, or give this one its own --state-dir."


def chat_role(agent: str) -> str:
    return f"chat-{agent}"


class StateDir:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.database = self.path / FILE_NAME

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.path.iterdir()):  # A folder with other things in it is not ours to hide.
                self.path.chmod(0o700)
                (self.path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"Cannot make the state folder {self.path}: {error.strerror}.") from error

    @contextmanager
    def claim(self, role: str, command: str) -> Iterator[None]:
        self.create()
        with open(self.path / f"{role}.lock", "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                advice = SECOND_GATEWAY if role == GATEWAY else SECOND_CHAT
                raise StoreError(f"`{command}` is already running on {self.path}. {advice}") from None
            # `is_claimed` probes this second lock, so that a probe can never refuse a start.
            with open(self.path / f"{role}.alive", "a") as alive:
                fcntl.flock(alive, fcntl.LOCK_EX)
                yield

    def is_claimed(self, role: str) -> bool:
        try:
            descriptor = os.open(self.path / f"{role}.alive", os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False
