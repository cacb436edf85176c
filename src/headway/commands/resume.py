"""Picking earlier work up in a plain session. It reaches no further than that session's recall."""

import time
from collections.abc import Iterator
from itertools import islice

from headway.commands import log
from headway.commands.caller import Caller
from headway.context.entries import ERASED, FOR_EVER, TEAM, Kind, Span
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.scope import Scope
from headway.memory import plain_memory, plain_sessions, session_record, sessions
from headway.memory.access import Source, View
from headway.memory.code import checkout
from headway.memory.code.states import Code
from headway.memory.sessions import Session
from headway.project import resuming
from headway.project.folder import Folder
from headway.project.git.head import branch_of
from headway.project.state.recovery import read_recovery
from headway.project.state.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise
from headway.replies.reply import Reply, say_all
from headway.replies.words import duration, one_line
from headway.store import erasing

LISTED = 9
REQUEST_CHARACTERS = 60
CHATS = {"terminal": "headway chat", "web": "the web page"}


def listed(caller: Caller, folder: Folder) -> Reply:
    assert caller.owner
    with checkout.opened(folder.root) as tree, caller.view() as seen:
        found = [(each, log.code_of(tree, each)) for each in islice(_resumable(seen, caller.owner), LISTED)]
    with session_record.changing(caller.owner) as record:
        record.listed = [each.id for each, _ in found]
    summary = summarise(folder, warn_on_stderr) or Summary()
    unfinished = {
        "In progress": summary.chunk,
        "Errors": summary.errors and summary.error_count,
        "Next step": summary.next_step,
    }
    are_others_open = any(each != caller.owner for each in plain_sessions.running_in(folder))
    lines = [
        f"Here are the recent sessions. {caller.command('resume', 'N')} picks one up."
        if found
        else "This repository has no earlier session to pick up.",
        *(line for number, each in enumerate(found, 1) for line in _lines(number, *each)),
        *(["A session that is still open in another terminal is not listed."] if are_others_open else []),
        *(f"{name}: {value}" for name, value in unfinished.items() if value),
    ]
    return say_all(lines)


def pick_up(caller: Caller, folder: Folder, number: str) -> Reply:
    """The number is one of the list that was last shown, whichever sessions have ended since."""
    assert caller.owner
    with session_record.changing(caller.owner) as record, caller.view() as seen:
        keys = record.listed or [each.id for each in islice(_resumable(seen, caller.owner), LISTED)]
        if not (number.isdecimal() and len(number) < 6 and 1 <= int(number) <= len(keys)):
            raise HeadwayError(
                f"There is no number {number} in the list. {caller.command('resume')} shows it."
            )
        if not (
            session := next(
                (each for each in _resumable(seen, caller.owner) if each.id == keys[int(number) - 1]), None
            )
        ):
            raise HeadwayError(
                f"That one can no longer be picked up. {caller.command('resume')} lists those that can."
            )
        plain_memory.take_over(folder.root, caller.owner, _remembered_by(session))
        record.is_owed_a_brief = True
    lines = [
        f"Picked up {_described(session)}.",
        "The agent gets its words and notes with your next message.",
    ]
    if session.branch and (branch := branch_of(folder.root)) not in (None, session.branch):
        lines.append(f"No file was changed, and this folder is on the branch {branch}.")
    if (recovery := read_recovery(folder)) and (checkpoint := resuming.catch_up(folder, recovery)):
        lines.append(f"Restored the state of checkpoint {checkpoint}.")
    return say_all(lines)


def _resumable(seen: View, own: str) -> Iterator[Session]:
    """One that is still running is its own terminal's to go on with, and a colleague's enters no brief."""
    left_out = {own, *plain_sessions.running_ids()}
    sources = [each.narrowed(places=set(each.scope.places) - {TEAM}) for each in seen.sources]
    for each in sessions.newest_first(sources):
        if each.id not in left_out and any(one.request and one.request.text != ERASED for one in each.live):
            yield each


def _remembered_by(session: Session) -> list[Span]:
    """A gateway's session remembers its conversation since the last reset, and what that was forked from."""
    if ":" not in session.conversation:
        return [(session.conversation, 0, FOR_EVER)]
    record = next(
        iter(session.source.database.run_here(erasing.conversations_in, Scope([session.conversation]))), {}
    )
    since = record.get("reset_at", 0) if record.get("memory_from") is None else record["memory_from"]
    since = min(since, session.started)
    forked_from = [
        (key, max(start, since), end)
        for key, start, end in record.get("inherits", [])
        if _is_in_reach(session.source, key)
    ]
    return [*forked_from, (session.conversation, since, session.ended + 1)]


def _is_in_reach(source: Source, conversation: str) -> bool:
    asked = source.database.run_here(passages.select, Scope([conversation], kinds=[Kind.PROMPT]), "start = 0")
    return all(each.entry.place in source.scope.places for each in asked)


def _lines(number: int, session: Session, code: Code | None) -> Iterator[str]:
    """The offer to resume names the last request, so the list must too."""
    yield f"{number}. {_described(session)}"
    asked = [each.request.text for each in session.live if each.request and each.request.text != ERASED]
    if (last := one_line(asked[-1], REQUEST_CHARACTERS)) != one_line(session.title, REQUEST_CHARACTERS):
        yield f"   Last: “{last}”"
    if marks := log.unfinished(session, code):
        yield f"   Unfinished: {'; '.join(marks)}"


def _described(session: Session) -> str:
    record = session_record.load(session.id)
    facts = [
        f"“{one_line(session.title, REQUEST_CHARACTERS)}”",
        session.branch,
        f"{duration(time.time() - session.ended)} ago",
        next(
            (f"in {name}" for platform, name in CHATS.items() if f":{platform}:" in session.conversation),
            None,
        ),
        "interrupted" if record.is_working else None,
        "cleared" if record.was_cleared else None,
    ]
    return " · ".join(filter(None, facts))
