"""A patch, file by file."""

import codecs
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

HEADER = re.compile(r"^(?=diff --git )", re.MULTILINE)
NEW_NAME = re.compile(r"^(?:rename|copy) to (.*)", re.MULTILINE)
STATE = "the project state"  # In place of a path.
NOT_SHOWN = "Git ignores this file, so its text is not shown.\n"


class FilePatch(NamedTuple):
    path: str
    text: str
    added: int  # Lines.
    removed: int

    @classmethod
    def of(cls, path: str, text: str) -> "FilePatch":
        hunks = text.partition("\n@@")[2]
        return cls(path, text, hunks.count("\n+"), hunks.count("\n-"))

    def cut(self, characters: int) -> str:
        """Whole lines where it can, and then a line that says how many are missing."""
        if len(self.text) <= characters:
            return self.text
        start = self.text[: self.text.rfind("\n", 0, characters) + 1]
        missing = self.text.count("\n", len(start))
        return f"{start}… and {missing:,} more line{'' if missing == 1 else 's'} of {self.path}\n"


def split(patch: bytes, hidden: Collection[str] = ()) -> list[FilePatch]:
    """Git's output. The `hidden` files keep only their first line."""
    files: dict[str, FilePatch] = {}
    for text in HEADER.split(patch.decode(errors="replace"))[1:]:
        found = FilePatch.of(path := _path_in(text), text)
        if path in hidden:
            found = found._replace(text=f"{text.partition(chr(10))[0]}\n{NOT_SHOWN}")
        elif first := files.get(path):  # A file that became a link, or the reverse, has two parts.
            found = FilePatch(
                path, first.text + text, first.added + found.added, first.removed + found.removed
            )
        files[path] = found
    return list(files.values())


def joined(patches: Iterable[FilePatch]) -> str:
    return "".join(each.text for each in patches)


def within(patches: list[FilePatch], characters: int) -> list[str]:
    """Each file's text. If they do not all fit, the longest are cut, so that none crowds another out."""
    share = characters
    for index, size in enumerate(sorted(len(each.text) for each in patches)):
        if size > (share := characters // (len(patches) - index)):
            break
        characters -= size
    return [each.cut(share) for each in patches]


def _path_in(text: str) -> str:
    head = text.partition("\n@@")[0]
    if renamed := NEW_NAME.search(head):
        return _unquoted(renamed[1])
    names = head.partition("\n")[0].removeprefix("diff --git ")
    return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")  # The two halves are the same name.


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C does."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
