"""Snapshots of the working files, in a git store of our own under `.epct/local/`.

The user's repository is only asked which files count. Nothing is written to it, so its `gc`, locks,
filters and pushes never meet a snapshot.
"""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from headway.project.folder import LOCAL, OWN_FOLDERS, Folder
from headway.project.git import GitError, fields, git

MAX_FILE_BYTES = 10 << 20
MAX_TOTAL_BYTES = 1 << 30
STORE = f"{LOCAL}/snapshots"
# Overrides the project's .gitattributes, so that the bytes that go in are the bytes that come out.
VERBATIM = "* -text -eol -filter -ident -working-tree-encoding\n"
ATTEMPTS = 3


@dataclass(frozen=True)
class Snapshot:
    tree: str
    left_out: dict[str, str]  # Path -> reason.


@dataclass(frozen=True)
class FileChanges:
    write: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # Path -> why it stays as it is.


class Snapshots:
    """Whoever calls these methods holds the history lock."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = Path(folder.root)
        self._store = Path(folder.path(STORE))

    def take(self) -> Snapshot:
        for _ in range(ATTEMPTS - 1):
            with suppress(GitError):  # A file can shrink or vanish while git reads it.
                return self._take()
        return self._take()

    def has(self, tree: str) -> bool:
        """False in a clone, which has the checkpoints but not the store."""
        return self._store.is_dir() and b"tree" in self._git("cat-file", "-t", tree, succeeds_with=(0, 128))

    def keep(self, tree: str) -> None:
        self._git("update-ref", f"refs/kept/{tree}", tree)

    def keep_only(self, trees: set[str], thoroughly: bool) -> None:
        if not self._store.is_dir():
            return
        for tree in set(self._git("for-each-ref", "--format=%(objectname)").decode().split()) - trees:
            self._git("update-ref", "-d", f"refs/kept/{tree}")
        if thoroughly:
            self._git("prune")  # Frees space without needing any, unlike `gc`.
        self._git("gc", "--quiet", "--prune=now", *([] if thoroughly else ["--auto"]))

    def patch(self, old: str, new: str) -> str:
        return self._git("diff-tree", "-r", "--stat", "--patch", old, new).decode(errors="replace")

    def plan(self, present: Snapshot, target: Snapshot) -> FileChanges:
        """What turns `present` into `target`, touching nothing that `present` could not bring back."""
        listing = fields(self._git("diff-tree", "-r", "-z", "--name-status", present.tree, target.tree))
        statuses = dict(zip(listing[1::2], listing[::2], strict=True))
        gone = [path for path, status in statuses.items() if status == "D"]
        rules_differ = any(os.path.basename(path) == ".gitignore" for path in statuses)
        ignored = self._ignored_by(target.tree, gone) if rules_differ else set()
        changes = FileChanges()
        for path in gone:
            if path in ignored or any(str(each) in target.left_out for each in (path, *Path(path).parents)):
                changes.kept[path] = "the checkpoint left it out"
            else:
                changes.delete.append(path)
        deleted = set(changes.delete)
        for path, status in statuses.items():
            if status == "A" and self._is_in_the_way(path, deleted):
                changes.kept[path] = "something that no checkpoint can hold is in its place"
            elif status != "D":
                changes.write.append(path)
        return changes

    def apply(self, tree: str, changes: FileChanges) -> None:
        for path in changes.delete:
            (self._root / path).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self._root / parent).rmdir()
        modes = {path: mode for path in changes.write if (mode := self._file_mode(path)) is not None}
        self._check_out(tree, changes.write, self._root)
        # Git knows only the executable bit. A file that was private stays private.
        for path, before in modes.items():
            if (after := self._file_mode(path)) is not None:
                executable = (before & 0o444) >> 2 if after & stat.S_IXUSR else 0
                (self._root / path).chmod(before & 0o666 | executable)

    def _take(self) -> Snapshot:
        listing = git(self._root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths, left_out = self._choose(set(fields(listing)))
        self._open_store()
        # The store's own index remembers file times, so only changed files are read again.
        dropped = set(fields(self._git("ls-files", "-z"))) - set(paths)
        if dropped:
            self._git("update-index", "--force-remove", "-z", "--stdin", paths=sorted(dropped))
        self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=paths)
        return Snapshot(self._git("write-tree").decode().strip(), left_out)

    def _choose(self, candidates: set[str]) -> tuple[list[str], dict[str, str]]:
        sizes, left_out = {}, {}
        root = self._folder.root
        folders = {os.path.dirname(path) for path in candidates}
        real = {
            name
            for name in folders
            if os.path.realpath(f"{root}/{name}") == os.path.normpath(f"{root}/{name}")
        }
        for path in candidates:
            if os.path.dirname(path) not in real or not OWN_FOLDERS.isdisjoint(path.split("/")):
                continue
            try:
                facts = os.lstat(f"{root}/{path}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                left_out[path] = "unreadable"
                continue
            if stat.S_ISDIR(facts.st_mode):
                if os.path.exists(f"{root}/{path}/.git"):
                    left_out[path.rstrip("/")] = "another git repository"
            elif facts.st_size > MAX_FILE_BYTES:
                left_out[path] = f"over {MAX_FILE_BYTES >> 20} MiB"
            elif stat.S_ISLNK(facts.st_mode) or (
                stat.S_ISREG(facts.st_mode) and os.access(f"{root}/{path}", os.R_OK)
            ):
                sizes[path] = facts.st_size
            else:
                left_out[path] = "unreadable"
        excess = sum(sizes.values()) - MAX_TOTAL_BYTES
        for path in sorted(sizes, key=sizes.__getitem__, reverse=True) if excess > 0 else []:
            left_out[path] = f"the snapshot would be over {MAX_TOTAL_BYTES >> 30} GiB"
            if (excess := excess - sizes.pop(path)) <= 0:
                break
        return sorted(sizes), dict(sorted(left_out.items()))

    def _open_store(self) -> None:
        self._folder.make_directory(STORE)
        if not (self._store / "info/attributes").exists():
            self._store.chmod(0o700)
            git(self._store, "init", "--quiet", "--bare", "--template=")
            self._folder.write_bytes(f"{STORE}/info/attributes", VERBATIM.encode())
        (self._store / "index.lock").unlink(missing_ok=True)  # Only a crash leaves one under our lock.

    def _is_in_the_way(self, path: str, deleted: set[str]) -> bool:
        for parent in reversed(Path(path).parents[:-1]):
            if str(parent) in deleted:
                return False
            place = self._root / parent
            if place.is_symlink() or (place.exists() and not place.is_dir()) or (place / ".git").exists():
                return True
        place = self._root / path
        if place.is_symlink() or not place.is_dir():
            return os.path.lexists(place)
        inside = (each for each in place.rglob("*") if each.is_symlink() or not each.is_dir())
        return any(str(each.relative_to(self._root)) not in deleted for each in inside)

    def _ignored_by(self, tree: str, paths: list[str]) -> set[str]:
        """Which paths the tree's own ignore rules cover. Its snapshot says nothing about those."""
        names = fields(self._git("ls-tree", "-r", "-z", "--name-only", tree))
        with TemporaryDirectory() as empty:
            self._check_out(
                tree, [name for name in names if os.path.basename(name) == ".gitignore"], Path(empty)
            )
            literal = [f"./{path}" for path in paths]  # A leading colon would be read as pathspec magic.
            arguments = ("check-ignore", "--no-index", "-z", "--stdin")
            found = self._git(*arguments, paths=literal, work_tree=Path(empty), succeeds_with=(0, 1))
        return {path.removeprefix("./") for path in fields(found)}

    def _check_out(self, tree: str, paths: list[str], work_tree: Path) -> None:
        with TemporaryDirectory(dir=self._store) as scratch:
            index = Path(scratch, "index")
            self._git("read-tree", tree, index=index)
            self._git(
                "checkout-index", "--force", "-z", "--stdin", paths=paths, index=index, work_tree=work_tree
            )

    def _file_mode(self, path: str) -> int | None:
        place = self._root / path
        return place.stat().st_mode if place.is_file() and not place.is_symlink() else None

    def _git(
        self,
        *arguments: str,
        paths: list[str] | None = None,
        index: Path | None = None,
        work_tree: Path | None = None,
        succeeds_with: tuple[int, ...] = (0,),
    ) -> bytes:
        settings = {"core.hooksPath": os.devnull, "gc.autoDetach": "false", "core.fsync": "committed",
                    "core.fsyncMethod": "batch", "core.quotePath": "false"}  # fmt: skip
        env = {
            "GIT_DIR": str(self._store),
            "GIT_WORK_TREE": str(work_tree or self._root),
            "GIT_INDEX_FILE": str(index or self._store / "index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return git(
            work_tree or self._root, *arguments, paths=paths or (), env=env, succeeds_with=succeeds_with
        )
