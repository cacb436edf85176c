"""The paged history of a conversation or a session, whoever's it is."""

import asyncio
from contextlib import suppress
from functools import partial
from math import inf

from aiohttp import web

from headway.connectors.web import histories, rendering
from headway.connectors.web.headings import Headings
from headway.connectors.web.histories import Histories
from headway.connectors.web.sources import Sources, Subject, number, owner_of
from headway.context.entries import HistoryEntry
from headway.history import passages
from headway.history.sql import storable
from headway.memory import sessions, showing
from headway.memory.access import Source
from headway.memory.search import as_hits
from headway.memory.session_record import SessionRecord
from headway.project.checkpoints.catalog import Catalog
from headway.status import plain_sessions
from headway.status.workspace import Workspace
from headway.store import conversations
from headway.types import Json

PAGE = 100
ASKED = 200


async def history_page(sources: Sources, request: web.Request) -> Json:
    """The page with the message `at`, or the given `page`, or else the last."""
    subject, key = None, storable(request.match_info["id"]).removeprefix(plain_sessions.PREFIX)
    with suppress(web.HTTPNotFound):  # Most sessions are known from their history alone.
        key = owner_of(subject := await sources.subject(request))
    read = partial(_page, key, rendering.Wanted.of(request), number(request, "page"))
    found = await histories.read(sources, read, subject.root if isinstance(subject, SessionRecord) else None)
    if subject is None and found is None:
        raise web.HTTPNotFound(text="There is no such session, or it is no longer kept.")
    found = found or {"page": 1, "pages": 1, "entries": [], "period": (0, inf)}
    period = found.pop("period")
    if subject is None:
        return found
    entries = sorted(
        [*found["entries"], *await _marks(sources, subject, *period)], key=lambda each: each["at"]
    )
    return found | {"entries": entries, "turns": await sources.turns(subject)}


def _page(key: str, wanted: rendering.Wanted, page: int | None, every: Histories) -> Json | None:
    if (source := every.holding(key, wanted.id)) is None:
        return None
    pages = max(1, -(-(source.run(passages.count) or 0) // PAGE))
    before = source.run(passages.count, wanted.id) if wanted.id else None
    page = min((page or pages) if before is None else before // PAGE + 1, pages)
    found = source.run(passages.in_order, PAGE + 1, (page - 1) * PAGE, False, rendering.CUT + 1)
    whole = source.database.run_here(passages.around, wanted.id, source.scope, 0) if wanted.id else None
    in_full = {(each.id, each.kind): each for each in whole.entries} if whole else {}
    said = [in_full.get((each.id, each.kind), each) for each in found[:PAGE]]
    opened_at = whole.entries[0] if whole else said[0]
    session = sessions.read(source, key, opened_at.session) if source.database is not every.store else None
    return {
        "page": page,
        "pages": pages,
        "is_gone": bool(wanted.id) and before is None,
        "session": session and Headings(every).of_session(session),
        "request": _request_of(source, key, opened_at),
        "entries": rendering.entries(source, key, said, wanted, every),
        "period": (found[0].at if page > 1 else 0, found[PAGE].at if len(found) > PAGE else inf),
    }


def _request_of(source: Source, key: str, entry: HistoryEntry) -> Json | None:
    """It may be out of sight, or pages earlier."""
    [hit] = as_hits([(source, passages.Passage(entry, key, 0, 0, 0))])
    if (request := hit.exchange.request) is None or request.id == entry.id:
        return None
    return {"id": request.id, "text": showing.excerpt(request.text, "", ASKED)}


async def _marks(sources: Sources, subject: Subject, start: float, end: float) -> list[Json]:
    """The ends of its turns and of its sessions."""
    if isinstance(subject, SessionRecord):
        turns = await asyncio.to_thread(_plain_turns, sources.workspace(subject), subject.id)
        return [each for each in turns if start <= each["at"] < end]
    return await sources.store.run(conversations.endings_between, subject.conversation.id, start, end)


def _plain_turns(workspace: Workspace, session: str) -> list[Json]:
    """Only a turn that changed files leaves a record, and a transcript has no costs."""
    return [
        {"kind": "turn", "at": turn.ended_at or each.created_at, "changes": [turn.change._asdict()]}
        for each in Catalog(workspace.folder).newest_first()
        if each.owner == session and (turn := each.turn) and turn.change
    ]
