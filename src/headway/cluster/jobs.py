"""Procrastinate, as Headway uses it: one job serves one conversation, on a worker's queue."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import procrastinate
import psycopg
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from psycopg_pool import AsyncConnectionPool
from sqlalchemy import Connection, inspect, text

from headway.cluster import placement
from headway.store import conversations
from headway.store.database import Store, postgres_settings
from headway.store.schema import ADVISORY_LOCK
from headway.tasks import back_off, retry_while_store_down

log = logging.getLogger(__name__)
T = TypeVar("T")

TASK = "headway.serve"
HEARTBEAT_SECONDS = 2
STALLED_SECONDS = 10
# After an outage every heartbeat is old. A job must stay stalled this long, while the database answers.
CONFIRM_SECONDS = 6
SWEEP_SECONDS = 1


class PatientConnector(procrastinate.PsycopgConnector):
    """Waits for a database that is away. Procrastinate would stop its worker, and so every running turn."""

    is_closing = False

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        plain = super().execute_query_async
        await self._patiently(lambda: plain(query, **arguments))

    async def execute_query_one_async(self, query: Any, **arguments: Any) -> Any:
        plain = super().execute_query_one_async
        return await self._patiently(lambda: plain(query, **arguments))

    async def execute_query_all_async(self, query: Any, **arguments: Any) -> Any:
        plain = super().execute_query_all_async
        return await self._patiently(lambda: plain(query, **arguments))

    async def listen_notify(self, *arguments: Any, **named: Any) -> None:
        plain = super().listen_notify
        await self._patiently(lambda: plain(*arguments, **named))

    async def _patiently(self, query: Callable[[], Awaitable[T]]) -> T:
        delays = back_off(0.1, 1)
        while True:
            try:
                return await query()
            except (ConnectorException, psycopg.OperationalError) as error:
                if self.is_closing or not isinstance(error.__cause__ or error, psycopg.OperationalError):
                    raise
                await asyncio.sleep(next(delays))


class ForgivingJobManager(JobManager):
    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        with suppress(ConnectorException):  # It was released by someone else, or will be.
            await super().finish_job(job, status, delete_job)


class Jobs:
    def __init__(self, store: Store) -> None:
        def new_pool(**options: Any) -> AsyncConnectionPool[Any]:
            # A short timeout, so that the pool's own back-off never grows long during an outage.
            return AsyncConnectionPool(**options, min_size=1, max_size=2, timeout=1, reconnect_timeout=2)

        self.connector = PatientConnector(
            pool_factory=new_pool, kwargs=postgres_settings(str(store.location))
        )
        self.app = procrastinate.App(connector=self.connector)
        self.app.job_manager = ForgivingJobManager(self.connector)
        self._store = store
        self._placing = asyncio.Lock()
        self._stalled_since: dict[int | None, float] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Jobs"]:
        await self._store.run(_install_schema)
        async with self.app.open_async():
            yield self

    async def defer(self, conversation: str) -> None:
        """At most one job waits behind the running one, and it finds whatever that one left."""
        async with self._placing:  # Or two new conversations would both see the same slot as free.
            if queue := await retry_while_store_down(
                lambda: self._store.run(placement.queue_for, conversation)
            ):
                job = self.app.configure_task(
                    TASK, queue=queue, lock=conversation, queueing_lock=conversation
                )
                with suppress(AlreadyEnqueued):
                    await job.defer_async(conversation=conversation)

    async def running(self) -> list[Job]:
        return list(await self.app.job_manager.list_jobs_async(task=TASK, status="doing"))

    async def release(self, job: Job) -> None:
        """It does not use `retry_job`, which fails when another job waits with the same queueing lock."""
        await self.app.job_manager.finish_job(job, Status.FAILED, delete_job=True)
        await retry_while_store_down(
            lambda: self._store.run(conversations.disown, str(job.lock), str(job.id))
        )
        await self.defer(str(job.lock))

    async def release_stalled(self) -> None:
        stalled = await self.app.job_manager.get_stalled_jobs(
            task_name=TASK, seconds_since_heartbeat=STALLED_SECONDS
        )
        jobs, now = list(stalled), time.monotonic()
        self._stalled_since = {job.id: self._stalled_since.get(job.id, now) for job in jobs}
        for job in jobs:
            if now - self._stalled_since[job.id] > CONFIRM_SECONDS:
                log.warning("The worker of %s has gone silent. Another may take over.", job.lock)
                await self.release(job)


def take_over(db: Connection, job_id: int, conversation: str) -> bool:
    """False for a job that was released while its worker was paused."""
    query = text("SELECT 1 FROM procrastinate_jobs WHERE id = :id AND status = 'doing' FOR SHARE")
    if is_ours := db.scalar(query, {"id": job_id}) is not None:
        conversations.take_over(db, conversation, str(job_id))
    return is_ours


def _install_schema(db: Connection) -> None:
    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK})")
    if not inspect(db).has_table("procrastinate_jobs"):
        db.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))
