"""People's words in the brief. Where room is short, all else gives way before a real message does."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from headway.context.entries import OF_A_RUN, HistoryEntry, Kind
from headway.context.injected import as_data
from headway.memory.exchanges import Exchange, Outcome, chooses, only_assents
from headway.project.state.pin_file import size

SEPARATOR = "\n\n"
SHORTEST_CUT = 600  # Bytes. A paste is not cut below this, unless the room is tiny.
SHORT_REPLY, VERY_SHORT_REPLY = 160, 40
ECHO, ECHO_OF_A_CHOICE = 300, 600  # Characters from the end of what a reply answers.
SHORT_HEADERS = (
    "[Times are in UTC. A header gives only what has changed, and unless it says otherwise, the message "
    "was answered.]"
)
REPEATS_LEFT_OUT = "[A message that was repeated is shown only once, at its last time.]"
ASSENTS_LEFT_OUT = "[Replies such as “ok” and “go on” are left out.]"
REPLIES_BYTES = 4000
REPLIES = (
    "People wrote this under the results of this schedule's earlier runs, the newest first. It was answered "
    "then. What they ruled still holds for this run, unless they changed it later."
)
MANNER = {
    Kind.STEERING: "during a turn",
    Kind.ANSWER: "answering your question",
    Kind.DENIAL: "refusing a tool",
    Kind.PLAN: "approving this plan",
    Kind.COMMAND: "to Claude Code itself",
}


class Said(NamedTuple):
    entry: HistoryEntry
    replies_to: str | None
    exchange: Exchange
    only_assents: bool
    chooses: bool


class Style(NamedTuple):
    short_headers: bool = False
    drops_repeats: bool = False
    echoes_up_to: int = SHORT_REPLY  # A reply of this size comes with what it answers. So does any choice.
    drops_assents: bool = False
    keeps_yes_to_a_question: bool = True


# From the fullest to the tersest.
STYLES = (
    Style(),
    Style(True),
    Style(True, True, VERY_SHORT_REPLY),
    Style(True, True, VERY_SHORT_REPLY, drops_assents=True),
    Style(True, True, 0, drops_assents=True),
    Style(True, True, 0, drops_assents=True, keeps_yes_to_a_question=False),
)


def said_in(live: Sequence[Exchange]) -> list[Said]:
    found = []
    for exchange in live:
        for entry, replies_to in exchange.words:
            is_reply = entry.kind is Kind.PROMPT and not (entry.speaker_id or "").startswith(OF_A_RUN)
            flags = (is_reply and only_assents(entry.text), is_reply and chooses(entry.text))
            found.append(Said(entry, replies_to if is_reply else None, exchange, *flags))
    return found


def fitted(said: Sequence[Said], room: int) -> list[str]:
    """One block for each message, after any remarks on what is left out."""
    if total(whole := _blocks(said, STYLES[0], room, room)) <= room:
        return whole
    least = min(SHORTEST_CUT, room // 8)
    for style in STYLES:  # One huge paste is no reason to drop anything else.
        remarks, kept = _chosen(said, style)
        if total(remarks + _blocks(kept, style, max(least, room // 10), room)) <= room:
            break
    left = room - total(remarks)
    if total(_blocks(kept, style, least, room)) > left:
        return remarks + _first_and_newest(kept, style, least, left)
    limits = range(least, room + 1, 50)
    too_large = bisect_left(limits, True, key=lambda limit: total(_blocks(kept, style, limit, room)) > left)
    return remarks + _blocks(kept, style, limits[too_large - 1], room)


def replies_block(replies: Sequence[HistoryEntry]) -> str | None:
    """For a schedule's run: what people wrote under its earlier results, the newest first."""
    blocks = [REPLIES]
    for index, entry in enumerate(each for each in replies if not only_assents(each.text)):
        header = f"[{datetime.fromtimestamp(entry.at, UTC):%Y-%m-%d %H:%M} UTC · {entry.speaker[:80]}]"
        blocks.append(f"{header}\n{shortened(entry.text, 2 * SHORTEST_CUT, where_to_read(entry))}")
        if total(blocks) > REPLIES_BYTES:
            blocks[-1] = f"[Only the newest {index} fit here. `recall` with the scope all finds the rest.]"
            break
    return as_data("headway-replies", SEPARATOR.join(blocks)) if blocks[1:] else None


def total(blocks: Sequence[str]) -> int:
    return sum(size(each) + len(SEPARATOR) for each in blocks)


def shortened(text: str, limit: int, where: str) -> str:
    """Its start and its end, within `limit` bytes if the note of the cut fits in those."""
    content = text.encode(errors="replace")
    if len(content) <= limit:
        return text
    mark = f"\n[… The middle of {len(text):,} characters is left out. {where} …]\n"
    kept = max(limit - size(mark), 0)
    start, end = content[: kept * 2 // 3], content[len(content) - kept // 3 :]
    return start.decode(errors="ignore") + mark + end.decode(errors="ignore")


def where_to_read(entry: HistoryEntry) -> str:
    return (
        f"`recall_read` has all of it, with the id {entry.id}." if entry.id else "`recall` finds all of it."
    )


def _chosen(said: Sequence[Said], style: Style) -> tuple[list[str], Sequence[Said]]:
    remarks = [SHORT_HEADERS] if style.short_headers else []
    if style.drops_assents:
        kept = [each for each in said if each is said[-1] or not _is_dispensable(each, style)]
        remarks += [ASSENTS_LEFT_OUT] if len(kept) < len(said) else []
        said = kept
    if style.drops_repeats:  # A schedule sends the same prompt thousands of times.
        latest = {
            (each.entry.speaker, each.entry.text, _echo(each, style)): index
            for index, each in enumerate(said)
        }
        remarks += [REPEATS_LEFT_OUT] if len(latest) < len(said) else []
        said = [said[index] for index in sorted(latest.values())]
    return remarks, said


def _is_dispensable(said: Said, style: Style) -> bool:
    return said.only_assents and not (
        style.keeps_yes_to_a_question and "?" in (said.replies_to or "")[-ECHO:]
    )


def _echo(said: Said, style: Style) -> str | None:
    is_short = said.only_assents or size(said.entry.text) <= style.echoes_up_to
    if not (said.replies_to and (is_short or said.chooses)):
        return None
    return " ".join(said.replies_to[-(ECHO_OF_A_CHOICE if said.chooses else ECHO) :].split())


def _blocks(said: Sequence[Said], style: Style, limit: int, room: int) -> list[str]:
    requests = [index for index, each in enumerate(said) if each.entry.is_request] or [0]
    favoured = {requests[0]: room // 8, requests[-1]: room // 3}
    return [
        _block(each, said[index - 1] if index else None, style, max(limit, favoured.get(index, 0)))
        for index, each in enumerate(said)
    ]


def _block(said: Said, before: Said | None, style: Style, limit: int) -> str:
    entry, exchange = said.entry, said.exchange
    when, speaker, outcome = f"{_when(said)} UTC", entry.speaker[:80], exchange.outcome_in_words[:200]
    if style.short_headers and before:
        when = _when(said).removeprefix(_when(before)[:11])
        speaker = "" if entry.speaker == before.entry.speaker else speaker
        outcome = "" if exchange.outcome is Outcome.ANSWERED else outcome
    header = f"[{' · '.join(filter(None, [when, speaker, MANNER.get(entry.kind), outcome]))}]"
    echo = [f"(You had written: “…{text}”)"] if (text := _echo(said, style)) else []
    return "\n".join([header, *echo, shortened(entry.text, limit, where_to_read(entry))])


def _first_and_newest(said: Sequence[Said], style: Style, limit: int, room: int) -> list[str]:
    def keeping(count: int, with_first: bool) -> list[str]:
        start = len(said) - count
        first, missing = (said[:1], said[1:start]) if with_first else ([], said[:start])
        period = f"from {_when(missing[0])} to {_when(missing[-1])}"
        note = f"[{len(missing):,} messages, {period}, are left out. `recall` finds them.]"
        newest = _blocks(said[start:], style, limit, room) if count else []
        return [*(_block(each, None, style, max(limit, room // 8)) for each in first), note, *newest]

    with_first = len(said) > 2 and total(keeping(1, True)) <= room
    counts = range(1, len(said) - with_first)
    return keeping(
        bisect_left(counts, True, key=lambda count: total(keeping(count, with_first)) > room), with_first
    )


def _when(said: Said) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(said.entry.at))
