"""The agent's tools for its memory. The gateway and the plugin's server offer the same ones."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, Field

from headway.agent.launch import Tool
from headway.commands import log, recall, why
from headway.commands.caller import Caller
from headway.commands.filters import MOST, Filters
from headway.commands.headings import ONLY_HISTORY
from headway.context.entries import PEOPLES_WORDS, Kind
from headway.context.reader import note_text
from headway.errors import HeadwayError
from headway.memory import search
from headway.memory.code.targets import FORMS
from headway.replies.reply import Reply
from headway.replies.text import render

MOST_CHARACTERS, PAGE = 7900, 7000
KINDS = {
    "people": PEOPLES_WORDS,
    "agent": {Kind.AGENT, Kind.SUBAGENT, Kind.SUMMARY, Kind.NOTE, Kind.HANDOFF},
    "tool_call": {Kind.TOOL_CALL},
    "tool_output": {Kind.TOOL_OUTPUT, Kind.SHELL, Kind.NOTIFICATION},
}
RECALL = (
    "Search what people and you said, and your tool calls and their output, in this conversation and in "
    "earlier sessions, including what was compacted away. Each hit says what became of its code. With no "
    "query it lists the sessions. Look before you ask what was decided, or repeat an investigation."
)
RECALL_READ = (
    "Read one of recall's hits in full, or its whole exchange or session. A long one comes in pages."
)
WHY = (
    "What was asked when a line, a function or a commit was written, and how it was explained. Use it before "
    "you change or remove code that you do not understand."
)
NOTE = (
    "Keep this conversation's goal, the decisions taken and the next step. You get them back after every "
    "compaction or handoff. Call it whenever one of them changes, with only what is new."
)
INSTRUCTIONS = (
    "Your context will be compacted. Keep the goal, each decision and the next step with `note` as you go. "
    "`recall` searches all that was said, run and printed, in earlier sessions too. `why` gives the request "
    "behind a line, a function or a commit."
)


class Search(BaseModel):
    query: str = Field(
        default="", description="Plain words, an exact name or error, or a question. There is no syntax."
    )
    scope: Literal["all", "conversation"] = "all"
    kind: Literal["any", "people", "agent", "tool_call", "tool_output"] = "any"
    speaker: str = Field(default="", description="Only what this person said, or this tool printed.")
    person: str = Field(default="", description="Only the exchanges in which this person spoke.")
    after: str = Field(default="", description="Such as 2026-03-02T10:00 in UTC, yesterday or 7d.")
    before: str = Field(default="", description="Like `after`.")
    branch: str = ""
    file: str = Field(default="", description="Only the exchanges that changed this file or folder.")
    limit: int = Field(default=10, ge=1, description="The most hits to give.")


class Read(BaseModel):
    id: str = Field(description="A hit's id, or a session's.")
    what: Literal["message", "exchange", "session"] = "message"
    page: int = Field(default=1, ge=1)


class Why(BaseModel):
    location: str = Field(description=f"{FORMS}.")


class Note(BaseModel):
    goal: str = Field(default="", description="It replaces the goal that you noted before.")
    decisions: list[str] = Field(default=[], description="New ones, each with its reason. They add up.")
    next_step: str = Field(default="", description="It replaces the one that you noted before.")


def memory_tools(caller: Callable[[], Awaitable[Caller]]) -> list[Tool]:
    """`caller` is asked at each call who the agent is now. Filters can only narrow what that sees."""

    def tool(name: str, description: str, model: type[BaseModel], work: Callable[[Caller, Any], str]) -> Tool:
        async def run(given: BaseModel) -> str:
            return await asyncio.to_thread(work, await caller(), given)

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


def _recall(caller: Caller, given: Search) -> str:
    filters = Filters(
        given.after, given.before, given.branch, given.person, given.file, min(given.limit, MOST)
    )
    if given.scope == "conversation":
        caller = replace(caller, viewer=caller.viewer._replace(places=()))
    found = recall.recall(
        caller, given.query.strip(), filters, kinds=KINDS.get(given.kind), speaker=given.speaker, pinned=()
    )
    is_held = given.scope == "all" and not caller.viewer.places
    return _fitted(found, "Narrow the search.") + (
        "\n\nThis agent's recall is limited to its own conversation." if is_held else ""
    )


def _read(caller: Caller, given: Read) -> str:
    with caller.view() as seen:
        is_an_entry = search.read(seen.sources, given.id, 0) is not None
    if is_an_entry and given.what == "message":
        return _fitted(recall.read(caller, given.id, given.page), "")
    if is_an_entry:
        text = render(
            log.read_around(caller, given.id, given.what == "session", with_tools=given.what == "exchange")
        )
    else:
        text = render(log.read(caller, given.id.removeprefix("session ")))
    if given.page > (pages := -(-len(text) // PAGE)):
        raise HeadwayError(f"That ends on page {pages}.")
    return (
        f"{ONLY_HISTORY} Page {given.page} of {pages}.\n\n{text[(given.page - 1) * PAGE : given.page * PAGE]}"
    )


def _why(caller: Caller, given: Why) -> str:
    return _fitted(why.why(caller, given.location), "Ask about a part.")


def _fitted(reply: Reply, advice: str) -> str:
    """Claude Code puts a longer result in a file, which would cost the agent another call."""
    opening = f"{ONLY_HISTORY}\n\n" if reply.data else ""
    for count in range(len(reply.sections), 0, -1):
        text = opening + render(reply.changed(sections=reply.sections[:count]), "## {}".format)
        if len(text) <= MOST_CHARACTERS - 200 or count == 1:
            left = len(reply.sections) - count
            return text[: MOST_CHARACTERS - 200] + (f"\n\n{left} more did not fit. {advice}" if left else "")
    return opening + render(reply)
