"""Running a command: finding its handler, and turning whatever goes wrong into a reply."""

import logging
import time
from collections.abc import Awaitable, Callable
from difflib import get_close_matches

from headway.config.secrets import Secrets
from headway.conversation.commands import answers, files, looking, memory, sessions
from headway.conversation.commands.call import Call, ConversationControls
from headway.conversation.commands.table import COMMANDS, parse
from headway.conversation.reply import Line, Reply, mono, say
from headway.errors import HeadwayError
from headway.store.conversations import Superseded
from headway.store.records import Message

log = logging.getLogger(__name__)


async def run_command(
    conversation: ConversationControls, secrets: Secrets, message: Message
) -> tuple[Call, Reply]:
    call = Call(conversation, message, secrets.scrub)
    try:
        return call, await _run(call, message.text)
    except Superseded:
        raise
    except HeadwayError as error:
        return call, say(f"❌ {error}")
    except Exception:
        log.exception("A command in %s failed", message.conversation)
        return call, say("❌ That failed because of a fault in Headway. Its log has the details.")


async def _run(call: Call, text: str) -> Reply:
    name, call.argument = parse(text) or ("", "")
    if command := COMMANDS.get(name):
        return await HANDLERS[command.name](call)
    close = get_close_matches(name, COMMANDS, n=1)
    guess: Line = [" Did you mean ", mono(f"!{close[0]}"), "?"] if close else []
    return say("Unknown command ", mono(f"!{name[:40]}"), ".", *guess, " ", mono("!help"), " lists them all.")


async def _confirm(call: Call) -> Reply:
    pending = call.conversation.record.confirmation
    if pending is None or pending.expires_at < time.time() or call.argument not in ("", pending.token):
        raise HeadwayError("Nothing is waiting to be confirmed. Ask again.")
    if pending.author != call.message.author:
        raise HeadwayError("Only whoever asked can confirm this.")
    call.change(confirmation=None)
    return await _run(call, pending.command)


HANDLERS: dict[str, Callable[[Call], Awaitable[Reply]]] = {
    "status": looking.status,
    "context": looking.context,
    "usage": looking.usage,
    "help": looking.show_help,
    "stop": sessions.stop,
    "retry": sessions.retry,
    "reset": sessions.reset,
    "sessions": sessions.sessions,
    "resume": sessions.resume,
    "model": sessions.model,
    "footer": sessions.footer,
    "pin": memory.pin,
    "pins": memory.pins,
    "unpin": memory.unpin,
    "brief": memory.brief,
    "diff": files.diff,
    "checkpoint": files.checkpoint,
    "checkpoints": files.checkpoints,
    "restore": files.restore,
    "confirm": _confirm,
    "allow": answers.allow,
    "deny": answers.deny,
    "answer": answers.answer,
}
