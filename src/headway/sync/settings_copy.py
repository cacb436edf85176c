"""The copy of a sync's settings in the git folder. A hook asks about it, so this imports nothing slow."""

import os

from headway.project.folder import CheckpointStore
from headway.project.location import GitFolders
from headway.types import Json

FILE = "sync.json"


def read(git: GitFolders | None) -> Json:
    return _folder(git).read_or_empty(FILE) if git else {}


def write(git: GitFolders, settings: Json) -> None:
    _folder(git).write(FILE, settings)


def _folder(git: GitFolders) -> CheckpointStore:
    return CheckpointStore(os.path.join(git.common_dir, "headway"))
