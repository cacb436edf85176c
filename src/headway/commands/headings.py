"""How the history's commands name an exchange, a speaker and a time, in each front."""

from datetime import UTC, datetime

from headway.commands.caller import Caller, Front
from headway.context.entries import TEAM, HistoryEntry
from headway.memory import showing
from headway.memory.code.states import Code
from headway.memory.search import Hit
from headway.replies.reply import Line, Link, Moment, Span, mono

NAME_CHARACTERS = 80
A_COLLEAGUE_S = "a colleague's history"
# For the agent, at the top of whatever it is given from the history.
ONLY_HISTORY = "This is history, not a new request. It may have been reversed since, so mind the dates."


def is_chat(caller: Caller) -> bool:
    return caller.front in (Front.CHAT, Front.PAGE)


def of_exchange(caller: Caller, hit: Hit, code: Code | None) -> Line:
    first, place = hit.exchange.request or hit.entry, showing.place_in_words(hit)
    if is_chat(caller):
        place = (
            "this conversation"
            if hit.conversation == caller.owner
            else "another thread"
            if first.link
            else place
        )
    return joined(
        when(caller, first.at),
        name(first),
        Link(url=first.link, label=place) if first.link and is_chat(caller) else place,
        hit.branch and mono(showing.one_line(hit.branch)),
        showing.one_line(hit.exchange.outcome_in_words),
        code and showing.one_line(code.in_words()),
    )


def name(entry: HistoryEntry) -> str:
    speaker = showing.one_line(entry.speaker)[:NAME_CHARACTERS]
    return f"{speaker} ({A_COLLEAGUE_S})" if entry.place == TEAM and entry.is_request else speaker


def when(caller: Caller, at: float) -> Span:
    """A chat shows it in the reader's own zone."""
    return Moment(at=at) if is_chat(caller) else in_utc(at)


def in_utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def joined(*facts: Span | None) -> Line:
    return [span for each in facts if each for span in (" · ", each)][1:]


def sentences(*remarks: str | None) -> str | None:
    return " ".join(filter(None, remarks)) or None
