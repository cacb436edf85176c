"""Claude Code's status line. It runs after every message, so it starts no process and imports little."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from headway.context.events import input_sum
from headway.context.meter import Meter
from headway.context.transcript import measure_tail
from headway.context.usage import ContextUsage, read
from headway.memory import session_record
from headway.memory.session_record import SessionRecord
from headway.plugin import context_window
from headway.project.folder import Folder, ProjectError
from headway.project.git.head import branch_of
from headway.project.state import fields
from headway.project.state.fields import dig


def main() -> None:
    try:
        line = status_line(json.loads(sys.stdin.buffer.read()))
    except (ValueError, TypeError, OSError):
        line = "headway statusline reads Claude Code's JSON on standard input"
    sys.stdout.buffer.write("".join(filter(str.isprintable, line)).encode(errors="replace") + b"\n")


def status_line(given: Any) -> str:
    folder = dig(given, "workspace", "current_dir") or dig(given, "cwd") or "."
    context = _context(given, record := session_record.load(dig(given, "session_id") or ""))
    with suppress(OSError):
        record.save()
    return " · ".join(filter(None, [context, branch_of(folder), _chunk(folder)]))


def _context(given: Any, record: SessionRecord) -> str:
    model = dig(given, "model", "id") or ""
    size, used, left = (
        dig(given, "context_window", key)
        for key in ("context_window_size", "used_percentage", "remaining_percentage")
    )
    used = 100 - left if used is None and left is not None else used
    tokens = input_sum(dig(given, "context_window", "current_usage"))
    _notice_a_rewind(record, tokens, dig(given, "transcript_path"))
    if tokens and used is not None:
        used = min(100, int(used + 0.5))
        reading = context_window.learn(record, model, size, tokens, used)
        if reading and not reading.window_assumed:
            return _gauge(reading)
        return _gauge(ContextUsage(used, 100), f"{tokens:,}", reading)
    window = context_window.expected(record, model, size)
    reading = (
        ContextUsage(tokens, window)
        if tokens and window
        else _from_transcript(dig(given, "transcript_path"), window)
    )
    if reading and size and window:
        reading = reading._replace(compacts_at=context_window.note(record, model, size, window))
    return _gauge(reading) if reading else "context not measured yet"


def _notice_a_rewind(record: SessionRecord, tokens: int, transcript: object) -> None:
    """No hook hears of one. But the context shrinks, and a compaction would have cleared the size."""
    with suppress(OSError):
        if tokens < record.tokens:
            record.rewind = [tokens, os.path.getsize(str(transcript))]
    record.tokens = tokens


def _from_transcript(path: object, window: int | None) -> ContextUsage | None:
    is_there = isinstance(path, str) and os.path.isfile(path)
    return read(measure_tail(str(path), Meter(model_window=window))) if is_there else None


def _gauge(reading: ContextUsage, size: str | None = None, guess: ContextUsage | None = None) -> str:
    """Where the window is not known, `reading` is in percent, and the distance comes from a `guess`."""
    window = f"{reading.window:,}{' (assumed)' if reading.window_assumed else ''}"
    size = size or f"{'~' if reading.estimated else ''}{reading.tokens:,} / {window}"
    *others, least = filter(
        None, [f"{reading.percent_remaining}% remaining", context_window.distance(guess or reading)]
    )
    sign = "⚠ " if context_window.runs_low(guess or reading) else ""
    return " · ".join([f"{reading.gauge} {size} tokens", *others, f"{sign}{least}"])


def _chunk(start: str) -> str | None:
    try:
        return fields.current_chunk(Folder.find(start).read_or_empty(fields.FILE))
    except ProjectError:
        return None
