"""A plain session's brief, in a size that suits its window and the hooks that deliver it."""

import os
from contextlib import suppress

from headway.context.usage import STANDARD_WINDOW
from headway.memory import pins, plain_memory, session_record
from headway.memory.brief import (
    BUDGET_BYTES,
    DEFAULT_PERCENT,
    MAX_PERCENT,
    Brief,
    budget_of,
    build_brief,
    gather,
)
from headway.memory.session_record import SessionRecord
from headway.plugin import brief_parts, context_window
from headway.plugin.session import Session
from headway.project.checkpoints.saving import SETTINGS
from headway.project.folder import Folder
from headway.project.state import fields
from headway.project.state.state_file import warn_on_stderr

PERCENT_VARIABLE = "HEADWAY_BRIEF_MAX_PERCENT"


def own_brief(
    folder: Folder,
    record: SessionRecord,
    transcript: str | None = None,
    most_parts: int = brief_parts.MOST_PARTS,
) -> Brief:
    found = plain_memory.of_session(folder.root, record, transcript)
    pinned = pins.distinct([*pins.of_project(folder), *map(pins.Pin, found.pins)])
    material = gather(folder, found.entries, found.conversations, pinned)
    windows = (
        context_window.expected(session_record.load(key), "", None) for key in reversed(found.conversations)
    )
    budget = budget_of(next(filter(None, windows), STANDARD_WINDOW), _percent(folder))
    while (
        len((brief := build_brief(folder, material, budget)).in_parts()) > most_parts
        and budget > BUDGET_BYTES
    ):
        budget = max(budget * 4 // 5, BUDGET_BYTES)
    return brief


def expect(session: Session, root: str) -> None:
    """Its brief will be due in a session that starts under `root`. Until then, it may grow by a part."""
    parts = own_brief(session.folder, session.record, session.transcript).in_parts()
    brief_parts.expect(root, session.id, len(parts) + 1)


def _percent(folder: Folder) -> float:
    given = os.environ.get(PERCENT_VARIABLE) or fields.dig(
        folder.read_or_empty(SETTINGS), "brief", "max_percent"
    )
    with suppress(ValueError, TypeError):
        if 0 <= (percent := float(DEFAULT_PERCENT if given is None else given)) <= MAX_PERCENT:
            return percent
    warn_on_stderr(f"brief.max_percent must be a number from 0 to {MAX_PERCENT}. {DEFAULT_PERCENT} is used.")
    return DEFAULT_PERCENT
