"""Mending a transcript that has lost rows, as on a full disk.

Each row names its parent, and a resumed session follows that chain back from the end. So one missing row
would hide everything before it.
"""

import json
import os
import shutil
from collections.abc import Iterable

from headway.context import Row
from headway.context.transcript import rows


def new_parents(transcript: Iterable[Row], last_row: str | None) -> tuple[dict[str, str | None], bool]:
    """For each row whose parent is missing, the row before it. And whether anything is missing at all."""
    links = [
        (row["uuid"], row["parentUuid"])
        for row in transcript
        if isinstance(row.get("uuid"), str) and "parentUuid" in row and not row.get("isSidechain")
    ]
    known = {None, *(key for key, _ in links)}
    earlier = [None, *(key for key, _ in links)]
    parents = {
        key: before for (key, parent), before in zip(links, earlier, strict=False) if parent not in known
    }
    return parents, bool(parents) or last_row not in known


def mend_file(path: str, last_row: str | None) -> bool:
    """Returns whether rows were missing. Claude Code must not be running on it."""
    with open(path, "rb") as file:
        parents, has_gaps = new_parents(rows(file), last_row)
        file.seek(max(file.tell() - 1, 0))
        if not parents and file.read() in (b"", b"\n"):
            return has_gaps
        file.seek(0)
        with open(mended := f"{path}.mending", "w", encoding="ascii") as copy:
            shutil.copymode(path, mended)
            for row in rows(file):
                relinked = {"parentUuid": parents[row["uuid"]]} if row.get("uuid") in parents else {}
                copy.write(json.dumps(row | relinked, separators=(",", ":")) + "\n")
    os.replace(mended, path)
    return has_gaps
