"""Which version of each session the remote has. This only saves work, and its loss costs one slow sync."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from headway.memory.local.history import LocalHistory
from headway.memory.local.identity import Repository
from headway.project.folder import Folder
from headway.sync import own_sessions, settings

FILE = "sent.json"


class Mark(NamedTuple):
    ended: float  # The time of the session's last entry.
    version: str  # A checksum of all that decides what is sent of it.
    blobs: list[str]  # What the remote had of it then.


def marks(repository: Repository, remote: str | None) -> dict[str, Mark]:
    stored = repository.home.read_or_empty(FILE)
    sessions = stored["sessions"] if stored.get("remote", "") == remote else {}
    return {key: Mark(*each) for key, each in sessions.items()}


def note(repository: Repository, remote: str | None, new: Mapping[str, Mark]) -> None:
    if new != marks(repository, remote):
        repository.home.write(FILE, {"remote": remote, "sessions": new})


def unsent(folder: Path) -> int | None:
    """How many sessions of the history have something that is not sent yet. None if no remote is set."""
    if not (chosen := settings.load(repository := Repository(folder))).remote:
        return None
    known = marks(repository, chosen.remote)
    with (
        closing(LocalHistory(folder)) as history,
        own_sessions.sources(history, Folder.find(folder, or_repository=True)) as own,
    ):
        return sum(
            key not in chosen.excluded
            and each.started >= chosen.after
            and (key not in known or each.ended > known[key].ended)
            for key, each in own_sessions.listed(own).items()
        )
