"""The names of conversations' branches. They reach the model in every call, and a push publishes them."""

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from headway.project import location
from headway.project.folder import explaining_failure, replace_file
from headway.project.git.process import git, git_text

PREFIX, FLAT_PREFIX = PREFIXES = ("headway/", "headway-")
NEUTRAL = "work"
NAME_CHARACTERS = 40
SECRET = r"(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|key|pin|credential|login)s?"
# Any of the words after one of these may be the secret.
BEFORE_SECRET = re.compile(
    r"\b(?:pass(?:word|wd|phrase|code)s?|pwd?|secrets?|tokens?|api[ _-]?keys?|credentials?|bearer)\b"
    rf"|(?<![a-z]){SECRET}(?=\W*[:=]|(?:\s+(?:for|of|to)(?:\s+\S+){{1,3}})?\s+(?:is|are|was)\b)"
    r"|\bcode(?=\W+(?:is\W+)?\d)",
    re.IGNORECASE,
)
AFTER_SECRET = re.compile(
    rf"\b(?:is|as|was)\s+(?:the|my|our|your|its|a)\s+(?:\S+\s+){{0,2}}{SECRET}\b", re.IGNORECASE
)
# A word in lower case, capitals or camel case, one such as SQLite or macOS, a short one with a version, or an
# issue's number.
PLAIN_WORD = re.compile(
    r"(?=.{1,18}$)(?:[A-Z]?[a-z]+(?:[A-Z][a-z]{2,})*|[A-Z]{1,8}s?|[A-Z]{2,5}[a-z]{2,}|[A-Za-z][a-z]+[A-Z]{2,4}|iOS)"
    r"|[A-Za-z]{1,5}\d{1,2}|\d{1,5}"
)
LONG_HEX = re.compile("[a-f]{8,}", re.IGNORECASE)


class Renamed(StrEnum):
    RENAMED = "renamed"
    PUSHED = "pushed"  # So it keeps its name, which is published.
    NOT_OURS = "named by somebody else"
    NOTHING_TO_RENAME = "nothing to rename"  # The name was neutral, or no branch has it.


class Renaming(NamedTuple):
    outcome: Renamed
    branch: str  # The name to use from now on.


def branch_name(text: str, conversation: str) -> str:
    """The tag keeps two conversations apart that begin with the same words, even in different clones."""
    words = "-".join(_harmless_words(text[:1000])).lower()
    if len(words) > NAME_CHARACTERS:
        words = words[: NAME_CHARACTERS + 1].rsplit("-", 1)[0][:NAME_CHARACTERS]
    return f"{PREFIX}{words or NEUTRAL}-{crc32(conversation.encode()):08x}"[:-3]


def is_ours(branch: str) -> bool:
    return branch.startswith(PREFIXES)


def free_name(checkout: Path, branch: str) -> str:
    """A branch named `headway`, here or on a remote, makes every `headway/…` impossible."""
    refs = git_text(
        checkout, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes/*/headway"
    ).split("\n")
    if branch.startswith(PREFIX) and any(
        re.fullmatch("refs/(heads|remotes/[^/]+)/headway", each) for each in refs
    ):
        branch = FLAT_PREFIX + branch.removeprefix(PREFIX)
    names = (f"{branch}-{number}" if number > 1 else branch for number in range(1, len(refs) + 2))
    return next(name for name in names if f"refs/heads/{name}" not in refs)


def rename_to_neutral(checkout: Path, branch: str, conversation: str) -> Renaming:
    """Give a conversation's branch a name that comes from its id alone, unless the branch is pushed."""
    neutral = branch_name("", conversation)
    if not is_ours(branch):
        return Renaming(Renamed.NOT_OURS, branch)
    if re.fullmatch(rf"{re.escape(neutral.removeprefix(PREFIX))}(-\d+)?", branch[len(PREFIX) :]):
        return Renaming(Renamed.NOTHING_TO_RENAME, branch)
    published = git(checkout, "for-each-ref", f"refs/remotes/*/{branch}")
    upstream = git_text(checkout, "config", f"branch.{branch}.merge", succeeds_with=(0, 1))
    if published or upstream == f"refs/heads/{branch}":
        return Renaming(Renamed.PUSHED, branch)
    name = free_name(checkout, neutral)
    if exists := git(checkout, "for-each-ref", f"refs/heads/{branch}"):
        git(checkout, "branch", "--move", branch, name)
    _rename_in_reflogs(checkout, branch, name)
    return Renaming(Renamed.RENAMED if exists else Renamed.NOTHING_TO_RENAME, name)


def _harmless_words(text: str) -> list[str]:
    """In doubt, a word is left out. One odd part drops all that is joined to it, as in `sk-ant-a1b2c3`."""
    end = before.end() if (before := BEFORE_SECRET.search(text)) else len(text)
    if (after := AFTER_SECRET.search(text)) and after.start() < end:
        return []
    words = []
    for token in text[:end].split():
        parts = re.findall(r"[^\W_]+", token)
        has_symbols = re.search(r"\w[^\w.,'’/-]+\w", token)
        if not has_symbols and len(parts) <= 4 and all(map(_is_plain, parts)):
            words += parts
    return words


def _is_plain(word: str) -> bool:
    is_accented = not word.isascii() and word.isalpha()
    return is_accented or bool(PLAIN_WORD.fullmatch(word) and not LONG_HEX.fullmatch(word))


def _rename_in_reflogs(checkout: Path, old: str, new: str) -> None:
    """Git notes the old name in them, at the rename and at every switch or merge."""
    repository = location.repository_of(str(checkout))
    assert repository
    common, before = Path(repository.common_dir), os.fsencode(old)
    for log in (*common.glob("logs/**/*"), *common.glob("worktrees/*/logs/HEAD")):
        with explaining_failure(str(log)):
            if log.is_file() and before in (entries := log.read_bytes()):
                replace_file(str(log), entries.replace(before, os.fsencode(new)), str(common))
