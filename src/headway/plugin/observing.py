"""Measuring a plain session's context for a hook, and keeping the project's session files current."""

import os
from collections.abc import Callable

from headway.context.meter import Meter
from headway.context.transcript import measure_tail, rows
from headway.context.usage import ContextUsage
from headway.memory import session_files
from headway.plugin import context_window
from headway.project.checkpoints import triggers
from headway.project.folder import Folder
from headway.project.state import fields
from headway.project.state.fields import dig
from headway.project.state.recovery import estimate, record_session
from headway.types import Json


def observe(folder: Folder, given: Json, action: str | None, checkpoint: Callable[[str], None]) -> str | None:
    """`given` is the hook's input. Returns a warning, if the context has just become low."""
    session, reading, notice = given["session_id"], _reading(given), None
    if not (reading and context_window.runs_low(reading)):
        session_files.save(session, "low", None)
    elif not session_files.load(session, "low"):
        record_session(folder, session, reading)
        session_files.save(session, "low", True)
        checkpoint(triggers.LOW_CONTEXT)
        notice = _notice(folder, reading)
    record_session(folder, session, reading, action=action, active=given["hook_event_name"] != "SessionEnd")
    return notice


def _notice(folder: Folder, reading: ContextUsage) -> str:
    left = ", ".join(
        filter(
            None, [f"{reading.percent_remaining}% of the context remains", context_window.distance(reading)]
        )
    )
    chunk = fields.current_chunk(folder.read_or_empty(fields.FILE))
    advice = f" Finish the current chunk, {chunk}, before you begin another." if chunk else ""
    return f"Headway: {left}. A checkpoint is saved.{advice}"


def _reading(given: Json) -> ContextUsage | None:
    if not os.path.isfile(transcript := given.get("transcript_path") or ""):
        return None
    size = dig(given, "context_window", "context_window_size")
    session, model = given["session_id"], str(given.get("model"))
    window = context_window.expected(session, model, size)
    meter = measure_tail(transcript, Meter(model_window=window))
    if size and window:  # Only some events carry it.
        context_window.note(session, meter.model or model, size, window)
    if reading := context_window.usage_of(session, meter):
        return reading
    with open(transcript, "rb") as file:
        return estimate(sum(len(str(dig(row, "message", "content") or "")) for row in rows(file)))
