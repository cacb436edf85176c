"""Where a config's state folder is.

It is `.headway` beside the config, unless an agent could read it there or `git clean` could delete it. Then
it is in Headway's data folder, and a pointer that travels with the config's folder holds its name.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from headway.locks import is_locked, locked
from headway.project import location
from headway.project.folder import replace_file
from headway.project.git.origin import Origin
from headway.project.location import GitFolders
from headway.store.database import FILE_NAME, StoreError

NAME = ".headway"
POINTER = "moved-to"
OWNER = "config-folder"  # In a state folder: where its config was at the last start.
ORIGIN = "origin.json"  # In a state folder: its pointer's name, and what its repository's clones share.
UNFINISHED = "move-unfinished"  # In a state folder: the original has yet to be deleted.


def find(config_folder: Path) -> Path:
    return _in_data_folder(config_folder) or config_folder / NAME


def is_exposed(config_folder: Path, working_directories: Iterable[Path]) -> bool:
    """A mounted volume is somebody's choice, like `--state-dir`, and stays where it is."""
    usual = (config_folder / NAME).resolve()
    is_at_risk = any(map(usual.is_relative_to, working_directories)) or location.repository_of(str(usual))
    return bool(is_at_risk) and not usual.is_mount()


def settle(config_folder: Path, working_directories: Iterable[Path]) -> tuple[Path, bool]:
    """Returns the state folder to run on, and whether a store was moved there just now.

    One rename decides which folder counts, so after a kill the store is whole in one of the two places.
    """
    usual = config_folder / NAME
    if not (_in_data_folder(config_folder) or is_exposed(config_folder, working_directories)):
        return usual, False
    try:
        _all_states().mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(_all_states()):
            state = _in_data_folder(config_folder) or _copy_out(config_folder)
            _point_to(state, config_folder)
            had_store = (usual / FILE_NAME).exists()
            if (state / UNFINISHED).exists():
                _empty(usual)
                (state / UNFINISHED).unlink()
            elif had_store:
                raise StoreError(
                    f"There are two stores, in {state} and in {usual}. Headway uses the first. "
                    f"Move {usual / FILE_NAME} away, or put it in the first one's place."
                )
    except OSError as error:
        raise StoreError(
            f"Cannot move {usual} to {_all_states()}: {error}. Choose a folder with --state-dir."
        ) from error
    return state, had_store


def _all_states() -> Path:
    return Path(location.data_home(), "gateways")


def _pointers(config_folder: Path) -> list[Path]:
    """The first is written. The second is read too, since a folder may become a repository later."""
    beside = config_folder / NAME / POINTER
    if (repository := location.repository_of(str(config_folder))) is None:
        return [beside]
    inside = os.path.relpath(config_folder, repository.top)
    name = "headway-state" if inside == "." else f"headway-state-{location.short_name(inside)}"
    return [Path(repository.git_dir, name), beside]


def _named_by(config_folder: Path) -> str | None:
    names = (location.first_line(str(each)) for each in _pointers(config_folder))
    return next((name for name in names if re.fullmatch(r"\w[\w.-]*", name)), None)


def _in_data_folder(config_folder: Path) -> Path | None:
    if name := _named_by(config_folder):
        state = _all_states() / name
        owner = Path(location.first_line(str(state / OWNER)))
        is_copy = owner != config_folder and owner.is_dir() and _named_by(owner) == name
        return state if state.is_dir() and not is_copy else None
    if (config_folder / NAME / FILE_NAME).exists():
        return None
    if repository := location.repository_of(str(config_folder)):
        return _left_by_a_clone(repository, config_folder)
    # Outside a repository the pointer is among the agent's files, where it may have been deleted.
    owners = _all_states().glob(f"*/{OWNER}")
    return next(
        (each.parent for each in owners if location.first_line(str(each)) == str(config_folder)), None
    )


def _left_by_a_clone(repository: GitFolders, config_folder: Path) -> Path | None:
    """The pointer went with an earlier clone's git folder. A clone that still exists keeps its store."""
    for note in _all_states().glob(f"*/{ORIGIN}"):
        name, *origin = json.loads(note.read_bytes())
        is_free = _named_by(Path(location.first_line(str(note.with_name(OWNER))))) != note.parent.name
        if (
            is_free
            and name == _pointers(config_folder)[0].name
            and Origin.of(repository).is_like(Origin(*origin))
        ):
            return note.parent
    return None


def _copy_out(config_folder: Path) -> Path:
    usual = config_folder / NAME
    if any(map(is_locked, usual.glob("*.lock"))):
        raise StoreError(f"Headway is already running on {usual}. Stop it, so that the store can be moved.")
    label = re.sub(r"\W+", "-", config_folder.name).strip("-")[:40] or "state"
    state, staging = _all_states() / f"{label}-{os.urandom(4).hex()}", _all_states() / ".moving"
    shutil.rmtree(staging, ignore_errors=True)
    if usual.is_dir():

        def left_out(folder: str, _: list[str]) -> list[str]:
            return [POINTER, ".git", "run"] if Path(folder) == usual else []

        shutil.copytree(usual, staging, symlinks=True, ignore=left_out, copy_function=_link_or_copy)
    staging.mkdir(exist_ok=True)
    staging.chmod(0o700)
    (staging / UNFINISHED).touch()
    _write_line(staging / OWNER, str(config_folder))
    _write_pointer(state, config_folder)
    return staging.rename(state)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another disk.
        with open(shutil.copy2(source, target), "rb") as file:
            os.fsync(file.fileno())


def _point_to(state: Path, config_folder: Path) -> None:
    _write_line(state / OWNER, str(config_folder))
    _write_pointer(state, config_folder)
    if repository := location.repository_of(str(config_folder)):
        _write_line(state / ORIGIN, json.dumps([_pointers(config_folder)[0].name, *Origin.of(repository)]))


def _write_pointer(state: Path, config_folder: Path) -> None:
    pointer = _pointers(config_folder)[0]
    if pointer.name == POINTER:
        pointer.parent.mkdir(exist_ok=True)
        _write_line(pointer.with_name(".gitignore"), "*")
    _write_line(pointer, state.name)


def _write_line(path: Path, line: str) -> None:
    if location.first_line(str(path)) != line:
        replace_file(str(path), os.fsencode(f"{line}\n"), str(path.parent))


def _empty(usual: Path) -> None:
    """Of all but a pointer."""
    kept = (POINTER, ".gitignore") if (usual / POINTER).exists() else ()
    for each in usual.iterdir() if usual.is_dir() else ():
        if each.name not in kept:
            shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
    with suppress(OSError):
        usual.rmdir()
