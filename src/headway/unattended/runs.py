"""A run's life in the store, from the queue to its end. Each function is one transaction."""

import time

from sqlalchemy import Connection

from headway import budgets
from headway.chat.threads import UNTOUCHED
from headway.config.settings import Agent
from headway.config.unattended import Schedule
from headway.replies.reply import Line, Reply, mono, say_lines
from headway.status import notices
from headway.store import conversations, inbox, jobs, key_value, outbox, schedules
from headway.store.records import InboxMessage, Outgoing, own_command
from headway.store.run_records import Job, JobOutcome, JobStatus, ScheduleState

FAILURES_REPORTED = 3
DAY = 86400


def hold_for_budget(db: Connection, agent: Agent, queued: list[Job], now: float) -> tuple[bool, set[str]]:
    """Returns whether the agent's runs must wait, and the conversations in which that may be news."""
    spent, told = budgets.used_up(db, agent, None, now), set()
    until = spent.renews_at if spent else None
    for job in queued:
        if job.budget_renews_at == until:
            continue
        jobs.change(db, job.id, budget_renews_at=until, not_before=0)
        if spent:
            subject: Line = ["Schedule ", mono(job.schedule)] if job.schedule else ["Run ", mono(job.id)]
            key = f"waiting/{agent.name}/{job.schedule or job.id}/{spent.period}/{spent.limit}"
            tell(db, job.message, key, notices.waiting_for_budget(subject, spent))
            told.add(job.message.conversation)
    return spent is not None, told


def advance(db: Connection, agent: Agent | None, key: str, may_start: bool, now: float) -> Job | None:
    """Send, cancel or end a job, as far as that is due. An ended one has an `outcome` and is still active."""
    if (job := jobs.lock(db, key)) is None or not job.is_active or job.outcome:
        return job
    loaded = conversations.load(db, job.message.conversation)
    cancelled = JobOutcome(status=JobStatus.CANCELLED, error="It was cancelled before it began.")
    if loaded is None or (job.is_cancelled and not job.is_sent):
        return jobs.change(db, key, outcome=cancelled)
    if not job.is_sent:
        return _send(db, agent, job, now) if agent and may_start else job
    if inbox.status_of(db, job.message.key) not in inbox.OPEN and loaded[0].job != key:
        return jobs.change(db, key, outcome=cancelled)
    if job.is_cancelled:
        inbox.add(db, own_command(loaded[0], f"!stop {key}", job.message.key))
    return job


def close(db: Connection, agent: Agent | None, key: str, hook_seconds: float) -> Job | None:
    """Give an ended job its status, and its schedule the next time. None if that was done before."""
    if (job := jobs.lock(db, key)) is None or not job.is_active or not (outcome := job.outcome):
        return None
    if (loaded := conversations.load(db, job.message.conversation)) and loaded[0].worktree:
        inbox.add(db, own_command(loaded[0], f"!done {UNTOUCHED}", job.message.key))
    if agent and job.schedule and (schedule := agent.schedules.get(job.schedule)):
        before = _state_of(db, job)
        schedules.put(db, after := _after_run(schedule, before, job, outcome))
        if before.failures < after.failures == FAILURES_REPORTED:
            _report_failures(db, job, outcome)
    return jobs.change(db, key, status=outcome.status, hooks_until=time.time() + hook_seconds)


def finish(db: Connection, job: Job, status: JobStatus, problems: list[str]) -> None:
    """Stores the status once the hooks have run. A retry may have begun the job again meanwhile."""
    if (current := jobs.lock(db, job.id)) and current.attempts == job.attempts:
        jobs.change(db, job.id, status=status, hooks_until=0, hook_problems=problems)


def count_hook(db: Connection, job: Job, hook: str, problem: str | None) -> None:
    """The third failure in a row is reported, once."""
    name = f"hook/{job.agent}/{hook}"
    failures = key_value.lock(db, name).get("failures", 0) + 1 if problem else 0
    key_value.put(db, name, {"failures": failures})
    if failures == FAILURES_REPORTED:
        reply = say_lines(
            [f"🚨 A hook has failed {FAILURES_REPORTED} times in a row. {problem}"],
            ["It is tried after each run as before, and is not reported again until it has worked once."],
        )
        tell(db, job.message, f"{job.message.key}/{name}", reply)


def tell(db: Connection, about: InboxMessage, key: str, reply: Reply) -> None:
    """Posts where the answer to `about` goes, once for each `key`."""
    outbox.add(
        db, Outgoing(key=key, conversation=about.conversation, address=about.address, reply=reply.to_json())
    )


def next_due(schedule: Schedule, state: ScheduleState, ended_at: float) -> float | None:
    """An interval counts from a run's end. From the third failure, each doubles the wait, up to a day."""
    if not schedule.is_timed:
        return None
    first = schedule.next_after(ended_at)
    if state.failures < FAILURES_REPORTED:
        return first if schedule.type == "interval" else min(first, state.due_at or first)
    factor = 2 ** min(state.failures - FAILURES_REPORTED + 1, 20)
    return schedule.next_after(ended_at + min((schedule.next_after(first) - first) * (factor - 1), DAY))


def _send(db: Connection, agent: Agent, job: Job, now: float) -> Job | None:
    assert job.message.trigger
    state, schedule = _state_of(db, job), agent.schedules.get(job.schedule or "")
    if schedule and schedule.is_timed and not job.is_asked_for and state.due_at and state.due_at <= now:
        # This one run makes up for the times that passed while it waited.
        schedules.put(db, state.changed(due_at=schedule.next_after(now)))
    is_quiet = state.failures >= FAILURES_REPORTED - 1 and not job.is_asked_for
    inbox.add(
        db, job.message.changed(trigger=job.message.trigger.changed(is_quiet=is_quiet), received_at=now)
    )
    return jobs.change(db, job.id, is_sent=True, budget_renews_at=None)


def _after_run(schedule: Schedule, state: ScheduleState, job: Job, outcome: JobOutcome) -> ScheduleState:
    """A run that a person asked for moves no time, except that its success ends a back-off."""
    if outcome.status is JobStatus.COMPLETED:
        failures = 0
    elif outcome.status is JobStatus.CANCELLED or outcome.met_budget or job.is_asked_for:
        failures = state.failures
    else:
        failures = state.failures + 1
    if job.is_asked_for and not failures < FAILURES_REPORTED <= state.failures:
        return state.changed(failures=failures)
    due_at = next_due(schedule, state.changed(failures=failures), outcome.at)
    return state.changed(failures=failures, last_end=outcome.at, due_at=due_at)


def _state_of(db: Connection, job: Job) -> ScheduleState:
    key = schedules.id_of(job.agent, job.schedule or "")
    return schedules.lock(db, key) or ScheduleState(id=key)


def _report_failures(db: Connection, job: Job, outcome: JobOutcome) -> None:
    reply = say_lines(
        [
            "🚨 Schedule ",
            mono(job.schedule),
            f" has failed {FAILURES_REPORTED} times in a row. {outcome.error}",
        ],
        ["Later runs wait longer each time, and their failures are not posted, until one succeeds."],
    )
    tell(db, job.message, f"{job.message.key}/failing", reply)
