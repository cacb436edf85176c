"""Comparing paths that are given from a project's folder, where "." is all of it."""

import os
from collections.abc import Collection, Container, Iterable


def is_under(path: str, others: Container[str]) -> bool:
    """Whether the path, or a folder that it is in, is among `others`."""
    while path and path not in others:
        path = os.path.dirname(path)
    return bool(path) or "." in others


def overlapping(paths: Collection[str], others: Iterable[str]) -> list[str]:
    """What lies both under one of `paths` and under one of `others`, whose folders may end with a slash."""
    if not paths:
        return []
    first, second = set(paths), {each.rstrip("/") for each in others}
    inner = {each for each in second if is_under(each, first)}
    return sorted(inner | {each for each in first if is_under(each, second)})
