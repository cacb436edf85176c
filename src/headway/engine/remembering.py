"""All that passes in a conversation goes into its history, which the brief and recall then read."""

import asyncio
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from headway.agent.events import Cause, Failure
from headway.commands.caller import Caller, Front
from headway.context import Row
from headway.context.entries import PEOPLES_WORDS, SYSTEM, USER, HistoryEntry, Kind
from headway.context.locating import find_transcript
from headway.context.reader import STOPPED
from headway.engine.active_turn import Prompt
from headway.engine.live import LiveConversation
from headway.engine.turn import Purpose
from headway.history import intake
from headway.memory import access, old_sessions, stored
from headway.memory.access import Viewer
from headway.memory.brief import Brief
from headway.memory.edited_files import EditedFiles
from headway.memory.indexing import SPILL_NOTICE, SPILLED, with_spilled_output
from headway.memory.pins import Pin
from headway.project.git.head import branch_of
from headway.status import notices
from headway.store.records import InboxMessage, PendingBrief
from headway.tasks import retry_while_store_down

T = TypeVar("T")

AGENT_S_TEXT = {Purpose.HANDOFF_NOTE: Kind.HANDOFF, Purpose.HANDOFF_OPENING: Kind.SUMMARY}
CAUSE_CHARACTERS = 300
KILLED = "Headway was stopped during it."
# We keep the prompts as we send them, and an interruption with its real cause.
KEPT_BY_US = (Kind.PROMPT, Kind.STEERING, Kind.INTERRUPTION)


# Steps.


def keep_words(live: LiveConversation, prompt: Prompt, kind: Kind, text: str | None = None) -> None:
    """Claude Code gives the prompt's row the id that we sent it with."""
    message = prompt.message
    if message.trigger and message.trigger.kind == "wake-up":  # The agent's own words.
        kind, message = Kind.NOTIFICATION, message.changed(author_name="wake-up")
    if kind is Kind.PROMPT:
        live.reader.branches.begin(prompt.id)
    attached = (f"[Attached: {each.name}]" for each in message.attachments)
    text = text or "\n".join(filter(None, [message.text, *attached]))
    speaker, author = message.author_name or USER, message.author if message.author_name else None
    entry = HistoryEntry(prompt.id, prompt.session.id, 0, speaker, kind, text, author)
    live.work.add_to_history(_placed(live, entry, message)._replace(branch=branch_of(str(live.state.folder))))


def keep_frame(live: LiveConversation, frame: Row) -> None:
    turn = live.state.turn
    for entry in live.reader.read(frame):
        if entry.kind in KEPT_BY_US or live.state.latest_origin is None:
            continue
        entry = _placed(live, entry, live.origin.message)
        if entry.kind is Kind.AGENT and turn:
            entry = entry._replace(kind=AGENT_S_TEXT.get(turn.purpose, Kind.AGENT))
        elif entry.kind in PEOPLES_WORDS and (by := live.turn.decided_by) and by.author_name:
            entry = entry._replace(speaker=by.author_name, speaker_id=by.author)
        if entry.kind is Kind.TOOL_OUTPUT and SPILLED.search(entry.text, 0, SPILL_NOTICE):
            live.aside(partial(_in_thread, partial(_add_spilled, live, entry)))
        elif entry.kind is Kind.EDIT:
            live.work.add_to_history(entry, EditedFiles(live.workspace.path, ran_in=live.reader.folders))
        else:
            live.work.add_to_history(entry)


def keep_interruption(live: LiveConversation, failure: Failure) -> None:
    if session := live.session:
        cause = (
            STOPPED
            if failure.cause is Cause.STOPPED
            else KILLED
            if failure.cause is Cause.SHUT_DOWN
            else notices.failure_in_words(failure)
        )[:CAUSE_CHARACTERS]
        entry = HistoryEntry(str(uuid.uuid4()), session.id, time.time(), SYSTEM, Kind.INTERRUPTION, cause)
        live.work.add_to_history(
            _placed(live, entry, live.origin.message) if live.state.latest_origin else entry
        )


def _placed(live: LiveConversation, entry: HistoryEntry, cause: InboxMessage) -> HistoryEntry:
    exchange = live.reader.branches.current
    return entry._replace(at=time.time(), link=cause.link, place=access.place_of(cause), exchange=exchange)


# Beside the loop.


async def catch_up(live: LiveConversation) -> None:
    """Index the sessions that were imported or upgraded, before anything is added to them."""
    if not live.has_caught_up:
        store, home = live.services.store, live.claude_home
        await _in_thread(lambda: old_sessions.index(store, live.work.scrub, lambda _: home, live.record.id))
        live.has_caught_up = True


async def read(live: LiveConversation, work: Callable[[], T]) -> T:
    """`work` sees all that has been heard so far. It has a thread of its own, and holds nobody up."""
    await catch_up(live)
    await live.steps.call(live.work.hurry)
    return await _in_thread(work)


async def viewer(live: LiveConversation, asker: InboxMessage | None = None) -> Viewer:
    """The agent, or else the person who sent `asker`, who also sees what came before a reset."""
    await read(live, lambda: None)
    places = (
        access.places_reached_from(asker or live.origin.message) if live.agent.recall.scope == "all" else []
    )
    return Viewer(
        live.workspace.path,
        access.remembered_by(live.record, 0 if asker else None),
        places,
        live.services.store,
        live.work.scrub,
    )


async def agent_as_caller(live: LiveConversation) -> Caller:
    return Caller(Front.TOOL, await viewer(live), live.record.id, access.place_of(live.origin.message))


async def brief(live: LiveConversation, pins: list[Pin], owed: PendingBrief, with_note: bool = True) -> Brief:
    def build() -> Brief:
        folder = live.workspace.folder
        found = stored.material(live.services.store, folder, live.record, pins)
        found = found if with_note else found._replace(notes=found.notes._replace(handoff_note=None))
        return stored.brief(folder, found, owed, live.agent.brief.max_percent)

    return await read(live, build)


def _add_spilled(live: LiveConversation, entry: HistoryEntry) -> None:
    """It can be megabytes, which the store's own thread should not wait for."""
    if transcript := find_transcript(entry.session, live.claude_home):
        entry = with_spilled_output(entry, transcript)
    live.services.store.run_here(intake.add, live.record.id, [entry], live.work.scrub)


async def _in_thread(work: Callable[[], T]) -> T:
    return await retry_while_store_down(lambda: asyncio.to_thread(work))
