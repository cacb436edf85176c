"""The search box. It reaches everything of every repository that this Headway knows, as the shell does."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiohttp import web

from headway.connectors.web import rendering
from headway.connectors.web.sources import Sources, number
from headway.errors import HeadwayError
from headway.memory import digest, showing, why
from headway.memory import search as recall
from headway.memory.access import INDEXING_SECONDS, Source, View, Viewer, view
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
    since, until = (showing.parse_time(request.query.get(name)) for name in ("after", "before"))
    limit = min(number(request, "limit") or HITS, recall.MOST_HITS)

    def find() -> Json:
        folders = _folders(sources)
        with _everything(sources, folders) as seen:
            indexes = [each.narrowed(since=since, until=until) for each in seen.sources]
            if targets := _lines_meant(sources, folders, query):
                reasons = (each for target in targets for each in why.why(indexes, target))
                distinct = {each.edit.entry.id: each for each in reasons if _was_asked_by(each.edit, person)}
                hits = [_reason_json(sources, each) for each in distinct.values()]
                return {"hits": hits, "is_why": True, "remark": seen.remark, "unknown": why.UNKNOWN}
            paths = {why.repository_path(file, each) for each in folders} | {file} if file else set()
            found = _hits(indexes, query, person, paths, limit + 1)
            hits = [
                _hit_json(sources, each, query)
                | {"asked": rendering.spans(showing.request_line(group, query))}
                for group in recall.by_exchange(found[:limit])
                for each in group
            ]
            absent = showing.about_absent(indexes, query) if hits else None
            remark = " ".join(filter(None, [absent, seen.remark])) or None
            return {"hits": hits, "has_more": len(found) > limit, "remark": remark}

    return await asyncio.to_thread(find)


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
        found = {sources.store.location: (own := Source(sources.store))}
        for each in (each for seen in views for each in seen.sources):
            first = found.get(each.database.location, each._replace(undone=()))
            found[each.database.location] = first._replace(undone=[*first.undone, *each.undone])
        yield View(list(found.values()), own, sum(each.not_indexed for each in views))


def _lines_meant(sources: Sources, folders: list[Path], query: str) -> list[why.Target]:
    """Only a file that exists counts, because `localhost:8080` is a word to search for."""
    if not ((match := why.TARGET.fullmatch(query.strip("`"))) and match[2]):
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
            targets.append(why.target_of(query, folder))
        except HeadwayError as error:
            problems.append(error)
    if problems and not targets:
        raise problems[0]
    return targets


def _hits(indexes: Sequence[Source], query: str, person: str, paths: set[str], limit: int) -> list[Hit]:
    if query:
        changing = {str(edit.entry.exchange) for path in paths for _, edit in why.edits_of(indexes, path)}
        filters = {"speaker": person, "exchanges": changing if paths else None}
        return recall.search([each.narrowed(**filters) for each in indexes], query, limit)
    requests = (each for path in paths for each in why.search_changes(indexes, "", path, recall.MOST_HITS))
    distinct = {each.entry.id: each for each in requests if _was_asked_by(each, person)}
    return sorted(distinct.values(), key=lambda each: -each.entry.at)[:limit]


def _was_asked_by(hit: Hit, person: str) -> bool:
    request = hit.exchange.request or hit.entry
    return person.lower() in request.speaker.lower() or person == request.speaker_id


def _reason_json(sources: Sources, reason: why.Reason) -> Json:
    def shown(text: str | None) -> list[rendering.Node]:
        return rendering.spans(showing.excerpt(text, "", why.SHOWN)) if text else []

    return _hit_json(sources, reason.edit, "") | {
        "asked": shown(reason.request and reason.request.text),
        "spans": shown(reason.explanation or f"It edited {reason.edit.entry.text}."),
        "speaker": "assistant",
        "kind": "explanation" if reason.explanation else "edit",
    }


def _hit_json(sources: Sources, hit: Hit, query: str) -> Json:
    if hit.source.database is sources.store:
        loaded = sources.store.run_here(conversations.load, key := hit.conversation)
        title, has_page = loaded and loaded[0].title, loaded is not None
    else:
        key, title = plain_sessions.PREFIX + hit.conversation, digest.first_request(hit.conversation)
        has_page = plain_sessions.find(key) is not None
    excerpt = showing.excerpt(hit.entry.text, query, EXCERPT)
    return showing.to_json(hit) | {
        "conversation": key,
        "has_page": has_page,
        "title": title and words.one_line(title, 60),
        "person": (hit.exchange.request or hit.entry).speaker,
        "outcome_in_words": hit.exchange.outcome_in_words,
        "text": showing.as_text(excerpt, str),
        "spans": rendering.spans(excerpt),
        "start": hit.start,
    }
