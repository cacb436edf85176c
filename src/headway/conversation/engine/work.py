"""The work that takes its turn in a conversation's queue: answering a prompt, and compacting."""

import time

from headway.agent.events import Failure
from headway.agent.launch import TranscriptGone
from headway.context.events import Prompted
from headway.context.meter import fold
from headway.conversation import notices, words
from headway.conversation.engine import prompts
from headway.conversation.engine.parts import Parts
from headway.conversation.engine.turn import Turn
from headway.conversation.reply import say
from headway.errors import HeadwayError
from headway.store.records import Message, Session

NO_SESSION = "There is no active session here."


async def answer(parts: Parts, message: Message) -> Failure | None:
    ledger, runner = parts.ledger, parts.runner
    session = await runner.ready()
    content = await prompts.compose(ledger, parts.site, session, message)
    session.meter = fold(session.meter, Prompted(time.time()))
    ledger.touch()
    turn = Turn(parts.services, ledger, message)
    try:
        failure = await runner.run(turn, lambda claude: claude.prompt(turn.id, content))
        if failure and not turn.was_heard and session.meter.messages:
            # The warm process was dead already. It never took the prompt, so nothing runs twice.
            await runner.resume()
            turn = Turn(parts.services, ledger, message)
            failure = await runner.run(turn, lambda claude: claude.prompt(turn.id, content))
    except BaseException:
        turn.post()  # What it had said by then.
        raise
    finally:
        prompts.discard_attachments(ledger, parts.site, message)
    footer = [turn.summary() if ledger.chat.output.result_summary else None, parts.vigil.footer()]
    turn.post(" · ".join(filter(None, footer)) or None, always=failure is None)
    return failure


async def compact(parts: Parts, message: Message) -> Failure | None:
    ledger = parts.ledger
    session = await resume_live_session(parts)
    before = session.meter.compactions
    ledger.post(say("🗜️ Compacting…"), message.address)
    turn = Turn(parts.services, ledger, message, quiet=True)
    line = f"/compact {words.one_line(message.text, 4000)}".strip()
    failure = await parts.runner.run(turn, lambda claude: claude.command(turn.id, line))
    if session.meter.compactions > before:
        ledger.post(notices.compacted(session.meter))
        parts.vigil.record(session, "Compacted the context")
    elif failure is None:
        ledger.post(
            say(f"❌ Nothing was compacted: {turn.compaction_error or 'there is too little to compact'}")
        )
    return failure


def live_session(parts: Parts) -> Session:
    session = parts.ledger.session
    if session is None or parts.ledger.record.has_expired(session):
        raise HeadwayError(NO_SESSION)
    return session


async def resume_live_session(parts: Parts) -> Session:
    live_session(parts)
    try:
        return await parts.runner.resume()
    except TranscriptGone:
        raise HeadwayError("The session's transcript is gone. The next message starts a fresh one.") from None
