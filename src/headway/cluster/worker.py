"""A worker: it takes jobs for its agents, and runs the same conversation loop as a single machine does."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import procrastinate
from procrastinate.worker import Worker as JobWorker

from headway.cluster import jobs as queue
from headway.cluster import placement
from headway.cluster.channel import MAX_PAYLOAD, NotifyChannel, encode
from headway.cluster.jobs import Jobs
from headway.engine.engine import Engine
from headway.engine.worktree import site_of
from headway.store.database import Store, StoreUnavailable
from headway.store.records import worker_name
from headway.store.signals import Measurement, Progress
from headway.tasks import Tasks, logging_faults, retry_while_store_down
from headway.types import Json

log = logging.getLogger(__name__)

MAX_CONVERSATIONS = 1000
POLL_SECONDS = 0.5  # A job that was blocked by its lock gets no wake-up.


class RemoteGateway:
    """The gateway, on another machine."""

    def __init__(self, channel: NotifyChannel) -> None:
        self._channel = channel

    def changed(self, conversation: str, has_replies: bool) -> None:
        self._channel.tell(changed=conversation, has_replies=has_replies)

    def progress(self, progress: Progress) -> None:
        """A signal is small, and a draft shows only the end of a long text anyway."""
        body = {**progress.to_json(), "text": progress.text[-MAX_PAYLOAD:]}
        while body["text"] and (excess := len(encode({"progress": body})) - MAX_PAYLOAD) > 0:
            body["text"] = body["text"][excess // 12 + 1 :]
        self._channel.tell(progress=body)

    def measured(self, measurement: Measurement) -> None:
        self._channel.tell(measured=measurement.to_json())


class Worker:
    def __init__(
        self, store: Store, jobs: Jobs, channel: NotifyChannel, engine: Engine, agents: list[str]
    ) -> None:
        self._store = store
        self._jobs = jobs
        self._channel = channel
        self._engine = engine
        self._agents = agents
        self._held: set[int | None] = set()
        self._strays: set[int | None] = set()
        self._tasks = Tasks()
        jobs.app.task(name=queue.TASK, pass_context=True)(self._serve)
        self._taker: Any = JobWorker(
            jobs.app,
            queues=[*agents, placement.queue_of(worker_name())],
            concurrency=MAX_CONVERSATIONS,
            fetch_job_polling_interval=POLL_SECONDS,
            delete_jobs="always",
            install_signal_handlers=False,
            update_heartbeat_interval=queue.HEARTBEAT_SECONDS,
            stalled_worker_timeout=3600,  # Else a start after an outage would prune live workers.
        )

    async def start(self) -> None:
        await self._announce()
        self._channel.open(self._hear, self._engine.nudge_all)
        self._taking = self._tasks.start(self._keep_taking())
        self._sweeping = self._tasks.start(self._keep_sweeping())

    async def stop(self, grace: float) -> None:
        """Heartbeats go on until the turns have ended, so that no other worker takes them for dead."""
        self._taker.queues = ["-"]  # No agent has this name, so no new job is taken.
        self._tasks.start(self._withdraw())
        await self._engine.stop(grace)
        self._sweeping.cancel()
        self._jobs.connector.is_closing = True
        self._taker.stop()
        await asyncio.wait([self._taking], timeout=5)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tasks.finish(0), 1)
        await self._channel.close()

    def _hear(self, signal: Json) -> None:
        self._engine.nudge(signal["wake"])

    async def _serve(self, context: procrastinate.JobContext, conversation: str) -> None:
        engine, job = self._engine, context.job.id
        assert job is not None
        self._held.add(job)
        try:
            if await retry_while_store_down(lambda: self._store.run(queue.take_over, job, conversation)):
                while engine.nudge(conversation):  # An old loop then finds that it was replaced, and ends.
                    await asyncio.sleep(0.05)
                await asyncio.wait([engine.start(conversation, owner=str(job))])
        finally:
            self._held.discard(job)

    async def _keep_taking(self) -> None:
        while not self._engine.services.is_closing:
            try:
                await self._taker.run()
            except procrastinate.exceptions.ProcrastinateException as error:
                if self._engine.services.is_closing:
                    return
                log.warning("Taking jobs failed, and starts again: %s", error.__cause__ or error)
                await asyncio.sleep(1)

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(queue.HEARTBEAT_SECONDS)
            with logging_faults("The sweep"):
                await self._sweep()

    async def _announce(self) -> None:
        agents = [self._engine.services.config.agents[name] for name in self._agents]
        offered = {each.name: (site_of(each), each.instances.max_concurrent) for each in agents}
        await self._store.run(placement.announce, worker_name(), offered)

    async def _withdraw(self) -> None:
        with suppress(StoreUnavailable):  # Its missing heartbeat then shows that it is gone.
            await self._store.run(placement.withdraw, worker_name())

    async def _sweep(self) -> None:
        if not self._engine.services.is_closing:
            await self._announce()
        await self._jobs.release_stalled()
        ours = [job for job in await self._jobs.running() if job.worker_id == self._taker.worker_id]
        # If the response that granted a job was lost, this worker holds the job without knowing it.
        for job in ours:
            if job.id in self._strays - self._held:
                await self._jobs.release(job)
        self._strays = {job.id for job in ours} - self._held
        if self._held - {job.id for job in ours}:
            self._engine.nudge_all()  # We were taken for dead. Each loop checks who owns it now.
