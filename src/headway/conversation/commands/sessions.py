"""Commands that steer the session."""

import re
import shlex
import time

from headway.context.reading import read
from headway.conversation import notices, words
from headway.conversation.commands.call import Call
from headway.conversation.connector import short_tag
from headway.conversation.reply import Code, Line, Moment, Reply, Section, mono, say
from headway.errors import HeadwayError
from headway.store import conversations, inbox
from headway.store.records import Session, Status

SESSIONS_SHOWN = 15
MODEL_NAME = re.compile(r"[A-Za-z0-9][\w.:/@\[\]-]{0,199}")


async def stop(call: Call) -> Reply:
    if not await call.conversation.stop_work():
        return say("Nothing is running here.")
    queued = call.conversation.queued
    return say("⏹️ Stopped." + (f" Next in the queue: {words.plural(queued, 'message')}." if queued else ""))


async def reset(call: Call) -> Reply:
    if call.argument == "ask":
        button = call.ask_to_confirm("Reset now", "!reset")
        return say(
            "A reset ends this session, and the next one starts with the pins only. Send ",
            mono("!confirm"),
            " to go on.",
            buttons=[button],
        )
    await call.conversation.stop_work()
    await call.parts.runner.retire("a reset", with_brief=False)
    call.ledger.record.reset_at = call.message.sent_at
    return say("🔄 Session reset. The next message starts a fresh one.")


async def retry(call: Call) -> Reply:
    ledger = call.ledger
    candidates = await ledger.query(inbox.interrupted, ledger.record.id)
    if call.argument:  # From a button, which says which.
        cut = next((each for each in candidates if call.argument == short_tag(each.key)), None)
    else:
        cut = next((each for each in candidates if each.sent_at > ledger.record.reset_at), None)
    if cut is None:
        raise HeadwayError("There is nothing to retry.")
    # Whoever retries is who asks now, and so who answers approvals.
    fresh = call.message.model_dump(include={"author", "author_name", "received_at"})
    again = cut.model_copy(update={**fresh, "key": f"{call.message.key}/retry", "status": Status.QUEUED})
    ledger.settle(cut)
    ledger.stage(inbox.add, again.model_copy(update={"address": cut.address.public()}))
    return say(f"🔁 Running {notices.quoted(cut)} again.")


async def model(call: Call) -> Reply:
    ledger, name = call.ledger, call.argument
    if not name:
        running = ledger.session and ledger.session.meter.model
        chosen = ledger.agent.model_for(ledger.record.model) or "Claude Code's default"
        if running and running != chosen:
            return say("Model: ", mono(running), " (chosen: ", mono(chosen), ")")
        return say("Model: ", mono(chosen))
    if not MODEL_NAME.fullmatch(name):
        raise HeadwayError("That is not a model's name. Try sonnet, opus, a full name, or default.")
    ledger.record.model = None if name == "default" else name
    return say("The model is ", mono(name), " from the next message on.")


async def footer(call: Call) -> Reply:
    record = call.ledger.record
    match call.argument.lower():
        case "always" | "low" | "off" as choice:
            record.footer = choice
        case "":
            pass
        case _:
            raise HeadwayError("Choose one: !footer always, !footer low or !footer off.")
    meaning = {"always": "under every answer", "low": "when under 30% of the window remains", "off": "never"}
    return say("The context footer is ", mono(record.footer), f": shown {meaning[record.footer]}.")


async def sessions(call: Call) -> Reply:
    ledger, found = call.ledger, await all_sessions(call)
    if not found:
        raise HeadwayError("This conversation has had no session yet.")
    lines = [_describe(each, each.id == ledger.record.session_id) for each in found[:SESSIONS_SHOWN]]
    if len(found) > SESSIONS_SHOWN:
        lines.append([f"and {len(found) - SESSIONS_SHOWN} older"])
    help_lines: list[Line] = [
        [mono("!status ID"), " shows one, and ", mono("!resume ID"), " switches to it."],
        [
            "To continue one in a terminal, send ",
            mono("!reset"),
            " so that only one program has it, then run:",
        ],
    ]
    sections = [Section(lines=lines), Section(lines=help_lines)]
    return Reply(
        icon="🗂️", title="Sessions", sections=sections, code=terminal_line(call, ledger.session or found[0])
    )


async def resume(call: Call) -> Reply:
    if not call.argument:
        raise HeadwayError("Say which session: !resume ID. !sessions lists them.")
    ledger, wanted = call.ledger, await find_session(call, call.argument)
    if wanted is not ledger.session:
        if call.parts.runner.is_busy:
            raise HeadwayError("A turn is running. Wait for it, or send !stop first.")
        await call.parts.runner.retire("a switch to another session", with_brief=False)
    wanted.ended, wanted.resumed_at = None, time.time()
    ledger.session, ledger.record.session_id = wanted, wanted.id
    return say("▶️ Resumed ", *_describe(wanted, False))


async def find_session(call: Call, prefix: str) -> Session:
    """Among this conversation's own sessions only."""
    matches = [each for each in await all_sessions(call) if each.id.startswith(prefix.strip("`"))]
    if len(matches) != 1:
        problem = "Several sessions here begin" if matches else "No session of this conversation begins"
        raise HeadwayError(f"{problem} with {words.one_line(prefix, 40)}. !sessions lists them.")
    return matches[0]


def terminal_line(call: Call, session: Session) -> Code:
    agent = call.ledger.agent
    home = call.parts.services.host.claude_home(agent)
    setting = f"CLAUDE_CONFIG_DIR={shlex.quote(str(home))} " if home else ""
    return Code(
        text=f"cd {shlex.quote(str(agent.folder))} && {setting}claude --resume {session.id}", language="sh"
    )


async def all_sessions(call: Call) -> list[Session]:
    current = call.ledger.session
    stored = await call.ledger.query(conversations.sessions_of, call.ledger.record.id)
    return [*filter(None, [current]), *(each for each in stored if not current or each.id != current.id)]


def _describe(session: Session, is_current: bool) -> Line:
    reading, at = read(session.meter), session.meter.active_at
    state = " · current" if is_current else f" · ended by {session.ended}" if session.ended else ""
    line: Line = [mono(session.id[:8]), f" {words.gauge_line(reading) if reading else 'context N/A'}{state}"]
    return [*line, " · ", Moment(at=at)] if at else line
