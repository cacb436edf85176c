"""Hits as JSON, and the excerpts of their text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headway.context.entries import LOCAL, TEAM, HistoryEntry
from headway.history import terms
from headway.memory import ranking
from headway.memory.access import Source
from headway.memory.code.states import Code
from headway.memory.pins import Pin
from headway.memory.search import Hit, absent_words
from headway.project.folder import timestamp
from headway.replies.reply import Mono
from headway.replies.text import without_controls

EXCERPT, NAME = 400, 80
EDGES = re.compile(r"(\W*)(.*?)(\W*)")


def to_json(hit: Hit, code: Code | None) -> dict[str, Any]:
    entry, request = hit.entry, hit.exchange.request
    return {
        **entry_json(entry),
        "outcome": hit.exchange.outcome,
        "cause": hit.exchange.cause,
        "request": request and request.text[: ranking.WINDOW],
        "branch": hit.branch,
        "exchange": entry.exchange,
        "place": place_in_words(hit),
        "code": code and code.to_json(),
    }


def entry_json(entry: HistoryEntry) -> dict[str, Any]:
    fields = {name: getattr(entry, name) for name in ("id", "session", "at", "speaker", "kind", "text")}
    return fields | {"at": timestamp(entry.at)} | ({"link": entry.link} if entry.link else {})


def place_in_words(hit: Hit) -> str:
    """A gateway's conversation by its id, as `headway status` lists it."""
    return (
        hit.conversation if hit.entry.place not in ("", LOCAL, TEAM) else f"session {hit.entry.session[:8]}"
    )


def excerpt(text: str, query: str, size: int = EXCERPT, keeps_lines: bool = False) -> str:
    """The part of `text` that matches best, by default on one line."""
    text, wanted = without_controls(text).strip() if keeps_lines else one_line(text), weights_of(query)
    start = ranking.best_start(text, wanted, size)
    start = text.find(" ", start, start + 20) + 1 or start if start else 0
    return f"{'…' if start else ''}{text[start : start + size]}{'…' if start + size < len(text) else ''}"


def marked(text: str, query: str) -> Iterator[str | Mono]:
    done, words = 0, terms.of_query(query)
    for start, end, has in ranking.matches(text, weights_of(query)):
        if any(word.is_in(has) for word in words) and (word := EDGES.fullmatch(text, start, end)):
            yield from (text[done : word.start(2)], Mono(mono=word[2], is_match=True))
            done = word.end(2)
    yield text[done:]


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


def one_line(text: str) -> str:
    """Tool output can hold a terminal's control codes."""
    return " ".join(without_controls(text).split())
