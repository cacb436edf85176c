"""Which paths a command names, and which it may delete or overwrite. Nothing is run to find out.

This reads the shell's usual forms, and not variables or scripts. A path that it misses counts as unnamed,
so a default undo leaves that file alone.
"""

import os
import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from headway.redaction import hide
from headway.types import Json

HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n(.*?)(?:\n\s*\2(?=\n|$)|$)", re.DOTALL)
TOKEN = re.compile(
    r"""\#[^\n]*|(?P<redirect>(?:\d|&)?>[>|&]?|\d?<+&?)|(?P<end>[;&|()`\n])"""
    r"""|(?P<word>(?:[^\s;&|()<>`'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+)""",
    re.DOTALL,
)
QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)["]""", re.DOTALL)
FILE_NAME = re.compile(r"[\w@+./-]+")
BRACES = re.compile(r"(.*?)\{([^{}]*,[^{}]*)\}(.*)", re.DOTALL)
MOST_PATHS = 1000
LONGEST_PATH = 1000
LARGEST_APPENDED_TO = 1 << 20

# Words that come before the program's name.
PREFIXES = {
    *("sudo", "env", "time", "timeout", "nice", "nohup", "stdbuf", "command", "builtin", "exec", "noglob"),
    *("if", "then", "elif", "else", "do", "while", "until", "!", "{"),
}
# Their arguments are files that they read, or tasks such as the `test` of `npm test`.
NOT_WRITING = {
    *("cat", "ls", "head", "tail", "wc", "grep", "rg", "diff", "stat", "file", "tree", "du", "echo"),
    *("printf", "test", "[", "sed", "make", "just", "npm", "yarn", "pnpm", "git"),
}
CHECKERS = {"check", "lint", "vet", "clippy", "mypy", "pyright", "tsc", "eslint", "flake8", "pylint", "find"}
MAKE_A_CHECKER_WRITE = ("--fix", "--write", "--apply", "-delete", "-exec", "-ok")
TEST_RUNNERS = {"test", "pytest", "unittest", "tox", "jest", "vitest", "mocha", "rspec", "phpunit"}
GIT_WITH_PATHS = {"mv", "rm", "checkout", "restore", "clean"}
GIT_FOR_ALL_FILES = {"reset", "revert", "cherry-pick", "apply", "am"}


class Paths(NamedTuple):
    """All are absolute. See `ToolCall`."""

    targets: list[str]
    named: list[str]
    mentioned: list[str]


def paths_in(tool: str, given: Json, cwd: str) -> Paths:
    """For a tool that is not the shell, each of its arguments may be a path."""
    found = Paths([], [], [])
    if tool == "Bash" and isinstance(command := given.get("command"), str):
        _read_script(hidden := hide(command), cwd, found)
        if hidden != command:  # A mark can swallow a redirect, as in `echo PASSWORD=abc>.env`.
            _read_script(command, cwd, exact := Paths([], [], []))
            found.targets.extend(filter(os.path.lexists, exact.targets))
    else:
        texts = (hide(each) for each in given.values() if isinstance(each, str) and len(each) < LONGEST_PATH)
        found.named.extend(_absolute(cwd, each) for each in texts if each and "\n" not in each)
    usable = ([each for each in paths if len(each) < LONGEST_PATH and "\0" not in each] for paths in found)
    targets, named, mentioned = usable
    return Paths(targets, named[:MOST_PATHS], mentioned[:MOST_PATHS])


def _read_script(script: str, cwd: str, found: Paths) -> None:
    for document in HERE_DOCUMENT.finditer(script):
        found.mentioned.extend(_file_names(cwd, document[4]))
    words: list[str] = []
    outer: list[str] = []  # The folders to go back to at the end of each subshell.
    redirect = None
    for token in TOKEN.finditer(HERE_DOCUMENT.sub(r" \3", script).replace("\\\n", " ") + "\n"):
        if token["redirect"]:
            redirect = token["redirect"]
        elif token["word"] and redirect:
            path = _absolute(cwd, _unquoted(token["word"]))
            if redirect.endswith(">>"):
                _appends_to([path], found)
            elif redirect.endswith((">", ">|")) or (redirect == ">&" and token["word"] not in "12-"):
                found.targets.extend(map(os.path.realpath, _existing([path])))
            redirect = None
        elif token["word"]:
            words += _with_braces_expanded(token["word"])
        elif token["end"]:
            cwd, words, redirect = _read_command(words, cwd, found), [], None
            if token["end"] == "(":
                outer.append(cwd)
            elif token["end"] == ")" and outer:
                cwd = outer.pop()


def _read_command(words: list[str], cwd: str, found: Paths) -> str:
    """Returns the folder that the next command runs in."""
    # A prefix's own options, figures and signals go with it, and so do the command's variables.
    words = list(
        dropwhile(
            lambda word: word in PREFIXES or re.match(r"\w+=|-|[\d.]+[smhd]?$|[A-Z]{3,7}\d?$", word), words
        )
    )
    if not words:
        return cwd
    program, *arguments = map(_unquoted, words)
    program = os.path.basename(program)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = [each for each in arguments[:end] if each.startswith("-")]
    operands = [each for each in arguments[:end] if each and each not in options] + arguments[end + 1 :]
    if program in ("cd", "pushd"):
        return os.path.realpath(_absolute(cwd, operands[0] if operands else "~"))
    if program == "git" and (action := next(iter(operands), "")) in GIT_WITH_PATHS | GIT_FOR_ALL_FILES:
        program, operands = f"git {action}", operands[1:]
        operands = ["."] if action in GIT_FOR_ALL_FILES or (action == "clean" and not operands) else operands
    edits_in_place = program == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", each) for each in options)
    paths = [_absolute(cwd, each) for each in operands]
    if program == "tee" and "-a" in options:
        _appends_to(paths, found)
    elif edits_in_place or program in ("truncate", "shred", "tee"):
        found.targets.extend(map(os.path.realpath, _existing(paths)))
    elif program in ("rm", "unlink") or (program == "git clean" and "x" in "".join(options).lower()):
        found.targets.extend(_existing(paths))
    elif program in ("mv", "cp", "git mv"):
        found.targets.extend(_replaced_by_copying(program, arguments, paths, cwd))
    elif _only_reads(program, operands, options):
        return cwd
    found.named.extend(paths)
    found.mentioned.extend(_file_names(cwd, " ".join(arguments)))
    return cwd


def _only_reads(program: str, operands: list[str], options: list[str]) -> bool:
    """A runner such as `uv run` may stand before a test runner or a checker."""
    if program in ("mkdir", "touch") or any(each.startswith(MAKE_A_CHECKER_WRITE) for each in options):
        return program in NOT_WRITING
    return (
        program in NOT_WRITING
        or "--check" in options
        or bool({program, *operands} & (TEST_RUNNERS | CHECKERS))
    )


def _appends_to(paths: list[str], found: Paths) -> None:
    """Nothing is destroyed by that, so a file that is too large to save needs no approval."""
    found.named.extend(paths)
    small = (each for each in paths if os.path.isfile(each) and os.path.getsize(each) <= LARGEST_APPENDED_TO)
    found.targets.extend(map(os.path.realpath, small))


def _replaced_by_copying(program: str, arguments: list[str], paths: list[str], cwd: str) -> list[str]:
    """What `mv` or `cp` overwrites, and what `mv` takes away."""
    given = re.search(r"(?:^|\0)(?:-t\0|--target-directory[=\0])([^\0]+)", "\0".join(arguments))
    if not paths:
        return []
    written = _absolute(cwd, given[1]) if given else paths[-1]
    destination = list(_existing([written]))[-1]
    sources = list(_existing([each for each in paths if each != written]))
    copies = list(_existing([written]))
    # `cp -r a/. b` and `cp -T a b` write into b itself.
    merges = any(re.search(r"^-[a-zA-Z]*T|^--no-target|/\./?$", each) for each in arguments)
    if os.path.isdir(destination) and not merges:
        copies = [os.path.join(destination, os.path.basename(each)) for each in sources]
    return [*copies, *map(os.path.realpath, copies), *(sources if program != "cp" else [])]


def _existing(patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        yield pattern
        if re.search(r"[*?[]", pattern):
            from glob import glob  # Most commands have no use for it.

            yield from sorted(glob(pattern.replace("[^", "[!")))


def _absolute(cwd: str, word: str) -> str:
    """Links are followed, except for one at the end, which `rm` and `mv` act on itself."""
    path = os.path.join(cwd, os.path.expanduser(word.replace("\0", "")))
    if "/" not in word:
        return os.path.normpath(path)
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _file_names(cwd: str, text: str) -> list[str]:
    words = dict.fromkeys(each for each in FILE_NAME.findall(text) if "." in each.strip(".") or "/" in each)
    return [os.path.normpath(os.path.join(cwd, each)) for each in list(words)[:MOST_PATHS]]


def _unquoted(word: str) -> str:
    return QUOTED.sub(
        lambda found: found[1] or found[2] or re.sub(r'\\(["\\$`])', r"\1", found[3] or ""), word
    )


def _with_braces_expanded(word: str) -> list[str]:
    words, done = [word], list[str]()
    while words and len(words) + len(done) < MOST_PATHS:
        word = words.pop(0)
        if len(word) < LONGEST_PATH and word[:1] not in "'\"" and (found := BRACES.fullmatch(word)):
            words[:0] = [f"{found[1]}{each}{found[3]}" for each in found[2].split(",")]
        else:
            done.append(word)
    return done
