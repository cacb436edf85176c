"""The schedules, wake-ups and runs, as the chat, the shell and the web page show them."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from headway import budgets
from headway.budgets import Standing
from headway.config.settings import Agent
from headway.config.unattended import Schedule
from headway.replies import words
from headway.status.report import iso
from headway.status.runs import job_json
from headway.store import jobs, schedules
from headway.store.run_records import ScheduleState
from headway.types import Json

OFF = "off (--no-schedules)"


class ScheduleEntry(NamedTuple):
    agent: str
    name: str
    timing: str
    state: str  # In words. A program reads the last three fields instead.
    next_at: float | None
    last: Json | None = None  # Its latest run.
    conversation: str | None = None  # Of a wake-up.
    waiting: str | None = None  # "waiting for the budget until …"
    is_off: bool = False  # The gateway has `--no-schedules`.

    def to_json(self) -> Json:
        return {**self._asdict(), "next_at": iso(self.next_at)}


def fitted(state: ScheduleState, schedule: Schedule, now: float) -> ScheduleState:
    """With a due time that fits the config.

    An interval's first run is at once. A time that passed while the schedule was off is not made up.
    """
    if state.timing != schedule.timing:
        since = now if schedule.type == "cron" else state.last_end
        state = state.changed(timing=schedule.timing, due_at=schedule.next_after(since) if since else now)
    has_passed = state.was_off and (state.due_at or now) < now
    return state.changed(was_off=False, due_at=schedule.next_after(now) if has_passed else state.due_at)


def entries(
    db: Connection, agents: Iterable[Agent], conversation: str | None = None, has_gateway: bool = True
) -> list[ScheduleEntry]:
    """With a `conversation`, the wake-ups are only its own."""
    found, states, now = [], schedules.configured(db), time.time()
    by_name, are_off = {each.name: each for each in agents}, has_gateway and schedules.are_off(db)
    for agent in by_name.values():
        for name in agent.schedules:
            state = states.get(key := schedules.id_of(agent.name, name), ScheduleState(id=key))
            found.append(_of_schedule(db, agent, name, state, are_off, now))
    for each in schedules.wake_ups(db, conversation):
        found.append(_of_wake_up(db, by_name, each, are_off, now))
    return found


def _of_schedule(
    db: Connection, agent: Agent, name: str, state: ScheduleState, are_off: bool, now: float
) -> ScheduleEntry:
    schedule = agent.schedules[name]
    last = next(
        (job_json(db, each, agent) for each in jobs.latest(db, 1, agent=agent.name, schedule=name)), None
    )
    entry = ScheduleEntry(agent.name, name, schedule.timing, "on", None, last, is_off=are_off)
    if not schedule.enabled or state.is_paused or are_off:
        entry = entry._replace(
            state="disabled" if not schedule.enabled else "paused" if state.is_paused else OFF
        )
    else:
        has_queued = any(not each.is_sent for each in jobs.active(db, agent=agent.name, schedule=name))
        due_at = fitted(state, schedule, now).due_at if schedule.is_timed else None
        entry = _with_budget(
            entry._replace(next_at=due_at), budgets.used_up(db, agent, None, now), has_queued
        )
    failing = f", {words.plural(state.failures, 'failure')} in a row" if state.failures else ""
    return entry._replace(state=entry.state + failing)


def _of_wake_up(
    db: Connection, agents: dict[str, Agent], state: ScheduleState, are_off: bool, now: float
) -> ScheduleEntry:
    message = state.wake_up
    assert message
    how = f"wake-up every {words.duration(state.every)}" if state.every else "wake-up"
    timing, agent = f"{how}: {words.one_line(message.text, 60)}", agents.get(message.address.agent)
    entry = ScheduleEntry(
        message.address.agent, state.id, timing, "on", state.due_at, None, message.conversation
    )
    if (is_off := are_off and not message.has_person) or state.is_paused:
        return entry._replace(state="paused" if state.is_paused else OFF, next_at=None, is_off=is_off)
    return _with_budget(entry, budgets.used_up(db, agent, message, now) if agent else None)


def _with_budget(entry: ScheduleEntry, spent: Standing | None, has_queued: bool = False) -> ScheduleEntry:
    """It waits if a run is queued, or will be due before the budget renews."""
    until = spent.renews_at if spent else None
    if not (until and (has_queued or (entry.next_at or until) < until)):
        return entry
    return entry._replace(state=(waiting := budgets.waiting_until(until)), waiting=waiting, next_at=until)
