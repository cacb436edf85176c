"""The records of unattended runs and their schedules."""

import time
from enum import StrEnum

from pydantic import Field

from headway.store.record import Record
from headway.store.records import InboxMessage
from headway.types import Json


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"


class JobOutcome(Record):
    status: JobStatus
    at: float = Field(default_factory=time.time)
    output: str = ""
    error: str | None = None
    metadata: Json | None = None
    cost_usd: float | None = None
    session_id: str | None = None
    branch: str | None = None  # Not for a run that changed nothing, whose branch is then deleted.
    work: str | None = None  # What it changed and where, in words.
    denied: list[str] = []  # The tools that it asked for and did not get.
    met_budget: bool = False  # A day's or a month's budget ended it, which is no fault of its schedule.


class Job(Record):
    """One unattended run. The engine adds `started_at` and `outcome`, and the scheduler does the rest."""

    id: str
    agent: str
    schedule: str | None
    message: InboxMessage
    status: JobStatus = JobStatus.QUEUED
    created_at: float = Field(default_factory=time.time)
    is_sent: bool = False  # To its conversation's inbox, once its schedule's earlier run has ended.
    is_cancelled: bool = False
    is_retried: bool = False
    earlier_cost_usd: float = 0  # Before it was retried.
    not_before: float = 0
    attempts: int = 1  # Each has a message of its own.
    budget_renews_at: float | None = None  # Set while it waits for the budget.
    started_at: float | None = None
    outcome: JobOutcome | None = None
    hooks_until: float = 0  # Its hooks may be running until then. It is 0 once they are done.
    hook_problems: list[str] = []

    @property
    def is_active(self) -> bool:
        return self.status in (JobStatus.QUEUED, JobStatus.RUNNING)

    @property
    def cost_usd(self) -> float | None:
        """Of all its attempts."""
        latest = self.outcome.cost_usd if self.outcome else None
        return self.earlier_cost_usd + (latest or 0) if self.earlier_cost_usd else latest

    @property
    def is_asked_for(self) -> bool:
        """Whether a person asked for it. It then runs while its schedule is off, and moves no due time."""
        return self.is_retried or self.is_manual

    @property
    def is_manual(self) -> bool:
        return bool(self.message.trigger and self.message.trigger.kind == "manual")


class ScheduleState(Record):
    id: str
    due_at: float | None = None
    timing: str = ""  # What `due_at` was worked out from.
    is_paused: bool = False
    was_off: bool = False  # Paused or disabled, since `due_at` was worked out.
    failures: int = 0  # In a row.
    last_end: float | None = None
    wake_up: InboxMessage | None = None  # For an agent's own wake-up, what it is then sent.
    every: float | None = None  # The seconds between a wake-up's repeats.
