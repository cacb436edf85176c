"""Commands that answer the agent's open request. A button adds the request's token; a person need not."""

import re
from typing import Literal

from headway.chat.call import Call
from headway.chat.requests import Decision
from headway.replies.reply import Reply

TOKEN = re.compile(r"(req-[0-9a-f]{8})\b\s*")


async def allow(call: Call) -> Reply | None:
    return await _decide(call, "allow")


async def deny(call: Call) -> Reply | None:
    return await _decide(call, "deny")


async def answer(call: Call) -> Reply | None:
    return await _decide(call, "answer")


async def _decide(call: Call, verb: Literal["allow", "deny", "answer"]) -> Reply | None:
    token = TOKEN.match(call.argument)
    decision = Decision(verb, call.argument[token.end() :] if token else call.argument)
    return await call.conversation.decide(call.message, token[1] if token else None, decision)
