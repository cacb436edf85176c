"""Keeps a restore and an agent's turn out of one folder, whichever processes they run in.

The lock is on the directory itself, so it leaves no file behind and ends with its process.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from zlib import crc32

from headway.locks import is_locked, locked
from headway.project import location
from headway.project.folder import ProjectError


class Occupied(ProjectError):
    pass


class TurnIsRunning(Occupied):
    def __init__(self, conversations: list[str]) -> None:
        whose = f", for {' and '.join(conversations)}" if conversations else ""
        super().__init__(
            f"An agent's turn is running in this folder{whose}. Wait for it, or stop it, and then restore."
        )
        self.conversations = conversations


@contextmanager
def shared(root: str) -> Iterator[None]:
    with _locked(root, True, lambda: Occupied("A restore is running in this folder.")):
        yield


@contextmanager
def alone(root: str) -> Iterator[None]:
    with _locked(root, False, lambda: TurnIsRunning(_holders(root))):
        yield


@contextmanager
def holding_as(root: str, conversation: str) -> Iterator[None]:
    """Beside the shared lock, so that a refusal can say whose turn it is. Only a locked file counts."""
    path = os.path.join(_names_folder(), f"{location.short_name(root)}.{crc32(conversation.encode()):08x}")
    with ExitStack() as stack:
        with suppress(OSError, ProjectError):  # The refusal then names nobody.
            os.makedirs(location.data_home(), mode=0o700, exist_ok=True)
            os.makedirs(_names_folder(), exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(conversation))
            stack.enter_context(locked(path, shared=True))
            stack.callback(_remove, path)
        yield


def _names_folder() -> str:
    return os.path.join(location.data_home(), "turns")


def _holders(root: str) -> list[str]:
    found = []
    with suppress(OSError, ProjectError):
        for name in os.listdir(_names_folder()):
            if name.rpartition(".")[0] == location.short_name(root):
                path = os.path.join(_names_folder(), name)
                if is_locked(path):
                    found.append(location.first_line(path))
                else:
                    _remove(path)  # A kill left it.
    return sorted(found)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


@contextmanager
def _locked(root: str, is_shared: bool, refusal: Callable[[], Occupied]) -> Iterator[None]:
    if not os.path.isdir(root):
        raise ProjectError(f"Cannot open the folder {root}: it is not there.")
    with ExitStack() as held:
        with suppress(OSError):  # Some network file systems cannot lock a directory.
            try:
                held.enter_context(locked(root, is_shared, patience=0))
            except BlockingIOError:
                raise refusal() from None
        yield
