"""Why an exchange wrote its share of some code: what was asked, and what the agent said about it."""

from collections.abc import Sequence
from typing import NamedTuple

from headway.context.entries import ERASED, ExchangeStatus, HistoryEntry, Kind
from headway.history import passages
from headway.history.passages import IN_ORDER, NEWEST_FIRST
from headway.history.scope import Scope
from headway.history.sql import Db
from headway.memory.brief_words import SHORT_REPLY
from headway.memory.candidates import statuses_of
from headway.memory.code import explanations
from headway.memory.code.why import Share
from headway.memory.exchanges import says_something

REQUESTS_BACK = 20
CHARACTERS, OF_A_CALL = 4000, 600


class Reason(NamedTuple):
    share: Share
    request: HistoryEntry | None  # The exchange's own.
    earlier: HistoryEntry | None  # For a short request, the last one before it that says something,
    replies_to: str | None  # and the end of what the agent had written.
    plan: str | None  # One that was approved on the way.
    explanation: str | None

    @property
    def telling_request(self) -> HistoryEntry | None:
        """The one that says what to do."""
        if self.request and says_something(self.request.text):
            return self.request
        return self.earlier or self.request


def reason_for(share: Share) -> Reason:
    return share.edit.source.run(_reason, share)


def _reason(db: Db, scope: Scope, share: Share) -> Reason:
    hit, scope = share.edit, scope.unfiltered()._replace(conversation=share.edit.conversation)
    request, added = hit.exchange.request, [each.entry for each in hit.exchange.words[1:]]
    plans = [each.text for each in added if each.kind is Kind.PLAN and each.at <= hit.entry.at]
    is_short = request and len(request.text) <= SHORT_REPLY  # Then it may well make no sense alone.
    earlier, replies_to = _what_led_to(db, scope, request) if request and is_short else (None, None)
    return Reason(
        share, request, earlier, replies_to, next(reversed(plans), None), _explanation(db, scope, share)
    )


def _what_led_to(db: Db, scope: Scope, request: HistoryEntry) -> tuple[HistoryEntry | None, str | None]:
    condition, latest = "at <= ? AND exchange != ?", f"{NEWEST_FIRST} LIMIT {REQUESTS_BACK}"
    past = _entries(
        db, scope, [Kind.PROMPT, Kind.PLAN], condition, request.at, request.exchange, ending=latest
    )
    statuses = statuses_of(db, {each.exchange for each in past})
    dropped = {
        key
        for at, key in statuses
        if at == scope.conversation and statuses[at, key] != ExchangeStatus.RESUMED
    }
    if not (standing := [each for each in past if each.exchange not in dropped]):
        return None, None
    last = f"{NEWEST_FIRST} LIMIT 1"
    answers = _entries(db, scope, [Kind.AGENT], "exchange = ?", standing[0].exchange, ending=last)
    return (
        next((each for each in standing if says_something(each.text)), None),
        explanations.what_is_answered(answers[0].text, request.text) if answers else None,
    )


def _explanation(db: Db, scope: Scope, share: Share) -> str | None:
    edit, exchange = share.edit.entry, share.edit.exchange
    calls = _entries(db, scope, [Kind.TOOL_CALL], "id = ?", edit.id)
    is_a_subagent_s = any(each.speaker == "subagent" for each in calls)
    speakers = [Kind.AGENT, Kind.SUBAGENT] if is_a_subagent_s else [Kind.AGENT]
    said = _entries(db, scope, speakers, "exchange = ?", exchange.id)
    before = [
        each for each in said if each.at <= (calls[0] if calls else edit).at and each != exchange.answer
    ]
    change = [*share.files, share.text]
    if len(share.text) <= OF_A_CALL:  # A few lines have too few words to tell what is about them.
        change += [
            each.text[:CHARACTERS].partition("old_string")[2] or each.text[:OF_A_CALL] for each in calls
        ]
    texts = [each.text for each in said]
    return explanations.explanation(texts[: len(before)], texts[len(before) :], "\n".join(change))


def _entries(
    db: Db, scope: Scope, kinds: Sequence[Kind], condition: str, *values: object, ending: str = IN_ORDER
) -> list[HistoryEntry]:
    found = passages.select(
        db, scope._replace(kinds=kinds), f"start = 0 AND {condition}", *values, ending=ending
    )
    return [each for each in passages.whole(db, found, 3 * CHARACTERS) if each.text != ERASED]
