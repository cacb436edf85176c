"""What happens at each of Claude Code's events. Whatever goes wrong here, Claude Code goes on.

Two of them come with every tool, so anything that those do not need is imported where it is used.
"""

import json
import os
import sys
import time
from functools import partial

from headway.context.activity import describe_call
from headway.context.locating import UNDER_GATEWAY
from headway.errors import HeadwayError
from headway.memory import pins, session_record
from headway.plugin import background
from headway.plugin.session import Session
from headway.types import Json

OWN_COMMAND, OWN_TOOL = "/headway:", "mcp__plugin_headway_headway__"
ACTION_CHARACTERS = 120
HANDED_OFF = "Headway: the handoff note is kept. Run /clear, or start a new session here, to go on from it."


def main(part: int | None = None) -> None:
    """`part` is given where each part of a long brief has a hook of its own."""
    try:
        given = sys.stdin.buffer.read()
        answer = None if UNDER_GATEWAY in os.environ else handle(json.loads(given), part)
    except HeadwayError as error:
        answer = {"systemMessage": f"Headway: {error}"}
    except Exception as error:
        print(f"Headway's hook failed: {error!r}", file=sys.stderr)
        return
    if answer:
        print(json.dumps(answer))


def handle(given: Json, part: int | None = None) -> Json | None:
    with session_record.changing(given["session_id"]) as record:
        session = Session(record, given)
        match given["hook_event_name"]:
            case "SessionStart" if part and part > 1:
                return _later_part(session, part)
            case "SessionStart":
                return _started(session, has_later_parts=part == 1)
            case "UserPromptSubmit":
                return _prompted(session, given["prompt"])
            case "SubagentStart":
                return _answer(session, pins.pin_news([], pins.of_project(session.folder)))
            case "PreToolUse" if given["tool_name"].startswith(OWN_TOOL):
                return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
            case "PreToolUse":
                session.watch_files(given["tool_name"], given["tool_input"])
            case "PostToolUse" | "PostToolUseFailure":
                return _used_a_tool(session)
            case "PreCompact":
                _compacting(session)
            case "Stop" | "StopFailure":
                return _stopped(session, has_failed=given["hook_event_name"] != "Stop")
            case "SessionEnd":
                _ended(session)
    return None


def _started(session: Session, has_later_parts: bool) -> Json:
    from headway.plugin import brief_parts, session_start
    from headway.sync import settings_copy

    # An undo can come before the first prompt.
    session.record.restores_told_at = session.record.restores_told_at or time.time()
    hooks, parts = brief_parts.hooks_running(session.project) if has_later_parts else 1, list[str]()
    try:
        parts, told = session_start.open_session(session, session.given.get("source"), hooks)
    finally:
        if hooks > 1:
            brief_parts.hand_over(session.id, parts)
    if told == session_start.PLAN_GOES_ON:  # No hook hears of the prompt that follows.
        session.begin_turn("Carry out the approved plan")
    if session.given.get("source") != "compact" and settings_copy.read(session.folder.repository).get(
        "remote"
    ):
        background.start(session.fetch_from_the_team)
    return _answer(session, next(iter(parts), None), told)


def _later_part(session: Session, number: int) -> Json:
    from headway.plugin import brief_parts

    return _answer(session, brief_parts.take(session.id, number))


def _prompted(session: Session, prompt: str) -> Json:
    from headway.context.events import NOT_PROMPT_OPENINGS
    from headway.project.checkpoints import restore_log

    first, *rest = prompt.split(maxsplit=1) or [""]
    command = first.removeprefix(OWN_COMMAND) if first.startswith(OWN_COMMAND) else None
    record = session.record
    if command:
        from headway.plugin import commands

        if reason := commands.answer(command, "".join(rest), session.start, session.id):
            quietly = {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True}
            return {"decision": "block", "reason": reason, "hookSpecificOutput": quietly}
    opening = session.pin_news()
    restores = restore_log.since(session.folder, record.restores_told_at or time.time())
    record.restores_told_at = time.time()
    # The brief stays due until a turn has ended, since it would be lost with a prompt that is cancelled.
    if record.is_owed_a_brief and not session.is_steering:
        from headway.plugin.briefs import own_brief

        opening = str(own_brief(session.folder, record, session.transcript, most_parts=1))
    # An interrupted turn has no Stop. The same holds for one that this prompt is steering.
    changed = None if session.is_steering else session.finish_files(was_cut=True)
    if record.handoff or record.took_from:
        from headway.plugin import handoffs

        handoffs.close(record)
    is_a_request = not (command or prompt.startswith(("/compact", *NOT_PROMPT_OPENINGS)))
    session.begin_turn(prompt if is_a_request else None, command)
    background.start(session.warm_up)
    return _answer(session, "\n".join(filter(None, [opening, restore_log.for_agent(restores)])), changed)


def _used_a_tool(session: Session) -> Json:
    from headway.plugin.observing import observe
    from headway.redaction import hide

    tool, given = str(session.given.get("tool_name")), session.given.get("tool_input") or {}
    for recorder in session.recorders():
        recorder.after_tool(tool)
    call = describe_call(tool, given, session.folder.root)[: 10 * ACTION_CHARACTERS]
    session.record.last_call = hide(call)[:ACTION_CHARACTERS]
    return _answer(session, None, observe(session, session.record.last_call))


def _compacting(session: Session) -> None:
    from headway.plugin import briefs
    from headway.plugin.observing import observe
    from headway.project.checkpoints import triggers

    for recorder in session.recorders():
        recorder.pause()  # So that the brief has what this turn has changed so far.
    briefs.expect(session, session.project)
    session.checkpoint(triggers.COMPACTION)
    observe(session, "Compacted the context")


def _stopped(session: Session, has_failed: bool) -> Json:
    from headway.plugin import brief_parts, handoffs
    from headway.plugin.observing import observe

    record = session.record
    is_handoff = record.command == "handoff" and not has_failed
    session.end_turn()
    handoffs.close(record)  # A session that carries out a plan has had no prompt.
    brief_parts.withdraw(session.project, session.id)
    changed = session.finish_files()
    action = "A turn failed" if has_failed else "Answered a message"
    low = observe(session, action + (f", after {record.last_call}" if record.last_call else ""))
    if is_handoff:
        from headway.project.checkpoints import triggers

        handoffs.offer_note(session)
        session.checkpoint(triggers.HANDOFF)
    record.save()
    background.start(session.keep_history)
    return _answer(session, None, "\n".join(filter(None, [changed, low, HANDED_OFF if is_handoff else None])))


def _ended(session: Session) -> None:
    """Claude Code kills this hook after 1.5 seconds, so all that can take longer goes on without it."""
    from headway.plugin import brief_parts, handoffs
    from headway.plugin.observing import observe

    record, is_clear = session.record, session.given.get("reason") == "clear"
    if not record.handoff:
        brief_parts.withdraw(session.project, session.id)
    # A person's own /clear is a prompt of its own. In the middle of a turn, it is for a plan.
    if is_clear and record.is_working and session.is_steering:
        session.end_turn()
        handoffs.offer_plan(session)
    record.has_ended, record.was_cleared = True, record.was_cleared or is_clear
    record.request = record.last_call = None
    record.save()
    background.start(partial(session.finish_files, was_cut=True), session.keep_history)
    observe(session, None)


def _answer(session: Session, for_model: str | None, for_person: str | None = None) -> Json:
    answer: Json = {"systemMessage": for_person} if for_person else {}
    if for_model:
        event = session.given["hook_event_name"]
        answer["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": for_model}
    return answer
