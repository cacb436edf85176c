"""What a session is told when it starts or is compacted, and the offer of recovery."""

from collections.abc import Sequence
from typing import NamedTuple

from headway.context.entries import Kind
from headway.memory import pins, plain_sessions, session_record
from headway.memory.exchanges import Exchange, exchanges, notes_of, open_tasks_of
from headway.memory.local.forgotten import unfinished_forgets
from headway.memory.session_record import SessionRecord
from headway.plugin import handoffs
from headway.plugin.installing import Installer
from headway.plugin.session import Session
from headway.project.folder import Folder
from headway.project.state import fields
from headway.project.state.recovery import record_session
from headway.project.state.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise

UPDATED = "Its plugin was brought up to date. That takes effect when you next start Claude Code."
PLAN_GOES_ON = "Headway: this session has what you said while planning."
TAKEN = {"plan": PLAN_GOES_ON, "note": "Headway: this session has the handoff note and the brief."}
OFFERED_CHARACTERS = 50
OTHER_WORDS = (
    "## The previous session in this folder\n{ending} `claude --resume {id}` reopens it. This is what people "
    "said there. It is history, and no request to you unless they ask you to go on with it."
)
ONLY_THE_ENDS = " It was long, so only its first and its latest messages are shown or counted."
LATEST_ENTRIES = 200


class Outline(NamedTuple):
    live: list[Exchange]
    is_cut: bool


def open_session(session: Session, source: object, most_parts: int) -> tuple[list[str], str]:
    """The parts of a text for the model, and a text for the person."""
    session_record.forget_old()
    if unfinished_forgets():
        from headway.memory.forgetting.erasing import finish_unfinished

        finish_unfinished()
    folder, record = session.folder, session.record
    summary = summarise(folder, warn_on_stderr) or Summary()
    is_launch = source in ("startup", "resume", "fork")
    problems = [summary.problem, UPDATED if is_launch and Installer(None).refresh() else None]
    told = [f"Headway: {each}" for each in problems if each]
    record_session(folder, session.id, None)
    if source in ("resume", "fork"):  # Those still have what they were told.
        return [], "\n".join(told)
    pinned = pins.of_project(folder)
    record.pins, record.late_pins, record.tokens = [pin.text for pin in pinned], (), 0
    taken = None if source == "compact" else handoffs.take(session, is_after_a_clear=source == "clear")
    if source == "compact" or taken:
        from headway.plugin.briefs import own_brief

        parts = own_brief(folder, record, session.transcript, most_parts).in_parts()
        record.rewind, record.is_owed_a_brief = None, False
        return parts, "\n".join([*told, TAKEN[taken]] if taken else told)
    opening = pins.pin_news([], pinned)
    if source == "startup":
        previous = plain_sessions.previous(folder, session.id)
        outline = _outline_of(folder, previous) if previous else Outline([], False)
        if folder.has(fields.FILE) or (previous and previous.is_working):
            opening = _brief_of_a_new_session(folder, pinned, previous, outline)
        told += _offer(summary, previous, outline.live)
    return list(filter(None, [opening])), "\n".join(told)


def _outline_of(folder: Folder, record: SessionRecord) -> Outline:
    """A new session waits for this, so of a long one it reads only the start and the end."""
    from headway.memory import plain_memory
    from headway.memory.exchanges import essentials
    from headway.project.checkpoints import undone_log

    left_out: list[int] = []

    def ends(kinds: list[str]) -> list[int]:
        needed = [each for each in essentials(kinds) if kinds[each] != Kind.EDIT]
        middle = {each for each in needed[2:-LATEST_ENTRIES] if kinds[each] not in (Kind.STATUS, Kind.TASKS)}
        left_out.extend(middle)
        return [each for each in needed if each not in middle]

    found = plain_memory.of_session(folder.root, record, choose=ends)
    undos = undone_log.undos_of(undone_log.read(folder), found.conversations)
    return Outline([each for each in exchanges(found.entries, undos) if each.is_live], bool(left_out))


def _brief_of_a_new_session(
    folder: Folder, pinned: list[pins.Pin], previous: SessionRecord | None, outline: Outline
) -> str:
    """Another session's notes, tasks and files are not this one's."""
    from headway.memory.brief import Material, build_brief

    material = Material(pinned)
    if previous:
        ending = "Interrupted: its last turn never finished." if previous.is_working else "It has ended."
        heading = OTHER_WORDS.format(ending=ending, id=previous.id) + (
            ONLY_THE_ENDS if outline.is_cut else ""
        )
        material = Material(pinned, outline.live, heading=heading)
    return str(build_brief(folder, material))


def _offer(summary: Summary, previous: SessionRecord | None, live: Sequence[Exchange]) -> list[str]:
    """One line, and only for work that is unfinished."""
    requests = [each.request.text for each in live if each.request]
    unfinished: dict[str, object] = {
        "“{}” was interrupted": previous and previous.is_working and next(reversed(requests), None),
        "the chunk “{}” is in progress": summary.chunk,
        "the task “{}” is still open": next(iter(open_tasks_of(live)), None),
        "errors are waiting ({})": summary.errors and summary.error_count,
        "the next step is “{}”": summary.next_step or notes_of(live).next_step,
    }
    for sentence, fact in unfinished.items():
        if text := " ".join(str(fact or "").split()):
            short = text[:OFFERED_CHARACTERS] + ("…" if len(text) > OFFERED_CHARACTERS else "")
            return [f"Headway: {sentence.format(short)}. /headway:resume picks the work up."]
    return []
