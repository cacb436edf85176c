"""Which window Claude Code measures against, and where it will compact.

Its JSON names only the model's window. The one that it shows and compacts against can be smaller, and only
the status line's percentage gives that away. The compaction point it tells no plugin, so that is an estimate.
"""

import json
import os
from contextlib import suppress
from typing import Any

from headway.context.events import Limits
from headway.context.locating import claude_home
from headway.context.meter import KEPT_FOR_SUMMARY, PERCENT_OVERRIDE, Meter, lowered_point
from headway.context.usage import LARGE_WINDOW, STANDARD_WINDOW, ContextUsage, Level, read
from headway.memory import session_record
from headway.memory.session_record import SessionRecord

MODELS = "models.json"  # The window that each model was seen to have.
USUAL_PART_OF_LARGE = 400_000
KEPT_FOR_OUTPUT = 20_000
COMPACTED_ONLY_WHEN_FULL = ("claude-sonnet-4-5", "claude-haiku-4-5")
TELLING_PERCENT = 10  # Below this, a whole percentage says too little of the window.


def expected(record: SessionRecord | None, model: str, size: int | None) -> int | None:
    """What the status line learned for this model, or else what Claude Code usually does."""
    learned = record and record.window
    if learned and size in (None, learned["size"]):
        return int(learned["window"])
    if size and (pinned := _pinned_window()):
        return min(size, pinned)
    return USUAL_PART_OF_LARGE if size == LARGE_WINDOW and not model.endswith("[1m]") else size


def learn(
    record: SessionRecord, model: str, size: int | None, tokens: int, percent_used: int
) -> ContextUsage | None:
    """With the window that gives Claude Code's own percentage. If no known one does, it is assumed."""
    was_assumed = (record.window or {}).get("isAssumed")
    usual = expected(None if was_assumed else record, model, size)
    for window in (usual, _pinned_window(), size, USUAL_PART_OF_LARGE, STANDARD_WINDOW):
        if window and ContextUsage(tokens, window).percent_used == percent_used:
            learn_model(model if record.id else None, window)
            return ContextUsage(tokens, window, note(record, model, size, window, False))
    if percent_used < TELLING_PERCENT:
        return None
    window = max(round(tokens * 100 // percent_used, -3), tokens)
    return ContextUsage(tokens, window, note(record, model, size, window, True), window_assumed=True)


def note(
    record: SessionRecord, model: str, size: int | None, window: int, is_assumed: bool | None = None
) -> int | None:
    """Returns the compaction point, and keeps it for the shell, which lacks Claude Code's variables."""
    before = record.window or {}
    if is_assumed is None:
        is_assumed = before.get("window") == window and before.get("isAssumed", False)
    point = _compaction_point(model, window)
    record.window = {"size": size, "window": window, "isAssumed": is_assumed, "compactsAt": point}
    return point


def learn_model(model: str | None, window: int) -> None:
    """For transcripts, which do not record their window."""
    if model and "CLAUDE_CODE_AUTO_COMPACT_WINDOW" not in os.environ:  # That holds for one session only.
        with suppress(OSError):
            if (windows := session_record.read(_models())).get(model) != window:
                session_record.write(_models(), windows | {model: window})


def known(meter: Meter) -> int | None:
    """What was learned of this session, or else of its model."""
    window = expected(session_record.load(meter.session_id or ""), "", None)
    window = window or session_record.read(_models()).get(meter.model or "")
    return window if window and window >= (meter.tokens or 0) else None


def usage_of(record: SessionRecord, meter: Meter) -> ContextUsage | None:
    """Like `read`, with the compaction point that was noted for a plain session."""
    learned = record.window or {}
    if meter.limits or "compactsAt" not in learned or learned["window"] != meter.model_window:
        return read(meter)
    usage = read(meter._replace(limits=Limits(learned["window"], learned["compactsAt"])))
    return usage and usage._replace(window_assumed=learned["isAssumed"])


def distance(usage: ContextUsage) -> str | None:
    """In Claude Code's own words, and as it counts: in percent of the compaction point."""
    if not usage.compacts_at:
        return None
    return f"~{ContextUsage(usage.tokens, usage.compacts_at).percent_remaining}% until auto-compact"


def runs_low(usage: ContextUsage) -> bool:
    """A small window is compacted before its last 30% begin."""
    return usage.is_low or usage.has_reached(Level.WARNING.starts_at)


def _compaction_point(model: str, window: int) -> int | None:
    variables = (os.environ.get(name, "").lower() for name in ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"))
    if (
        any(each in ("1", "true", "yes", "on") for each in variables)
        or _setting("autoCompactEnabled") is False
    ):
        return None
    if (
        window == STANDARD_WINDOW
        and any(each in model for each in COMPACTED_ONLY_WHEN_FULL)
        and not _pinned_window()
    ):
        return None
    usable = window - min(_number("CLAUDE_CODE_MAX_OUTPUT_TOKENS") or KEPT_FOR_OUTPUT, KEPT_FOR_OUTPUT)
    point = lowered_point(usable - KEPT_FOR_SUMMARY, os.environ.get(PERCENT_OVERRIDE, ""))
    return point if point > 0 else None


def _pinned_window() -> int | None:
    chosen = _number("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or _setting("autoCompactWindow")
    return chosen if isinstance(chosen, int) else None


def _number(variable: str) -> int | None:
    return int(value) if (value := os.environ.get(variable, "")).isdecimal() else None


def _setting(name: str) -> Any:
    project = os.path.join(os.environ.get("CLAUDE_PROJECT_DIR", "."), ".claude")
    for path in (
        f"{project}/settings.local.json",
        f"{project}/settings.json",
        f"{claude_home()}/settings.json",
    ):
        with suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
            return json.load(file)[name]
    return None


def _models() -> str:
    return os.path.join(session_record.folder(), MODELS)
