"""The ids of the entries that people erased on this machine, so that no transcript brings one back."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from headway.project.folder import explaining_failure
from headway.project.location import data_home


def forgotten_ids() -> set[str]:
    try:
        with open(_file(), encoding="utf-8", errors="replace") as file:
            return set(file.read().split())
    except FileNotFoundError:
        return set()


def note_forgotten(ids: Iterable[str]) -> None:
    with explaining_failure(_file()):
        os.makedirs(data_home(), mode=0o700, exist_ok=True)
        with open(_file(), "a", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write("".join(f"{key}\n" for key in ids))
            file.flush()
            os.fsync(file.fileno())


def unfinished_forgets() -> list[str]:
    with suppress(FileNotFoundError):
        names = sorted(os.listdir(unfinished_folder()))
        return [os.path.join(unfinished_folder(), each) for each in names if each.endswith(".json")]
    return []


def unfinished_folder() -> str:
    return os.path.join(data_home(), "forgetting")


def _file() -> str:
    return os.path.join(data_home(), "forgotten.txt")
