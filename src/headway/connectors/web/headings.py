"""What the page says above a session or an exchange, and which of its screens opens one."""

from headway.commands import log
from headway.connectors.web import rendering
from headway.connectors.web.histories import Histories
from headway.context.entries import TEAM, HistoryEntry
from headway.memory import sessions, showing
from headway.memory.access import Source
from headway.memory.code.states import Code
from headway.memory.search import Hit
from headway.status import plain_sessions
from headway.store import conversations
from headway.types import Json


class Headings:
    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._titles: dict[tuple[str, str], str | None] = {}

    def of_session(self, session: sessions.Session) -> Json:
        code, first = log.code_of(self._histories.owner_of(session.source).tree, session), session.requests[0]
        return (
            log.to_json(session, code)
            | self._facts(session.source, session.conversation, first, code and code._replace(of="exchange"))
            | {
                "id": first.id,
                "title": showing.one_line(session.title),
                "branch": session.branch and showing.one_line(session.branch),
                "unfinished": list(map(showing.one_line, log.unfinished(session, code))),
            }
        )

    def of_exchange(self, hit: Hit, code: Code | None) -> Json:
        first = hit.exchange.request or hit.entry
        if (key := (hit.conversation, hit.entry.session)) not in self._titles:
            session = sessions.read(hit.source, *key)
            self._titles[key] = session and showing.one_line(session.title)
        return self._facts(hit.source, hit.conversation, first, code) | {
            "title": self._titles[key],
            "branch": hit.branch and showing.one_line(hit.branch),
            "outcome": hit.exchange.outcome,
            "outcome_in_words": showing.one_line(hit.exchange.outcome_in_words),
        }

    def _facts(self, source: Source, conversation: str, first: HistoryEntry, code: Code | None) -> Json:
        """Only one that `has_details` has a gauge and checkpoints. Any other opens as its history alone."""
        histories, is_a_colleague_s = self._histories, first.place == TEAM
        if source.database is histories.store:
            has_details = histories.store.run_here(conversations.expiry, conversation) is not None
        elif has_details := plain_sessions.find(plain_sessions.PREFIX + conversation) is not None:
            conversation = plain_sessions.PREFIX + conversation
        is_a_gateway_s = bool(source.scope.agents)
        return {
            "conversation": conversation,
            "has_details": has_details,
            "session": first.session,
            "at": first.at,
            "person": rendering.name_of(first),
            "is_a_colleague_s": is_a_colleague_s,
            "repository": histories.owner_of(source).name if len(histories.listed) > 1 else None,
            "place": " · ".join(conversation.split(":")[:2]) if is_a_gateway_s else None,
            **rendering.code_json(code),
        }
