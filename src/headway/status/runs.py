"""A run as the chat, the shell and the web page show it: what holds it back, and what work it left."""

import os
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from headway import budgets
from headway.config.settings import Agent
from headway.project.folder import ProjectError
from headway.project.git import branches, git_status
from headway.replies import words
from headway.status.report import iso, standing_of
from headway.status.workspace import look_at_branch
from headway.store import conversations, jobs, schedules
from headway.store.git_records import GitSnapshot, Worktree
from headway.store.run_records import Job, JobStatus, ScheduleState
from headway.types import Json


def job_json(
    db: Connection, job: Job, agent: Agent | None, has_gateway: bool = True, in_full: bool = False
) -> Json:
    outcome, trigger = job.outcome, job.message.trigger
    branch, work = _work_of(db, job, agent)
    facts = {
        **job.model_dump(mode="json", include={"id", "agent", "schedule", "status", "hook_problems"}),
        "trigger": trigger and trigger.kind,
        "event": trigger and trigger.event,
        "waiting": waiting_of(job) or held_by(db, job, agent, has_gateway),
        "conversation": job.message.conversation,
        "created_at": iso(job.created_at),
        "started_at": iso(job.started_at),
        "finished_at": iso(outcome.at if outcome else None),
        "waits_until": job.budget_renews_at if waiting_of(job) else None,
        "is_stopping": job.is_active and job.is_cancelled,
        "denied": outcome.denied if outcome else [],
        "retried": job.is_retried,
        "cost_usd": job.cost_usd,
        "branch": branch,
        "work": work,
        **{key: outcome and getattr(outcome, key) for key in ("error", "session_id")},
    }
    whole = {
        "prompt": job.message.text,
        **{key: outcome and getattr(outcome, key) for key in ("output", "metadata")},
    }
    return facts | whole if in_full else facts


def waiting_of(job: Job) -> str | None:
    """For a run that the budget holds back. The budget may have renewed while no gateway ran."""
    until = job.budget_renews_at
    return budgets.waiting_until(until) if job.is_active and until and until > time.time() else None


def held_by(db: Connection, job: Job, agent: Agent | None, has_gateway: bool = True) -> str | None:
    """What else keeps a run in the queue."""
    if job.status is not JobStatus.QUEUED or job.is_cancelled or job.outcome:
        return None
    if not has_gateway:
        return "waiting for a gateway to start"
    if agent is None:
        return "waiting, because the config no longer has its agent"
    if job.is_sent:
        return "waiting for the agent to have a free turn"
    state = schedules.configured(db).get(schedules.id_of(job.agent, job.schedule or ""))
    if reason := why_off(agent, job, state, schedules.are_off(db)):
        return f"waiting, because {reason}"
    others = jobs.active(db, agent=job.agent, schedule=job.schedule) if job.schedule else []
    ahead = (each.id for each in others if each.is_sent or each.created_at < job.created_at)
    return next((f"waiting for {each} to end" for each in ahead), None)


def why_off(agent: Agent, job: Job, state: ScheduleState | None, are_off: bool) -> str | None:
    """A run that a person did not ask for waits for as long as its schedule is off."""
    if job.schedule is None or job.is_asked_for:
        return None
    if are_off:
        return "the gateway has --no-schedules"
    if not ((schedule := agent.schedules.get(job.schedule)) and schedule.enabled):
        return "its schedule is disabled" if schedule else "its schedule is no longer in the config"
    return "its schedule is paused" if state and state.is_paused else None


def work_in(own: Worktree, seen: GitSnapshot | None) -> str | None:
    """What a worktree has that its base lacks, and whether merging its branch would bring that."""
    if seen is None or seen.path != own.path or seen.changes is None:
        return f"its worktree is {own.path}, on {own.branch}"
    branch, standing = seen.branch or own.branch, standing_of(seen.changed(behind=None))
    parts = [f"{words.plural(seen.ahead, 'commit')} on {branch} ({standing})"] if seen.ahead else []
    if seen.changes:
        parts.append(f"{words.plural(seen.changes, 'uncommitted file')}, not yet on {branch}, in {own.path}")
    return ", and ".join(parts) or standing


def _work_of(db: Connection, job: Job, agent: Agent | None) -> tuple[str | None, str | None]:
    """Its branch, if that still exists, and its work as it is now. People may have gone on with it."""
    if job.outcome is None or job.outcome.branch is None:
        return None, job.outcome.work if job.outcome else None
    loaded = conversations.load(db, job.message.conversation)
    if not (loaded and (own := loaded[0].worktree)):
        return None, None
    if not (agent and loaded[0].runs_here):
        return (
            (own.branch, work_in(own, loaded[0].workspace))
            if own.exists
            else (None, "its worktree is removed")
        )
    if own.exists and os.path.isdir(own.path):
        return own.branch, work_in(own, _afresh(own, loaded[0].workspace))
    tip = None
    with suppress(ProjectError):
        tip = branches.commit_of(agent.folder, own.branch)
    parts = [f"commits on {own.branch}"] if tip not in (None, own.base) else []
    if own.saved_as and not own.exists:
        parts.append(
            f"uncommitted changes in checkpoint {own.saved_as}, not on its branch (!diff shows them)"
        )
    return own.branch if tip else None, ", and ".join(parts) or (
        "its worktree is gone" if own.exists else None
    )


def _afresh(own: Worktree, last: GitSnapshot | None) -> GitSnapshot | None:
    """The files take long to look through, so that is done only where the run left some uncommitted."""
    with suppress(ProjectError):
        status = None if last and last.changes == 0 else git_status.inspect(own.path)
        seen = look_at_branch(Path(own.path), branches.Base(own.base, own.base_branch))
        return seen.changed(changes=len(status.changed) if status else 0)
    return last
