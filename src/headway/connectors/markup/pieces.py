"""Packing blocks into messages. Text is cut before it is escaped, so no cut can break markup open."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

from headway.connectors.markup.blocks import Block, Fence, Row, Run
from headway.connectors.markup.literals import ADDRESS, without_punctuation
from headway.replies import words

FENCE = "```"
UNSEEN = "\u200b"  # A zero-width space.


class Part(NamedTuple):
    text: str
    block: Block  # What it shows, in whole or in part.


class Dialect(Protocol):
    quote: str
    names_languages: bool

    def run(self, run: Run) -> str: ...
    def code(self, text: str) -> str:
        """For inside a fence."""

    def size(self, text: str) -> int:
        """In the unit of the platform's limit."""


def pack(blocks: list[Block], dialect: Dialect, limit: int) -> list[str]:
    return list(map(joined, group(blocks, dialect, limit)))


def group(
    blocks: list[Block], dialect: Dialect, limit: int, is_exclusive: Callable[[Block], bool] = lambda _: False
) -> list[list[Part]]:
    """The parts of each message. No two blocks that are exclusive share one."""
    groups: list[list[Part]] = [[]]
    used = 0
    for block in blocks:
        texts = _fences(block, dialect, limit) if isinstance(block, Fence) else _lines(block, dialect, limit)
        for text in texts:
            clashes = is_exclusive(block) and any(is_exclusive(each.block) for each in groups[-1])
            if clashes or used + dialect.size(text) > limit:
                groups.append([])
                used = 0
            groups[-1].append(Part(text, block))
            used += dialect.size(text) + 1
    return [parts for parts in groups if joined(parts).strip()]


def joined(parts: Iterable[Part]) -> str:
    return "\n".join(each.text for each in parts).strip("\n")


def size(text: str) -> int:
    """In UTF-16 units, the largest of the ways that platforms count characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def label(text: str, limit: int) -> str:
    """One line that is never empty, of at most `limit` UTF-16 units."""
    lines = (words.one_line(text, length) for length in range(limit, 0, -1))
    return next(line for line in lines if size(line) <= limit) or "…"


def escape_around_addresses(text: str, escape: Callable[[str], str], address: Callable[[str], str]) -> str:
    """A platform finds the addresses in plain text by itself, so an escape inside one would change it."""
    parts = ADDRESS.split(text)
    for index in range(1, len(parts), 2):
        found = without_punctuation(parts[index])
        parts[index : index + 2] = found, parts[index][len(found) :] + parts[index + 1]
    return "".join(address(part) if index % 2 else escape(part) for index, part in enumerate(parts))


def without_fences(text: str) -> str:
    return re.sub("`(?=`)", f"`{UNSEEN}", text) if FENCE in text else text


def wrap(text: str, run: Run, bold: str, italic: str, strike: str) -> str:
    """Markers work only where they touch the text, so spaces stay outside."""
    core = marked = text.strip()
    for marker, is_on in ((strike, run.strike), (italic, run.italic), (bold, run.bold)):
        marked = f"{marker}{marked}{marker}" if is_on else marked
    return text.replace(core, marked, 1) if core else text


def _lines(row: Row, dialect: Dialect, limit: int) -> Iterator[str]:
    start = dialect.quote if row.quoted else ""
    line = start
    for run in row.runs:
        run = _unlinked(run) if run.link and dialect.size(dialect.run(run)) >= limit - len(start) else run
        for part in _fitting(run.text, partial(_styled, dialect, run), dialect.size, limit - len(start)):
            if dialect.size(line + part) >= limit:
                yield line
                line = start
            # Backticks of neighbouring runs must not add up to a fence.
            line += (UNSEEN if line.endswith("`") and part.startswith("`") else "") + part
    yield line


def _unlinked(run: Run) -> Run:
    """For a link that is too long for one message."""
    return run._replace(text=run.text + (f" ({run.link})" if run.link != run.text else ""), link=None)


def _styled(dialect: Dialect, run: Run, text: str) -> str:
    return dialect.run(run._replace(text=text))


def _fences(fence: Fence, dialect: Dialect, limit: int) -> Iterator[str]:
    opening = FENCE + fence.language * dialect.names_languages
    return _fitting(fence.text, lambda text: f"{opening}\n{dialect.code(text)}\n{FENCE}", dialect.size, limit)


def _fitting(
    text: str, render: Callable[[str], str], size: Callable[[str], int], limit: int
) -> Iterator[str]:
    """`text` in rendered parts under the limit, cut at a line's end or a space where there is one."""
    while True:
        length = min(len(text), limit)
        while (excess := size(rendered := render(text[:length])) - limit + 1) > 0 and length > 1:
            length = max(length - excess, length // 2)
        if length == len(text):
            yield rendered
            return
        if (newline := text.rfind("\n", length // 2, length)) > 0:
            head, text = text[:newline], text[newline + 1 :]
        else:
            cut = text.rfind(" ", length // 2, length) + 1 or length
            head, text = text[:cut], text[cut:]
        yield render(head)
