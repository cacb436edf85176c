"""Hits as JSON and as text, for agents and for people."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headway.context.entries import LOCAL, HistoryEntry
from headway.errors import HeadwayError
from headway.history import terms
from headway.history.passages import Surroundings
from headway.memory import ranking
from headway.memory.access import Source
from headway.memory.pins import Pin
from headway.memory.search import Hit, absent_words

EXCERPT, REQUEST, NAME = 400, 200, 80
CONTROL = re.compile(rf"{terms.COLOUR.pattern}|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
EDGES = re.compile(r"(\W*)(.*?)(\W*)")
Mark = Callable[[str], str]


class Span(NamedTuple):
    text: str
    is_match: bool


def to_json(hit: Hit) -> dict[str, Any]:
    entry, request = hit.entry, hit.exchange.request
    return {
        **entry_json(entry),
        "outcome": hit.exchange.outcome,
        "cause": hit.exchange.cause,
        "request": request and request.text[: ranking.WINDOW],
        "branch": hit.branch,
        "exchange": entry.exchange,
        "place": place_in_words(hit),
    }


def entry_json(entry: HistoryEntry) -> dict[str, Any]:
    fields = {name: getattr(entry, name) for name in ("id", "session", "at", "speaker", "kind", "text")}
    at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return fields | {"at": at} | ({"link": entry.link} if entry.link else {})


def place_in_words(hit: Hit) -> str:
    """A gateway's conversation by its id, as `headway status` lists it."""
    return hit.conversation if hit.entry.place not in ("", LOCAL) else f"session {hit.entry.session[:8]}"


def exchange_heading(hit: Hit) -> str:
    first = hit.exchange.request or hit.entry
    facts = [
        when(first.at),
        first.speaker[:NAME],
        place_in_words(hit),
        hit.branch,
        hit.exchange.outcome_in_words,
    ]
    return one_line(" · ".join(filter(None, facts)))


def heading(entry: HistoryEntry) -> str:
    return f"{when(entry.at)} · {voice(entry)}"


def voice(entry: HistoryEntry) -> str:
    return f"{one_line(entry.speaker)[:NAME]} · {entry.kind}"


def when(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def parse_time(text: str | None) -> float | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise HeadwayError("Write a time as 2026-03-02 or 2026-03-02T10:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def excerpt(text: str, query: str, size: int = EXCERPT) -> list[Span]:
    """The part of `text` that matches best, on one line."""
    text, wanted = one_line(text), weights_of(query)
    start = ranking.best_start(text, wanted, size)
    start = text.find(" ", start, start + 20) + 1 or start if start else 0
    shown = f"{'…' if start else ''}{text[start : start + size]}{'…' if start + size < len(text) else ''}"
    return list(marked(shown, query))


def marked(text: str, query: str) -> Iterator[Span]:
    done, words = 0, terms.of_query(query)
    for start, end, has in ranking.matches(text, weights_of(query)):
        if any(word.is_in(has) for word in words) and (word := EDGES.fullmatch(text, start, end)):
            yield from (Span(text[done : word.start(2)], False), Span(word[2], True))
            done = word.end(2)
    yield Span(text[done:], False)


def weights_of(query: str) -> dict[str, float]:
    return {term: 1 for word in terms.of_query(query) for term in (word.whole, *word.parts) if term}


def about_absent(sources: Sequence[Source], query: str) -> str | None:
    """Beside hits for the other words, which would else pass for an answer."""
    absent = ", ".join(f"“{one_line(each)[:NAME]}”" for each in absent_words(sources, query))
    return f"Nothing that was searched has {absent}." if absent else None


def pins_about(query: str, pins: Iterable[Pin]) -> list[Pin]:
    """A pin is in no transcript, but it is the first place to look for a decision."""
    words = terms.of_query(query)
    return [pin for pin in pins if any(word.is_in(terms.of_text(pin.text)) for word in words)]


def as_text(spans: Sequence[Span], mark: Mark) -> str:
    return "".join(mark(text) if is_match else text for text, is_match in spans)


def request_line(group: Sequence[Hit], query: str, size: int = REQUEST) -> list[Span]:
    """Empty where the request is itself among the hits."""
    request = group[0].exchange.request
    is_shown = request is None or any(each.entry.id == request.id for each in group)
    return excerpt(request.text, query, size) if request and not is_shown else []


def group_as_text(
    group: Sequence[Hit],
    query: str,
    mark: Mark,
    size: int = EXCERPT,
    remark: Callable[[Hit], str] = lambda _: "",
) -> list[str]:
    """The lines under an exchange's heading."""
    lines = [f"Asked: {as_text(asked, mark)}"] if (asked := request_line(group, query)) else []
    for hit in group:
        lines += [
            f"{voice(hit.entry)} · id {hit.entry.id}{remark(hit)}",
            f"  {as_text(excerpt(hit.entry.text, query, size), mark)}",
        ]
    return lines


def in_context(found: Surroundings, own: str, cut: int) -> list[str]:
    """`own` is the part that shows the entry itself."""

    def neighbour(entry: HistoryEntry) -> str:
        return f"id {entry.id} · {heading(entry)}\n{entry.text[:cut]}{'…' if len(entry.text) > cut else ''}"

    return [*map(neighbour, found.before), own, *map(neighbour, found.after)]


def in_full(found: Surroundings) -> str:
    first, *others = found.entries
    return "\n\n".join([first.text, *(f"{heading(each)}\n{each.text}" for each in others)])


def one_line(text: str) -> str:
    """Tool output can hold a terminal's control codes."""
    return " ".join(CONTROL.sub("", text).split())
