"""The contents of saved files, in a git object store of our own.

Nothing is written to the user's objects, refs or index, so their `gc`, locks, filters and pushes never meet a
checkpoint. Our store has no refs, and no packs but those of `borrowing.py`: a crash then leaves no lock that
matters, and freeing space needs none.
"""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from headway.project.checkpoints.checkpoint import EMPTY_TREE
from headway.project.folder import LOCAL, CheckpointStore, explaining_failure
from headway.project.git import patches
from headway.project.git.process import Git, fields, joined, printable, version

Entry = str  # A file's mode and the id of its content, such as "100644 e69de29…".
Differences = dict[str, tuple[Entry | None, Entry | None]]  # By path: before and after.

RULE_FILES = ":(glob)**/.gitignore"
# Overrides the project's .gitattributes, so that the bytes that go in are the bytes that come out.
VERBATIM = "* -text -eol -filter -ident -working-tree-encoding\n"
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "core.protectNTFS": "false",
}
FSYNC_SINCE = (2, 36)
FSYNC, OLD_FSYNC = {"core.fsync": "committed", "core.fsyncMethod": "batch"}, {"core.fsyncObjectFiles": "true"}
WRITES_OBJECTS = ("update-index", "write-tree", "unpack-objects")


class Objects:
    """Whoever uses this holds the checkpoints' lock."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self.directory = store.path("git/objects")

    def create(self) -> None:
        if not self._store.has("git/HEAD"):
            self._store.make_directory("git/objects")
            self._store.make_directory("git/refs")
            self._store.write_bytes("git/info/attributes", VERBATIM.encode())
            self._store.write_bytes("git/HEAD", b"ref: refs/heads/unused\n")

    def git(
        self, *arguments: str, work_tree: str | None = None, index: str | None = None, into: str | None = None
    ) -> Git:
        """`into` takes the place of our objects' directory."""
        self.create()
        env = {
            "GIT_DIR": self._store.path("git"),
            "GIT_WORK_TREE": work_tree or self._store.path("git"),
            "GIT_INDEX_FILE": index or self._store.path("git/no-index"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_OBJECT_DIRECTORY": into or self.directory,
        }
        settings = SETTINGS
        if arguments[0] in WRITES_OBJECTS:
            settings = SETTINGS | (FSYNC if version() >= FSYNC_SINCE else OLD_FSYNC)
        return Git(env["GIT_WORK_TREE"], *arguments, env=env, settings=settings)

    def has(self, tree: str) -> bool:
        """False in a clone, which has a checkpoint's plain copy but not its files."""
        return bool(self.among([tree]))

    def among(self, ids: Iterable[str]) -> list[str]:
        """Those that are here."""
        wanted = set(ids)
        found = {each for each in wanted if each == EMPTY_TREE or self.is_loose(each)}
        if wanted - found and self._store.has("git/objects/pack"):
            asked = "".join(f"{each}\n" for each in wanted - found).encode()
            found.update(
                self.git("cat-file", "--batch-check=%(objectname)").output(asked).decode().splitlines()
            )
        return sorted(found & wanted)

    def is_loose(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.directory, name[:2], name[2:]))

    def compare(self, old: str, new: str, *patterns: str) -> Differences:
        listing = fields(self.git("diff-tree", "-r", "-z", old, new, "--", *patterns).output())
        differences: Differences = {}
        for facts, path in zip(listing[::2], listing[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = facts[1:].split()
            before, after = f"{old_mode} {old_id}", f"{new_mode} {new_id}"
            differences[path] = (None if status == "A" else before, None if status == "D" else after)
        return differences

    def entries(self, tree: str, *patterns: str) -> dict[str, Entry]:
        return {path: str(entry) for path, (_, entry) in self.compare(EMPTY_TREE, tree, *patterns).items()}

    def patch(self, old: str, new: str, hidden: Iterable[str] = ()) -> list[patches.FilePatch]:
        output = self.git("diff-tree", "-r", "--patch", old, new).output()
        return patches.split(output, set(map(printable, hidden)))

    def store_files(self, root: str, paths: list[str]) -> dict[str, Entry]:
        """Stores these files as they are now, apart from any snapshot."""
        if not paths:
            return {}
        with self.scratch() as scratch:
            ours = partial(self.git, work_tree=root, index=os.path.join(scratch, "index"))
            ours("update-index", "--add", "--remove", "-z", "--stdin").output(joined(paths))
            return self.entries(ours("write-tree").output().decode().strip())

    def make_tree(self, entries: Mapping[str, Entry | None]) -> str:
        with self.scratch() as scratch:
            return self.git("write-tree", index=self._index_of(entries, scratch)).output().decode().strip()

    def check_out(self, entries: Mapping[str, Entry | None], into: str) -> None:
        with self.scratch() as scratch:
            index = self._index_of(entries, scratch)
            self.git("checkout-index", "--all", work_tree=into, index=index).output()

    def ignored(self, paths: Iterable[str], by: Iterable[str], but_not_by: str) -> set[str]:
        """The paths that the ignore rules in any of the trees `by` cover, where those rules have changed."""
        literal = joined(f"./{path}" for path in paths)  # A leading colon would be read as pathspec magic.
        found: set[str] = set()
        seen = [self.entries(but_not_by, RULE_FILES)] if literal else []
        for tree in set(by) if literal else ():
            if (rules := self.entries(tree, RULE_FILES)) and rules not in seen:
                seen.append(rules)
                with self.scratch() as empty:
                    self.check_out(rules, empty)
                    check = self.git("check-ignore", "--no-index", "-z", "--stdin", work_tree=empty)
                    found.update(fields(check.output(literal, succeeds_with=(0, 1))))
        return {path.removeprefix("./") for path in found}

    def keep_only(self, trees: list[str]) -> None:
        if os.path.isdir(self.directory):
            self.git("prune", "--expire=now", "--", *trees).output()

    def unpack_needed(self, trees: list[str], staying_packs: list[str]) -> None:
        """Give each object that the trees need a file of its own, unless a pack that stays has it."""
        asked = "".join(f"{each}\n" for each in trees).encode()
        needed = self.git("rev-list", "--objects", "--no-object-names", "--stdin").output(asked).decode()
        packed = "".join(f"{each}\n" for each in needed.split() if not self.is_loose(each)).encode()
        staying = (f"--keep-pack={name}" for name in staying_packs)
        pack = self.git("pack-objects", "--stdout", "--quiet", "--window=0", *staying).output(packed)
        with self.scratch() as scratch:  # Git does not unpack what it can find.
            self.git("unpack-objects", "-q", into=scratch).output(pack)
            for file in Path(scratch).glob("??/*"):
                directory = self._store.make_directory(f"git/objects/{file.parent.name}")
                file.replace(os.path.join(directory, file.name))
        self._store.sync("git/objects", *map(str, Path(self.directory).glob("??")))

    def _index_of(self, entries: Mapping[str, Entry | None], scratch: str) -> str:
        index = os.path.join(scratch, "index")
        lines = joined(f"{entry}\t{path}" for path, entry in entries.items() if entry)
        self.git("update-index", "-z", "--index-info", index=index).output(lines)
        return index

    def scratch(self) -> TemporaryDirectory[str]:
        with explaining_failure(self._store.path()):
            return TemporaryDirectory(dir=self._store.make_directory(LOCAL))


def content_of(entry: Entry | None) -> str | None:
    return entry and entry.partition(" ")[2]
