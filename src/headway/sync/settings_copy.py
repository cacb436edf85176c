"""The copy of a sync's settings in the git folder. A hook asks about it, so this imports nothing slow."""

from headway.project.folder import CheckpointStore
from headway.project.location import GitFolders
from headway.types import Json

FILE = "sync.json"


def read(git: GitFolders | None) -> Json:
    return CheckpointStore(git.own_folder).read_or_empty(FILE) if git else {}


def write(git: GitFolders, settings: Json) -> None:
    CheckpointStore(git.own_folder).write(FILE, settings)
