"""Keeping an agent's tools out of Headway's own files and other sessions' transcripts.

Claude Code asks before it reads outside the working directory. This covers the rest: closed folders inside
it, such as `.git/headway`, and agents whose `allowed_tools` lift that question. Claude Code's own deny rules
are not enough, because a glob or a recursive search passes them, and they make `cd x && grep` need approval.

A command is judged by its words. A program that somebody approved can still read whatever its user can.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby, pairwise
from pathlib import Path

from headway.context import Row

PATH_KEYS = ("file_path", "notebook_path", "path")
FILE_COMMANDS = frozenset({"cp", "mv", "rm", "sed", "tee"})
OPERATORS = "();<>|&\n"
SEARCH = re.compile(r"\brg\b|grep\b.* (-\w*[rRd]|--(rec|dir|deref))")
# Claude Code's own `grep` and `rg` leave `.git` out, except in these forms.
SEARCH_INTO_GIT = re.compile(
    r"^(?!grep |rg |git )|^grep\b.* (-\w*[zZ]|--null)"
    r"|^rg\b.* (-\w*[u.]|--hidden|--unrestricted|(-\w*g|--i?glob)(?![ =]?(!|\S*\w\.\w+( |$)|\S*\*\.)))"
)
COMPARISON = re.compile(r"\bdiff\b.* (-\w*r|--rec|--no-index)")
PRINTS_PIPED_FILES = re.compile(r"\bxargs\b.* ([ef]?grep|rg|head|tail|cat)\b")
CLOSED = "{} holds Headway's own files or other sessions' transcripts, and is closed to agents."
SEARCHES = (
    "That could read {}, which is closed to agents. Name the folders to search, "
    "or use plain `grep -r` or `rg`, which leave `.git` out."
)


@dataclass(frozen=True)
class ClosedFolders:
    """Of the entries that hold a path, the innermost decides."""

    closed: tuple[Path, ...]
    opened: tuple[Path, ...]

    @classmethod
    def of(cls, closed: Iterable[Path], opened: Iterable[Path]) -> "ClosedFolders":
        return cls(tuple(each.resolve() for each in closed), tuple(each.resolve() for each in opened))

    def opening(self, *folders: Path) -> "ClosedFolders":
        return ClosedFolders(self.closed, (*self.opened, *(each.resolve() for each in folders)))

    def refusal(self, tool: str, given: Row, cwd: Path) -> str | None:
        """Why the call may not run, if so."""
        if tool in ("Bash", "Monitor"):
            return self._refuse_commands(list(_commands(str(given.get("command", "")))), cwd)
        named = [_resolved(cwd, given[key]) for key in PATH_KEYS if isinstance(given.get(key), str)]
        if found := self._holding(named):
            return CLOSED.format(found)
        found = self._under(named or [cwd], enters_git=False) if tool == "Grep" else None
        return SEARCHES.format(found) if found else None

    def _refuse_commands(self, commands: list[list[str]], cwd: Path) -> str | None:
        folders = [cwd]  # Any `cd` may have happened, or not.
        for words in commands:
            named = [_resolved(folder, word) for folder in folders for word in _possible_paths(words)]
            if found := self._holding(named):
                return CLOSED.format(found)
            if found := self._searched_by(words, folders, named):
                return SEARCHES.format(found)
            if {"cd", "pushd"} & set(words):
                folders = list(dict.fromkeys([*folders, *filter(os.path.isdir, named)]))
        return None

    def _searched_by(self, words: list[str], folders: list[Path], named: list[Path]) -> Path | None:
        line = " ".join(words)
        if PRINTS_PIPED_FILES.search(line):
            return self._under(folders, enters_git=True)
        if COMPARISON.search(line):
            return self._under(named, enters_git=True)
        if not SEARCH.search(line):
            return None
        # The first operand is the pattern, and a word after a flag may be that flag's value.
        operands = [word for before, word in pairwise(words[1:]) if before[:1] != "-" and word[:1] != "-"]
        has_root = any(os.path.exists(folders[-1] / each) for each in operands)
        return self._under(named if has_root else [*named, *folders], bool(SEARCH_INTO_GIT.search(line)))

    def _holding(self, patterns: Iterable[Path]) -> Path | None:
        for pattern in patterns:
            opened = max((len(each.parts) for each in self.opened if pattern.is_relative_to(each)), default=0)
            for each in self.closed:
                if opened < len(each.parts) <= len(pattern.parts) and _overlap(pattern, each):
                    return each
        return None

    def _under(self, roots: Iterable[Path], enters_git: bool) -> Path | None:
        for root in roots:
            for each in self.closed:
                way_down = each.parts[len(root.parts) :]
                if way_down and _overlap(root, each) and (enters_git or ".git" not in way_down):
                    return each
        return None


def could_change(files: Iterable[Path], tool: str, given: Row, cwd: Path) -> bool:
    """For what `acceptEdits` runs unasked. A copy or a move counts if it uses such a file's name anywhere."""
    files = list(files)
    if tool != "Bash":
        is_edit = tool.endswith(("Edit", "Write"))
        return is_edit and any(_resolved(cwd, str(given.get(key, ""))) in files for key in PATH_KEYS)
    names = {name.lower() for each in files for name in Path(os.path.relpath(each, cwd)).parts} - {".."}
    for words in _commands(str(given.get("command", ""))):
        outputs = [word for before, word in pairwise(words) if ">" in before]
        for word in words if FILE_COMMANDS.intersection(words) else outputs:
            if _resolved(cwd, word) in files or Path(word).name.lower() in names:
                return True
    return False


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:  # A lone quote, as in a comment or a here-document.
        words = re.findall(rf"[{OPERATORS}]|[^\s{OPERATORS}]+", re.sub(r"['\"\\]", "", script))
    for is_separator, group in groupby(words, lambda word: bool(word) and not word.strip("();|&\n")):
        if not is_separator:
            yield list(group)


def _possible_paths(words: list[str]) -> set[str]:
    """A path may also be joined to its flag, as in `--file=PATH` and `-fPATH`."""
    values = (re.sub(r"^(--[\w-]+=|-\w)", "", word) for word in words)
    return {each for each in (*words, *values) if each}


def _resolved(folder: Path, word: str) -> Path:
    path = os.path.expanduser(re.sub(r"^\$(HOME|\{HOME\})", "~", word.replace("\0", "")))
    return Path(os.path.realpath(folder / path))


def _overlap(pattern: Path, path: Path) -> bool:
    """Whether the shell could expand `pattern` to `path`, or to something above or inside it."""

    def matches(glob: str, name: str) -> bool:
        is_hidden = name.startswith(".") and not glob.startswith(".")
        return glob == name or (not is_hidden and fnmatchcase(name, re.sub(r"\[.*\]", "*", glob)))

    # Without regard to case, like the disks of most Macs.
    return all(map(matches, map(str.lower, pattern.parts), map(str.lower, path.parts)))
