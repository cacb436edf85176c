"""Knowing a line of code again, without keeping it.

A fingerprint is a checksum and a length. It leaves out what formatters change: spacing, the kind of quotes,
parentheses, commas and semicolons. A statement that is wrapped over several lines also has the fingerprint
that it would have on one.
"""

from collections.abc import Iterable, Iterator
from zlib import crc32

FORMATTING = b" \t\r\f'\"`(),;\\"
OPENERS, CLOSERS = (b"(", b"[", b"{"), (b")", b"]", b"}")
GOES_ON = (b",", b"\\", b"=", b"+", b"&&", b"||", b"=>")  # At the end of a line.
CONTINUES = (b".", b"+", b"?", b":", b"&&", b"||")  # At its start.
MOST_WRAPPED_LINES = 24
TELLING_LENGTH = 12  # Shorter lines, such as `return nil`, are in everybody's code.

Line = tuple[int, ...]  # Its own fingerprint, then those of the wrapped statements that it is part of.


def of_lines(text: bytes) -> list[Line]:
    """One for each line. That of a blank line, or of one with only formatting, begins with 0."""
    bare = text.translate(None, FORMATTING).split(b"\n")
    lines: list[Line] = [(_fingerprint(each),) for each in bare]
    for first, last in _wrapped(text):
        whole = _fingerprint(b"".join(bare[first : last + 1]))
        for index in range(first, last + 1):
            lines[index] += (whole,)
    return lines


def all_in(text: bytes) -> set[int]:
    """The same as in `of_lines`, for whoever need not know where each is."""
    bare = text.translate(None, FORMATTING).split(b"\n")
    wholes = (b"".join(bare[first : last + 1]) for first, last in _wrapped(text))
    return set(map(_fingerprint, {*bare, *wholes})) - {0}


def length_of(fingerprint: int) -> int:
    return fingerprint & 0xFF


def is_telling(fingerprint: int) -> bool:
    return length_of(fingerprint) >= TELLING_LENGTH


def as_text(lines: Iterable[Line]) -> str:
    return " ".join("/".join(f"{each:010x}" for each in line) for line in lines)


def from_text(text: str) -> list[Line]:
    return [tuple(int(each, 16) for each in line.split("/")) for line in text.split()]


def _fingerprint(bare: bytes) -> int:
    return crc32(bare) << 8 | (size if (size := len(bare)) < 0xFF else 0xFF)


def _wrapped(text: bytes) -> Iterator[tuple[int, int]]:
    """The first and the last line of each statement that a formatter may have wrapped."""
    opened: list[int] = []
    run, goes_on = 0, False
    for index, line in enumerate([*map(bytes.strip, text.split(b"\n")), b""]):
        if not (line and (goes_on or line.startswith(CONTINUES))):
            if 1 < index - run <= MOST_WRAPPED_LINES:
                yield run, index - 1
            run = index
        goes_on, first = line.endswith(GOES_ON), index
        if opened and line.startswith(CLOSERS):
            first = opened.pop()
            if index - first < MOST_WRAPPED_LINES:
                yield first, index
        if line.endswith(OPENERS):
            opened.append(first)
