"""The ids of the messages that people erased. Whoever reads transcripts must leave them out."""

import os
from collections.abc import Iterable

from headway.project.folder import explaining_failure
from headway.project.location import data_home


def forgotten_file() -> str:
    return os.path.join(data_home(), "forgotten.txt")


def forgotten_ids() -> set[str]:
    try:
        with open(forgotten_file(), encoding="utf-8", errors="replace") as file:
            return set(file.read().split())
    except FileNotFoundError:
        return set()


def note_forgotten(ids: Iterable[str]) -> None:
    with explaining_failure(forgotten_file()):
        os.makedirs(data_home(), mode=0o700, exist_ok=True)
        with open(forgotten_file(), "a", encoding="utf-8") as file:
            file.write("".join(f"{key}\n" for key in ids))
