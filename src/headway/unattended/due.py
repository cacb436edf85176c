"""Starting what is due. One transaction uses up a due time and stores its run, so it runs at most once."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection

from headway import budgets
from headway.chat.senders import is_still_permitted
from headway.commands import run_control
from headway.config.settings import Agent
from headway.replies.reply import say
from headway.status import notices
from headway.status.schedules import fitted
from headway.store import inbox, jobs, outbox, schedules
from headway.store.records import InboxMessage, Trigger
from headway.store.run_records import ScheduleState
from headway.unattended import runs


def start_schedules(db: Connection, agents: Collection[Agent], now: float) -> float:
    """Returns when the next is due. However many times were missed, there is one run to catch up."""
    states, soonest = schedules.configured(db), float("inf")
    busy = {(each.agent, each.schedule) for each in jobs.active(db)}
    for agent in agents:
        _note_disabled(db, agent, states.values())
        for name, schedule in agent.schedules.items():
            if not (schedule.enabled and schedule.is_timed) or (agent.name, name) in busy:
                continue
            state = states.get(key := schedules.id_of(agent.name, name), ScheduleState(id=key))
            if not state.is_paused and (fitted(state, schedule, now) != state or (state.due_at or 0) <= now):
                state = fitted(schedules.lock(db, key) or state, schedule, now)
                if not state.is_paused and (state.due_at or 0) <= now:
                    run_control.create(db, agent, name, Trigger(kind="schedule"), f"{key}/{state.due_at}")
                    state = state.changed(due_at=schedule.next_after(now))
                schedules.put(db, state)
            if state.due_at and not state.is_paused:
                soonest = min(soonest, state.due_at)
    return soonest


def _note_disabled(db: Connection, agent: Agent, states: Iterable[ScheduleState]) -> None:
    """Marks disabled and removed schedules, so that the times which they miss are not made up later."""
    enabled = {schedules.id_of(agent.name, name) for name, each in agent.schedules.items() if each.enabled}
    for state in states:
        if state.id.startswith(schedules.id_of(agent.name, "")) and not (
            state.id in enabled or state.was_off
        ):
            schedules.put(db, (schedules.lock(db, state.id) or state).changed(was_off=True))


def fire_wake_ups(
    db: Connection,
    agents: dict[str, Agent],
    places: Collection[tuple[str, str]],
    now: float,
    of_runs: bool = True,
) -> set[str]:
    """`places` are the agents and platforms that this process serves. Returns the conversations to wake."""
    woken = set()
    for due in schedules.wake_ups(db, due_by=now):
        message = due.wake_up
        if not message or (message.address.agent, message.address.platform) not in places or due.is_paused:
            continue
        if not (of_runs or message.has_person) or schedules.lock(db, due.id) != due:
            continue
        if _fire(db, agents[message.address.agent], due, message, now):
            woken.add(message.conversation)
    return woken


def _fire(db: Connection, agent: Agent, due: ScheduleState, stored: InboxMessage, now: float) -> bool:
    """Returns whether its conversation has news."""
    trigger, quoted = stored.trigger, notices.quoted(stored)
    assert trigger
    message = stored.changed(key=f"{due.id}/{trigger.in_a_row}", received_at=now, sent_at=now)
    if not is_still_permitted(agent, message):
        schedules.remove(db, due.id)
        reason = f"{message.author_name or message.author}, who set it, may no longer use this agent"
        runs.tell(db, message, f"{due.id}/ended", say(f"⏰ The wake-up {quoted} is removed: {reason}."))
        return True
    if inbox.status_of(db, f"{due.id}/{trigger.in_a_row - 1}") in inbox.OPEN:
        return False  # Its previous firing has not ended.
    if spent := budgets.used_up(db, agent, message, now):
        key = f"waiting/{due.id}/{spent.period}/{spent.limit}"
        is_news = outbox.get(db, key) is None
        runs.tell(db, message, key, notices.waiting_for_budget([f"The wake-up {quoted}"], spent))
        return is_news
    is_last = due.every is None or trigger.in_a_row >= agent.wake_ups.max_in_a_row
    ending = " This is its last time, by `wake_ups.max_in_a_row`." if is_last and due.every else ""
    runs.tell(db, message, f"{message.key}/notice", say(f"⏰ Wake-up: {quoted}{ending}"))
    inbox.add(db, message)
    if is_last or due.every is None:
        schedules.remove(db, due.id)
    else:
        again = stored.changed(trigger=trigger.changed(in_a_row=trigger.in_a_row + 1))
        schedules.put(db, due.changed(due_at=now + due.every, wake_up=again))
    return True
