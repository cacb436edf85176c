"""Headway's own bare repository, beside the history. It is only a copy of the remote's refs.

Its objects are never packed, so that pruning one that was withdrawn rewrites nothing.
"""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headway.errors import HeadwayError
from headway.memory.local.identity import Home
from headway.project.folder import explaining_failure
from headway.project.git.process import Git, GitError, git, git_text
from headway.sync import format
from headway.sync.format import Manifest, Unusable

FOLDER, REFS, OUTGOING = "sync.git", "refs/headway/", "refs/outgoing"
UNTIDY = "needs-pruning"  # This file is there from before a ref changes until the pruning after it.
LARGEST_TREE = 4_000_000  # Bytes, which is some 50,000 sessions.
BYTES_AT_ONCE = 32_000_000
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.logAllRefUpdates": "false",
    "fastimport.unpackLimit": "1000000000",
    "fetch.unpackLimit": "1000000000",
    "fetch.writeCommitGraph": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class DamagedMirror(HeadwayError):
    pass


class Shared(NamedTuple):
    """What one machine's ref has."""

    manifest: Manifest
    blobs: dict[str, str]  # For each session.
    others: int = 0  # The files beside those that are named like no session.


class Mirror:
    def __init__(self, home: Home, checkout: str) -> None:
        """Its caller holds the sync's lock."""
        self._path, self._checkout = Path(home.make_directory(), FOLDER), checkout
        if not (self._path / "HEAD").exists():
            self.reset()
        for pattern in ("*.lock", "refs/**/*.lock"):  # A git that was killed leaves these.
            for lock in self._path.glob(pattern):
                lock.unlink(missing_ok=True)

    def reset(self) -> None:
        hashing = git_text(self._checkout, "rev-parse", "--show-object-format")
        fresh = self._path.with_suffix(".new")
        with explaining_failure(str(self._path)):
            for each in (self._path, fresh):
                shutil.rmtree(each, ignore_errors=True)
            fresh.mkdir(mode=0o700)
            git(fresh, "init", "--quiet", "--bare", "--template=", f"--object-format={hashing}")
            fresh.rename(self._path)

    def git(self, *arguments: str, env: Mapping[str, str] | None = None, may_ask: bool = False) -> Git:
        """It runs in the checkout, where the relative paths in that one's config lead."""
        env = {**(env or {}), "GIT_DIR": str(self._path)}
        return Git(self._checkout, *arguments, env=env, settings=SETTINGS, may_ask=may_ask)

    def refs(self) -> dict[str, str]:
        """Each machine's commit."""
        return machines_in(self._run("for-each-ref", "--format=%(objectname)%09%(refname)", REFS))

    def shared_by(self, commits: Mapping[str, str]) -> dict[str, Shared | Unusable]:
        manifests = self.read(
            [f"{each}:{format.MANIFEST}" for each in commits.values()], format.LARGEST_MANIFEST
        )
        trees = self.read([f"{each}:{format.SESSIONS}" for each in commits.values()], LARGEST_TREE, "tree")
        return {
            machine: _shared(manifest, tree, len(commit) // 2)
            for (machine, commit), manifest, tree in zip(commits.items(), manifests, trees, strict=True)
        }

    def read(self, names: Sequence[str], most: int, kind: str = "blob") -> Iterator[bytes | Unusable | None]:
        """None for a path that is missing. One of over `most` bytes is not read."""
        listed = self._run("cat-file", "--batch-check", given=_lines(names)).splitlines() if names else []
        batch: list[tuple[str, int] | Unusable | None] = []
        total = 0
        for line in listed:
            batch.append(found := _object_in(line.decode(), most, kind))
            if (total := total + (found[1] if isinstance(found, tuple) else 0)) > BYTES_AT_ONCE:
                yield from self._contents(batch)
                batch, total = [], 0
        yield from self._contents(batch)

    def commit(self, manifest: Manifest, kept: Mapping[str, str], written: Mapping[str, bytes]) -> str:
        """It has no parent, so that what is withdrawn is in no earlier commit. `kept` has sessions' blobs."""
        self.expect_changes()
        files = {format.path_of(session): content for session, content in written.items()}
        files[format.MANIFEST] = format.write_manifest(manifest)
        commands = [
            f"commit {OUTGOING}\ncommitter Headway <> {time.time():.0f} +0000\n".encode(),
            b"data <<END\nheadway sync\nEND\n",
            *(f"M 100644 {blob} {format.path_of(session)}\n".encode() for session, blob in kept.items()),
            *(
                b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content)
                for path, content in files.items()
            ),
            b"done\n",
        ]
        self._run("fast-import", "--quiet", "--force", "--done", given=b"".join(commands))
        return self._run("rev-parse", OUTGOING).decode().strip()

    def set_ref(self, machine: str, commit: str) -> None:
        self._run("update-ref", REFS + machine, commit)

    def remove(self, machines: Collection[str]) -> None:
        if machines:
            self.expect_changes()
            self._run("update-ref", "--stdin", given=_lines([f"delete {REFS}{each}" for each in machines]))

    def expect_changes(self) -> None:
        with explaining_failure(str(self._path)):
            (self._path / UNTIDY).touch()
            # Only for a shallow repository does git leave out the files that the remote has in a commit
            # which is no ancestor of the new one.
            (self._path / "shallow").touch()

    def check(self) -> None:
        self._run("fsck", "--no-dangling")

    def prune(self) -> None:
        if (self._path / UNTIDY).exists():
            self._run("update-ref", "-d", OUTGOING)
            self._run("prune", "--expire=now")
            (self._path / UNTIDY).unlink()

    def _contents(self, batch: list[tuple[str, int] | Unusable | None]) -> Iterator[bytes | Unusable | None]:
        wanted = [each[0] for each in batch if isinstance(each, tuple)]
        output, end = self._run("cat-file", "--batch", given=_lines(wanted)) if wanted else b"", 0
        for each in batch:
            if isinstance(each, tuple):
                start = output.index(b"\n", end) + 1
                end = start + each[1] + 1
                yield output[start : end - 1]
            else:
                yield each

    def _run(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            output = (running := self.git(*arguments)).output(given)
        except GitError as error:
            raise DamagedMirror(f"Cannot use {self._path}: {error}") from error
        # Git only warns of a damaged object, and then calls it missing.
        if "corrupt" in running.warnings or "is empty" in running.warnings:
            raise DamagedMirror(f"Cannot use {self._path}: {running.warnings}")
        return output


def machines_in(listing: bytes) -> dict[str, str]:
    """From the lines that `git ls-remote` prints."""
    return {
        name: commit for commit, name in re.findall(rf"(?m)^(\w+)\t{REFS}([^\n^]+)$", os.fsdecode(listing))
    }


def _object_in(line: str, most: int, kind: str) -> tuple[str, int] | Unusable | None:
    """Its id and its size, from a line of `git cat-file --batch-check`."""
    name, found, *size = line.split()
    if found == "missing" and ":" not in name:
        raise DamagedMirror(f"Headway's copy of the remote lacks the object {name}.")
    if found == "missing":
        return None
    if found != kind:
        return Unusable(f"it is no {'folder' if kind == 'tree' else 'file'}")
    try:
        format.check_size(int(size[0]), most)
    except Unusable as problem:
        return problem
    return name, int(size[0])


def _shared(
    manifest: bytes | Unusable | None, tree: bytes | Unusable | None, id_bytes: int
) -> Shared | Unusable:
    try:
        if not isinstance(manifest, bytes):
            raise manifest or Unusable("it is missing")
        read = format.read_manifest(manifest)
    except Unusable as problem:
        return type(problem)(f"{format.MANIFEST}: {problem}")
    if isinstance(tree, Unusable):
        return Unusable(f"{format.SESSIONS}: {tree}")
    files = re.findall(rb"(?s)(\d+) ([^\0]*)\0(.{%d})" % id_bytes, tree or b"")
    blobs = {
        session: blob.hex()
        for mode, name, blob in files
        if mode.startswith(b"100") and (session := format.session_in(os.fsdecode(name)))
    }
    return Shared(read, blobs, len(files) - len(blobs))


def _lines(texts: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{each}\n" for each in texts))
