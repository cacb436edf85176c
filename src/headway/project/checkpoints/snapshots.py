"""Taking a snapshot of the working files.

Git says which files count, and which have changed since our last scan. Only those are looked at, so a
snapshot costs about as much as `git status`.
"""

import json
import os
import re
import stat
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from zlib import crc32

from headway.project import location
from headway.project.checkpoints import borrowing
from headway.project.checkpoints.checkpoint import EMPTY_TREE, Snapshot, with_execution
from headway.project.checkpoints.objects import Objects
from headway.project.folder import IS_IGNORED, OWN_FOLDERS, Folder, ProjectError
from headway.project.git import git_status
from headway.project.git.process import Git, GitError, fields, joined

MAX_FILE_BYTES = 10 << 20
MAX_TOTAL_BYTES = 1 << 30
MAX_FILES_WITHOUT_GIT = 200_000
PLAIN_MODES = {stat.S_IFREG | mode for mode in (0o600, 0o644, 0o664, 0o755, 0o775)}
SCANS = "scans"
ATTEMPTS = 3
RECENT_SECONDS = 2  # Git compares times to the second, so it can miss a change this soon after another.
UNREADABLE_FOLDER = re.compile(r"could not open directory '(.*)/':")

Files = dict[str, os.stat_result]


@dataclass
class Scan:
    """What the last snapshot of one worktree found. It is valid only while its index and listing match."""

    root: str
    tree: str = EMPTY_TREE
    index: list[int] = field(default_factory=list)
    listing: int | None = None
    skipped: dict[str, str | None] = field(default_factory=dict)  # Listed, but not in the tree, and why.
    recent: dict[str, int] = field(default_factory=dict)  # Path -> its ctime.
    usual_mode: int = 0o644
    modes: dict[str, int] = field(default_factory=dict)
    size: int = 0  # At the last full scan.
    growth: int = 0  # The most that it can have grown since.
    unswept: int = 0  # What has gone into the store since space was last freed.


class Snapshots:
    """Whoever calls these methods holds the checkpoints' lock."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._root, self._store = folder, folder.root, folder.store
        self._objects = Objects(folder.store)
        self._name = f"{SCANS}/{location.short_name(folder.root)}"
        self._index = folder.store.path(f"{self._name}.index")

    def take(self, also: Iterable[str] = ()) -> Snapshot:
        """`also` names files to include even if they are ignored."""
        if location.is_home_or_above(self._root):
            raise GitError("The files of a home folder, or of one above it, are never saved.")
        also = list(also)
        for _ in range(ATTEMPTS - 1):
            with suppress(GitError):  # A file can shrink or vanish while git reads it.
                return self._take(also)
        return self._take(also)

    def list_ignored(self) -> Git:
        """The files that git ignores. A folder that it ignores whole is one entry, with a slash."""
        arguments = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        if self._folder.repository and not self._store.has(IS_IGNORED):
            return Git(self._root, *arguments)
        return self._objects.git(*arguments, work_tree=self._root)

    def has_grown(self) -> bool:
        """Whether so much has gone into the store that freeing space may be worth its time."""
        scan = self._last_scan()
        return scan.unswept > scan.size / 2

    def scanned_trees(self) -> list[str]:
        """Each worktree's next snapshot builds on its last."""
        trees = []
        for name in self._store.list(SCANS):
            scan = self._store.read_or_empty(f"{SCANS}/{name}")
            if os.path.isdir(scan.get("root", "")):
                trees.append(scan["tree"])
            else:
                for ending in (".json", ".index", ".listing"):
                    self._store.remove(f"{SCANS}/{name.removesuffix('.json')}{ending}")
        return trees

    def note_sweep(self) -> None:
        if (scan := self._last_scan()).unswept:
            with suppress(ProjectError):  # The disk may still be full.
                self._store.write(f"{self._name}.json", vars(scan) | {"unswept": 0})

    def _take(self, also: list[str]) -> Snapshot:
        self._store.make_directory(SCANS)
        self._store.remove(f"{self._name}.index.lock")  # Only a crash leaves one under our lock.
        scan = self._last_scan()
        stored = repr(scan)
        if scan.listing is None:
            self._store.remove(f"{self._name}.index")
            unreadable = self._begin(scan, also)
        else:
            differing = self._git("diff-files", "--name-only", "-z")
            try:
                listing, unreadable = self._list(also)
            finally:
                changed = set(fields(differing.output()))
            self._update(scan, listing, changed)
        if repr(scan) != stored:
            self._store.write_bytes(f"{self._name}.json", json.dumps(vars(scan)).encode())
        left_out = {path.rstrip("/"): why for path, why in scan.skipped.items() if why}
        left_out |= dict.fromkeys(unreadable, "unreadable")
        return Snapshot(scan.tree, dict(sorted(left_out.items())), scan.usual_mode, scan.modes)

    def _list(self, also: list[str]) -> tuple[bytes, list[str]]:
        """The files that count, and the folders that could not be read."""
        repository = self._folder.repository
        is_ignored = repository and repository.top != self._root and git_status.is_ignored(self._root)
        arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if repository and not is_ignored:
            self._store.remove(IS_IGNORED)
            listing = (lister := Git(self._root, *arguments)).output()
        else:
            if is_ignored:
                self._store.mark(IS_IGNORED)
            listing = (lister := self._objects.git(*arguments, work_tree=self._root)).output()
            if listing.count(0) > MAX_FILES_WITHOUT_GIT:
                raise ProjectError(f"Outside git, at most {MAX_FILES_WITHOUT_GIT:,} files are saved.")
        if also:  # Where the disk ignores case, one file must not be saved under two names.
            wrong = _other_spellings(self._root, also)
            listing = (
                joined(path for path in (*fields(listing), *also) if path not in wrong)
                if wrong
                else listing + joined(also)
            )
        return listing, UNREADABLE_FOLDER.findall(lister.warnings)

    def _begin(self, scan: Scan, also: list[str]) -> list[str]:
        """A first scan looks at every file, while git works out which of them need no reading."""
        from concurrent.futures import ThreadPoolExecutor  # Hooks seldom need it, and it is slow to import.

        self._objects.create()
        with ThreadPoolExecutor(1) as beside:
            borrowed = beside.submit(borrowing.borrow, self._folder, self._objects, self._index)
            listing, unreadable = self._list(also)
            files, skipped = self._examine(fields(listing))
            skipped |= _measure(scan, files)
            _note_files(scan, files)
        sizes = borrowed.result()
        unread = {path: facts for path, facts in files.items() if sizes.get(path) != facts.st_size}
        self._write_index(
            scan, {path for path in sizes if path not in files} | (unread.keys() & sizes.keys()), unread
        )
        self._conclude(scan, listing, skipped, unread)
        return unreadable

    def _update(self, scan: Scan, listing: bytes, changed: set[str]) -> None:
        new, gone = self._listing_changes(scan, listing)
        touched = self._touched(scan)
        files, skipped = self._examine((new | changed | touched | scan.skipped.keys()) - gone)
        added = dict(files)
        scan.growth += sum(each.st_size for each in files.values())
        if scan.size + scan.growth > MAX_TOTAL_BYTES:
            files, skipped = self._examine(fields(listing))
            skipped |= _measure(scan, files)
        dropped = gone | (touched - changed) | (skipped.keys() - scan.skipped.keys())
        if dropped or files:
            self._write_index(scan, dropped, files)
        for path in dropped | files.keys():
            scan.modes.pop(path, None)
            scan.recent.pop(path, None)
        _note_files(scan, files)
        self._conclude(scan, listing, skipped, added)

    def _write_index(self, scan: Scan, dropped: set[str], files: Files) -> None:
        if dropped:
            self._git("update-index", "--force-remove", "-z", "--stdin").output(joined(sorted(dropped)))
        if files:
            self._git("update-index", "--add", "--replace", "-z", "--stdin").output(joined(sorted(files)))
        scan.tree = self._git("write-tree").output().decode().strip()

    def _conclude(self, scan: Scan, listing: bytes, skipped: dict[str, str | None], added: Files) -> None:
        if scan.listing != crc32(listing):
            self._store.write_bytes(f"{self._name}.listing", listing)
        scan.skipped, scan.listing = dict(sorted(skipped.items())), crc32(listing)
        scan.index = self._signature()
        scan.unswept += sum(each.st_size for each in added.values())

    def _listing_changes(self, scan: Scan, listing: bytes) -> tuple[set[str], set[str]]:
        """The paths that are new to the listing, and those that have left it."""
        if scan.listing == crc32(listing):
            return set(), set()
        before, now = set(self._last_listing().split(b"\0")), set(listing.split(b"\0"))
        return set(map(os.fsdecode, now - before)), set(map(os.fsdecode, before - now))

    def _touched(self, scan: Scan) -> set[str]:
        """The files that changed so soon after the last scan that git may not see it."""
        settled, touched = (time.time() - RECENT_SECONDS) * 1e9, set()
        for path, changed_at in scan.recent.items():
            with suppress(OSError):
                if os.lstat(f"{self._root}/{path}").st_ctime_ns != changed_at:
                    touched.add(path)
        scan.recent = {path: at for path, at in scan.recent.items() if at > settled}
        return touched

    def _examine(self, paths: Iterable[str]) -> tuple[Files, dict[str, str | None]]:
        """The files that can be saved, and the other paths, with a reason where people should hear of it."""
        files: Files = {}
        skipped: dict[str, str | None] = {}
        root, user, real = self._root, os.geteuid(), {"": True}

        def is_real(folder: str) -> bool:
            """Whether no symlink is on the way to it."""
            if folder not in real:
                real[folder] = is_real(folder.rpartition("/")[0]) and not os.path.islink(f"{root}/{folder}")
            return real[folder]

        with _opened(root) as descriptor:  # A first scan spends most of its time in this loop.
            for path in paths:
                is_hidden = path[0] == "." or "/." in path
                if is_hidden and not OWN_FOLDERS.isdisjoint(path.split("/")):
                    continue
                try:
                    facts = os.lstat(path, dir_fd=descriptor) if is_real(path.rpartition("/")[0]) else None
                except (FileNotFoundError, NotADirectoryError):
                    facts = None
                except OSError:
                    skipped[path] = "unreadable"
                    continue
                if (
                    facts
                    and not is_hidden
                    and facts.st_mode in PLAIN_MODES
                    and facts.st_uid == user
                    and facts.st_size <= MAX_FILE_BYTES
                ):
                    files[path] = facts
                elif facts is None or stat.S_ISDIR(facts.st_mode):
                    is_repository = facts and os.path.exists(f"{root}/{path}/.git")
                    skipped[path] = "another git repository" if is_repository else None
                elif reason := why_not_saved(root, path, facts):
                    skipped[path] = reason
                else:
                    files[path] = facts
        return files, skipped

    def _last_scan(self) -> Scan:
        with suppress(TypeError, OSError):
            scan = Scan(**self._store.read_or_empty(f"{self._name}.json"))
            if scan.index == self._signature() and scan.listing == crc32(self._last_listing()):
                return scan
        return Scan(self._root)

    def _last_listing(self) -> bytes:
        with open(self._store.path(f"{self._name}.listing"), "rb") as file:
            return file.read()

    def _signature(self) -> list[int]:
        with suppress(FileNotFoundError):
            facts = os.stat(self._index)
            return [facts.st_ino, facts.st_size, facts.st_mtime_ns]
        return []

    def _git(self, *arguments: str) -> Git:
        return self._objects.git(*arguments, work_tree=self._root, index=self._index)


def folded(path: str) -> str:
    """The same for all the names that a disk which ignores case takes for one."""
    return unicodedata.normalize("NFC", path).casefold()


def is_spelled_so(root: str, path: str) -> bool:
    """Whether the disk has something of exactly this name."""
    try:
        while path:
            path, name = os.path.split(path)
            if name not in os.listdir(os.path.join(root, path)):
                return False
    except OSError:
        return False
    return True


def _other_spellings(root: str, paths: list[str]) -> set[str]:
    """Among paths that differ only in case, those that the disk does not have."""
    counts = Counter(map(folded, set(paths)))
    return {path for path in paths if counts[folded(path)] > 1 and not is_spelled_so(root, path)}


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise ProjectError(f"Cannot open the folder {folder}: {error.strerror}.") from error
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def why_not_saved(root: str, path: str, facts: os.stat_result) -> str | None:
    is_link, parts = stat.S_ISLNK(facts.st_mode), path.lower().split("/")
    if ".git" in parts or (is_link and ".gitmodules" in parts):
        return "git refuses its name"
    if facts.st_size > MAX_FILE_BYTES:
        return f"over {MAX_FILE_BYTES >> 20} MiB"
    is_readable = is_link or (stat.S_ISREG(facts.st_mode) and os.access(f"{root}/{path}", os.R_OK))
    return None if is_readable else "unreadable"


def _measure(scan: Scan, files: Files) -> dict[str, str]:
    """Gets all of a worktree's files. If their total is over the limit, removes and returns the largest."""
    dropped, size = {}, sum(each.st_size for each in files.values())
    for path in sorted(files, key=lambda each: -files[each].st_size) if size > MAX_TOTAL_BYTES else []:
        dropped[path] = f"the snapshot would be over {MAX_TOTAL_BYTES >> 30} GiB"
        if (size := size - files.pop(path).st_size) <= MAX_TOTAL_BYTES:
            break
    scan.size, scan.growth, scan.modes = size, 0, {}
    modes = Counter(each.st_mode for each in files.values()).most_common()
    scan.usual_mode = next((mode & 0o666 for mode, _ in modes if stat.S_ISREG(mode)), scan.usual_mode)
    return dropped


def _note_files(scan: Scan, files: Files) -> None:
    settled = int((time.time() - RECENT_SECONDS) * 1e9)
    usual = {stat.S_IFREG | with_execution(scan.usual_mode, is_program) for is_program in (False, True)}
    for path, facts in files.items():
        if facts.st_mode not in usual and stat.S_ISREG(facts.st_mode):
            scan.modes[path] = facts.st_mode & 0o777
        if facts.st_ctime_ns > settled:
            scan.recent[path] = facts.st_ctime_ns
