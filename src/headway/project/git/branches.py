"""What a conversation's branch starts from, and where it stands against that and the remote."""

import os
import re
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from headway.project import location
from headway.project.folder import ProjectError
from headway.project.git import git_status
from headway.project.git.process import Git, GitError, fields, git, git_text, version

FETCH_SECONDS = 20.0
COMMITS_SEARCHED = 500
PATHS_SEARCHED = 50
LITERAL = {"GIT_LITERAL_PATHSPECS": "1"}
# In a patch, these lines change when other commits move the hunks.
POSITIONS = re.compile(rb"^(@@ |index ).*\n", re.MULTILINE)

Standing = Literal["not_pushed", "pushed", "merged"]

_fetching: dict[tuple[Path, str], threading.Lock] = {}
_fetched: dict[tuple[Path, str], tuple[float, str | None]] = {}


class Base(NamedTuple):
    """What a worktree branched from."""

    commit: str
    branch: str | None  # A local one, or a remote's, such as origin/main.


class Distance(NamedTuple):
    base: str  # The base's branch, or its commit once that branch is gone.
    fork_point: str
    ahead: int
    behind: int


def base_of(checkout: Path, name: str | None = None) -> Base:
    """The named branch as it is known here, or else HEAD. Raises if no worktree can be made from it."""
    needs = "so it cannot have a worktree for each conversation"
    if location.repository_of(str(checkout)) is None:
        raise ProjectError(f"{checkout} is in no git repository, {needs}. Run `git init` and commit.")
    branch, commit = git_status.head(checkout)
    if commit is None:
        raise ProjectError(f"{checkout} is in a repository with no commit, {needs}. Make a first commit.")
    if name in (None, "HEAD"):
        return Base(commit, branch)
    if found := tip_of(checkout, str(name)) or _resolve(checkout, f"{name}^{{commit}}"):
        return Base(found, name)
    raise ProjectError(
        f"`worktree.base` is {name}, but {checkout} has no such branch. `git branch --all` lists them."
    )


def check_base(checkout: Path, name: str | None) -> None:
    """A remote's branch need not have been fetched yet."""
    base_of(checkout)
    if name and not _on_remote(checkout, name):
        base_of(checkout, name)


def fetch(checkout: Path, name: str | None) -> str | None:
    """Bring a remote's branch up to date. Returns why that failed. Those who ask at once share one try."""
    if not (name and (place := _on_remote(checkout, name))):
        return None
    (remote, branch), key, asked_at = place, (checkout, name), time.monotonic()
    with _fetching.setdefault(key, threading.Lock()):
        if key not in _fetched or _fetched[key][0] < asked_at:
            problem, wanted = None, f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"
            # A `git pull` may be reading FETCH_HEAD, so it is left as it is.
            quietly = ["--no-write-fetch-head"] if version() >= (2, 29) else []
            fetching = (
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-recurse-submodules",
                *quietly,
                "--",
                remote,
                wanted,
            )
            try:
                Git(checkout, *fetching, settings={"gc.auto": "0", "maintenance.auto": "false"}).output(
                    seconds=FETCH_SECONDS
                )
            except GitError as error:
                problem = str(error).partition("\n")[0]
            _fetched[key] = time.monotonic(), problem
        return _fetched[key][1]


def committed_at(checkout: Path, commit: str) -> float:
    return float(git_text(checkout, "log", "-1", "--no-show-signature", "--format=%ct", commit, "--"))


def commit_of(folder: Path, branch: str) -> str | None:
    """Of a local branch."""
    return _resolve(folder, f"refs/heads/{branch}")


def tip_of(folder: Path, branch: str) -> str | None:
    return commit_of(folder, branch) or _resolve(folder, f"refs/remotes/{branch}")


def distance(path: Path, base: Base) -> Distance:
    tip = tip_of(path, base.branch) if base.branch else None
    target = tip or base.commit
    behind, ahead = git(path, "rev-list", "--left-right", "--count", f"{target}...HEAD").split()
    fork_point = git_text(path, "merge-base", target, "HEAD", succeeds_with=(0, 1)) or base.commit
    return Distance(str(base.branch) if tip else base.commit[:7], fork_point, int(ahead), int(behind))


def standing(path: Path, base: Base, how_far: Distance) -> Standing | None:
    """None for a branch that has no commit of its own."""
    if not how_far.ahead:
        return "merged" if how_far.fork_point != base.commit and _has_had_commits(path) else None
    if is_merged(path, base):
        return "merged"
    unpushed = git(path, "rev-list", "--max-count=1", "HEAD", "--not", "--remotes", how_far.fork_point)
    return "not_pushed" if unpushed else "pushed"


def is_merged(path: Path, base: Base) -> bool:
    """Whether the base has all of HEAD's work, by any kind of merge. A local base may lag its upstream."""
    targets = (
        [tip_of(path, base.branch), _resolve(path, f"{base.branch}@{{upstream}}")] if base.branch else []
    )
    head = str(_resolve(path, "HEAD"))
    return any(_has_work_of(path, target, head) for target in set(filter(None, targets)) or [base.commit])


@lru_cache(maxsize=256)
def _has_work_of(path: Path, target: str, head: str) -> bool:
    fork_point = git_text(path, "merge-base", target, head, succeeds_with=(0, 1))
    if fork_point in ("", head, target):
        return fork_point == head
    top = location.upward(str(path))[-1]
    wanted = _new_entries(fields(git(top, "diff-tree", "-r", "-z", fork_point, head)))
    if not wanted:
        return False
    listing = (
        "rev-list",
        "--first-parent",
        "--parents",
        f"--max-count={COMMITS_SEARCHED}",
        f"{fork_point}..{target}",
    )
    pairs = git_text(top, *listing).split("\n")[::-1]
    asked = "".join(" ".join(each.split()[:2]) + "\n" for each in pairs).encode()
    searched = list(wanted)[:PATHS_SEARCHED]
    found = Git(top, "diff-tree", "--stdin", "-r", "-z", "--", *searched, env=LITERAL).output(asked)
    latest: dict[str, str] = {}
    for commit, entries in _by_commit(fields(found)):
        latest |= entries
        # Either the files came to be as they are on the branch, or one commit made the very same changes.
        if all(latest.get(each) == wanted[each] for each in searched):
            differing = fields(git(top, "diff-tree", "-r", "-z", "--name-only", commit, head))
            if wanted.keys().isdisjoint(differing):
                return True
        if len(entries) == len(searched) and _patch(top, f"{commit}^", commit) == _patch(
            top, fork_point, head
        ):
            return True
    return False


def _new_entries(listing: list[str]) -> dict[str, str]:
    """From `diff-tree`, each path's mode and content after the change."""
    return {
        path: " ".join(facts.split()[1:4:2]) for facts, path in zip(listing[::2], listing[1::2], strict=True)
    }


def _by_commit(listing: list[str]) -> list[tuple[str, dict[str, str]]]:
    commits: list[tuple[str, list[str]]] = []
    for field in (remaining := iter(listing)):
        if field.startswith(":"):
            commits[-1][1].extend([field, next(remaining)])
        else:
            commits.append((field, []))
    return [(commit, _new_entries(changes)) for commit, changes in commits]


def _patch(top: str, old: str, new: str) -> bytes:
    """Not `git patch-id`, which overlooks a change of white space."""
    return POSITIONS.sub(b"", git(top, "diff-tree", "-r", "--patch", "--unified=0", "--binary", old, new))


def _has_had_commits(path: Path) -> bool:
    """Or else it has only followed its base."""
    branch = git_status.head(path)[0]
    log = ("log", "--walk-reflogs", "--no-show-signature", "--format=%gs", f"refs/heads/{branch}", "--")
    reasons = git_text(path, *log).split("\n") if branch else []
    return len(reasons) == 1 or any(each.startswith(("commit", "cherry-pick", "revert")) for each in reasons)


def _on_remote(checkout: Path, name: str) -> tuple[str, str] | None:
    if name.endswith("/HEAD"):
        name = git_text(
            checkout, "symbolic-ref", "--quiet", "--short", f"refs/remotes/{name}", succeeds_with=(0, 1, 128)
        )
    remotes = os.fsdecode(git(checkout, "remote")).split() if "/" in name else []
    return next(((each, name[len(each) + 1 :]) for each in remotes if name.startswith(f"{each}/")), None)


def _resolve(folder: Path, name: str) -> str | None:
    if name.startswith("-"):
        return None
    return git_text(folder, "rev-parse", "--quiet", "--verify", name, succeeds_with=(0, 1, 128)) or None
