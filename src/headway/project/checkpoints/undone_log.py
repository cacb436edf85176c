"""Which turns' files people took back or brought back. It outlives their checkpoints."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from headway.project.checkpoints.catalog import Catalog, Checkpoint
from headway.project.folder import Folder

FILE = "undone.json"
KEPT = 2000


class UndoneTurn(NamedTuple):
    owner: str
    turn_at: float
    is_undone: bool  # False once its files are back.
    at: float


def add(folder: Folder, turns: Iterable[tuple[Checkpoint, bool]]) -> None:
    """The caller holds the checkpoints' lock."""
    log = read(folder)
    latest = {(each.owner, each.turn_at): each.is_undone for each in log}
    for turn, is_undone in turns:
        if latest.get(key := (turn.details["owner"], turn.created_at), False) != is_undone:
            log.append(UndoneTurn(*key, is_undone, time.time()))
    folder.store.write(FILE, {"turns": log[-KEPT:]})


def read(folder: Folder) -> list[UndoneTurn]:
    """Oldest first."""
    if folder.store.has(FILE) or not folder.store.exists():
        return [UndoneTurn(*each) for each in folder.store.read_or_empty(FILE).get("turns", [])]
    # An earlier release noted it in the turn's checkpoint only.
    undone = (each for each in Catalog(folder).all() if each.details.get("undone"))
    return [
        UndoneTurn(each.details["owner"], each.created_at, True, each.details["undone"]["at"])
        for each in undone
    ]
