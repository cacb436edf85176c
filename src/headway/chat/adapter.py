"""Running one of the shared commands in chat, where `!confirm` or a button carries a preview out."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from headway.chat.call import Call
from headway.commands.caller import Caller, Front, Preview, confirm
from headway.memory.access import place_of
from headway.replies.reply import Line, Reply, Section, mono
from headway.status.workspace import Workspace


async def run(
    call: Call,
    command: Callable[[Caller], Reply | Preview],
    *,
    skips_preview: bool = False,
    workspace: Workspace | None = None,
) -> Reply:
    """It runs in a thread. With a `workspace`, that is the one in which its checkpoints are written."""
    message = call.message
    viewer = await call.conversation.viewer(message)
    work = partial(command, Caller(Front.CHAT, viewer, message.conversation, place_of(message)))
    if call.confirms or skips_preview:
        work = partial(confirm, work, call.confirms)
    found = await (workspace.write(lambda _: work()) if workspace else asyncio.to_thread(work))
    reply = found if isinstance(found, Reply) else _asking(call, found)
    return reply.changed(file=call.attach(reply.file.name, reply.file.text)) if reply.file else reply


def _asking(call: Call, preview: Preview) -> Reply:
    typed = f"!{call.name} {call.argument}".rstrip()
    added = {word: each.arguments for word, each in preview.options.items()}
    button = call.ask_to_confirm(preview.label, typed, preview.fingerprint, added)
    line: Line = ["Send ", mono("!confirm"), " to go on"]
    for word in preview.options:
        line += [", or ", mono(f"!confirm {word}")]
    others = [
        replace(button, label=each.label, command=f"{button.command} {word}")
        for word, each in preview.options.items()
    ]
    return preview.reply.changed(
        sections=[*preview.reply.sections, Section(lines=[[*line, "."]])],
        buttons=[button, *others, *preview.reply.buttons],
    )
