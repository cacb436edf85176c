"""Measuring a plain session's context for a hook, and keeping the project's session files current."""

import os

from headway.context.meter import Meter
from headway.context.transcript import measure_tail, rows
from headway.context.usage import ContextUsage
from headway.plugin import context_window
from headway.plugin.session import Session
from headway.project.checkpoints import triggers
from headway.project.folder import Folder
from headway.project.state import fields
from headway.project.state.fields import dig
from headway.project.state.recovery import estimate, record_session


def observe(session: Session, action: str | None) -> str | None:
    """Returns a warning, if the context has just become low."""
    folder, record, reading, notice = session.folder, session.record, _reading(session), None
    was_low, record.is_low = record.is_low, bool(reading and context_window.runs_low(reading))
    if reading and record.is_low and not was_low:
        record_session(folder, session.id, reading)
        record.save()  # Tools run in parallel, and so do their hooks.
        session.checkpoint(triggers.LOW_CONTEXT)
        notice = _notice(folder, reading)
    is_active = session.given["hook_event_name"] != "SessionEnd"
    record_session(folder, session.id, reading, action=action, active=is_active)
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


def _reading(session: Session) -> ContextUsage | None:
    if not os.path.isfile(transcript := session.transcript):
        return None
    size = dig(session.given, "context_window", "context_window_size")
    record, model = session.record, str(session.given.get("model"))
    window = context_window.expected(record, model, size)
    meter = measure_tail(transcript, Meter(model_window=window))
    if size and window:  # Only some events carry it.
        context_window.note(record, meter.model or model, size, window)
    if reading := context_window.usage_of(record, meter):
        return reading
    with open(transcript, "rb") as file:
        return estimate(sum(len(str(dig(row, "message", "content") or "")) for row in rows(file)))
