"""Commands that choose, change or end the session."""

import re
import shlex

from headway.chat.call import Call
from headway.context.usage import read
from headway.errors import HeadwayError
from headway.replies import words
from headway.replies.reply import Code, Line, Moment, Reply, Section, mono, say
from headway.store import conversations
from headway.store.records import Session

SESSIONS_SHOWN = 15
MODEL_NAME = re.compile(r"[A-Za-z0-9][\w.:/@\[\]-]{0,199}")


async def reset(call: Call) -> Reply:
    if call.argument.lower() == "ask":
        button = call.ask_to_confirm("Reset now", "!reset")
        return say(
            "A reset ends this session, and the next one starts with the pins only. Send ",
            mono("!confirm"),
            " to go on.",
            buttons=[button],
        )
    await call.conversation.reset(call.message)
    return say("🔄 Session reset. The next message starts a fresh one.")


async def model(call: Call) -> Reply:
    conversation, name = call.conversation, call.argument
    if not name:
        running = conversation.session and conversation.session.meter.model
        chosen = conversation.agent.model_for(conversation.record.model) or "Claude Code's default"
        if running and running != chosen:
            return say("Model: ", mono(running), " (chosen: ", mono(chosen), ")")
        return say("Model: ", mono(chosen))
    if not MODEL_NAME.fullmatch(name):
        raise HeadwayError("That is not a model's name. Try sonnet, opus, a full name, or default.")
    if (allowed := conversation.agent.allowed_models) is not None and name not in (*allowed, "default"):
        raise HeadwayError(f"This agent's `allowed_models` are: {', '.join([*allowed, 'default'])}.")
    choice, record = None if name == "default" else name, conversation.record
    call.change(model=choice, model_is_pending=record.model_is_pending or choice != record.model)
    return say("The model is ", mono(name), " from the next message on.")


async def footer(call: Call) -> Reply:
    choice = call.argument.lower() or call.conversation.record.footer
    meaning = {"always": "under every answer", "low": "when under 30% of the window remains", "off": "never"}
    if choice not in meaning:
        raise HeadwayError("Choose one: !footer always, !footer low or !footer off.")
    call.change(footer=choice)
    return say("The context footer is ", mono(choice), f": shown {meaning[choice]}.")


async def sessions(call: Call) -> Reply:
    conversation, found = call.conversation, await all_sessions(call)
    if not found:
        raise HeadwayError("This conversation has had no session yet.")
    lines = [_describe(each, each.id == conversation.record.session_id) for each in found[:SESSIONS_SHOWN]]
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
        icon="🗂️",
        title="Sessions",
        sections=sections,
        code=terminal_line(call, conversation.session or found[0]),
    )


async def resume(call: Call) -> Reply:
    if not call.argument:
        raise HeadwayError("Say which session: !resume ID. !sessions lists them.")
    await call.conversation.resume(wanted := await find_session(call, call.argument))
    return say("▶️ Resumed ", *_describe(wanted.changed(ended=None), False))


async def find_session(call: Call, prefix: str) -> Session:
    """Among this conversation's own sessions only."""
    matches = [each for each in await all_sessions(call) if each.id.startswith(prefix.strip("`"))]
    if len(matches) != 1:
        problem = "Several sessions here begin" if matches else "No session of this conversation begins"
        raise HeadwayError(f"{problem} with {words.one_line(prefix, 40)}. !sessions lists them.")
    return matches[0]


def terminal_line(call: Call, session: Session) -> Code:
    folder, home = call.conversation.workspace.path, call.conversation.claude_home
    setting = f"CLAUDE_CONFIG_DIR={shlex.quote(str(home))} " if home else ""
    return Code(text=f"cd {shlex.quote(str(folder))} && {setting}claude --resume {session.id}", language="sh")


async def all_sessions(call: Call) -> list[Session]:
    current = call.conversation.session
    stored = await call.conversation.query(conversations.sessions_of, call.conversation.record.id)
    return [*filter(None, [current]), *(each for each in stored if not current or each.id != current.id)]


def _describe(session: Session, is_current: bool) -> Line:
    reading, at = read(session.meter), session.meter.active_at
    state = " · current" if is_current else f" · ended by {session.ended}" if session.ended else ""
    line: Line = [mono(session.id[:8]), f" {words.gauge_line(reading) if reading else 'context N/A'}{state}"]
    return [*line, " · ", Moment(at=at)] if at else line
