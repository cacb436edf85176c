"""Everything that a conversation waits for by the clock. No timer is kept: each follows from the state."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from headway.config.unattended import seconds_in
from headway.engine.live import LiveConversation
from headway.engine.state import RESTING, Phase

DRAFT_SECONDS = 0.1
QUEUED_NOTICE_SECONDS = 0.7  # A shorter wait is not worth a message.
WARM_UP_SECONDS = 0.25  # An answer that comes sooner has no snapshot running beside it.
GIT_LOOK_SECONDS = 1
REPORT_GRACE_SECONDS = 3  # Claude Code begins a report within milliseconds of a task's end, or not at all.
LINGER_SECONDS = 5  # Commands often follow one another, and should not each start the loop.


class Due(Enum):
    COMMIT = auto()
    DRAFT = auto()
    QUEUED_NOTICE = auto()
    SILENCE_NOTICE = auto()
    WARM_UP = auto()  # Take the slow part of the turn's checkpoint while the model thinks.
    GIT_LOOK = auto()
    REQUEST_EXPIRY = auto()
    RUN_TIMEOUT = auto()
    NO_REPORT = auto()
    BACKGROUND_END = auto()
    PROCESS_END = auto()
    LOOP_END = auto()


class Deadline(NamedTuple):
    """The loop meets each once. Another `subject` makes it a new one."""

    at: float
    due: Due
    subject: object = None


def deadlines(live: LiveConversation, last_message_at: float) -> Iterator[Deadline]:
    state, since, is_closing = live.state, live.machine.changed_at, live.services.is_closing
    agent, settings, turn = live.agent, live.services.config.gateway, live.latest_turn

    if live.work.save_at:
        yield Deadline(live.work.save_at, Due.COMMIT)
    if request := live.approvals.shown:
        yield Deadline(request.shown_at + agent.approval_timeout_minutes * 60, Due.REQUEST_EXPIRY)
    if live.run and state.phase is not Phase.STOPPING:
        yield Deadline(live.run.started_at + seconds_in(agent.session.timeout), Due.RUN_TIMEOUT)
    if state.phase not in (*RESTING, Phase.STOPPING):
        waits_since = 0 if state.turn and state.turn.inputs else since
        for message in (each for each in state.queue if not state.would_steer(each)):
            at = max(message.received_at, waits_since) + QUEUED_NOTICE_SECONDS
            yield Deadline(at, Due.QUEUED_NOTICE, message.key)
    if turn and turn.ended_at and not is_closing:
        yield Deadline(turn.ended_at + GIT_LOOK_SECONDS, Due.GIT_LOOK)

    if turn and state.turn:
        if turn.draft.changed_at and turn.shows_drafts:
            yield Deadline(turn.draft.changed_at + DRAFT_SECONDS, Due.DRAFT)
        if state.turn.is_open_to_people and not live.files.watched:
            yield Deadline(turn.opened_at + WARM_UP_SECONDS, Due.WARM_UP)
        if state.phase in (Phase.STARTING, Phase.RUNNING) and not turn.running_tools:
            yield Deadline(turn.heard_at + settings.silence_notice_minutes * 60, Due.SILENCE_NOTICE)
    elif state.phase is Phase.BACKGROUND and state.reports_due:
        yield Deadline(since + REPORT_GRACE_SECONDS, Due.NO_REPORT)
    elif state.phase is Phase.BACKGROUND:  # Background work keeps its process, but not for ever.
        yield Deadline(since + (0 if is_closing else live.expiry_hours * 3600), Due.BACKGROUND_END)
    elif state.phase is Phase.IDLE and (warm := live.process.warm):
        is_unwanted = is_closing or (state.latest_origin and state.latest_origin.message.job)
        idle_seconds = 0 if is_unwanted else settings.idle_timeout_minutes * 60
        yield Deadline(since + idle_seconds, Due.PROCESS_END, id(warm))
    elif not is_closing:
        yield Deadline(last_message_at + LINGER_SECONDS, Due.LOOP_END)
