"""Commands for pins: rules that every brief repeats, for one conversation, a channel or the whole project."""

import re

from headway.chat import adapter
from headway.chat.call import Call
from headway.chat.senders import how_to_be_named, may_change_the_project
from headway.commands import pins as pinning
from headway.commands.caller import Caller
from headway.commands.pins import PinList
from headway.context.entries import LOCAL_PLATFORMS
from headway.errors import HeadwayError
from headway.memory import stored
from headway.memory.pins import CHANNEL, CONVERSATION, PROJECT, Pin
from headway.replies.reply import Reply
from headway.store import channel_pins, files
from headway.types import Json

SCOPED = re.compile(rf"(?:({CHANNEL}|{PROJECT}):\s*)?(.*)", re.DOTALL | re.IGNORECASE)
ACCEPTED = re.compile(r"--accept (proposal/[0-9a-f]{8})")  # What the button under the agent's proposal sends.


async def pin(call: Call) -> Reply:
    scope, text = _scoped(call, "!pin channel: TEXT")
    if accepted := ACCEPTED.fullmatch(text):
        if (proposed := await call.conversation.query(files.get, accepted[1])) is None:
            raise HeadwayError("That proposal is no longer kept. Send !pin TEXT.")
        text = proposed.decode()
    by = call.message.author_name or (
        None if call.message.address.platform in LOCAL_PLATFORMS else call.message.author
    )
    return await adapter.run(
        call, lambda caller: pinning.pin(caller, _list_of(call, caller, scope), text, by)
    )


async def unpin(call: Call) -> Reply:
    scope, number = _scoped(call, "!unpin channel: N")
    return await adapter.run(
        call, lambda caller: pinning.unpin(caller, _list_of(call, caller, scope), number)
    )


async def pins(call: Call) -> Reply:
    found = await pins_here(call)
    return await adapter.run(call, lambda caller: pinning.listed(caller, found))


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


def _list_of(call: Call, caller: Caller, scope: str) -> PinList:
    def change_own(changed: pinning.Change) -> tuple[Json, Json]:
        call.change(**(after := changed(before := stored.own_pins(call.conversation.record))))
        return before, after

    if scope == PROJECT:
        return PinList.of_project(call.conversation.workspace.folder)
    if scope == CHANNEL and (store := caller.viewer.store):
        return PinList(
            scope,
            lambda changed: store.run_here(channel_pins.change, call.message.address.channel_id, changed),
        )
    return PinList(scope, change_own)
