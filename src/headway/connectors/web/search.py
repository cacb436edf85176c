"""The search box: `log` with no words, `why` for what names some code, and `recall` for anything else."""

from collections import Counter
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from aiohttp import web

from headway.commands import headings, recall
from headway.commands.caller import Caller, Front
from headway.commands.filters import MOST, Filters
from headway.connectors.web import explaining, histories, rendering
from headway.connectors.web.headings import Headings
from headway.connectors.web.histories import Histories
from headway.connectors.web.sources import Sources, number
from headway.context.entries import Kind
from headway.history.sql import storable
from headway.memory import ranking, sessions, showing
from headway.memory import search as searching
from headway.memory.access import Viewer
from headway.memory.search import Hit
from headway.types import Json

LISTED = 20
EXCERPT = 260
OF_TOOLS = (Kind.TOOL_CALL, Kind.TOOL_OUTPUT)
FILTERS_UNUSED = "The filters do not apply to why."


async def search(sources: Sources, request: web.Request) -> Json:
    query, after, before, branch, person, file = (
        storable(request.query.get(name, "").strip()[: rendering.QUERY_CHARACTERS])
        for name in ("q", "after", "before", "branch", "person", "file")
    )
    filters = Filters(after, before, branch, person, file)
    limit = min(number(request, "limit") or LISTED, MOST)
    return await histories.read(sources, partial(_answer, query, filters, limit))


def _answer(query: str, filters: Filters, limit: int, every: Histories) -> Json:
    if not query:
        found = _sessions(every, filters, limit)
    elif explained := explaining.explain(every, query, limit):
        found = explained | {"remark": FILTERS_UNUSED if filters.narrows else None}
    else:
        found = _hits(every, query, filters, limit) | {"why_offer": explaining.offer(every, query)}
    return found | {"remark": headings.sentences(found.get("remark"), every.remark)}


def _sessions(every: Histories, filters: Filters, limit: int) -> Json:
    found = list(islice(sessions.newest_first(every.sources(filters)), limit + 1))
    is_hidden = not found and filters.narrows and any(sessions.newest_first(every.sources()))
    return {
        "sessions": list(map(Headings(every).of_session, found[:limit])),
        "has_more": len(found) > limit,
        "filtered": recall.FILTERED if is_hidden else None,
    }


def _hits(every: Histories, query: str, filters: Filters, limit: int) -> Json:
    searched, named = every.sources(filters), Headings(every)
    found = recall.find(Caller(Front.PAGE, Viewer(Path())), searched, every, query, limit + 1)
    codes = {id(hit): code for hit, code in found}
    is_hidden = not found and filters.narrows and searching.search(every.sources(), query, 1)
    return {
        "exchanges": [
            named.of_exchange(group[0], codes[id(group[0])]) | _exchange(group, query)
            for group in _repeated_calls_last(searching.by_exchange(hit for hit, _ in found[:limit]))
        ],
        "has_more": len(found) > limit,
        "filtered": recall.FILTERED if is_hidden else None,
        "remark": showing.about_absent(searched, query) if found else None,
    }


def _repeated_calls_last(groups: list[list[Hit]]) -> list[list[Hit]]:
    """An agent calls some tools again and again in much the same words, such as the one for its task list.

    An exchange that has nothing but such calls gives way to the others of its rank.
    """
    calls = Counter(_tool_of(hit) for group in groups for hit in group if hit.entry.kind is Kind.TOOL_CALL)

    def only_repeats(group: list[Hit]) -> bool:
        return all(hit.entry.kind is Kind.TOOL_CALL and calls[_tool_of(hit)] > 1 for hit in group)

    ranks = groupby(groups, lambda group: max(group, key=lambda hit: hit.score).rank)
    return [group for _, equals in ranks for group in sorted(equals, key=only_repeats)]


def _exchange(group: list[Hit], query: str) -> Json:
    """What was said comes first. Then each tool has its best hit, and its other ones are `repeats`."""
    said = [each for each in group if each.entry.kind not in OF_TOOLS]
    of_tools = sorted((each for each in group if each.entry.kind in OF_TOOLS), key=lambda each: -each.score)
    best = {(each.entry.kind, _tool_of(each)): each for each in reversed(of_tools)}
    shown, repeats = (
        [each for each in of_tools if (each in best.values()) is flag] for flag in (True, False)
    )
    request = group[0].exchange.request
    is_shown = request is None or any(each.entry.id == request.id for each in said)
    asked = showing.excerpt(request.text, query, recall.REQUEST) if request and not is_shown else ""
    return {
        "asked": rendering.spans(asked, query),
        "hits": [_hit(each, query) for each in (*said, *shown)],
        "repeats": [_hit(each, query) for each in repeats],
    }


def _tool_of(hit: Hit) -> str:
    """A call names it on its first line, which a hit further down in a long call does not have."""
    if hit.entry.kind is Kind.TOOL_OUTPUT:
        return hit.entry.speaker
    return "" if hit.start else hit.entry.text.partition("\n")[0]


def _hit(hit: Hit, query: str) -> Json:
    entry = hit.entry
    return {
        "id": entry.id,
        "start": hit.start,
        "speaker": rendering.name_of(entry),
        "kind": entry.kind,
        "spans": rendering.spans(showing.excerpt(entry.text[: ranking.WINDOW], query, EXCERPT), query),
    }
