"""The ids of the messages that `headway forget` erased. Whoever reads transcripts must leave them out."""

import os

from headway.project.location import data_home


def forgotten_file() -> str:
    return os.path.join(data_home(), "forgotten.txt")


def forgotten_ids() -> set[str]:
    try:
        with open(forgotten_file(), encoding="utf-8", errors="replace") as file:
            return set(file.read().split())
    except FileNotFoundError:
        return set()
