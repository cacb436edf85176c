"""What `why` is asked about: some lines of a file, a file or a folder, or a change."""

import os
import re
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from headway.context import fingerprints
from headway.context.entries import FOR_EVER
from headway.context.fingerprints import Line
from headway.errors import HeadwayError, NotUnderstood
from headway.memory.code import diffs
from headway.memory.code.definitions import lines_defining
from headway.project import location
from headway.project.git.process import Git, GitError, fields, git, git_text
from headway.replies.words import one_line

UNCOMMITTED = "--uncommitted"
LINES = re.compile(r"(.+?):(\d{1,9})(?:[-,–](\d{1,9})|:\d{1,9})?:?")  # A compiler adds a column.
NAME = re.compile(r"(.+?)::?([^\W\d][\w$]*(?:(?:\.|::)[\w$]+)*)(?:\(\))?")
RANGE = re.compile(r"(.*?)\.\.\.?(.*)")
BLAMED = re.compile(r"^([0-9a-f]{40,}) \d+ (\d+)", re.MULTILINE)
MOST_LINES, MOST_BYTES, MOST_CHANGED_LINES = 2000, 20 << 20, 200_000
FORMS = "FILE:LINE, FILE:FIRST-LAST, FILE:NAME, a file, a folder, a commit, A..B or --uncommitted"


class Stretch(NamedTuple):
    """Lines that follow each other. Those that are not `wanted` only help to tell who wrote the others."""

    path: str  # From the top of the repository.
    lines: list[Line]
    wanted: range
    text: str = ""  # Of the wanted lines.
    is_removed: bool = False


class Lines(NamedTuple):
    stretch: Stretch
    blame: Callable[[], dict[int, str]]  # The commit of each line that has one, by the line's index.


class Files(NamedTuple):
    path: str  # Of a file or a folder.
    exists: bool


class Base:
    """The commit that a change was made on. Git is asked about it only when that matters."""

    def __init__(self, revision: str, folder: Path) -> None:
        self._revision, self._folder = revision, folder
        self._files: dict[str, Set[int]] = {}

    def lines_of(self, path: str, written_at: float) -> Set[int]:
        """Empty if it is too old to have anything that was written then."""
        with suppress(GitError):  # It has no such file.
            if written_at > self.at:
                return set()
            if path not in self._files:
                self._files[path] = fingerprints.all_in(
                    git(self._folder, "cat-file", "blob", f"{self._revision}:{path}")
                )
            return self._files[path]
        return set()

    @cached_property
    def at(self) -> int:
        with suppress(GitError, ValueError):
            return int(
                git_text(
                    self._folder, "log", "-1", "--no-show-signature", "--format=%ct", self._revision, "--"
                )
            )
        return 0


class Change(NamedTuple):
    title: str
    stretches: list[Stretch]
    base: Base
    commit: str | None = None  # If it is a single one.
    at: float = FOR_EVER  # When it was committed.


Target = Lines | Files | Change


def target_of(given: str, folder: Path, only_inside: bool = True) -> Target:
    """A file wins over a revision of the same name."""
    given = given.strip().strip("`")
    if not given or "\0" in given:
        raise NotUnderstood(f"Say what to explain: {FORMS}.")

    def file(name: str) -> Path:
        if not os.path.lexists(folder / name):
            name = name.removeprefix("@")  # Claude Code completes a path with that.
        path = Path(os.path.realpath(folder / name))
        if only_inside and not path.is_relative_to(os.path.realpath(folder)):
            raise HeadwayError(f"{name} is outside the working directory.")
        return path

    if given == UNCOMMITTED:
        return _uncommitted(folder)
    if os.path.exists(file(given)):
        return Files(repository_path(str(file(given)), folder), True)
    if numbered := LINES.fullmatch(given):
        return _lines(
            file(numbered[1]), numbered[1], folder, lambda lines: _numbered(lines, *numbered.groups())
        )
    if (found := NAME.fullmatch(given)) and os.path.isfile(file(found[1])):
        return _lines(file(found[1]), found[1], folder, lambda lines: _named(lines, *found.groups()))
    return _revisions(given, folder) or Files(repository_path(str(file(given)), folder), False)


def repository_path(path: str, folder: Path) -> str:
    return os.path.relpath(os.path.join(os.path.realpath(folder), path), _top(folder))


def subject_of(commit: str, folder: Path) -> str:
    return one_line(git_text(folder, "log", "-1", "--no-show-signature", "--format=%s", commit, "--"), 200)


def names_nothing(target: Target, folder: Path) -> bool:
    """Whether it is a path that neither the working tree nor any commit has."""
    return isinstance(target, Files) and not (target.exists or _was_committed(target.path, folder))


def _was_committed(path: str, folder: Path) -> bool:
    with suppress(GitError):
        return bool(git(_top(folder), "log", "-1", "--all", "--format=%H", "--", f":(literal){path}"))
    return False


def _lines(path: Path, name: str, folder: Path, choose: Callable[[list[str]], range]) -> Lines:
    if not os.path.isfile(path):
        raise HeadwayError(
            f"There is no file {name} here. For one that is gone or on another branch, leave the line out."
        )
    if path.stat().st_size > MOST_BYTES:
        raise HeadwayError(f"{name} is over the limit of {MOST_BYTES >> 20} MiB.")
    text = path.read_bytes().decode("utf-8-sig", "replace").removesuffix("\n")
    if len(wanted := choose(lines := text.split("\n"))) > MOST_LINES:
        raise HeadwayError(f"A range may have {MOST_LINES:,} lines.")
    shown = "\n".join(lines[wanted.start : wanted.stop])
    stretch = Stretch(repository_path(str(path), folder), fingerprints.of_lines(text.encode()), wanted, shown)
    return Lines(stretch, _blame(path, wanted))


def _numbered(lines: list[str], name: str, first: str, last: str | None) -> range:
    if not 1 <= int(first) <= min(int(last or first), len(lines)):
        raise HeadwayError(
            f"{name} has the lines 1 to {len(lines):,}. Give one of them, or a range in rising order."
        )
    return range(int(first) - 1, min(int(last or first), len(lines)))


def _named(lines: list[str], file: str, name: str) -> range:
    if not (found := lines_defining(lines, name)):
        raise NotUnderstood(f"{file} defines no function or class named {name}.")
    return found


def _blame(path: Path, lines: range) -> Callable[[], dict[int, str]]:
    """Git works on it while the history is searched."""
    try:
        blaming = Git(
            path.parent, "blame", "--porcelain", "-w", f"-L{lines.start + 1},{lines.stop}", "--", path.name
        )
    except GitError:
        return dict

    def result() -> dict[int, str]:
        with suppress(GitError):
            found = BLAMED.findall(blaming.output(seconds=10).decode(errors="replace"))
            return {int(number) - 1: commit for commit, number in found if commit.strip("0")}
        return {}

    return result


def _revisions(given: str, folder: Path) -> Change | None:
    """A range has what its end has changed since the two sides parted, as in a pull request."""
    sides = RANGE.fullmatch(given)
    commits = [_commit(each or "HEAD", folder) for each in (sides.groups() if sides else [given])]
    if not all(commits):
        return None
    at, _, subject = git_text(
        folder, "log", "-1", "--no-show-signature", "--format=%ct %s", commits[-1], "--"
    ).partition(" ")
    if sides:
        patch = _patch(folder, "diff", "...".join(commits), "--")
        base = git_text(folder, "merge-base", *commits)
        return Change(given, _stretches(patch), Base(base, folder), None, int(at))
    patch = _patch(folder, "log", "-1", "--format=", "-p", "-m", "--first-parent", commits[0], "--")
    title = f"{commits[0][:7]} {one_line(subject, 200)}"
    return Change(title, _stretches(patch), Base(f"{commits[0]}^", folder), commits[0], int(at))


def _commit(name: str, folder: Path) -> str:
    with suppress(GitError):
        if not name.startswith(("-", "^")):
            return git_text(folder, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")
    return ""


def _uncommitted(folder: Path) -> Change:
    base = _commit("HEAD", folder) or git_text(folder, "hash-object", "-t", "tree", os.devnull)
    stretches = _stretches(_patch(folder, "diff", base, "--"))
    for name in fields(git(top := _top(folder), "ls-files", "-z", "--others", "--exclude-standard")):
        path = Path(top, name)
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= diffs.LARGEST_FILE:
            content = path.read_bytes()
            stretches += (
                _changed(name, [diffs.Hunk(b"", content.removesuffix(b"\n") + b"\n")])
                if content and b"\0" not in content
                else ()
            )
    return Change("the uncommitted changes", stretches, Base(base, folder))


def _patch(folder: Path, command: str, *arguments: str) -> bytes:
    patch = Git(_top(folder), command, "-M", *diffs.PLAIN, *arguments, settings=diffs.SETTINGS).output()
    if patch.count(b"\n") > MOST_CHANGED_LINES:
        raise HeadwayError(f"That change has over {MOST_CHANGED_LINES:,} lines. Ask about a part of it.")
    return patch


def _stretches(patch: bytes) -> list[Stretch]:
    return [each for path, hunks in diffs.files_in(patch) for each in _changed(path, hunks)]


def _changed(path: str, hunks: Sequence[diffs.Hunk]) -> Iterator[Stretch]:
    """What it added, and what it removed and put nothing in the place of."""
    added = [each.added for each in hunks if each.added]
    removed = [each.removed for each in hunks if not each.added]
    for texts, is_removed in ((added, False), (removed, True)):
        if lines := [line for each in texts for line in fingerprints.of_lines(each[:-1])]:
            yield Stretch(
                path, lines, range(len(lines)), b"".join(texts).decode(errors="replace"), is_removed
            )


def _top(folder: Path) -> str:
    found = location.repository_of(str(folder))
    return found.top if found else os.path.realpath(folder)
