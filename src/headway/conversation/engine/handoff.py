"""A handoff: the old session writes a note, and a fresh one starts from that and the brief.

The conversation adopts the new session only after its first turn has worked. Until then, whatever
happens, a crash included, leaves the old one in use.
"""

import asyncio
import time
from contextlib import suppress

from headway.agent.events import Failure
from headway.agent.launch import TranscriptGone
from headway.conversation import words
from headway.conversation.engine import prompts
from headway.conversation.engine.parts import Parts
from headway.conversation.engine.turn import Turn
from headway.conversation.engine.work import live_session
from headway.conversation.reply import Line, mono, say, say_lines
from headway.project import triggers
from headway.store import conversations
from headway.store.records import Handoff, Mark, Message, Session

NOTE_REQUEST = (
    "This work now passes to a fresh session. Write the handoff note for it, in plain text and without using "
    "tools: the goal, what is done, the decisions taken and why, what failed, and the next step."
)
OPENING = (
    "You are taking over this work from an earlier session. Say in a sentence or two where it stands and "
    "what comes next. Do nothing else until you are asked."
)
NOTE_CHARACTERS = 20_000
REMEMBERED = 100


def is_due(parts: Parts) -> bool:
    ledger, percent = parts.ledger, parts.ledger.agent.handoff.at_percent
    if not (percent and ledger.session and ledger.reading) or parts.runner.background_tasks:
        return False
    return ledger.session.hands_off_by_itself and ledger.reading.has_reached(percent)


async def hand_off(parts: Parts, message: Message, automatic: bool = False) -> Failure | None:
    ledger, runner = parts.ledger, parts.runner
    old = live_session(parts)
    goal = f"\nThe goal for the new session: {message.text}" if message.text and not automatic else ""
    size = ledger.reading and ledger.reading.tokens
    if automatic:
        old.hands_off_by_itself = False  # One attempt for each session, so a failure cannot repeat forever.
    reason = f" at {ledger.agent.handoff.at_percent:g}%, as configured" if automatic else ""
    ledger.post(say(f"🤝 Handing off to a fresh session{reason}…"), message.address)
    note = await _note(parts, message, goal)
    await parts.vigil.checkpoint(triggers.HANDOFF)
    await ledger.commit()
    adopted = False
    try:
        new = await runner.start_fresh()
        content = await prompts.opening(ledger, parts.site, new, prompts.inheritance_of(old))
        if note:
            content.append(prompts.as_block(f"<handoff-note>\n{note}\n</handoff-note>"))
        content.append(prompts.as_block(OPENING + goal))
        turn = Turn(parts.services, ledger, message, quiet=True)
        if failure := await runner.run(turn, lambda claude: claude.prompt(turn.id, content)):
            return failure
        adopted = True
    finally:
        if not adopted:
            await _fall_back(parts, old)
    handoff = Handoff(
        at=time.time(),
        from_session=old.id,
        to_session=new.id,
        tokens=size,
        automatic=automatic,
        with_note=bool(note),
    )
    _adopt(parts, old, new, handoff, turn.text)
    return None


async def _note(parts: Parts, message: Message, goal: str) -> str | None:
    with suppress(TranscriptGone):
        await parts.runner.resume()
        turn = Turn(parts.services, parts.ledger, message, quiet=True)
        content = [prompts.as_block(NOTE_REQUEST + goal)]
        if await parts.runner.run(turn, lambda claude: claude.prompt(turn.id, content)) is None:
            return turn.text[:NOTE_CHARACTERS] or None
    return None


async def _fall_back(parts: Parts, old: Session) -> None:
    ledger = parts.ledger
    try:
        await parts.runner.stop()
    finally:
        if ledger.session is not old:
            ledger.end_session("a failed handoff")
        ledger.session, ledger.record.session_id = old, old.id
        task = asyncio.current_task()
        if not (task and task.cancelling()):  # Whoever stopped it says what happens next.
            ledger.post(say("⚠️ The handoff did not complete, so the old session stays in use."))


def _adopt(parts: Parts, old: Session, new: Session, handoff: Handoff, first_words: str) -> None:
    ledger, reading = parts.ledger, parts.ledger.reading
    old.ended = "a handoff"
    ledger.stage(conversations.save_session, old.to_json())
    ledger.record.session_id = new.id
    ledger.record.handoffs = [*ledger.record.handoffs, handoff][-REMEMBERED:]
    ledger.mark(Mark(kind="handoff", at=new.meter.started_at or handoff.at, tokens=handoff.tokens))
    lines: list[Line] = [["🤝 Handed off from ", mono(old.id[:8]), " to ", mono(new.id[:8]), "."]]
    if reading:
        lines.append([words.gauge_line(reading)])
    if not handoff.with_note:
        lines.append(["The old session could not write its note, so the new one has the brief alone."])
    if is_due(parts):
        new.hands_off_by_itself = False
        lines.append(
            ["It is already past ", mono("handoff.at_percent"), ", so it will not hand off by itself."]
        )
    ledger.post(say_lines(*lines, markdown=first_words))
    parts.vigil.record(new, "Handed off to a fresh session")
