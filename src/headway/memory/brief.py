"""The brief: what an agent must still know after its context is gone. No model writes it.

It says nothing of how full the context is. Agents that are told give up early.
"""

import os
import textwrap
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from headway.context.edits import paths_in
from headway.context.entries import ERASED, HistoryEntry
from headway.context.meter import CHARACTERS_PER_TOKEN
from headway.memory.brief_words import SEPARATOR, fitted, said_in, shortened, total, where_to_read
from headway.memory.exchanges import (
    Exchange,
    Notes,
    chooses,
    exchanges,
    notes_of,
    only_assents,
    open_tasks_of,
)
from headway.memory.pins import Pin, bullets
from headway.project.checkpoints import undone_log
from headway.project.checkpoints.access import Access
from headway.project.folder import OWN_FOLDERS, Folder, ProjectError
from headway.project.git import git_status
from headway.project.state import error_files, fields
from headway.project.state.pin_file import size
from headway.project.state.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise
from headway.types import Json

DEFAULT_PERCENT, MAX_PERCENT = 5, 25
BUDGET_BYTES = 8000  # The least, whatever the window.
PART_BYTES = 9000  # Claude Code replaces a hook's text of over about 10,000 characters with a preview.
PART_MARKUP_BYTES = 60
LINE_BYTES = 1200
LEAST_ROOM = 1000  # Pins are never cut. Where they fill the budget, the brief exceeds it by this much.
OUTPUT_CHARACTERS = 800
ANSWER_BYTES = 6000
OPENING = (
    "<headway-brief>\nThese facts were kept from the work so far. Where a summary differs, they hold. "
    "For anything else that was said, run or printed in this conversation, use the tools `recall` and "
    "`recall_read`. Keep its goal, decisions and next step with the tool `note`."
)
CLOSING = "</headway-brief>"
OWN_WORDS = (
    "## What people said\nThis is history, oldest first, in their own words. What they decided still holds, "
    "unless they changed it later. Do not carry out again what is marked as answered."
)


class Material(NamedTuple):
    """What belongs to one conversation."""

    pins: Sequence[Pin] = ()
    exchanges: Sequence[Exchange] = ()  # The live ones.
    notes: Notes = Notes()
    last_answer: HistoryEntry | None = None  # None once later work has overtaken it.
    tasks: Sequence[str] = ()
    files: Sequence[str] = ()  # The latest last.
    undone: Sequence[str] = ()
    heading: str = OWN_WORDS
    owners: Collection[str] = ()  # Whose checkpoints it may name, beside the project's.


def gather(
    folder: Folder,
    entries: Sequence[HistoryEntry],
    owners: Collection[str],
    pins: Sequence[Pin] = (),
    since: float = 0,
) -> Material:
    """`owners` are the conversations, or the plain sessions, whose turns these entries come from."""
    from headway.project.checkpoints.turn_changes import paths_changed  # A new session has no time for it.

    undos = undone_log.undos_of(undone_log.read(folder), owners, since)
    live = [each for each in exchanges(entries, undos) if each.is_live]
    top = folder.repository.top if folder.repository else folder.root
    edited = [os.path.join(top, path) for each in live for edit in each.edits for path in paths_in(edit.text)]
    files, undone = paths_changed(folder, owners, edited, since)
    last = next((each for each in reversed(live) if each.has_begun or each.edits), None)
    answer = last.answer if last and last.is_answered else None
    return Material(pins, live, notes_of(live), answer, open_tasks_of(live), files, undone, owners=owners)


class Brief(NamedTuple):
    blocks: list[str]

    def __str__(self) -> str:
        return SEPARATOR.join([OPENING, *self.blocks, CLOSING])

    def in_parts(self) -> list[str]:
        """For hooks. Only a block that is too long for any part is divided."""
        parts: list[list[str]] = [[OPENING]]
        for piece in (piece for block in self.blocks for piece in _pieces(block)):
            if total([*parts[-1], piece, CLOSING]) > PART_BYTES:
                parts.append([f'<headway-brief part="{len(parts) + 1}">'])
            parts[-1].append(piece)
        return [SEPARATOR.join([*part, CLOSING]) for part in parts]


def budget_of(window: int, percent: float) -> int:
    return max(BUDGET_BYTES, int(window * percent / 100 * CHARACTERS_PER_TOKEN))


def most_parts(budget: int) -> int:
    """An upper bound on the number of parts: two adjacent parts always exceed one part's limit."""
    return 2 * budget // (PART_BYTES - 3 * PART_MARKUP_BYTES) + 2


def build_brief(folder: Folder, material: Material, budget: int = BUDGET_BYTES) -> Brief:
    """Pins are whole. People's words get at least half of what is left, and the sections share the rest."""
    pins = [f"## Pinned rules\n{bullets(material.pins)}"] if material.pins else []
    said = said_in(material.exchanges)
    heading = [material.heading] if said else []
    markup = PART_MARKUP_BYTES * most_parts(budget) if budget > PART_BYTES else 0
    room = max(budget - markup - total([OPENING, *pins, *heading, CLOSING]), LEAST_ROOM)
    lists = {title: lines for title, lines in _lists(folder, material).items() if lines}
    texts = _texts(material)
    needs = [*(total([text]) for text, _ in texts), *(total([_list(*each, room)]) for each in lists.items())]
    words = fitted(said, room) if said else []
    for_words = min(total(words), room // 2)
    shares = _fair_shares(needs, room - for_words)
    sections = [_text(*each, share) for each, share in zip(texts, shares, strict=False)]
    sections += [_list(*each, share) for each, share in zip(lists.items(), shares[len(texts) :], strict=True)]
    left = room - total(sections := list(filter(None, sections)))
    words = words if total(words) <= left else fitted(said, left)
    return Brief([*pins, *sections, *heading, *words])


def _agreed_to(live: Sequence[Exchange]) -> HistoryEntry | None:
    """The agent's proposal, while it works on a request that only said yes to it, or chose from it."""
    match live:
        case [*_, before, latest] if latest.request and latest.has_begun and not latest.is_answered:
            text = latest.request.text
            return before.answer if only_assents(text) or chooses(text) else None
    return None


def _texts(material: Material) -> list[tuple[str, str]]:
    """Each with where to read the whole of it."""
    found = []
    if note := material.notes.handoff_note:
        found.append((f"## The latest handoff note\n{_quoted(note)}", "`recall` finds all of it."))
    answers = {
        "Your last answer": material.last_answer,  # People may be about to say "yes, do that".
        "What you wrote before the latest request, and may have carried out in part": _agreed_to(
            material.exchanges
        ),
    }
    for title, answer in answers.items():
        if answer and answer.text != ERASED:
            text = shortened(answer.text, ANSWER_BYTES, where := where_to_read(answer))
            found.append((f"## {title}\n{_quoted(text)}", where))
    return found


def _quoted(text: str) -> str:
    """Its own headings would else read as the brief's."""
    return textwrap.indent(text, "> ")


def _text(text: str, where: str, room: int) -> str:
    text = shortened(text, room - len(SEPARATOR), where)
    return text if total([text]) <= room else ""


def _lists(folder: Folder, material: Material) -> dict[str, list[str]]:
    access = Access(may_see=lambda owner, _: owner in material.owners)
    summary, state = summarise(folder, warn_on_stderr, access) or Summary(), folder.read_or_empty(fields.FILE)
    notes, errors = material.notes, error_files.for_checkpoint(folder)
    return {
        "Your notes": _facts({"Goal": notes.goal, "Next step": notes.next_step}),
        "The decisions that you noted, newest first": list(reversed(notes.decisions)),
        "Your open tasks": list(material.tasks),
        "The project, which other conversations share": _project_lines(summary, state),
        "Active errors": [_error_line(name, error) for name, error in errors.items() if error],
        "Open checklist items": [item["text"] for item in fields.checklist(state) if not item.get("done")],
        "What people have undone, and you should not redo unasked": list(reversed(material.undone)),
        **_file_lists(folder, material.files),
    }


def uses_phases(summary: Summary, state: Json) -> bool:
    """Every state begins in the first phase, whether or not anybody means to go through them."""
    return (summary.phase or 0) > 1 or any(summary.scores.values()) or bool(fields.checklist(state))


def _project_lines(summary: Summary, state: Json) -> list[str]:
    file, last = fields.dig(state, "currentChunk", "file"), summary.last_checkpoint
    return _facts(
        {
            "Problem": summary.problem,
            "Next step": summary.next_step,
            "Phase": uses_phases(summary, state) and summary.phase_title,
            "Chunk in progress": summary.chunk and (f"{summary.chunk}, in {file}" if file else summary.chunk),
            "Chunks already done": summary.last_chunk
            and f"{summary.completed_chunks}, the last {summary.last_chunk}",
            "Errors": summary.error_count,
            "Last checkpoint": last
            and (f"{last.title()}, {last.time_in_utc}" if last.label else last.time_in_utc),
            "Name": summary.name,
        }
    )


def _error_line(name: str, error: Json) -> str:
    place = ":".join(str(error[key]) for key in ("file", "line") if error.get(key))
    output = str(error.get("output") or "").strip()[-OUTPUT_CHARACTERS:]
    blocking = " (blocking)" if error.get("blocking") else ""
    line = ", at ".join(
        filter(None, [f"{name.removesuffix('.json')}{blocking}: {error.get('message')}", place])
    )
    return f"{line}\nIts output ended:\n{output}" if output else line


def _file_lists(folder: Folder, changed: Sequence[str]) -> dict[str, list[str]]:
    """Other changes are counted and not named, because they may be another conversation's."""
    own = dict.fromkeys(path.removeprefix(folder.root + os.sep) for path in reversed(changed))
    others: set[str] = set()
    with suppress(ProjectError):
        if found := git_status.inspect(folder.root):
            prefix = git_status.prefix(folder.root)
            others = {path.removeprefix(prefix) for path in found.changed if path.startswith(prefix)}
    count = sum(map(_is_work, others - own.keys()))
    return {
        "Files that this conversation changed": list(filter(_is_work, own)),
        "Other uncommitted changes": [
            f"{count:,} in all. `git status` lists them. They may be somebody else's."
        ]
        if count
        else [],
    }


def _is_work(path: str) -> bool:
    return OWN_FOLDERS.isdisjoint(path.split("/"))


def _facts(facts: dict[str, object]) -> list[str]:
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _list(title: str, lines: list[str], room: int) -> str:
    """Empty if not even its title fits."""
    entries = [f"\n- {shortened(line, LINE_BYTES, 'It is too long.')}" for line in lines]
    if total([text := f"## {title}{''.join(entries)}"]) <= room:
        return text
    text = f"## {title}"
    for index, entry in enumerate(entries):
        if total([text + entry + (more := f"\n- and {len(lines) - index} more")]) > room:
            break
        text += entry
    return text + more if total([text + more]) <= room else ""


def _fair_shares(needs: list[int], room: int) -> list[int]:
    """What one does not need goes to the others."""
    shares = [0] * len(needs)
    for done, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], room // (len(needs) - done))
        room -= shares[index]
    return shares


def _pieces(block: str) -> list[str]:
    pieces, limit = [], PART_BYTES - 2 * PART_MARKUP_BYTES
    while size(block) > limit:
        start = block.encode(errors="replace")[:limit].decode(errors="ignore")
        cut = (
            max(start.rfind("\n", len(start) // 2), 0)
            or max(start.rfind(" ", len(start) // 2), 0)
            or len(start)
        )
        pieces.append(block[:cut])
        block = block[cut:]
    return [*pieces, block]
