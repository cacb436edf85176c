"""What the meter needs to know, decoded from Claude Code's rows.

A transcript row and a stream-json frame differ only in the spelling of a few keys, so one decoder
reads both. The types are named tuples because dataclasses would double the status line's import time.
"""

from datetime import datetime
from typing import Any, NamedTuple

from headway.context import Row

NUMBER = (int, float)
INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# Claude Code writes these as user rows, but no person asked them.
OF_A_COMMAND = ("informational", "local_command")  # All that a command with no model turn may leave.
# The rows that name a session, each with the key of the name. The last is the most trusted.
TITLE_ROWS = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
NOT_PROMPT_FLAGS = ("isMeta", "isSynthetic", "isReplay")
NOT_PROMPT_OPENINGS = (
    "<command-",
    "<local-command-",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification",
    "[Request interrupted",
)


class Began(NamedTuple):
    """The init message, which opens every turn of a stream."""

    session_id: str
    model: str


class Identified(NamedTuple):
    """A transcript's note of the model. Unlike a call's, it keeps the `[1m]`."""

    model: str


class Prompted(NamedTuple):
    at: float | None
    text: str = ""


class Called(NamedTuple):
    """A main-thread model call. It is seen when it starts, and again with each block of its message."""

    message_id: str
    tokens: int
    model: str | None = None
    session_id: str | None = None
    at: float | None = None
    has_message: bool = True
    is_closing: bool = False  # From `message_delta`, which may give all of the usage or only some.


class Compacted(NamedTuple):
    trigger: str | None
    recorded_tokens: int | None
    kept_tokens: int | None  # Leaves out the system prompt and the tools.
    at: float | None = None


class Summarised(NamedTuple):
    characters: int


class Spend(NamedTuple):
    cost: float = 0.0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Billed(NamedTuple):
    """A turn's result. Recent versions report the turn's own spend, older ones only a running total."""

    running_total: Spend
    this_turn: Spend | None
    windows: dict[str, int]


class Limits(NamedTuple):
    """What Claude Code says it measures against."""

    window: int
    compacts_at: int | None
    overhead: int | None = None  # System prompt, tools and memory: what no compaction removes.


Event = Began | Identified | Prompted | Called | Compacted | Summarised | Billed | Limits


def decode(row: Row, now: float | None = None) -> Event | None:
    """The event in a row, if any. A live stream passes `now`; a file's rows carry their own times."""
    if row.get("isSidechain") or row.get("parent_tool_use_id"):
        return None
    kind, message = row.get("type"), row.get("message")
    # The two common kinds go first, without the cost of a pattern.
    if kind == "assistant" and isinstance(message, dict):
        return None if row.get("isApiErrorMessage") else _call(message, row, now, has_message=True)
    if kind == "user" and isinstance(message, dict):
        return _user(message.get("content"), row, now)
    match row:
        case {"type": "stream_event", "event": {"type": "message_start", "message": dict(message)}}:
            return _call(message, row, now, has_message=False)
        case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
            tokens = input_sum(usage)
            return Called("", tokens, at=now, has_message=False, is_closing=True) if tokens else None
        case {"type": "system", "subtype": "init", "session_id": str(session_id), "model": str(model)}:
            return Began(session_id, model)
        case {"type": "attachment", "attachment": {"identity": {"modelId": str(model)}}}:
            return Identified(model)
        case {"type": "system", "subtype": "compact_boundary"}:
            return _boundary(row, now)
        case {"type": "result", "modelUsage": dict(models)}:
            return _bill(models, row.get("model_usage_since_last_result"))
    return None


def input_sum(usage: object) -> int:
    """The size of a call's context. With a warm cache, `input_tokens` alone is nearly nothing."""
    if isinstance(usage, dict) and isinstance(iterations := usage.get("iterations"), list):
        # The top level then sums several passes, an advisor's among them.
        usage = next((each for each in reversed(iterations) if _text(each, "type") == "message"), usage)
    total = 0
    for field in INPUT_FIELDS:
        total += _count(usage, field) or 0
    return total


def _call(message: Row, row: Row, now: float | None, has_message: bool) -> Called | None:
    model = _text(message, "model")
    if model == "<synthetic>" or row.get("error"):
        return None
    message_id = _text(message, "id") or _text(row, "uuid") or ""
    session_id = _text(row, "sessionId") or _text(row, "session_id")
    return Called(
        message_id, input_sum(message.get("usage")), model, session_id, now or _time(row), has_message
    )


def _user(content: object, row: Row, now: float | None) -> Prompted | Summarised | None:
    if isinstance(content, list):
        if any(_text(block, "type") == "tool_result" for block in content):
            return None
        content = "".join(_text(block, "text") or "" for block in content)
    if not isinstance(content, str):
        return None
    if row.get("isCompactSummary") or row.get("isSynthetic"):
        return Summarised(len(content))
    if any(row.get(flag) for flag in NOT_PROMPT_FLAGS) or content.startswith(NOT_PROMPT_OPENINGS):
        return None
    return Prompted(now or _time(row), content)


def _boundary(row: Row, now: float | None) -> Compacted:
    details = row.get("compactMetadata") or row.get("compact_metadata")
    return Compacted(
        trigger=_text(details, "trigger"),
        recorded_tokens=_count(details, "preTokens") or _count(details, "pre_tokens"),
        kept_tokens=_count(details, "postTokens") or _count(details, "post_tokens"),
        at=now or _time(row),
    )


def _bill(models: Row, since_last: object) -> Billed:
    windows = {model: size for model, usage in models.items() if (size := _count(usage, "contextWindow"))}
    return Billed(_spend(models), _spend(since_last) if isinstance(since_last, dict) else None, windows)


def _spend(models: Row) -> Spend:
    def total(key: str) -> Any:
        figures = (usage.get(key) for usage in models.values() if isinstance(usage, dict))
        return sum(figure for figure in figures if isinstance(figure, int | float))

    keys = ("costUSD", "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    return Spend(*map(total, keys))


def _text(mapping: object, key: str) -> str | None:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return value if isinstance(value, str) else None


def _count(mapping: object, key: str) -> int | None:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return int(value) if isinstance(value, NUMBER) and 0 < value < 1e12 else None


def _time(row: Row) -> float | None:
    try:
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return None
