"""Telling a clone or a fork of this repository from an unrelated one that uses the same remote."""

import os

from headway.memory.local.identity import Repository
from headway.project.git.origin import Origin
from headway.project.git.process import Git, git_text
from headway.sync.format import Identity

LATEST_COMMITS = 20


def identity_of(repository: Repository) -> Identity:
    """The origin is looked up afresh, since a shallow clone may have been deepened."""
    assert repository.git
    origin, options = Origin.of(repository.git), ["--first-parent", f"-{LATEST_COMMITS}", "--ignore-missing"]
    latest = git_text(repository.git.top, "rev-list", *options, "HEAD", "--")
    return Identity(_name_in(origin), origin.first_commit, latest.split())


def is_related(repository: Repository, other: Identity) -> bool:
    """Projects from one template have the same first commit, and cannot be told from forks."""
    assert repository.git
    own = repository.origin
    if own.first_commit and other.first_commit:
        is_alike = own.first_commit == other.first_commit
    else:
        is_alike = other.name is not None and other.name == _name_in(own)
    return is_alike or _has_any(repository.git.top, [*filter(None, [other.first_commit]), *other.commits])


def _name_in(origin: Origin) -> str | None:
    return os.path.basename(origin.remote or "").removesuffix(".git").lower() or None


def _has_any(checkout: str, commits: list[str]) -> bool:
    """`--missing` keeps a partial clone from asking its own remote for them."""
    asking = Git(checkout, "rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
    return bool(asking.output("".join(f"{each}\n" for each in commits).encode(), succeeds_with=(0, 128, 129)))
