"""Queries on unattended runs."""

from typing import Any

from sqlalchemy import Connection, Select, func, select

from headway.store import inbox
from headway.store.database import insert_new
from headway.store.records import Status
from headway.store.run_records import Job, JobStatus
from headway.store.tables import jobs

ACTIVE = (JobStatus.QUEUED, JobStatus.RUNNING)
_JOBS = select(jobs.c.body)


def add(db: Connection, job: Job, cause: str) -> Job:
    """Returns the job that is stored for `cause`, which may be an earlier one."""
    row = job.model_dump(include={"id", "agent", "schedule", "status", "created_at"})
    db.execute(insert_new(db, jobs), row | {"cause": cause, "body": job.to_json()})
    return _load(db, _JOBS.filter_by(cause=cause))[0]


def caused_by(db: Connection, cause: str) -> Job | None:
    return next(iter(_load(db, _JOBS.filter_by(cause=cause))), None)


def get(db: Connection, key: str) -> Job | None:
    return next(iter(_load(db, _JOBS.filter_by(id=key))), None)


def lock(db: Connection, key: str) -> Job | None:
    """Like `get`, and nobody else can change it until the transaction ends. SQLite needs a write."""
    body = db.scalar(jobs.update().filter_by(id=key).values(id=key).returning(jobs.c.body))
    return Job.model_validate(body) if body else None


def change(db: Connection, key: str, /, **fields: Any) -> Job | None:
    if job := lock(db, key):
        job = job.changed(**fields)
        row = {"status": job.status, "created_at": job.created_at, "body": job.to_json()}
        db.execute(jobs.update().filter_by(id=key).values(row))
    return job


def change_while_active(db: Connection, key: str, /, **fields: Any) -> None:
    if (job := lock(db, key)) and job.is_active:
        change(db, key, **fields)


def put_back(db: Connection, key: str, attempt: str, not_before: float = 0) -> None:
    """Queue a job again as if it had never begun, unless that was done since the message `attempt`."""
    if (job := lock(db, key)) and job.message.key == attempt:
        inbox.settle(db, attempt, Status.DONE)
        again = Job(
            **job.model_dump(include={"id", "agent", "schedule", "created_at", "is_cancelled", "is_retried"}),
            message=job.message.changed(key=f"{key}/{job.attempts + 1}"),
            attempts=job.attempts + 1,
            earlier_cost_usd=job.cost_usd or 0,
            not_before=not_before,
        )
        change(db, key, **dict(again))


def active(db: Connection, /, **only: str | None) -> list[Job]:
    """The oldest first."""
    return _load(db, _JOBS.where(jobs.c.status.in_(ACTIVE)).filter_by(**only).order_by(jobs.c.created_at))


def latest(db: Connection, limit: int, /, **only: str | None) -> list[Job]:
    query = _JOBS.filter_by(**{name: value for name, value in only.items() if value})
    return _load(db, query.order_by(jobs.c.created_at.desc()).limit(limit))


def counts(db: Connection) -> list[tuple[str, str | None, str, int]]:
    """By agent, schedule and status."""
    columns = (jobs.c.agent, jobs.c.schedule, jobs.c.status)
    return [
        (row[0], row[1], row[2], row[3])
        for row in db.execute(select(*columns, func.count()).group_by(*columns))
    ]


def _load(db: Connection, query: Select[Any]) -> list[Job]:
    return list(map(Job.model_validate, db.scalars(query)))
