"""Locks between threads and processes. A lock ends with its holder, so a crash leaves none behind."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headway.types import StrPath

POLL_SECONDS = 0.05


@contextmanager
def locked(path: StrPath, shared: bool = False, patience: float | None = None) -> Iterator[int]:
    """Locks a folder, or a file, which is made if it is missing. Gives the descriptor that holds the lock.

    Raises BlockingIOError once it has waited for `patience` seconds. By default it waits for ever.
    """
    flags = os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    descriptor = os.open(path, flags, 0o666)
    try:
        _take(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, patience)
        yield descriptor
    finally:
        with suppress(OSError):  # Closing is not enough: a child process may share the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def is_locked(path: StrPath, shared: bool = False) -> bool:
    """Whether somebody holds a lock that would keep this kind out."""
    try:
        if os.path.exists(path):
            with locked(path, shared, patience=0):
                pass
    except BlockingIOError:
        return True
    return False


def _take(descriptor: int, mode: int, patience: float | None) -> None:
    deadline = time.monotonic() + (patience or 0)
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        time.sleep(POLL_SECONDS)
    return fcntl.flock(descriptor, mode if patience is None else mode | fcntl.LOCK_NB)
