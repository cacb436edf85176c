"""Commands for pins: rules that every brief repeats, for one conversation, a channel or the whole project."""

import asyncio
import re
from collections.abc import Callable

from headway.chat.call import Call
from headway.chat.senders import how_to_be_named, may_change_the_project
from headway.context.entries import LOCAL_PLATFORMS
from headway.errors import HeadwayError
from headway.memory import stored
from headway.memory.pins import CHANNEL, CONVERSATION, PROJECT, Pin
from headway.project.state import pin_file as project_pins
from headway.project.state.pin_file import with_pin, without_pin
from headway.replies.reply import Line, Moment, Reply, Section, mono, say
from headway.store import channel_pins, files
from headway.types import Json

SCOPED = re.compile(rf"(?:({CHANNEL}|{PROJECT}):\s*)?(.*)", re.DOTALL | re.IGNORECASE)
ACCEPTED = re.compile(r"--accept (proposal/[0-9a-f]{8})")  # What the button under the agent's proposal sends.
WHOSE = {CONVERSATION: "this conversation", CHANNEL: "the whole channel", PROJECT: "the whole project"}


async def pin(call: Call) -> Reply:
    scope, text = _scoped(call, "!pin channel: TEXT")
    if accepted := ACCEPTED.fullmatch(text):
        if (proposed := await call.conversation.query(files.get, accepted[1])) is None:
            raise HeadwayError("That proposal is no longer kept. Send !pin TEXT.")
        text = proposed.decode()
    by = call.message.author_name or (
        None if call.message.address.platform in LOCAL_PLATFORMS else call.message.author
    )
    _, after = await _change(call, scope, lambda pins: with_pin(pins, text, by))
    if scope == CONVERSATION:
        return say(f"📌 Pinned as {len(after['pins'])}. The agent gets it with the next message.")
    return say(f"📌 Pinned for {WHOSE[scope]} as {len(after['pins'])}. It goes with each next message.")


async def unpin(call: Call) -> Reply:
    scope, number = _scoped(call, "!unpin channel: N")
    if not (number.isdecimal() and len(number) < 6):
        raise HeadwayError(
            "Say which pin, as !pins lists it: !unpin N, !unpin channel: N or !unpin project: N."
        )
    before, _ = await _change(call, scope, lambda pins: without_pin(pins, int(number)))
    return say(f"Unpinned: {before['pins'][int(number) - 1]}")


async def pins(call: Call) -> Reply:
    if not (found := await pins_here(call)):
        return say("Nothing is pinned. ", mono("!pin TEXT"), " pins a rule that survives every compaction.")
    lines = list(map(pin_line, sorted(found, key=lambda each: list(WHOSE).index(each.scope))))
    return Reply(
        icon="📌",
        title="Pins",
        sections=[Section(lines=lines)],
        footer="To remove one, send !unpin with its number, as it is written here.",
    )


async def pins_here(call: Call) -> list[Pin]:
    conversation = call.conversation
    of_channel = await conversation.query(channel_pins.get, call.message.address.channel_id)
    return stored.all_pins(conversation.workspace.folder, of_channel, conversation.record)


def _scoped(call: Call, for_channel: str) -> tuple[str, str]:
    parts = SCOPED.fullmatch(call.argument)
    assert parts
    scope = (parts[1] or CONVERSATION).lower()
    if scope == CONVERSATION and call.message.lacks_thread:
        raise HeadwayError(
            f"Each thread here has its own pins. Send that in the thread, or use {for_channel}."
        )
    if scope == PROJECT and not may_change_the_project(call.conversation.agent, call.message):
        fix = how_to_be_named(call.conversation.agent, call.message)
        raise HeadwayError(f"Only this agent's `approvers` may change the pins of the whole project. {fix}")
    return scope, parts[2]


async def _change(call: Call, scope: str, changed: Callable[[Json], Json]) -> tuple[Json, Json]:
    """Returns the pins before and after."""
    conversation = call.conversation
    if scope == CHANNEL:
        return await conversation.query(channel_pins.change, call.message.address.channel_id, changed)
    if scope == PROJECT:
        return await asyncio.to_thread(project_pins.change, conversation.workspace.folder, changed)
    call.change(**(after := changed(before := stored.own_pins(conversation.record))))
    return before, after


def pin_line(pin: Pin) -> Line:
    name = f"{pin.number}" if pin.scope == CONVERSATION else f"{pin.scope}: {pin.number}"
    when: Line = [" · ", Moment(at=pin.at)] if pin.at else []
    return [f"{name}. {pin.text} · for {WHOSE[pin.scope]}", f" · by {pin.by}" if pin.by else "", *when]
