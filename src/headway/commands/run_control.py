"""What can be asked of runs and schedules, from a chat, the shell, the page or a webhook.

Each function is one transaction, and only stores the wish. The gateway's scheduler sees it within a second.
A `HeadwayError` says why it cannot be done.
"""

import secrets
import time

from sqlalchemy import Connection

from headway import budgets
from headway.config.settings import Agent
from headway.config.unattended import Schedule
from headway.context.entries import OF_A_RUN
from headway.errors import HeadwayError
from headway.replies import words
from headway.store import conversations, files, jobs, schedules
from headway.store.records import (
    JOB,
    SCHEDULE,
    Address,
    Attachment,
    Conversation,
    InboxMessage,
    MessageKind,
    Trigger,
)
from headway.store.run_records import Job, ScheduleState

GENERAL_PROMPT = "Carry out the task that you are set up for."
INLINE_CHARACTERS = 50_000
MAX_WAITING = 100  # For each schedule.


def create(
    db: Connection,
    agent: Agent,
    name: str | None,
    trigger: Trigger,
    cause: str | None = None,
    prompt: str | None = None,
) -> Job:
    """If `cause` has a job already, that one is returned."""
    schedule = _schedule(agent, name) if name else Schedule(type="chat")
    key = f"job-{time.strftime('%Y-%m-%d', time.gmtime())}-{secrets.token_hex(4)}"
    platform, channel = (SCHEDULE, str(name)) if schedule.resume_session else (JOB, key)
    own = Address(agent=agent.name, platform=platform, channel=channel)
    platform, channel = (schedule.post_to and agent.channel_named(schedule.post_to)) or (platform, channel)
    attachments = []
    if len(trigger.data) > INLINE_CHARACTERS:
        attachments.append(Attachment(name="whole-body.txt", key=f"{key}/body"))
        files.put(db, f"{key}/body", trigger.data.encode())
    message = InboxMessage(
        key=key,
        conversation=own.channel_id,
        kind=MessageKind.PROMPT,
        address=Address(agent=agent.name, platform=platform, channel=channel),
        text=_prompt(agent, name, prompt),
        author=OF_A_RUN + "-".join((name or "manual").split()),
        author_name=f"schedule {name}" if name else "headway trigger",
        timing="later",
        attachments=attachments,
        trigger=trigger.changed(job=key, data=_heading(trigger) + trigger.data[:INLINE_CHARACTERS]),
    )
    job = jobs.add(db, Job(id=key, agent=agent.name, schedule=name, message=message), cause or key)
    if job.id == key:
        conversations.ensure(
            db, Conversation(id=own.channel_id, address=own, title=name or words.one_line(message.text, 60))
        )
    return job


def body_of(db: Connection, job: Job) -> str | None:
    """All of the request that began a webhook's run."""
    if (trigger := job.message.trigger) is None or trigger.kind != "webhook":
        return None
    whole = files.get(db, f"{job.id}/body")
    return whole.decode() if whole else trigger.data.removeprefix(_heading(trigger))


def run_now(
    db: Connection,
    agent: Agent,
    name: str | None,
    prompt: str | None = None,
    can_ask: bool = True,
    cause: str | None = None,
) -> Job:
    """Also while its schedule is off. The same run is not queued twice behind the budget."""
    waiting, text = jobs.active(db, agent=agent.name, schedule=name), _prompt(agent, name, prompt)
    job = next(
        (each for each in waiting if each.budget_renews_at and each.is_manual and each.message.text == text),
        None,
    )
    if job is None and name and len(waiting) >= MAX_WAITING:
        raise HeadwayError(f"{MAX_WAITING} runs of {name} are already waiting, which is the limit.")
    job = job or create(db, agent, name, Trigger(kind="manual", can_ask=can_ask), cause, prompt)
    return _note_budget(db, agent, job)


def retry(db: Connection, agent: Agent, key: str) -> Job:
    """The whole run again, under the same id: with its webhook's body, and followed by its hooks."""
    job = _locked(db, agent, key)
    if job.is_active and job.outcome is None:
        raise HeadwayError(f"{key} has not ended. !stop {key} ends it.")
    jobs.change(db, key, is_retried=True, is_cancelled=False, created_at=time.time())
    jobs.put_back(db, key, job.message.key)
    return _note_budget(db, agent, job)


def stop(db: Connection, key: str, agent: Agent | None = None) -> Job:
    """Stop a run, or drop one that waits. With an `agent`, it must be that agent's."""
    job = _locked(db, agent, key)
    if job.outcome:
        raise HeadwayError(f"{key} has already ended: {job.outcome.status if job.is_active else job.status}.")
    return jobs.change(db, key, is_cancelled=True) or job


def pause(db: Connection, agent: Agent, name: str) -> None:
    """`name` is a schedule's or a wake-up's."""
    schedules.put(db, _state(db, agent, name).changed(is_paused=True))


def resume(db: Connection, agent: Agent, name: str) -> None:
    """It also ends a back-off: with no timing on record, the next time is worked out afresh."""
    state = _state(db, agent, name)
    if not (state.wake_up or agent.schedules[name].enabled):
        raise HeadwayError("That schedule has `enabled: false` in the config.")
    was_off = state.was_off or state.is_paused
    schedules.put(db, state.changed(is_paused=False, was_off=was_off, failures=0, timing=""))


def _schedule(agent: Agent, name: str) -> Schedule:
    if name not in agent.schedules:
        raise HeadwayError(
            f"{agent.name} has no schedule {name}. It has: {', '.join(agent.schedules) or 'none'}."
        )
    return agent.schedules[name]


def _prompt(agent: Agent, name: str | None, given: str | None) -> str:
    own = _schedule(agent, name).prompt if name else None
    return given or own or agent.default_prompt or GENERAL_PROMPT


def _heading(trigger: Trigger) -> str:
    return f"X-GitHub-Event: {trigger.event}\n\n" if trigger.event else ""


def _locked(db: Connection, agent: Agent | None, key: str) -> Job:
    job = jobs.lock(db, key)
    if job is None or (agent and job.agent != agent.name):
        raise HeadwayError(f"There is no run {key[:80]}. `headway jobs` lists them.")
    return job


def _note_budget(db: Connection, agent: Agent, job: Job) -> Job:
    """The scheduler keeps this up to date, but whoever asks is to know at once."""
    spent = budgets.used_up(db, agent, None, time.time())
    return jobs.change(db, job.id, budget_renews_at=spent.renews_at if spent else None) or job


def _state(db: Connection, agent: Agent, name: str) -> ScheduleState:
    if (found := schedules.lock(db, name)) and found.wake_up and found.wake_up.address.agent == agent.name:
        return found
    _schedule(agent, name)
    key = schedules.id_of(agent.name, name)
    return schedules.lock(db, key) or ScheduleState(id=key)
