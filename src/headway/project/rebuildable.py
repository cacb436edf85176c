"""The ignored files that can be made again. Headway neither saves them nor reports them as lost."""

import os
from collections.abc import Iterator

from headway.project.folder import OWN_FOLDERS

# docs/checkpoints.md has the same list.
FOLDERS = {
    *("node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo"),
    *(".parcel-cache", ".venv", "__pycache__", ".tox", ".nox", ".gradle", ".dart_tool"),
    *OWN_FOLDERS,
    ".headway-attachments",
}
ENDINGS = (".pyc", ".DS_Store")
# What marks a folder of any name: a cache, as Cargo, pytest, mypy and ruff write it, or a Python environment.
MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


def is_rebuildable(root: str, path: str) -> bool:
    if path.endswith(ENDINGS) or not FOLDERS.isdisjoint(path.split("/")):
        return True
    place = os.path.join(root, path)
    return os.path.isdir(place) and any(os.path.exists(os.path.join(place, each)) for each in MARKS)


def files_under(root: str, path: str) -> Iterator[str]:
    """The files and links at or under `path`, without those that can be made again."""
    place = os.path.join(root, path)
    if is_rebuildable(root, path) or not os.path.lexists(place):
        return
    if os.path.islink(place) or not os.path.isdir(place) or not os.access(place, os.R_OK | os.X_OK):
        yield path
        return
    for name in sorted(os.listdir(place)):
        yield from files_under(root, os.path.normpath(os.path.join(path, name)))
