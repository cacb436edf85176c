"""The meter: a pure fold from Claude Code's events to the state of one session.

The live stream, a transcript, a hook and the status line all use this fold, so they cannot disagree.
"""

import re
from typing import Any, NamedTuple

from headway.context.events import (
    Began,
    Billed,
    Called,
    Compacted,
    Event,
    Identified,
    Limits,
    Prompted,
    Spend,
    Summarised,
)

CHARACTERS_PER_TOKEN = 4
PACE_TURNS = 5
USUAL_OVERHEAD = 20_000  # Claude Code's own system prompt and tools.
KEPT_FOR_SUMMARY = 13_000
PERCENT_OVERRIDE = "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"


def lowered_point(compacts_at: int, override: str) -> int:
    """Where Claude Code compacts with PERCENT_OVERRIDE set to `override`. It still reports `compacts_at`."""
    number = re.match(r"\s*\d*\.?\d+", override)  # It reads "50%" as 50.
    percent = (float(number[0]) if number else 0) or 100
    return min(compacts_at, int((compacts_at + KEPT_FOR_SUMMARY) * percent / 100))


class Compaction(NamedTuple):
    before: int | None
    after: int | None  # An estimate until the next call.
    trigger: str | None  # "auto", "manual", or "inferred" where no boundary was reported.
    at: float | None


class Meter(NamedTuple):
    session_id: str | None = None
    model: str | None = None
    model_is_announced: bool = False  # By an init message, which spells it as Claude Code's reports do.
    started_at: float | None = None
    active_at: float | None = None
    messages: int = 0
    prompts: int = 0
    last_message_id: str | None = None

    tokens: int | None = None
    estimated: bool = False
    awaits_usage: bool = False  # Some API gateways give a call's usage only at its end.
    measured_at: float | None = None
    smallest_call: int | None = None
    largest_call: int = 0
    turn_sizes: tuple[int, ...] = ()  # The context before each of the last few turns.
    turn_is_new: bool = False

    limits: Limits | None = None
    model_window: int | None = None
    compactions: int = 0
    compaction: Compaction | None = None
    awaits_summary: bool = False

    spend: Spend | None = None
    running_total: Spend = Spend()

    def to_json(self) -> dict[str, Any]:
        return {key: _plain(value) for key, value in self._asdict().items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Meter":
        parts = {"limits": Limits, "compaction": Compaction, "spend": Spend, "running_total": Spend}
        values = {
            key: parts[key](**value) if key in parts and value else value for key, value in stored.items()
        }
        return cls(**values)._replace(turn_sizes=tuple(stored.get("turn_sizes", ())))


def fold(meter: Meter, event: Event) -> Meter:
    match event:
        case Called(is_closing=True) if not meter.awaits_usage and event.tokens <= (meter.tokens or 0):
            return meter
        case Called():
            return _call(meter, event)
        case Prompted():
            return _touch(meter, event.at, prompts=meter.prompts + 1, turn_is_new=True)
        case Began():
            return _begin(meter, event)
        case Identified(model) if not meter.model_is_announced:
            return meter._replace(model=model)
        case Compacted():
            return _compact(_touch(meter, event.at), event)
        case Summarised(characters) if meter.awaits_summary:
            return _estimate(meter, characters // CHARACTERS_PER_TOKEN)._replace(awaits_summary=False)
        case Billed():
            return _bill(meter, event)
        case Limits():
            return meter._replace(limits=event)
    return meter


def _begin(meter: Meter, event: Began) -> Meter:
    if meter.session_id not in (None, event.session_id):
        meter = Meter()
    if meter.model != event.model:  # What was reported held for the other model.
        meter = meter._replace(limits=None, model_window=None)
    return meter._replace(session_id=event.session_id, model=event.model, model_is_announced=True)


def _touch(meter: Meter, at: float | None, **changes: Any) -> Meter:
    return meter._replace(started_at=meter.started_at or at, active_at=at or meter.active_at, **changes)


def _call(meter: Meter, call: Called) -> Meter:
    is_new = call.has_message and call.message_id != meter.last_message_id
    messages, last_id = meter.messages + is_new, call.message_id if is_new else meter.last_message_id
    if not call.tokens:
        return _touch(meter, call.at, messages=messages, last_message_id=last_id, awaits_usage=True)
    previous = None if meter.estimated else meter.tokens
    same_session = call.session_id is None or meter.session_id in (None, call.session_id)
    if meter.estimated and meter.compaction:
        meter = meter._replace(compaction=meter.compaction._replace(after=call.tokens))
    elif previous and same_session and call.tokens * 2 < previous:
        meter = _count_compaction(meter, Compaction(previous, call.tokens, "inferred", call.at))
    elif previous and meter.turn_is_new:
        meter = meter._replace(turn_sizes=(*meter.turn_sizes, previous)[-PACE_TURNS:])
    return meter._replace(  # One copy for all of it: a long transcript has very many calls.
        started_at=meter.started_at or call.at,
        active_at=call.at or meter.active_at,
        messages=messages,
        last_message_id=last_id,
        session_id=call.session_id or meter.session_id,
        model=meter.model
        if meter.model_is_announced or meter.model == f"{call.model}[1m]"
        else call.model or meter.model,
        tokens=call.tokens,
        estimated=False,
        awaits_usage=False,
        awaits_summary=False,
        turn_is_new=False,
        measured_at=call.at,
        smallest_call=min(call.tokens, meter.smallest_call or call.tokens),
        largest_call=max(call.tokens, meter.largest_call),
    )


def _compact(meter: Meter, event: Compacted) -> Meter:
    # Straight after another compaction, what Claude Code records leaves out the overhead.
    guess = max(event.recorded_tokens or 0, meter.tokens or 0) or None
    before = guess if meter.estimated or meter.tokens is None else meter.tokens
    meter = _count_compaction(meter, Compaction(before, None, event.trigger, event.at))
    meter = meter._replace(measured_at=event.at, awaits_summary=event.kept_tokens is None)
    return _estimate(meter, event.kept_tokens or 0)


def _count_compaction(meter: Meter, compaction: Compaction) -> Meter:
    return meter._replace(compactions=meter.compactions + 1, compaction=compaction, turn_sizes=())


def _estimate(meter: Meter, kept: int) -> Meter:
    """Add the fixed overhead to what a compaction kept. No call can be smaller than the overhead."""
    overhead = meter.limits and meter.limits.overhead
    # A session that was large from its first call says nothing of the overhead.
    was_always_large = meter.smallest_call and meter.smallest_call * 2 > meter.largest_call
    bounds = (overhead or (was_always_large and USUAL_OVERHEAD), meter.smallest_call)
    tokens = min((bound for bound in bounds if bound), default=0) + kept or None
    compaction = meter.compaction and meter.compaction._replace(after=tokens)
    return meter._replace(tokens=tokens, estimated=True, compaction=compaction)


def _bill(meter: Meter, bill: Billed) -> Meter:
    turn = bill.this_turn
    if turn is None:
        restarted = bill.running_total.cost < meter.running_total.cost
        turn = bill.running_total if restarted else _add(bill.running_total, meter.running_total, -1)
    return meter._replace(
        spend=_add(meter.spend or Spend(), turn) if any(turn) else meter.spend,
        running_total=bill.running_total,
        model_window=bill.windows.get(meter.model or "", meter.model_window),
    )


def _add(one: Spend, other: Spend, sign: int = 1) -> Spend:
    return Spend._make(a + sign * b for a, b in zip(one, other, strict=True))


def _plain(value: Any) -> Any:
    return value._asdict() if hasattr(value, "_asdict") else value
