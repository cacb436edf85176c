"""Mistakes and warnings, each tied to the line that caused it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from headway.errors import HeadwayError


class Place(NamedTuple):
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{os.path.relpath(self.file)}:{self.line}"


class Key(str):
    """A mapping key that remembers where it was written, through every merge."""

    place: Place

    @classmethod
    def at(cls, name: str, place: Place) -> "Key":
        key = cls(name)
        key.place = place
        return key


class ConfigError(HeadwayError):
    pass


@dataclass
class Problems:
    """These are sets, because a mistake in `defaults` is found once for each agent."""

    errors: set[tuple[Place, str]] = field(default_factory=set)
    warnings: set[tuple[Place, str]] = field(default_factory=set)

    def error(self, place: Place, message: str) -> None:
        self.errors.add((place, message))

    def warn(self, place: Place, message: str) -> None:
        self.warnings.add((place, message))

    def raise_errors(self) -> None:
        if self.errors:
            count = "a mistake" if len(self.errors) == 1 else f"{len(self.errors)} mistakes"
            raise ConfigError("\n  ".join([f"The config has {count}:", *listed(self.errors)]))


def listed(problems: set[tuple[Place, str]]) -> list[str]:
    return [f"{place}: {message}" for place, message in sorted(problems)]


def place_of(data: object, path: tuple[str | int, ...], fallback: Place) -> Place:
    """The line of the deepest key on `path` that was really written."""
    for step in path:
        if isinstance(data, dict) and step in data:
            fallback = getattr(next(key for key in data if key == step), "place", fallback)
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            if isinstance(data, dict) and data:
                fallback = getattr(next(iter(data)), "place", fallback)
    return fallback
