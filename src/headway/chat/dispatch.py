"""Running a command: finding its handler, and turning a refusal into a reply."""

import time
from collections.abc import Awaitable, Callable

from headway.chat import answers, files, memory, pins, schedules, sessions, status, threads, turns
from headway.chat.call import Call
from headway.chat.help import show_help, unknown
from headway.chat.table import COMMANDS, Order, order_of, parse
from headway.errors import HeadwayError
from headway.replies.reply import Reply, mono, say, say_lines
from headway.store.conversations import Superseded


async def run_command(call: Call) -> Reply | None:
    if order_of(call.message.text) in (Order.CHANGES, Order.CHANGES_SLOWLY):
        call.withdraw_confirmation()  # Whatever comes of this command, `!confirm` no longer means the last.
    try:
        reply = await _run(call, call.message.text)
    except Superseded:
        raise
    except HeadwayError as error:
        return say(f"❌ {error}")
    return reply or (None if call.message.is_click else say("Done."))  # What is typed gets an answer.


async def _run(call: Call, text: str) -> Reply | None:
    call.name, call.argument = parse(text) or ("", "")
    if command := COMMANDS.get(call.name):
        is_meant = command.takes(call.argument) or call.message.is_internal
        return await HANDLERS[command.name](call) if is_meant else _ask_first(call, call.name)
    return unknown(call.name)


def _ask_first(call: Call, name: str) -> Reply:
    """“!reset the password field” is more likely meant for the agent."""
    return say_lines(
        [mono(f"!{name}"), " does not take that text, so nothing was done."],
        [
            "Send ",
            mono("!confirm"),
            " to run it anyway. To tell the agent instead, leave out the ",
            mono("!"),
            ".",
        ],
        buttons=[call.ask_to_confirm(f"Run !{name}", f"!{name}")],
    )


async def _confirm(call: Call) -> Reply | None:
    """A button gives the preview's token. Any other word must be an option that the preview offered."""
    words = call.argument.lower().split()
    waiting = {
        author: each
        for author, each in call.conversation.record.confirmations.items()
        if each.expires_at > time.time() and {each.token, *each.options}.issuperset(words)
    }
    if (pending := waiting.get(call.message.author)) is None:
        if call.argument and call.message.author in call.conversation.record.confirmations:
            call.changes.pop("confirmations")  # An old button does not cancel a newer preview.
        raise HeadwayError(
            "Only whoever asked can confirm this."
            if waiting
            else "Nothing is waiting to be confirmed. Ask again."
        )
    call.confirms = pending.fingerprint
    added = (pending.options[each] for each in words if each != pending.token)
    return await _run(call, " ".join([pending.command, *added]))


HANDLERS: dict[str, Callable[[Call], Awaitable[Reply | None]]] = {
    "status": status.status,
    "context": status.context,
    "usage": status.usage,
    "lift": status.lift,
    "commands": status.commands,
    "run": turns.lacks_text,
    "threads": threads.threads,
    "fork": threads.fork,
    "done": threads.done,
    "recap": memory.recap,
    "schedules": schedules.schedules,
    "help": show_help,
    "stop": turns.stop,
    "steer": turns.lacks_text,
    "later": turns.lacks_text,
    "queue": turns.queue,
    "drop": turns.drop,
    "retry": turns.retry,
    "reset": sessions.reset,
    "sessions": sessions.sessions,
    "resume": sessions.resume,
    "model": sessions.model,
    "footer": sessions.footer,
    "pin": pins.pin,
    "pins": pins.pins,
    "unpin": pins.unpin,
    "brief": memory.brief,
    "recall": memory.recall,
    "why": memory.why,
    "forget": memory.forget,
    "diff": files.diff,
    "checkpoint": files.checkpoint,
    "checkpoints": files.checkpoints,
    "restore": files.restore,
    "undo": files.undo,
    "redo": files.redo,
    "confirm": _confirm,
    "allow": answers.allow,
    "deny": answers.deny,
    "answer": answers.answer,
}
