"""Passing a session's work to the next one in its folder, after /headway:handoff or for an approved plan."""

from typing import Literal

from headway.context.entries import FOR_EVER
from headway.memory import session_record
from headway.memory.session_record import SessionRecord
from headway.plugin import brief_parts
from headway.plugin.session import Session

PARTS_OF_A_PLAN = 6  # There is no time to build the brief and count its parts.


def offer_note(session: Session) -> None:
    from headway.plugin import briefs

    session.record.handoff, session.record.taken_by = "note", None
    briefs.expect(session, session.folder.root)


def offer_plan(session: Session) -> None:
    session.record.handoff, session.record.taken_by = "plan", None
    brief_parts.expect(session.folder.root, session.id, PARTS_OF_A_PLAN)


def take(session: Session, is_after_a_clear: bool) -> Literal["note", "plan", None]:
    """Returns which kind there was. It stays on offer until the new session is really used."""
    from headway.memory import plain_sessions

    for earlier in plain_sessions.newest_first(session.folder):
        if not earlier.handoff or earlier.taken_by in plain_sessions.running_ids():
            continue
        if earlier.handoff == "plan" and not is_after_a_clear:
            _withdraw(earlier)
            continue
        from headway.memory import plain_memory

        plain_memory.take_over(session.folder.root, session.id, [(earlier.id, 0, FOR_EVER)])
        earlier.taken_by, session.record.took_from = session.id, earlier.id
        earlier.save()
        return earlier.handoff
    return None


def close(record: SessionRecord) -> None:
    """The work goes on in this session, so no other is to get it."""
    _withdraw(record)
    if record.took_from:
        _withdraw(session_record.load(record.took_from))
    record.took_from = None


def _withdraw(record: SessionRecord) -> None:
    if record.handoff:
        brief_parts.withdraw(record.root, record.id)
        record.handoff = record.taken_by = None
        record.save()
