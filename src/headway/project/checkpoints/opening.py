"""Getting a folder's store ready for use. Hooks call this, so it imports more only when there is work."""

import os

from headway.project import location
from headway.project.folder import FORMAT, LOCAL, OBJECTS_IN_PROJECT, Folder, explaining_failure

EARLIER_PATH = f"{LOCAL}/folder.json"  # In `.epct/`, where there is no repository: the folder's last path.


def open_store(folder: Folder) -> None:
    """Follows the folder after `git init` or a rename, and migrates an older format."""
    if (earlier := _earlier_store(folder)) != folder.store.path() and os.path.isdir(earlier):
        _move_in(folder, earlier)
    if (folder.store.exists() and not folder.store.has(FORMAT)) or folder.has(OBJECTS_IN_PROJECT):
        from headway.project.checkpoints.migration import migrate

        migrate(folder)


def note_path(folder: Folder) -> None:
    """With no repository, a store is found by its folder's path. This note lets it follow a rename."""
    note = {"path": folder.root}
    if not folder.repository and folder.exists() and folder.read_or_empty(EARLIER_PATH) != note:
        folder.write(EARLIER_PATH, note)


def _earlier_store(folder: Folder) -> str:
    path = None if folder.repository else folder.read_or_empty(EARLIER_PATH).get("path")
    has_moved = isinstance(path, str) and not os.path.exists(path)  # Otherwise this folder is a copy.
    return location.store_of(str(path) if has_moved else folder.root, None)


def _move_in(folder: Folder, earlier: str) -> None:
    import shutil

    with folder.store.lock("import"), explaining_failure(folder.store.path()):
        if os.path.isdir(earlier):  # Another process may have been quicker.
            folder.store.remove(FORMAT)  # What comes in may have an older one.
            ignore = shutil.ignore_patterns(LOCAL, "scans")
            shutil.copytree(earlier, folder.store.path(), ignore=ignore, dirs_exist_ok=True)
            shutil.rmtree(earlier)
            note_path(folder)
