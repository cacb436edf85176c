"""Reading the patches that git prints."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

# Whatever the user has configured, a patch then has this one form.
PLAIN = (
    "-U0",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-prefix",
    "--no-relative",
    "--submodule=short",
)
LARGEST_FILE = 1 << 20  # Git takes a larger one for binary, and prints none of its lines.
SETTINGS = {
    "core.bigFileThreshold": str(LARGEST_FILE),
    "core.quotePath": "false",
    "diff.interHunkContext": "0",
    "log.showSignature": "false",
    "log.showRoot": "true",
}
FILE = re.compile(rb"^diff --(?:git|cc) ", re.MULTILINE)
NAME = re.compile(rb"^(?:\+\+\+|---) (?!/dev/null$)(.*?)\t?$", re.MULTILINE)
HUNK = re.compile(rb"^@@.*\n", re.MULTILINE)


class Hunk(NamedTuple):
    removed: bytes
    added: bytes


def files_in(patch: bytes) -> Iterator[tuple[str, list[Hunk]]]:
    """Of a merge, only the lines that differ from each of its parents."""
    for section in FILE.split(patch)[1:]:
        header, *hunks = HUNK.split(section)
        if hunks and (names := NAME.findall(header)):
            columns = section.index(b" ", len(header)) - len(header) - 1
            yield _unquoted(names[-1]), [_hunk(each, columns) for each in hunks]


def _hunk(text: bytes, columns: int) -> Hunk:
    lines = text.split(b"\n")
    signs = (b"-" * columns, b"+" * columns)
    return Hunk(
        *(b"".join([each[columns:] + b"\n" for each in lines if each.startswith(sign)]) for sign in signs)
    )


def _unquoted(name: bytes) -> str:
    return os.fsdecode(codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name)
