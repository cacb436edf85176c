"""Styled text with no markup in it. Nothing here is escaped, so it can be cut anywhere."""

from typing import NamedTuple


class Run(NamedTuple):
    text: str
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    link: str | None = None
    at: float | None = None  # A time. The text is for where the reader's zone is not known.
    user: str | None = None  # The id of a person to notify.


class Row(NamedTuple):
    """One line."""

    runs: tuple[Run, ...] = ()
    quoted: bool = False
    is_heading: bool = False


class Fence(NamedTuple):
    text: str
    language: str = ""
    # If it draws a table: the rows of cells, for a platform that has real tables. The header takes two lines.
    cells: tuple[tuple[tuple[Run, ...], ...], ...] = ()
    alignments: tuple[str, ...] = ()


Block = Row | Fence


def rows(runs: list[Run], quoted: bool = False) -> list[Row]:
    """Break at newlines, and join neighbours of one style, so that an escape sees all that it must."""
    lines: list[list[Run]] = [[]]
    for run in runs:
        for index, text in enumerate(run.text.split("\n")):
            if index:
                lines.append([])
            line = lines[-1]
            if line and line[-1][1:] == run[1:]:
                line[-1] = run._replace(text=line[-1].text + text)
            elif text:
                line.append(run._replace(text=text))
    return [Row(tuple(line), quoted) for line in lines]
