"""Commands that answer the agent's open request. A button adds the request's token; a person need not."""

import re

from headway.conversation.commands.call import Call
from headway.conversation.engine import requests
from headway.conversation.engine.approvals import Answer, Open
from headway.conversation.reply import Reply, say
from headway.errors import HeadwayError

TOKEN = re.compile(r"(req-[0-9a-f]{8})\b\s*")


async def allow(call: Call) -> Reply:
    pending, rest = _open(call)
    if pending.question:
        raise HeadwayError("That is a question. Reply with !answer.")
    if rest not in ("", "session"):
        raise HeadwayError("Send !allow, or !allow session. To say more, use !deny and your reason.")
    call.parts.approvals.resolve(pending, Answer(True, for_session=rest == "session"))
    return say(f"✅ Allowed{' for this session' * (rest == 'session')}{_by(call)}.")


async def deny(call: Call) -> Reply:
    pending, reason = _open(call)
    call.parts.approvals.resolve(pending, Answer(False, f"The user refused this. {reason}".strip()))
    return say(f"🚫 Denied{_by(call)}.")


async def answer(call: Call) -> Reply:
    pending, text = _open(call)
    if pending.question is None:
        raise HeadwayError("That request takes !allow or !deny.")
    if not text:
        raise HeadwayError("Give an option's number, or your own words.")
    choice = requests.chosen(pending.question, text)
    call.parts.approvals.resolve(pending, Answer(True, choice))
    return say(f"✅ Answered{_by(call)}: {choice}")


def _open(call: Call) -> tuple[Open, str]:
    token = TOKEN.match(call.argument)
    pending = call.parts.approvals.find(call.message, token[1] if token else None)
    return pending, call.argument[token.end() :] if token else call.argument


def _by(call: Call) -> str:
    return f" by {call.message.author_name}" if call.message.author_name else ""
