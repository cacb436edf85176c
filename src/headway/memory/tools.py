"""The agent's tools for its memory. The gateway and the plugin's server offer the same ones."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from headway.agent.launch import Tool
from headway.context.entries import PEOPLES_WORDS, Kind
from headway.context.reader import note_text
from headway.errors import HeadwayError
from headway.memory import ranking, showing, why
from headway.memory.access import INDEXING_SECONDS, Source, Viewer, view
from headway.memory.search import Hit, by_exchange, read, search

MOST_CHARACTERS = 7900
PAGE = 5000
NEIGHBOUR = 400
KINDS = {
    "people": PEOPLES_WORDS,
    "agent": {Kind.AGENT, Kind.SUBAGENT, Kind.SUMMARY, Kind.NOTE, Kind.HANDOFF},
    "tool_call": {Kind.TOOL_CALL},
    "tool_output": {Kind.TOOL_OUTPUT, Kind.SHELL, Kind.NOTIFICATION},
}
RECALL = (
    "Search what people and you said, and your tool calls and their output, including what was compacted "
    'away. With scope "all" it covers earlier sessions and other threads too. Look before you ask what was '
    "decided, or repeat an investigation."
)
RECALL_READ = "Read one of recall's hits in full, with the messages around it. A long one comes in pages."
WHY = (
    "What was asked when a line was written, and how it was explained. Use it before you remove code that "
    "you do not understand."
)
NOTE = (
    "Keep this conversation's goal, the decisions taken and the next step. You get them back after every "
    "compaction or handoff. Call it whenever one of them changes, with only what is new."
)
INSTRUCTIONS = (
    "Your context will be compacted. Keep the goal, each decision and the next step with `note` as you go. "
    "`recall` searches all that was said, run and printed, in earlier sessions too."
)
HISTORY = "This is history, not a new request. It may have been reversed since, so mind the dates."
NOTHING = "Nothing matches. Try other or fewer words, or no filters."
ELSEWHERE = 'Outside this conversation there are hits, which scope "all" gives.'


class Search(BaseModel):
    query: str = Field(description="Plain words, an exact name or error, or a question. There is no syntax.")
    scope: Literal["conversation", "all"] = "conversation"
    kind: Literal["any", "people", "agent", "tool_call", "tool_output"] = "any"
    speaker: str = Field(default="", description="A person's name, or a tool's for its output.")
    after: str = Field(default="", description="A date or time such as 2026-03-02T10:00, in UTC.")
    before: str = Field(default="", description="Like `after`.")
    limit: int = Field(default=10, ge=1, description="The most hits to give.")


class Read(BaseModel):
    id: str = Field(description="A hit's id.")
    page: int = Field(default=1, ge=1)


class Why(BaseModel):
    location: str = Field(description="FILE:LINE, FILE:FIRST-LAST, or only FILE.")


class Note(BaseModel):
    goal: str = Field(default="", description="It replaces the goal that you noted before.")
    decisions: list[str] = Field(default=[], description="New ones, each with its reason. They add up.")
    next_step: str = Field(default="", description="It replaces the one that you noted before.")


def memory_tools(viewer: Callable[[], Awaitable[Viewer]]) -> list[Tool]:
    """`viewer` is asked at each call who the agent is now. Filters can only narrow what that sees."""

    def tool(name: str, description: str, model: type[BaseModel], work: Callable[[Viewer, Any], str]) -> Tool:
        async def run(given: BaseModel) -> str:
            return await asyncio.to_thread(work, await viewer(), given)

        return Tool.checked(name, description, model, run)

    async def note(given: Note) -> str:
        """The call itself is the record: it is read from the session like any other entry."""
        if not note_text(given.model_dump()):
            raise HeadwayError("Give a goal, decisions or a next_step.")
        return "Noted."

    return [
        tool("recall", RECALL, Search, _recall),
        tool("recall_read", RECALL_READ, Read, _read),
        tool("why", WHY, Why, _why),
        Tool.checked("note", NOTE, Note, note),
    ]


def _recall(viewer: Viewer, given: Search) -> str:
    filters = {"since": showing.parse_time(given.after), "until": showing.parse_time(given.before)}

    def narrowed(sources: list[Source]) -> list[Source]:
        return [
            each.narrowed(**filters, kinds=KINDS.get(given.kind), speaker=given.speaker) for each in sources
        ]

    with view(viewer, INDEXING_SECONDS) as seen:
        searched = narrowed(seen.sources if given.scope == "all" else [seen.own])
        hits = search(searched, given.query, given.limit)
        absent = showing.about_absent(searched, given.query) if hits else None
        remarks = list(filter(None, [absent, seen.remark]))
        if given.scope != "all" and viewer.places:
            everywhere = search(narrowed(seen.sources), given.query, given.limit)
            others = (each for each in everywhere if not read([seen.own], each.entry.id, 0))
            remarks += [ELSEWHERE] if next(others, None) else []
        elif given.scope == "all" and not viewer.places:
            remarks.append("This agent's recall is limited to its own conversation.")
    return "\n\n".join([_hits(hits, given.query) if hits else NOTHING, *remarks])


def _hits(hits: list[Hit], query: str) -> str:
    text, shown = f"{HISTORY} `recall_read` gives a hit in full.", 0
    size = min(max((MOST_CHARACTERS - 1000) // len(hits) - 250, showing.EXCERPT), ranking.WINDOW)
    for group in by_exchange(hits):
        lines = showing.group_as_text(group, query, "«{}»".format, size, partial(_with_page, query))
        if (
            len(text + (part := "\n".join(["\n", f"## {showing.exchange_heading(group[0])}", *lines])))
            > MOST_CHARACTERS - 300
        ):
            return f"{text}\n\n{len(hits) - shown} more did not fit. Narrow the search."
        text, shown = text + part, shown + len(group)
    return text


def _with_page(query: str, hit: Hit) -> str:
    first = next(iter(ranking.matches(hit.entry.text, showing.weights_of(query))), (0,))[0]
    page = (hit.start + first) // PAGE + 1
    return f" · page {page}" if page > 1 else ""


def _read(viewer: Viewer, given: Read) -> str:
    with view(viewer, INDEXING_SECONDS) as seen:
        if (found := read(seen.sources, given.id, 2, NEIGHBOUR + 1)) is None:
            raise HeadwayError("There is no message with that id within reach. Take one from `recall`.")
    hit, around = found
    text, page = showing.in_full(around), given.page
    if page > (pages := -(-len(text) // PAGE)):
        raise HeadwayError(f"That message ends on page {pages}.")
    heading = f"▶ id {hit.entry.id} · {showing.heading(hit.entry)} · page {page} of {pages}"
    own = f"{heading}\n{text[(page - 1) * PAGE : page * PAGE]}"
    parts = [
        f"{HISTORY} Its exchange: {showing.exchange_heading(hit)}.",
        *showing.in_context(around, own, NEIGHBOUR),
    ]
    return "\n\n".join(parts)[:MOST_CHARACTERS]


def _why(viewer: Viewer, given: Why) -> str:
    target = why.target_of(given.location, viewer.folder)
    with view(viewer, INDEXING_SECONDS) as seen:
        reasons = why.why(seen.sources, target)
    parts = [
        "\n".join([f"## {showing.exchange_heading(each.edit)} · id {each.edit.entry.id}", *each.lines()])
        for each in reasons
    ]
    text = "\n\n".join([HISTORY, *parts]) if parts else why.UNKNOWN
    cut = [] if len(text) <= MOST_CHARACTERS - 300 else ["The rest did not fit. Ask about a line."]
    return "\n\n".join(filter(None, [text[: MOST_CHARACTERS - 300], *cut, seen.remark]))
