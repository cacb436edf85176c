"""Every state of a conversation, and every transition. No I/O.

`step` takes a state and an event, and gives the next state and the effects to perform. These always hold:

- A message is in the queue, in the turn, or ended, and it ends once.
- A slot is held in STARTING and RUNNING. The folder's lock is held for as long as there is a turn, or a
  subagent in the background.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from headway.agent.events import Cause, Failure
from headway.engine import effects, events
from headway.engine.effects import Effect, Hold
from headway.engine.turn import Origin, Purpose, Task, Turn
from headway.store.records import InboxMessage, MessageKind, Status

Effects = list[Effect]

PURPOSES = {
    MessageKind.PROMPT: Purpose.ANSWER,
    MessageKind.COMPACT: Purpose.COMPACT,
    MessageKind.HANDOFF: Purpose.HANDOFF_NOTE,
}


class Phase(Enum):
    IDLE = auto()
    BACKGROUND = auto()  # No turn runs, but background work does, or its report is due.
    WAITING_FOR_SLOT = auto()
    STARTING = auto()  # The turn exists, and Claude Code has yet to take its prompt.
    RUNNING = auto()
    WAITING_FOR_PERSON = auto()
    RESUMING = auto()  # The person has answered, and the turn waits to get a slot again.
    STOPPING = auto()


RESTING = (Phase.IDLE, Phase.BACKGROUND)
BETWEEN_TURNS = (*RESTING, Phase.WAITING_FOR_SLOT)
UNDER_WAY = (Phase.RUNNING, Phase.WAITING_FOR_PERSON, Phase.RESUMING)


class ImpossibleTransition(Exception):
    pass


@dataclass(frozen=True)
class State:
    folder: Path
    steers_plain_messages: bool = True
    phase: Phase = Phase.IDLE
    queue: tuple[InboxMessage, ...] = ()
    is_held: bool = False
    turn: Turn | None = None
    turns_begun: int = 0
    tasks: tuple[Task, ...] = ()
    reports_due: tuple[Task, ...] = ()  # Tasks that have ended, which the agent has not heard yet.
    latest_origin: Origin | None = None  # For a turn that the agent begins with no task to explain it.
    stop_reason: Failure | None = None

    def would_steer(self, message: InboxMessage) -> bool:
        turn = self.turn
        if turn is None or not turn.is_open_to_people or message.kind is not MessageKind.PROMPT:
            return False
        if message.timing:
            return message.timing == "steer"
        is_own = (message.author, message.address.public()) == (turn.origin.approver, turn.origin.address)
        return is_own and self.steers_plain_messages


def step(state: State, event: events.Event) -> tuple[State, Effects]:
    handler = next((each for phases, each in TRANSITIONS[type(event)] if state.phase in phases), None)
    if handler is None:
        raise ImpossibleTransition(f"{type(event).__name__} cannot happen in {state.phase.name}")
    out: Effects = []
    return _serve_queue(handler(state, event, out), out), out


class Machine:
    """The present state, and the effects that are still to be performed."""

    def __init__(self, state: State, clock: Callable[[], float]) -> None:
        self.state = state
        self.effects: Effects = []
        self.changed_at = clock()  # When the phase, or the reports that are due, last changed.
        self._clock = clock

    def apply(self, event: events.Event) -> None:
        before = self.state
        self.state, more = step(before, event)
        self.effects += more
        if (before.phase, before.reports_due) != (self.state.phase, self.state.reports_due):
            self.changed_at = self._clock()


# The queue.


def _read_inbox(state: State, event: events.InboxRead, _: Effects) -> State:
    state = replace(state, is_held=event.is_held, steers_plain_messages=event.steers_plain_messages)
    return replace(state, queue=_as_written(event.waiting))


def _as_written(arrived: Iterable[InboxMessage]) -> tuple[InboxMessage, ...]:
    """A message that was missed arrives late. It goes ahead of those that were typed after it.

    What a turn left unread goes first of all, since it may be a correction.
    """
    queue: list[InboxMessage] = []
    for message in arrived:
        later = (n for n, each in enumerate(queue) if each.sent_at > message.sent_at and each.is_typed)
        queue.insert(next(later, len(queue)) if message.is_typed else len(queue), message)
    return tuple(sorted(queue, key=lambda each: not each.goes_first))


def _drop(state: State, event: events.Dropped, out: Effects) -> State:
    out += [effects.Settle(each, Status.DROPPED) for each in _only(state.queue, event.key)]
    return replace(state, queue=_without(state.queue, event.key))


def _serve_queue(state: State, out: Effects) -> State:
    """Follows every transition, since any of them can let a waiting message move on."""
    if state.phase is Phase.WAITING_FOR_SLOT and not state.queue:
        return _rest(state, out)
    if state.phase in RESTING and _may_begin(state):
        out.append(Hold.ACQUIRE)
        return replace(state, phase=Phase.WAITING_FOR_SLOT)
    if state.phase in UNDER_WAY and not state.is_held:
        for message in filter(state.would_steer, state.queue):
            if message.status is Status.PREPARING or message.key in _turn(state).declined:
                break  # It is not ready, and later messages must not overtake it.
            out += [effects.Claim(message, _turn(state)), effects.Steer(message)]
            state = replace(state, queue=_without(state.queue, message.key))
            state = _change_turn(state, steering=(*_turn(state).steering, message))
    return state


def _may_begin(state: State) -> bool:
    """A report that is due goes first. A prompt sent now would be swept into it."""
    is_ready = bool(state.queue) and state.queue[0].status is Status.QUEUED
    return is_ready and not (state.is_held or state.reports_due)


def _put_back(state: State, messages: tuple[InboxMessage, ...], out: Effects) -> State:
    out += [effects.Settle(each, Status.QUEUED) for each in messages]
    unread = (each.changed(goes_first=True) for each in messages)
    arrived = sorted((*unread, *state.queue), key=lambda each: each.received_at)
    return replace(state, queue=_as_written(arrived))


# Beginning a turn.


def _begin(state: State, _: events.Granted, out: Effects) -> State:
    if not _may_begin(state):
        return _rest(state, out)
    message, *others = state.queue
    state = _new_turn(
        replace(state, queue=tuple(others)), PURPOSES[message.kind], Origin(message, message.author)
    )
    state = _change_turn(state, inputs=(message,))
    out.append(effects.Claim(message, _turn(state)))
    return _start(state, out)


def _new_turn(state: State, purpose: Purpose, origin: Origin) -> State:
    turn = Turn(state.turns_begun + 1, purpose, origin, state.folder)
    return replace(state, turn=turn, turns_begun=turn.number, latest_origin=origin)


def _start(state: State, out: Effects) -> State:
    out += [effects.Open(_turn(state)), effects.Start(_turn(state))]
    return replace(state, phase=Phase.STARTING)


def _begin_report(state: State, event: events.ModelCalled, out: Effects) -> State:
    origin = state.reports_due[0].origin if state.reports_due else state.latest_origin
    if origin is None:
        raise ImpossibleTransition("The agent spoke before anybody had asked it anything")
    state = _note_reports(_new_turn(state, Purpose.REPORT, origin), event, out)
    out += [Hold.SEIZE, effects.Open(_turn(state))]
    return replace(state, phase=Phase.RUNNING)


def _yield_to_report(state: State, event: events.ModelCalled, out: Effects) -> State:
    """Claude Code began a report ahead of our prompts. They are withdrawn, to get their own turn."""
    unread = (*_turn(state).inputs, *_turn(state).steering)
    out.append(effects.Withdraw())
    state = _begin_report(state, event, out)
    return _change_turn(state, steering=unread, declined=frozenset(each.key for each in unread))


# While it runs.


def _take(state: State, event: events.Taken, out: Effects) -> State:
    turn = _turn(state)
    if read := _only(turn.steering, event.key):
        out.append(effects.Acknowledge(*read))
        state = _change_turn(state, inputs=turn.inputs + read, steering=_without(turn.steering, event.key))
    return replace(state, phase=Phase.RUNNING) if state.phase is Phase.STARTING else state


def _withdraw(state: State, event: events.Withdrawn, out: Effects) -> State:
    turn = _turn(state)
    unread = _only(turn.steering, event.key)
    state = _change_turn(
        state, steering=_without(turn.steering, event.key), declined=turn.declined | {event.key}
    )
    state = _put_back(state, unread, out)
    if unread and state.phase is Phase.STARTING and not _turn(state).steering:
        return _rest(state, out)
    return state


def _note_reports(state: State, _: events.ModelCalled, __: Effects) -> State:
    return replace(_change_turn(state, reports=_turn(state).reports + state.reports_due), reports_due=())


def _wait_for_person(state: State, _: events.PersonAsked, out: Effects) -> State:
    out.append(Hold.RELEASE_SLOT)
    return replace(state, phase=Phase.WAITING_FOR_PERSON)


def _allow_retry(state: State, _: events.NobodyAnswered, out: Effects) -> State:
    """The turn goes on with a refusal, but its messages end now, so that `!retry` finds them."""
    turn = _turn(state)
    out += [effects.Settle(each, Status.INTERRUPTED) for each in turn.open_inputs]
    return _change_turn(state, ended=frozenset(each.key for each in turn.inputs))


def _wait_to_resume(state: State, _: events.PersonAnswered, out: Effects) -> State:
    out.append(Hold.ACQUIRE)
    return replace(state, phase=Phase.RESUMING)


def _resume(state: State, _: events.Granted, out: Effects) -> State:
    out.append(effects.Resume())
    return replace(state, phase=Phase.RUNNING)


# Ending a turn.


def _finish(state: State, event: events.Finished, out: Effects) -> State:
    turn = _turn(state)
    if turn.purpose is Purpose.HANDOFF_NOTE:
        return _go_on_to_opening(state, event.failure, out)
    _conclude(turn, event.failure, out)
    if turn.steering:  # These came after the last tool. Claude Code goes on to them by itself.
        first = turn.steering[0]
        approver = turn.origin.approver if first.timing == "steer" else first.author
        state = _new_turn(state, PURPOSES[first.kind], Origin(first, approver))
        state = _change_turn(state, steering=turn.steering)
        out += [*(effects.Claim(each, _turn(state)) for each in turn.steering), Hold.SEIZE]
        out.append(effects.Open(_turn(state)))
        return replace(state, phase=Phase.STARTING)
    if event.hand_off and turn.purpose is Purpose.ANSWER and not (state.tasks or state.reports_due):
        out.append(Hold.SEIZE)
        return _start(_new_turn(state, Purpose.HANDOFF_NOTE, turn.origin), out)
    return _rest(state, out)


def _go_on_to_opening(state: State, failure: Failure | None, out: Effects) -> State:
    """A handoff goes on without its note, if need be."""
    out += [effects.Conclude(_turn(state), failure), Hold.SEIZE]
    return _start(_change_turn(state, purpose=Purpose.HANDOFF_OPENING), out)


def _fail_to_start(state: State, event: events.NotStarted, out: Effects) -> State:
    return _break_off(state, event.failure, out)


def _break_off(state: State, failure: Failure, out: Effects) -> State:
    """End the turn with no result from Claude Code. What the agent never read goes back to the queue."""
    turn = _turn(state)
    is_note_lost = failure.cause in (Cause.NO_START, Cause.DIED) and turn.purpose is Purpose.HANDOFF_NOTE
    if is_note_lost:
        return _go_on_to_opening(state, failure, out)
    _conclude(turn, failure, out)
    return _rest(_put_back(state, turn.steering, out), out)


def _conclude(turn: Turn, failure: Failure | None, out: Effects) -> None:
    out.append(effects.Conclude(turn, failure))
    out += [effects.Settle(each, Status.INTERRUPTED if failure else Status.DONE) for each in turn.open_inputs]


def _rest(state: State, out: Effects) -> State:
    background = state.tasks + state.reports_due
    has_subagent = any(task.is_subagent for task in background)
    out.append(Hold.RELEASE_ALL_BUT_FOLDER if has_subagent else Hold.RELEASE_ALL)
    return replace(state, phase=Phase.BACKGROUND if background else Phase.IDLE, turn=None, stop_reason=None)


# Stopping.


def _stop_waiting(state: State, event: events.Stop, out: Effects) -> State:
    if state.queue and state.queue[0].received_at <= event.asked_at:
        out.append(effects.Settle(state.queue[0], Status.INTERRUPTED))
        state = replace(state, queue=state.queue[1:])
    state = _rest(state, out)
    return _stop(state, event, out) if state.phase is Phase.BACKGROUND else state


def _stop(state: State, event: events.Stop, out: Effects) -> State:
    if state.phase is Phase.RESUMING:
        out.append(Hold.RELEASE_SLOT)  # It stops waiting for a slot.
    out.append(effects.Halt(ends_process=bool(state.tasks or state.reports_due)))
    return replace(state, phase=Phase.STOPPING, stop_reason=event.reason)


def _stopped(state: State, _: events.Stopped, out: Effects) -> State:
    assert state.stop_reason
    return _break_off(state, state.stop_reason, out) if state.turn else _rest(state, out)


# Background work, and the process.


def _change_tasks(state: State, event: events.TasksChanged, out: Effects) -> State:
    origin = state.turn.origin if state.turn else state.latest_origin
    if origin is None:
        raise ImpossibleTransition("Background work began before anybody had asked for anything")
    known = {task.id: task for task in state.tasks}
    tasks = tuple(
        known.get(key) or Task(key, origin, is_subagent) for key, is_subagent in event.tasks.items()
    )
    ended = tuple(task for task in state.tasks if task.id not in event.tasks)
    latest = ended[-1].origin if ended else state.latest_origin
    state = replace(state, tasks=tasks, reports_due=state.reports_due + ended, latest_origin=latest)
    return _rest(state, out) if state.phase in RESTING else state


def _give_up_on_reports(state: State, _: events.NoReportCame, out: Effects) -> State:
    return _rest(replace(state, reports_due=()), out)


def _lose_process(state: State, event: events.ProcessEnded, out: Effects) -> State:
    if state.tasks:
        out.append(effects.ReportLost(state.tasks))
    state = replace(state, tasks=(), reports_due=())
    if state.phase in RESTING:
        return _rest(state, out)
    if state.phase in UNDER_WAY:
        return _break_off(state, event.failure or Failure(Cause.DIED), out)
    if state.phase is Phase.STARTING and event.failure:
        turn = _turn(state)
        if turn.steering:
            return _rest(_put_back(state, turn.steering, out), out)
        if turn.is_second_try:
            return _break_off(state, event.failure, out)
        # It took no prompt, so nothing runs twice.
        return _start(_change_turn(state, is_second_try=True), out)
    return state


def _move(state: State, event: events.Moved, out: Effects) -> State:
    state = replace(state, folder=event.folder)
    if state.turn is None:
        return state
    out.append(Hold.LOCK_FOLDER)
    return _change_turn(state, folder=event.folder)


def _ignore(state: State, _: events.Event, __: Effects) -> State:
    return state


def _turn(state: State) -> Turn:
    assert state.turn
    return state.turn


def _change_turn(state: State, **fields: Any) -> State:
    return replace(state, turn=replace(_turn(state), **fields))


def _only(messages: tuple[InboxMessage, ...], key: str) -> tuple[InboxMessage, ...]:
    return tuple(each for each in messages if each.key == key)


def _without(messages: tuple[InboxMessage, ...], key: str) -> tuple[InboxMessage, ...]:
    return tuple(each for each in messages if each.key != key)


ALWAYS = tuple(Phase)
STARTING, STOPPING = (Phase.STARTING,), (Phase.STOPPING,)

# For each event, the phases in which it can happen, and what it does in them.
TRANSITIONS: dict[
    type[events.Event], list[tuple[tuple[Phase, ...], Callable[[State, Any, Effects], State]]]
] = {
    events.InboxRead: [(ALWAYS, _read_inbox)],
    events.Dropped: [(ALWAYS, _drop)],
    events.Granted: [((Phase.WAITING_FOR_SLOT,), _begin), ((Phase.RESUMING,), _resume)],
    # What the agent reads after a stop was asked for is not answered, so it still counts as unread.
    events.Taken: [(STARTING + UNDER_WAY, _take), (STOPPING, _ignore)],
    events.Withdrawn: [(STARTING + UNDER_WAY, _withdraw), (STOPPING, _ignore)],
    events.ModelCalled: [
        (BETWEEN_TURNS, _begin_report),
        (STARTING, _yield_to_report),
        (UNDER_WAY, _note_reports),
        (STOPPING, _ignore),
    ],
    # When several tasks end together, Claude Code gives an empty result for each but the last.
    events.Finished: [(UNDER_WAY, _finish), (BETWEEN_TURNS + STARTING + STOPPING, _ignore)],
    events.NotStarted: [(STARTING, _fail_to_start)],
    events.PersonAsked: [(UNDER_WAY, _wait_for_person)],
    events.NobodyAnswered: [((Phase.WAITING_FOR_PERSON,), _allow_retry), (STOPPING, _ignore)],
    events.PersonAnswered: [((Phase.WAITING_FOR_PERSON,), _wait_to_resume), (STOPPING, _ignore)],
    events.TasksChanged: [(ALWAYS, _change_tasks)],
    events.NoReportCame: [((Phase.BACKGROUND,), _give_up_on_reports)],
    events.Moved: [(ALWAYS, _move)],
    events.Stop: [(BETWEEN_TURNS, _stop_waiting), (STARTING + UNDER_WAY, _stop), (STOPPING, _ignore)],
    events.Stopped: [(STOPPING, _stopped)],
    events.ProcessEnded: [(ALWAYS, _lose_process)],
}
