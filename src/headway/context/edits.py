"""What a tool call did to a file, as fingerprints of the lines that it added and removed."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

from headway.context import fingerprints
from headway.context.activity import EDITING_TOOLS
from headway.context.fingerprints import Line
from headway.redaction import HIDDEN

HERE_DOCUMENT = re.compile(r"(?<!<)<<-? *\\?['\"]?([\w.-]+)['\"]?")
WRITES_TO = re.compile(
    r"""(?:(?<![\d&>])>>?|\btee(?: -a)?) *(?:"([^"$]+)"|'([^']+)'|([\w./@+-]+)(?![\w$]))"""
)
COPIES_ITS_INPUT = re.compile(r"\b(?:cat|tee)\b")
CHANGES_FOLDER = re.compile(r"""(?:^|[;&(] *)cd +["']?([\w./ -]+?)["']? *(?:&&|;|$)""")
LONGEST_JOINED = 120  # No formatter joins lines into one that is longer.
MOST_LINES = 20_000
# As text, a fingerprint has this many digits, and the last two are its length.
DIGITS, TELLING = 10, f"{fingerprints.TELLING_LENGTH:02x}"


class Change(NamedTuple):
    """A stretch of a file, before and after."""

    path: str
    old: str
    new: str


class Edit(NamedTuple):
    path: str  # In the history it is from the repository's top, or absolute for a file outside.
    added: list[Line]
    removed: list[Line]

    @classmethod
    def of(cls, change: Change, hide: Callable[[str], str]) -> "Edit":
        """A line that only moved or was reformatted counts as neither."""
        old, new = (_lines(text, hide) for text in (change.old, change.new))
        return cls(" ".join(change.path.splitlines()), _not_in(old, new), _not_in(new, old))

    def to_text(self) -> str:
        return "\n".join([self.path, fingerprints.as_text(self.added), fingerprints.as_text(self.removed)])


def edits_in(text: str) -> list[Edit]:
    """An EDIT entry has three lines for each file that its call changed. An erased one has none."""
    lines = text.split("\n")
    return [
        Edit(path, fingerprints.from_text(added), fingerprints.from_text(removed))
        for path, added, removed in zip(lines[::3], lines[1::3], lines[2::3], strict=False)
    ]


def paths_in(text: str) -> list[str]:
    return text.split("\n")[:-2:3]


def left_by(texts: Iterable[str], most: int) -> dict[str, list[Line]]:
    """For each file, the telling lines that these edits added and did not remove again. Of many, a sample."""
    written: dict[tuple[str, str], str] = {}
    for text in texts:
        lines = text.split("\n")
        for path, added, removed in zip(lines[::3], lines[1::3], lines[2::3], strict=False):
            for each in removed.split():
                written.pop((each[:DIGITS], path), None)
            written |= {
                (each[:DIGITS], path): each for each in added.split() if each[DIGITS - 2 : DIGITS] >= TELLING
            }
    found: dict[str, list[Line]] = {}
    for key in nsmallest(most, written):  # By checksum, which is as good as by chance.
        found.setdefault(key[1], []).extend(fingerprints.from_text(written[key]))
    return found


def changes_in(tool: str, given: object, folder: str) -> list[Change]:
    """What a call means to change, if it names the files. `folder` is where it runs."""
    if not isinstance(given, dict):
        return []
    if tool == "Bash" and isinstance(command := given.get("command"), str) and "<<" in command:
        return list(_here_documents(command, folder))
    if not isinstance(path := given.get(EDITING_TOOLS.get(tool, "")), str):
        return []
    parts = given["edits"] if isinstance(given.get("edits"), list) else [given]
    old, new = (
        "\n".join(str(each.get(key, "")) for each in parts if isinstance(each, dict) for key in keys)
        for keys in (["old_string"], ["new_string", "content", "new_source"])
    )
    return [Change(os.path.join(folder, path), old, new)]


def as_it_happened(change: Change, result: object) -> Change:
    """A result's patch has whole lines, and tells which of a rewritten file's lines are new."""
    match result:
        case {"structuredPatch": [_, *_] as hunks}:
            lines = [
                line
                for hunk in hunks
                for line in (*(hunk.get("lines", ()) if isinstance(hunk, dict) else ()), " ")
                if isinstance(line, str)
            ]
            old, new = ("\n".join(each[1:] for each in lines if each[:1] in signs) for signs in (" -", " +"))
            return Change(change.path, old, new)
        case {"type": "update", "originalFile": str(original)}:
            return change._replace(old=original)
    return change


def _lines(text: str, hide: Callable[[str], str]) -> list[Line]:
    """A checksum would give a short secret away. Statements are hashed with the mark in its place."""
    content = hide(text).encode(errors="replace")
    return [
        (own, *(each for each in dict.fromkeys(wholes) if fingerprints.length_of(each) <= LONGEST_JOINED))
        for line, (own, *wholes) in zip(content.split(b"\n"), fingerprints.of_lines(content), strict=True)
        if own and HIDDEN.encode() not in line
    ]


def _not_in(others: list[Line], lines: list[Line]) -> list[Line]:
    more = Counter(line[0] for line in lines) - Counter(line[0] for line in others)
    as_one_line, as_wrapped = {each[0] for each in others}, {whole for each in others for whole in each[1:]}
    new = {
        line[0]: line
        for line in lines
        if line[0] in more and line[0] not in as_wrapped and as_one_line.isdisjoint(line[1:])
    }
    return list(new.values())[:MOST_LINES]


def _here_documents(command: str, folder: str) -> Iterator[Change]:
    for line in (remaining := iter(command.split("\n"))):
        for moved in CHANGES_FOLDER.finditer(line):
            folder = os.path.join(folder, moved[1])
        if opening := HERE_DOCUMENT.search(line):
            body = []
            for each in remaining:
                if each.strip() == opening[1]:
                    break
                body.append(each)
            targets = ("".join(found.groups("")) for found in WRITES_TO.finditer(line))
            path = next((each for each in targets if not each.startswith("/dev/")), None)
            if path and COPIES_ITS_INPUT.search(line):
                yield Change(os.path.normpath(os.path.join(folder, path)), "", "\n".join(body))
