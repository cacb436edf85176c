"""Backing up all that was said: a gateway's store, and the history of each repository that is in reach."""

import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from headway.app.installation import Installation
from headway.errors import HeadwayError
from headway.memory.local import upkeep
from headway.memory.local.history import LocalHistory
from headway.project.folder import Folder
from headway.store import copying


class Backup(NamedTuple):
    original: str
    path: Path


def back_up(installation: Installation, to: Path | None) -> list[Backup]:
    """The first is the one that `to` names."""
    made, name = [], time.strftime("backups/headway-%Y-%m-%dT%H-%M-%S.db")
    if installation.has_store:
        with closing(installation.open_existing_store(verify=True)) as store:
            installation.state.create()
            copying.back_up(store, to := to or installation.state.path / name)
            made.append(Backup(str(store), to))
    agents = (each.folder for each in installation.config.agents.values() if each.folder.is_dir())
    for folder in (Path(Folder.find(".", or_repository=True).root), *agents):
        with closing(LocalHistory(folder)) as history:
            if (
                all(each.original != str(history.location) for each in made)
                and upkeep.examine(history).sessions
            ):
                beside = made and made[0].path.with_suffix(f".history-{history.repository.id}.db")
                upkeep.back_up(history, path := beside or to or history.location.parent / name)
                made.append(Backup(str(history.location), path))
    if not made:
        raise HeadwayError(
            "There is nothing to back up: no store, and no session in this repository's history."
        )
    return made
