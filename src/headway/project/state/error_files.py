"""The `errors/` folder: one file for each error, active or resolved."""

from headway.project.folder import Folder, timestamp
from headway.types import Json

ACTIVE = "errors/active"
RESOLVED = "errors/resolved"


def read(folder: Folder, directory: str) -> dict[str, Json]:
    """By file name."""
    return {
        name: {"id": name.removesuffix(".json"), **folder.read_strictly(f"{directory}/{name}")}
        for name in folder.list(directory)
    }


def for_checkpoint(folder: Folder, directory: str = ACTIVE) -> dict[str, Json]:
    return {name: folder.read_or_empty(f"{directory}/{name}") for name in folder.list(directory)}


def resolve(folder: Folder, name: str, error: Json) -> None:
    folder.write(f"{RESOLVED}/{name}", {**error, "resolved": timestamp()})
    folder.remove(f"{ACTIVE}/{name}")


def make_active(folder: Folder, wanted: dict[str, Json], why: str) -> None:
    """So that the files agree with a state that was put in place whole. The others count as resolved."""
    present = for_checkpoint(folder)
    for name, error in present.items():
        if error and name not in wanted:
            resolve(folder, name, {**error, "resolvedBy": why})
    for name, error in wanted.items():
        if error and name not in present and "/" not in name:
            folder.write(f"{ACTIVE}/{name}", error)
            folder.remove(f"{RESOLVED}/{name}")


def bring_back_resolved(folder: Folder, saved: dict[str, Json]) -> None:
    present = {*folder.list(ACTIVE), *folder.list(RESOLVED)}
    for name, error in saved.items():
        if error and name not in present and "/" not in name:
            folder.write(f"{RESOLVED}/{name}", error)
