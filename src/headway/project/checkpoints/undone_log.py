"""Which turns' files people took back or brought back. It outlives their checkpoints."""

import time
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from headway.project.checkpoints.opening import open_store
from headway.project.folder import Folder, ProjectError

FILE = "undone.json"


class UndoneTurn(NamedTuple):
    owner: str
    turn_at: float
    is_undone: bool  # False once its files are back.
    at: float


def add(folder: Folder, turns: Iterable[tuple[str, float, bool]]) -> None:
    """Each is an `UndoneTurn` without its `at`. The caller holds the checkpoints' lock."""
    log = read(folder)
    latest = {(each.owner, each.turn_at): each.is_undone for each in log}
    if new := [UndoneTurn(*each, time.time()) for each in turns if latest.get(each[:2], False) != each[2]]:
        folder.store.write(FILE, {"turns": [*log, *new]})


def read(folder: Folder) -> list[UndoneTurn]:
    """Oldest first."""
    with suppress(ProjectError):  # A repository that cannot be written can still be searched.
        open_store(folder)
    return [UndoneTurn(*each) for each in folder.store.read_or_empty(FILE).get("turns", [])]


def undos_of(log: Iterable[UndoneTurn], owners: Container[str], since: float = 0) -> list[tuple[float, bool]]:
    """For these owners' turns: each one's time, and whether it was then undone."""
    return [(each.turn_at, each.is_undone) for each in log if each.owner in owners and each.turn_at >= since]
