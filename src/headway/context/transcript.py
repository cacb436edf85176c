"""Feeding Claude Code's transcripts to the meter, in constant memory."""

import json
import os
import re
from collections.abc import Iterable, Iterator

from headway.context import Row
from headway.context.events import Called, Compacted, decode
from headway.context.meter import Meter, fold
from headway.types import StrPath

# Most of a transcript's bytes are tool results and progress, and a short search is far cheaper than a parse.
# Whichever of these comes first tells those rows from an agent's message that only quotes one.
FIRST_SIGN = re.compile(rb'"(?:(assistant|input|result)"|tool_use_id"|type": ?"(?:progress|tool_result)")')
ROW_START = re.compile(
    r'\{"(?:parentUuid"|type": ?"(?:user|assistant|system|attachment|summary|ai-title|custom-title)")'
)
SIGN_WITHIN = 1000
READ_BUFFER = 1 << 18
REMEMBERED_ROWS = 20_000
TAIL_BLOCK = 1 << 16

_parse = json.JSONDecoder().raw_decode


def measure(path: StrPath) -> Meter:
    """Fold a whole transcript or stream-json recording."""
    meter = Meter()
    with open(path, "rb", READ_BUFFER) as file:
        for row in _without_replays(rows(filter(_may_move_the_meter, file))):
            if meter.session_id is None and isinstance(row.get("sessionId"), str):
                meter = meter._replace(session_id=row["sessionId"])
            if event := decode(row):
                meter = fold(meter, event)
    return meter


def measure_tail(path: StrPath, meter: Meter) -> Meter:
    """Fold from the last call on. The size is right; the counts cover only that part."""
    events = []
    for row in rows(filter(_may_move_the_meter, lines_backwards(path))):
        if event := decode(row):
            events.append(event)
            if isinstance(event, Called) and event.tokens:
                break
    if any(isinstance(event, Compacted) for event in events):
        # An estimate needs the fixed overhead, and the session's first call is the best measure of it.
        meter = meter._replace(smallest_call=_first_call(path))
    for event in reversed(events):
        meter = fold(meter, event)
    return meter


def rows(lines: Iterable[bytes]) -> Iterator[Row]:
    """A row that a crash tore has no line break, so the next whole one follows it on the same line."""
    for line in lines:
        text, at = line.decode("utf-8-sig", "replace").strip(), 0
        while at < len(text):
            try:
                row, end = _parse(text, at)
            except (ValueError, RecursionError):
                at = found.start() if (found := ROW_START.search(text, at + 1)) else len(text)
                continue
            if isinstance(row, dict) and (end == len(text) or not at or ROW_START.match(text, end)):
                yield row
            at = end


def lines_backwards(path: StrPath) -> Iterator[bytes]:
    with open(path, "rb") as file:
        position = file.seek(0, os.SEEK_END)
        unfinished: list[bytes] = []
        while position:
            size = min(TAIL_BLOCK, position)
            position = file.seek(position - size)
            first, *others = file.read(size).split(b"\n")
            if others:
                yield b"".join([others.pop(), *reversed(unfinished)])
                yield from reversed(others)
                unfinished = []
            unfinished.append(first)
        yield b"".join(reversed(unfinished))


def _may_move_the_meter(line: bytes) -> bool:
    sign = FIRST_SIGN.search(line, 0, SIGN_WITHIN)
    return sign is None or sign[1] is not None


def _first_call(path: StrPath) -> int | None:
    with open(path, "rb") as file:
        events = map(decode, rows(file))
        return next((event.tokens for event in events if isinstance(event, Called) and event.tokens), None)


def _without_replays(all_rows: Iterable[Row]) -> Iterator[Row]:
    """A resumed session can write earlier rows again, under the ids that they had."""
    seen: set[int] = set()
    older: set[int] = set()
    for row in all_rows:
        if isinstance(row.get("uuid"), str) and "sessionId" in row:
            key = hash(row["uuid"])
            if key in seen or key in older:
                continue
            if len(seen) >= REMEMBERED_ROWS:
                seen, older = set(), seen
            seen.add(key)
        yield row
