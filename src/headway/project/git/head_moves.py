"""Telling the files that a merge, a pull, a rebase or a switch brought from those that somebody wrote."""

import os
import re
import shlex
from itertools import groupby, takewhile
from tempfile import TemporaryDirectory
from typing import NamedTuple

from headway.project.git import git_status
from headway.project.git.process import Git, fields, git, git_text, joined
from headway.project.location import GitFolders, first_line

REFLOG = ("log", "--walk-reflogs", "--no-show-signature", "--date=raw", "--format=%H%x00%gs%x00%gd")
ENTRIES_READ = 1000
OWN_WORK = re.compile(r"(commit( \((amend|initial|cherry-pick)\))?|cherry-pick|revert|am):")
COMMANDS = {"checkout": "switch", "commit": "merge"}  # By the reflog's first word, where that is another.


class Position(NamedTuple):
    branch: str | None
    commit: str | None
    reflog_entry: str
    operation: str | None


class Brought(NamedTuple):
    """The ids of a file's content, in git's terms. None where there is no file."""

    before: str | None
    after: str | None
    is_committed_too: bool = False  # By whoever moved the head.


class HeadMove(NamedTuple):
    command: str
    way_back: str
    files: dict[str, Brought]


def position(folder: str) -> Position:
    newest = Git(folder, *REFLOG, "--max-count=1", "HEAD", "--")
    try:
        branch, commit = git_status.head(folder)
    finally:
        entry = newest.output(succeeds_with=(0, 128)).decode(errors="replace").rstrip("\n")
    return Position(branch, commit, entry, git_status.operation_in(folder))


def since(folder: str, repository: GitFolders, then: Position) -> HeadMove | None:
    """None if the head stayed, or moved only by new commits."""
    now = position(folder)
    if then == now or not (then.commit and now.commit):
        return None
    files: dict[str, Brought] = {}
    committed: set[str] = set()
    command, start, at = "", then.commit, then.commit
    for is_own, run in groupby(_steps(folder, then, now), key=lambda step: bool(OWN_WORK.match(step[1]))):
        steps = list(run)
        changes = _changes(folder, at, steps[-1][0])
        if is_own:
            committed.update(changes)
        elif changes:
            if not command:
                word = re.split("[ :]", steps[-1][1])[0]
                command, start = COMMANDS.get(word, word), at
            files |= {
                path: each._replace(before=files.get(path, each).before) for path, each in changes.items()
            }
        at = steps[-1][0]
    way_back = f"git reset --keep {start[:9]}"
    if now.branch != then.branch:
        way_back = f"git switch {shlex.quote(then.branch) if then.branch else f'--detach {then.commit[:9]}'}"
    if now.operation in ("merge", "rebase") and not then.operation:  # It stopped at a conflict.
        command, way_back = now.operation, f"git {now.operation} --abort"
        if theirs := first_line(os.path.join(repository.git_dir, "MERGE_HEAD")):
            fork = git_text(folder, "merge-base", now.commit, theirs, succeeds_with=(0, 1)) or now.commit
            ours = _changes(folder, fork, now.commit)
            for path, each in _changes(folder, fork, theirs).items():
                files[path] = each._replace(before=ours[path].after) if path in ours else each
    files = {
        path: each._replace(is_committed_too=path in committed)
        for path, each in files.items()
        if each.before != each.after
    }
    if files and committed:  # Work that was committed, and then reset to where it began, brought nothing.
        changed = _changes(folder, then.commit, now.commit)
        files = {path: each for path, each in files.items() if path in changed or now.operation}
    return HeadMove(f"git {command}", way_back, files) if files else None


def ids_of(repository: GitFolders, top: str, inside: str, paths: list[str]) -> dict[str, str]:
    """The ids that git would give copies of its files, after its conversions. They are in `top/inside`."""
    with TemporaryDirectory() as scratch:
        env = {"GIT_DIR": repository.git_dir, "GIT_WORK_TREE": top, "GIT_INDEX_FILE": f"{scratch}/index"}
        folder, settings = os.path.join(top, inside), {"core.splitIndex": "false", "core.safecrlf": "false"}
        adding = ("update-index", "--add", "--info-only", "-z", "--stdin")
        Git(folder, *adding, env=env, settings=settings).output(joined(paths))
        listed = fields(Git(folder, "ls-files", "--stage", "-z", env=env).output())
    return {each.partition("\t")[2]: each.split(" ")[1] for each in listed}


def _steps(folder: str, then: Position, now: Position) -> list[tuple[str, str]]:
    """Each commit that the head came to, and why, the oldest first."""
    log = git(folder, *REFLOG, f"--max-count={ENTRIES_READ}", "HEAD", "--", succeeds_with=(0, 128))
    entries = takewhile(then.reflog_entry.__ne__, log.decode(errors="replace").split("\n")[:-1])
    steps = [(commit, why) for commit, why, _ in (each.split("\0") for each in entries)][::-1]
    if not steps and then.commit != now.commit:  # Reflogs are turned off, so assume the worst.
        return [(str(now.commit), "merge" if then.branch == now.branch else "checkout")]
    return steps


def _changes(folder: str, old: str, new: str) -> dict[str, Brought]:
    if old == new:
        return {}
    listing = fields(git(folder, "diff-tree", "-r", "-z", "--relative", old, new))
    ids = ([each if each.strip("0") else None for each in facts.split()[2:4]] for facts in listing[::2])
    return {path: Brought(before, after) for path, (before, after) in zip(listing[1::2], ids, strict=True)}
