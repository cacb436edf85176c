"""The search box. It reaches everything of every repository that this Headway knows, as the shell does."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiohttp import web

from headway.commands import recall as recalling
from headway.commands import why
from headway.commands.caller import Caller, Front
from headway.commands.filters import Filters
from headway.connectors.web import rendering
from headway.connectors.web.sources import Sources, number
from headway.errors import HeadwayError
from headway.memory import search as recall
from headway.memory import sessions, showing
from headway.memory.access import INDEXING_SECONDS, Source, View, Viewer, view
from headway.memory.code import checkout
from headway.memory.code import targets as target_forms
from headway.memory.code.states import Code
from headway.memory.code.why import Reason
from headway.memory.search import Hit
from headway.replies import words
from headway.status import plain_sessions
from headway.store import conversations
from headway.types import Json

HITS = 20
EXCERPT = 260
NEIGHBOURS = 10


async def search(sources: Sources, request: web.Request) -> Json:
    query, person, file = (
        request.query.get(name, "").strip()[: rendering.QUERY_CHARACTERS] for name in ("q", "person", "file")
    )
    filters = Filters(request.query.get("after"), request.query.get("before"), None, person, file)
    limit = min(number(request, "limit") or HITS, recall.MOST_HITS)

    def find() -> Json:
        folders = _folders(sources)
        with _everything(sources, folders) as seen, checkout.opened(folders[0]) as tree:
            searched = filters.applied(seen, folders[0])
            if targets := _lines_meant(sources, folders, query):
                reasons = (
                    each for target in targets for each in why.explain(searched, tree, target, limit)[1]
                )
                distinct = {
                    each.share.edit.entry.id: _reason_json(sources, each, code) for each, code in reasons
                }
                return {
                    "hits": list(distinct.values()),
                    "is_why": True,
                    "remark": seen.remark,
                    "unknown": why.UNKNOWN,
                }
            found = recalling.find(
                Caller(Front.PAGE, Viewer(folders[0])), searched.sources, tree, query, limit + 1
            )
            codes = {id(hit): code for hit, code in found}
            hits = [
                _hit_json(sources, each, codes[id(each)], query) | {"asked": _asked(group, query)}
                for group in recall.by_exchange(hit for hit, _ in found[:limit])
                for each in group
            ]
            absent = showing.about_absent(searched.sources, query) if hits else None
            remark = " ".join(filter(None, [absent, seen.remark])) or None
            return {"hits": hits, "has_more": len(found) > limit, "remark": remark}

    return await asyncio.to_thread(find)


def _asked(group: list[Hit], query: str) -> list[rendering.Node]:
    request = group[0].exchange.request
    is_shown = request is None or any(each.entry.id == request.id for each in group)
    return (
        rendering.spans(showing.excerpt(request.text, query, 200), query) if request and not is_shown else []
    )


async def surroundings(sources: Sources, request: web.Request) -> Json:
    """A hit whose conversation has no page here, in the form of a page of history."""

    def read() -> Json:
        with _everything(sources, _folders(sources)) as seen:
            key = request.query.get("at", "")
            if (found := recall.read(seen.sources, key, NEIGHBOURS, rendering.CUT + 1)) is None:
                raise web.HTTPNotFound(text="That message is no longer kept.")
            hit, around = found
            said = [*around.before, *around.entries, *around.after]
            entries = rendering.entries(hit.source, hit.conversation, said, rendering.Wanted.of(request))
            return {"page": 1, "pages": 1, "entries": entries, "place": showing.place_in_words(hit)}

    return await asyncio.to_thread(read)


def _folders(sources: Sources) -> list[Path]:
    own = [each.folder for each in sources.config.agents.values()]
    plain = [Path(each.root) for each in plain_sessions.latest()]
    return [each for each in dict.fromkeys([*own, *plain]) if each.is_dir()]


@contextmanager
def _everything(sources: Sources, folders: list[Path]) -> Iterator[View]:
    """An index that several folders share is searched once, and knows what was undone in each."""
    with ExitStack() as stack:
        viewers = [Viewer(each, store=sources.store, scrub=sources.scrub) for each in folders]
        views = [stack.enter_context(view(each, INDEXING_SECONDS / len(viewers))) for each in viewers]
        found = {sources.store.location: Source(sources.store)}
        for each in (each for seen in views for each in seen.sources):
            first = found.get(each.database.location, each._replace(undone=()))
            found[each.database.location] = first._replace(undone=[*first.undone, *each.undone])
        yield View(list(found.values()), views[0].repository, sum(each.not_indexed for each in views))


def _lines_meant(sources: Sources, folders: list[Path], query: str) -> list[target_forms.Target]:
    """Only a file that exists counts, because `localhost:8080` is a word to search for."""
    if not (match := target_forms.LINES.fullmatch(query.strip("`"))):
        return []
    having = [each for each in folders if os.path.isfile(each / match[1])]
    if not having:
        records = sources.store.run_here(conversations.with_worktrees)
        worktrees = (Path(each.worktree.path) for each in records if each.worktree)
        having = [each for each in worktrees if os.path.isfile(each / match[1])]
    inside = [each for each in having if (each / match[1]).resolve().is_relative_to(each.resolve())]
    targets, problems = [], []
    for folder in inside:  # Another repository's file of that name may be shorter.
        try:
            targets.append(target_forms.target_of(query, folder))
        except HeadwayError as error:
            problems.append(error)
    if problems and not targets:
        raise problems[0]
    return targets


def _reason_json(sources: Sources, reason: Reason, code: Code | None) -> Json:
    request = reason.telling_request
    return _hit_json(sources, reason.share.edit, code, "") | {
        "asked": [showing.excerpt(request.text, "", why.QUOTED)] if request else [],
        "spans": [reason.explanation or f"It edited {reason.share.files[0]}."],
        "speaker": "assistant",
        "kind": "explanation" if reason.explanation else "edit",
    }


def _hit_json(sources: Sources, hit: Hit, code: Code | None, query: str) -> Json:
    if hit.source.database is sources.store:
        loaded = sources.store.run_here(conversations.load, key := hit.conversation)
        title, has_page = loaded and loaded[0].title, loaded is not None
    else:
        session = sessions.read(hit.source, hit.conversation, hit.entry.session)
        key, title = plain_sessions.PREFIX + hit.conversation, session and session.title
        has_page = plain_sessions.find(key) is not None
    excerpt = showing.excerpt(hit.entry.text, query, EXCERPT)
    return showing.to_json(hit, code) | {
        "conversation": key,
        "has_page": has_page,
        "title": title and words.one_line(title, 60),
        "person": (hit.exchange.request or hit.entry).speaker,
        "outcome_in_words": hit.exchange.outcome_in_words,
        "text": excerpt,
        "spans": rendering.spans(excerpt, query),
        "start": hit.start,
    }
