"""The brief: what an agent must still know after its context is gone. No model writes it.

It says nothing of how full the context is. Agents that are told give up early.
"""

import os
from contextlib import suppress
from zlib import crc32

from headway.project import git_status
from headway.project.folder import LOCAL, OWN_FOLDERS, Folder, ProjectError
from headway.project.pins import bullets, size
from headway.project.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise

BUDGET_BYTES = 8000  # About 2,000 tokens.
LIST_BYTES = 800
LINE_BYTES = 160
OPENING = "<headway-brief>\nThese facts were kept from the work so far. Where a summary differs, they hold."
CLOSING = "</headway-brief>"
SEPARATOR = "\n\n"


def build_brief(
    folder: Folder, pins: list[str], request: str | None, tasks: list[str], files: list[str]
) -> str:
    """Pins are whole. Each list takes a bounded share of what they leave, and the request takes the rest."""
    head = [OPENING, *([f"## Pinned rules\n{bullets(pins)}"] if pins else [])]
    share = min(LIST_BYTES, _room([*head, CLOSING]) // 5)
    summary = summarise(folder, warn_on_stderr) or Summary()
    lists = {
        "Project": _project_lines(summary),
        "Open tasks": tasks,
        "Files changed": _changed_files(folder, files),
        "Last checkpoint": [str(summary.last_checkpoint)] if summary.last_checkpoint else [],
    }
    tail = [_list(title, lines, share) for title, lines in lists.items() if lines]
    if request:
        head.append(_request(folder, request, _room([*head, *tail, CLOSING])))
    return SEPARATOR.join([*head, *tail, CLOSING])


def _room(parts: list[str]) -> int:
    return BUDGET_BYTES - size(SEPARATOR.join([*parts, ""]))


def _project_lines(summary: Summary) -> list[str]:
    facts = {
        "Next step": summary.next_step,
        "Phase": summary.phase_title,
        "Chunk in progress": summary.chunk,
        "Chunks already done": summary.last_chunk
        and f"{summary.completed_chunks}, the last {summary.last_chunk}",
        "Errors": summary.error_count,
        "Name": summary.name,
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _changed_files(folder: Folder, edited: list[str]) -> list[str]:
    """The agent's latest edits first. Git adds what was changed through Bash."""
    paths = [path.removeprefix(folder.root + os.sep) for path in reversed(edited)]
    with suppress(ProjectError):
        if found := git_status.inspect(folder.root):
            prefix = git_status.prefix(folder.root)
            paths += [path.removeprefix(prefix) for path in found.changed if path.startswith(prefix)]
    return [path for path in dict.fromkeys(paths) if OWN_FOLDERS.isdisjoint(path.split("/"))]


def _list(title: str, lines: list[str], room: int) -> str:
    text = f"## {title}"
    for index, line in enumerate(lines):
        entry = "\n- " + (line if size(line) <= LINE_BYTES else _cut(line, LINE_BYTES) + "…")
        more = f"\n- and {len(lines) - index} more"
        if size(text + entry + more) > room:
            return text + more
        text += entry
    return text


def _request(folder: Folder, request: str, room: int) -> str:
    section = f"## Latest request\n{request}"
    if size(section) <= room:
        return section
    content = request.encode(errors="replace")
    name = f"{LOCAL}/requests/{crc32(content):08x}-{len(content)}.txt"
    try:
        folder.write_bytes(name, content)
        mark = f"\n[Cut here. The full text is in {folder.path(name)}]"
    except ProjectError:
        mark = "\n[Cut here. The full text could not be saved: ask for it.]"
    return _cut(section, room - size(mark)) + mark


def _cut(text: str, limit: int) -> str:
    return text.encode(errors="replace")[: max(limit, 0)].decode(errors="ignore")
