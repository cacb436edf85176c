"""Searching the history, and reading what was found."""

from collections.abc import Callable, Collection, Sequence

from headway.commands import headings, log
from headway.commands.caller import Caller, Front
from headway.commands.filters import NO_FILTERS, Filters, parse
from headway.commands.pins import pin_line
from headway.context.entries import LOCAL, HistoryEntry, Kind
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.passages import NEWEST_FIRST, Passage
from headway.memory import pins, ranking, search, sessions, showing
from headway.memory.access import Source, View
from headway.memory.code import authorship, checkout
from headway.memory.code.states import Code
from headway.memory.code.targets import repository_path
from headway.memory.pins import Pin
from headway.memory.search import Hit
from headway.project.folder import Folder
from headway.replies.reply import Line, Reply, Section, say

HITS = {Front.CHAT: 6}
USUAL_HITS = 10
EXCERPTS = {Front.CHAT: 240, Front.TOOL: 560}  # Characters.
REQUEST, NEIGHBOUR, PAGE = 200, 400, 5000
NO_HISTORY = "Nothing matches, since no session of Claude Code has been found for this repository yet."
FILTERED = "Nothing matches with these filters, but something does without them."

Found = list[tuple[Hit, Code | None]]


def recall(
    caller: Caller,
    query: str,
    filters: Filters = NO_FILTERS,
    *,
    kinds: Collection[Kind] | None = None,
    speaker: str | None = None,
    pinned: Sequence[Pin] | None = None,
) -> Reply:
    """With no words it lists the sessions, or the requests that changed a file. `pinned` may match too."""
    if not (query or filters.file):
        return log.log(caller, filters)
    limit = filters.limit or HITS.get(caller.front, USUAL_HITS)
    with checkout.opened(caller.viewer.folder) as tree, caller.view() as seen:
        searched = filters.applied(seen, caller.viewer.folder).narrowed(kinds=kinds, speaker=speaker)
        found = find(caller, searched.sources, tree, query, limit)
        absent = showing.about_absent(searched.sources, query) if found else None
        is_narrowed = filters.narrows or bool(kinds or speaker)
        nothing = None if found else _why_nothing(caller, seen, query, filters.file, is_narrowed)
    if pinned is None:
        pinned = pins.of_project(Folder.find(caller.viewer.folder, or_repository=True))
    matching = [] if is_narrowed else showing.pins_about(query, pinned)
    sections = (
        [
            Section(
                lines=[
                    ["📌 ", *pin_line(each)]
                    if headings.is_chat(caller)
                    else [f"Pinned: {showing.one_line(each.text)}"]
                    for each in matching
                ]
            )
        ]
        if matching
        else []
    )
    data = [showing.to_json(*each) for each in found]
    footer = headings.sentences(absent, seen.remark, tree.remark)
    if nothing and not matching:
        return say(nothing, footer=footer, data=data)
    title = "Recall" if headings.is_chat(caller) else None
    return Reply(
        icon="🔎",
        title=title,
        sections=sections + grouped(caller, _for_a_chat(found) if headings.is_chat(caller) else found, query),
        footer=footer,
        data=data,
    )


def find(caller: Caller, sources: Sequence[Source], tree: checkout.Checker, query: str, limit: int) -> Found:
    """Of two hits that match about equally, the one whose code landed comes first."""
    if query:
        hits = search.search(sources, query, limit, _in_context(caller, sources))
    else:
        requests = (
            (source, each)
            for source in sources
            for each in source.database.run_here(
                passages.select,
                source.scope,
                "id = exchange AND start = 0",
                ending=f"{NEWEST_FIRST} LIMIT {limit:d}",
            )
        )
        hits = search.as_hits(sorted(requests, key=lambda each: -each[1].entry.at)[:limit])
        hits = [each._replace(entry=passages.shown(each.entry)) for each in hits]
    found = [(each, tree.of_exchange(each.source, each.conversation, each.exchange)) for each in hits]
    for start in range(len(found) - 1) if query else ():
        for at in range(start, -1, -1):
            if not _goes_before(found[at + 1], found[at]):
                break
            found[at : at + 2] = found[at + 1], found[at]
    return found


def read(caller: Caller, key: str, page: int | None = None) -> Reply:
    """One entry in full, with the start of each neighbour. With a `page`, only that part of a long one."""
    with checkout.opened(caller.viewer.folder) as tree, caller.view() as seen:
        if (found := search.read(seen.sources, key, 2 if page else 3, NEIGHBOUR + 1)) is None:
            raise HeadwayError(
                f"There is no message with the id {key[:80]} here. Give a whole id from `recall`."
            )
        hit, around = found
        code = tree.of_exchange(hit.source, hit.conversation, hit.exchange)
    first, *others = around.entries
    text = "\n\n".join([first.text, *(f"{_label(each)}\n{each.text}" for each in others)])
    sides = {side: list(map(showing.entry_json, getattr(around, side))) for side in ("before", "after")}
    data, part = showing.to_json(hit, code) | {"text": text} | sides, ""
    if page:
        if page > (pages := -(-len(text) // PAGE)):
            raise HeadwayError(f"That message ends on page {pages}.")
        text, part = text[(page - 1) * PAGE : page * PAGE], f" · page {page} of {pages}"

    def neighbour(entry: HistoryEntry) -> Section:
        return Section(
            lines=[[_label(entry)], [entry.text[:NEIGHBOUR] + ("…" if entry.text[NEIGHBOUR:] else "")]]
        )

    own = Section(lines=[[f"▶ {_label(first)}{part}"], [text]])
    heading = Section(heading=headings.of_exchange(caller, hit, code), lines=[])
    return Reply(
        sections=[heading, *map(neighbour, around.before), own, *map(neighbour, around.after)], data=data
    )


def typed(caller: Caller, text: str, pinned: Sequence[Pin] | None = None) -> Reply:
    """For a front that has one line of text."""
    query, filters, key = parse(text)
    return recall(caller, query, filters, pinned=pinned) if key is None else read_any(caller, key)


def read_any(caller: Caller, key: str) -> Reply:
    """`key` is an entry's id, or the start of a session's."""
    with caller.view() as seen:
        is_a_session = search.read(seen.sources, key, 0) is None and sessions.any_begins(seen.sources, key)
    return log.read(caller, key) if is_a_session else read(caller, key)


def grouped(caller: Caller, found: Found, query: str) -> list[Section]:
    """One section for each exchange."""
    codes, size = {id(hit): code for hit, code in found}, EXCERPTS.get(caller.front, showing.EXCERPT)
    is_for_an_agent = caller.front is Front.TOOL or (
        caller.front is Front.SHELL and caller.viewer.own is not None
    )

    def excerpt(text: str, size: int) -> Line:
        if is_for_an_agent:  # It may copy code or a path from it.
            return [showing.excerpt(text, query, size, keeps_lines=True)]
        return list(showing.marked(showing.excerpt(text, query, size), query))

    sections = []
    for group in search.by_exchange(hit for hit, _ in found):
        request = group[0].exchange.request
        is_shown = request is None or any(each.entry.id == request.id for each in group)
        lines: list[Line] = [["Asked: ", *excerpt(request.text, REQUEST)]] if request and not is_shown else []
        for hit in group:
            entry = hit.entry
            text = excerpt(entry.text[: ranking.WINDOW] if query else entry.text, size)
            if headings.is_chat(caller):
                kind = "" if entry.kind in (Kind.PROMPT, Kind.AGENT) else f" · {entry.kind.replace('_', ' ')}"
                lines.append([f"{headings.name(entry)}{kind}: ", *text])
            else:
                page = hit.start // PAGE + 1 if caller.front is Front.TOOL else 1
                label = f"{headings.name(entry)} · {entry.kind} · id {entry.id}"
                label += f" · page {page}" if page > 1 else ""
                lines += [[label], text if caller.front is Front.TOOL else ["  ", *text]]
        sections.append(
            Section(heading=headings.of_exchange(caller, group[0], codes[id(group[0])]), lines=lines)
        )
    return sections


def reach(caller: Caller) -> str:
    """In words."""
    viewer = caller.viewer
    if viewer.own is None:
        return "this repository's history"
    if LOCAL in viewer.places:
        return "this repository's local sessions"
    return "this channel" if viewer.places else "this conversation"


def _for_a_chat(found: Found) -> Found:
    """It has little room, so an exchange whose words match is shown without its files."""

    def is_of_a_file(hit: Hit) -> bool:
        return passages.is_of_a_file(hit.entry.kind, hit.entry.speaker)

    talking = {hit.entry.exchange for hit, _ in found if not is_of_a_file(hit)}
    return [(hit, code) for hit, code in found if not (is_of_a_file(hit) and hit.entry.exchange in talking)]


def _goes_before(later: tuple[Hit, Code | None], earlier: tuple[Hit, Code | None]) -> bool:
    (hit, code), (other, its_code) = later, earlier
    has_the_edge = bool(code and code.has_landed and its_code and not its_code.has_landed)
    return has_the_edge and hit.rank == other.rank and hit.score > other.score * ranking.NEVER_LANDED


def _in_context(caller: Caller, sources: Sequence[Source]) -> Callable[[Passage], bool]:
    """What the agent still has at hand: its own session, since that was last compacted."""
    for source in sources if caller.front is Front.TOOL and caller.owner else ():
        own = source.scope.unfiltered()._replace(conversation=caller.owner)
        for latest in source.database.run_here(passages.in_order, own, 1, 0, True, 1):
            summaries = own._replace(session=latest.session, kinds=[Kind.SUMMARY])
            since = max(
                (each.at for each in source.database.run_here(passages.in_order, summaries, 1, 0, True, 1)),
                default=0,
            )
            return lambda found: found.entry.session == latest.session and found.entry.at >= since
    return lambda _: False


def _why_nothing(caller: Caller, seen: View, query: str, file: str | None, is_narrowed: bool) -> str:
    if caller.front in (Front.SHELL, Front.PLUGIN) and not any(
        each.run(passages.in_order, 1) for each in seen.sources
    ):
        return NO_HISTORY
    if file and not authorship.edits_of(seen.sources, path := repository_path(file, caller.viewer.folder)):
        return f"Nothing matches, since no agent is known to have edited {path}."
    if is_narrowed and (not query or search.search(seen.sources, query, 1)):
        return FILTERED
    return f"Nothing in {reach(caller)} matches." if headings.is_chat(caller) else "Nothing matches."


def _label(entry: HistoryEntry) -> str:
    return f"id {entry.id} · {headings.in_utc(entry.at)} · {headings.name(entry)} · {entry.kind}"
