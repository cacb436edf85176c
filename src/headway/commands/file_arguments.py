"""Reading the arguments of a command for files, which chat and the plugin get as one piece of text."""

import re
import shlex
from typing import NamedTuple

from headway.errors import HeadwayError

TURN_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d_-]+(\.json)?")
FIRST_OPTION = re.compile(r"(?:^|\s)(?=--(?:only|state|yes)\b)")
PLAIN_QUOTES = str.maketrans("“”", '""', "`")  # Chat programs curl quotes, and people copy code spans.


class Arguments(NamedTuple):
    name: str | None
    only: list[str]
    everything: bool = False
    state: bool = False
    yes: bool = False


def for_turn(text: str) -> Arguments:
    """`[TURN] [all] [[--only] PATH]…`, in any order. After `--only`, even `all` is a path."""
    name, only, flags = None, [], set()
    words = iter(_words(text))
    for word in words:
        if word == "--only":
            only.append(_path(next(words, "")))
        elif word.lower() in ("all", "--all", "--state", "--yes"):
            flags.add(word.lower().lstrip("-"))
        elif TURN_NAME.fullmatch(word):
            name = word
        else:
            only.append(_path(word.removeprefix("--only=")))
    return Arguments(name, only, "all" in flags, "state" in flags, "yes" in flags)


def for_checkpoint(text: str) -> Arguments:
    """`NAME [--state] [--only PATH]…`. A label may hold spaces and quotes, so only an option ends it."""
    name, *options = FIRST_OPTION.split(text, maxsplit=1)
    return for_turn("".join(options))._replace(name=name.strip("` ") or None)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text.translate(PLAIN_QUOTES))
    except ValueError as error:
        raise HeadwayError(f"{error}. Put a name with a space or a quote in double quotes.") from error


def _path(word: str) -> str:
    if not word:
        raise HeadwayError("--only needs a path after it.")
    return word
