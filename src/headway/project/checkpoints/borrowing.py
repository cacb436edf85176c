"""Starting from what the repository has stored already, so that a first snapshot need not read every file.

Git never changes an object's file, so a hard link to one costs no space and outlives `git gc`.
"""

import os
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from headway.project.checkpoints.objects import Objects
from headway.project.folder import UNTRUSTED_REPOSITORY, Folder
from headway.project.git.git_status import is_ignored
from headway.project.git.process import Git, GitError, fields, git_text

SMALLEST_INDEX_BYTES = 40_000  # About 500 files. Fewer are read as quickly.
UNSYNCED_SECONDS = 60  # Git leaves a loose object to the kernel, which writes it out within this time.
# Other conversions, such as `autocrlf`, always change the size.
CONVERTED = ":(exclude,attr:!filter !working-tree-encoding)"


def borrow(folder: Folder, objects: Objects, index: str) -> dict[str, int | None]:
    """Makes `index` a copy of the repository's. Returns its paths, with the sizes of those to be trusted.

    An entry holds a file's own bytes if the file has that size, and git finds it unchanged.
    """
    repository = folder.repository
    if repository is None:
        return {}
    try:
        if os.path.getsize(theirs := os.path.join(repository.git_dir, "index")) < SMALLEST_INDEX_BYTES:
            return {}
        if not _may_borrow(folder) or (repository.top != folder.root and is_ignored(folder.root)):
            return {}
        _link_packs(folder, objects)
        _link_loose(Path(repository.common_dir, "objects"), Path(objects.directory))
        if repository.top != folder.root:  # Its paths are not ours. Files are read, but need no writing.
            return {}
        shutil.copy2(theirs, index)  # Git goes by the index's time too.
        return _sizes(folder, objects, index)
    except (OSError, GitError):  # The disk has no hard links, or the index needs files of its repository.
        Path(index).unlink(missing_ok=True)
        return {}


def free_dropped_packs(folder: Folder, objects: Objects, kept_trees: list[str]) -> None:
    """Free the packs that the repository has dropped, after taking out of them what is still needed."""
    packs = Path(objects.directory, "pack")
    live = {each.stem for each in _packs_of(folder)} if packs.is_dir() else set()
    if dropped := [each for each in packs.glob("*.pack") if each.stem not in live]:
        with suppress(OSError, GitError):  # They stay until there is room for this.
            _link_packs(folder, objects)
            objects.unpack_needed(
                kept_trees, [f"{name}.pack" for name in live if (packs / f"{name}.idx").exists()]
            )
            for pack in dropped:
                pack.with_suffix(".idx").unlink(missing_ok=True)
                pack.unlink()


def _may_borrow(folder: Folder) -> bool:
    """Our store names objects by SHA-1, and cannot read those of a repository that uses another hash."""
    if folder.store.has(UNTRUSTED_REPOSITORY):
        return False
    asked = ("config", "--local", "extensions.objectFormat")
    return git_text(folder.root, *asked, succeeds_with=(0, 1, 128)) in ("", "sha1")


def _packs_of(folder: Folder) -> list[Path]:
    if folder.repository is None or not _may_borrow(folder):
        return []
    return list(Path(folder.repository.common_dir, "objects/pack").glob("pack-*.idx"))


def _link_packs(folder: Folder, objects: Objects) -> None:
    for index in _packs_of(folder):
        (packs := Path(objects.directory, "pack")).mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # A `git gc` is running.
            for file in (index.with_suffix(".pack"), index):  # A pack counts once it has its index.
                with suppress(FileExistsError):
                    os.link(file, packs / file.name)


def _link_loose(theirs: Path, ours: Path) -> None:
    settled = time.time() - UNSYNCED_SECONDS
    for source in theirs.glob("[0-9a-f][0-9a-f]"):
        (target := ours / source.name).mkdir(exist_ok=True)
        for name in set(os.listdir(source)).difference(os.listdir(target)):
            with suppress(FileNotFoundError):
                if os.stat(path := f"{source}/{name}").st_mtime > settled:
                    with open(path, "rb") as file:
                        os.fsync(file.fileno())
                os.link(path, f"{target}/{name}")


def _sizes(folder: Folder, objects: Objects, index: str) -> dict[str, int | None]:
    ours = partial(objects.git, work_tree=folder.root, index=index)
    doubting = [
        ours("diff-files", "--name-only", "-z", "--ignore-submodules"),
        Git(folder.root, "ls-files", "-z", "--", CONVERTED),
    ]
    try:
        staged = ours("ls-files", "-z", "--stage", "-v").output()
    finally:
        doubted = [path for each in doubting for path in fields(each.output())]
    # Each is "H 100644 <id> 0\t<path>". Another letter marks a conflict, or a file that git does not watch.
    entries = fields(staged)
    ids = "".join(f"{each[9:49]}\n" for each in entries).encode()
    sizes = objects.git("cat-file", "--buffer", "--batch-check=%(objectsize)").output(ids).splitlines()
    trusted = {
        entry[52:]: int(size) if entry[0] == "H" and size.isdigit() else None
        for entry, size in zip(entries, sizes, strict=True)
    }
    trusted.update((path, None) for path in doubted if path in trusted)
    return trusted
