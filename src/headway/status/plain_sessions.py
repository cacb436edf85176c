"""This machine's sessions of plain Claude Code that use the plugin, described like conversations."""

import os
from contextlib import closing, suppress
from functools import lru_cache
from itertools import islice

from headway.context.events import decode
from headway.context.meter import Meter, fold
from headway.context.transcript import measure, rows
from headway.history.terms import is_named
from headway.memory import plain_sessions
from headway.memory.session_record import SessionRecord
from headway.plugin import context_window
from headway.replies import words
from headway.status.plain_titles import Titles
from headway.status.report import StatusReport
from headway.store.git_records import GitSnapshot
from headway.store.records import Mark, Session
from headway.types import Json

PLATFORM = "claude-code"
PREFIX = f"plain:{PLATFORM}:"
MOST = 50


def find(key: str) -> SessionRecord | None:
    """A colleague's conversation is a path that ends in a session's id, and has no record here."""
    is_an_id = key.startswith(PREFIX) and not {"\0", "/"}.intersection(key)
    return plain_sessions.find(key.removeprefix(PREFIX)) if is_an_id else None


def described(matching: str = "") -> list[StatusReport]:
    found = describe(list(islice(plain_sessions.everywhere(), MOST)))
    return [
        each
        for each in found
        if each.plain and is_named(matching, f"{each.plain['agent']} {each.title}", each.plain["id"])
    ]


def describe(records: list[SessionRecord]) -> list[StatusReport]:
    running = plain_sessions.running_ids()
    with closing(Titles()) as titles:
        return [_report(each, each.id in running, titles) for each in records]


def marks(session: SessionRecord) -> list[Json]:
    return _marks(transcript := plain_sessions.transcript_of(session), _size(transcript))


def _report(session: SessionRecord, is_running: bool, titles: Titles) -> StatusReport:
    transcript = plain_sessions.transcript_of(session)
    meter = _measured(transcript, size := _size(transcript))
    meter = meter._replace(
        model_window=meter.model_window or context_window.known(meter._replace(session_id=session.id))
    )
    title = words.one_line(titles.of(session, transcript, size) or session.request or session.id[:8], 60)
    is_working = is_running and session.is_working
    activity = (
        ("working" if is_working else "idle")
        if is_running
        else "interrupted"
        if session.is_working
        else "ended"
    )
    plain = {
        "id": PREFIX + session.id,
        "agent": os.path.basename(session.root),
        "platform": PLATFORM,
        "title": title,
        "state": "working" if is_working else "idle",
        "activity": activity,
        "running": is_running,
        "queued": 0,
        "read_only": True,
    }
    return StatusReport(
        title,
        Session(id=session.id, conversation="", meter=meter),
        workspace=GitSnapshot(path=session.root),
        plain=plain,
    )


@lru_cache(2 * MOST)
def _measured(transcript: str, size: int) -> Meter:
    with suppress(OSError):
        return measure(transcript)
    return Meter()


@lru_cache(4)
def _marks(transcript: str, size: int) -> list[Json]:
    meter, found = Meter(), []
    with suppress(OSError), open(transcript, "rb") as file:
        for event in filter(None, map(decode, rows(file))):
            before, meter = meter, fold(meter, event)
            found += [each.to_json() for each in Mark.between(before, meter, meter.active_at or 0)]
    return found


def _size(transcript: str) -> int:
    """A transcript only grows, so this tells whether it must be read again."""
    return os.path.getsize(transcript) if os.path.isfile(transcript) else 0
