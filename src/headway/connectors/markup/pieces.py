"""Packing blocks into messages. Text is cut before it is escaped, so no cut can break markup open."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from headway.connectors.markup.blocks import Block, Fence, Row, Run

FENCE = "```"
UNSEEN = "\u200b"  # A zero-width space.


class Dialect(Protocol):
    quote: str
    names_languages: bool

    def run(self, run: Run) -> str: ...
    def code(self, text: str) -> str:
        """For inside a fence."""


def pack(blocks: list[Block], dialect: Dialect, limit: int) -> list[str]:
    pieces: list[list[str]] = [[]]
    used = 0
    for block in blocks:
        parts = _fences(block, dialect, limit) if isinstance(block, Fence) else _lines(block, dialect, limit)
        for part in parts:
            if used + size(part) > limit:
                pieces.append([])
                used = 0
            pieces[-1].append(part)
            used += size(part) + 1
    return [text for lines in pieces if (text := "\n".join(lines).strip("\n")).strip()]


def size(text: str) -> int:
    """In UTF-16 units, the largest of the ways that platforms count characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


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
        for part in _fitting(run.text, partial(_styled, dialect, run), limit - len(start)):
            if size(line + part) >= limit:
                yield line
                line = start
            # Backticks of neighbouring runs must not add up to a fence.
            line += UNSEEN * (line.endswith("`") and part.startswith("`")) + part
    yield line


def _styled(dialect: Dialect, run: Run, text: str) -> str:
    return dialect.run(run._replace(text=text))


def _fences(fence: Fence, dialect: Dialect, limit: int) -> Iterator[str]:
    opening = FENCE + fence.language * dialect.names_languages
    return _fitting(fence.text, lambda text: f"{opening}\n{dialect.code(text)}\n{FENCE}", limit)


def _fitting(text: str, render: Callable[[str], str], limit: int) -> Iterator[str]:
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
