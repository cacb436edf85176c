"""The one loop that starts what is due, and sees each run to its end. It runs beside the gateway."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection

from headway.config.settings import Agent
from headway.errors import HeadwayError
from headway.gateway.gateway import Gateway
from headway.status.runs import why_off
from headway.store import jobs, outbox, schedules
from headway.store.database import Store
from headway.store.records import Outgoing
from headway.store.run_records import Job, JobStatus, ScheduleState
from headway.store.signals import Measurement
from headway.tasks import Tasks, logging_faults, retry_while_store_down, wait_for
from headway.unattended import due, runs
from headway.unattended.hooks import run_hooks

log = logging.getLogger(__name__)

POLL_SECONDS = 1  # For what other processes store: a trigger, a cancellation, a wake-up.
LAST_HOOKS_SECONDS = 10


class Scheduler:
    def __init__(
        self,
        store: Store,
        gateway: Gateway,
        scrub: Callable[[str], str],
        output_folder: Path,
        runs_schedules: bool,
        is_ours: Callable[[Job], bool] = lambda _: True,
    ) -> None:
        self._store = store
        self._gateway = gateway
        self._scrub = scrub
        self._output_folder = output_folder
        self._runs_schedules = runs_schedules
        self._is_ours = is_ours
        self._has_news = asyncio.Event()
        # By job: its conversation, its attempt, and whether it was cancelled.
        self._woken: dict[str, tuple[str, int, bool]] = {}
        self._loop, self._hooks = Tasks(), Tasks()

    def start(self) -> None:
        self._gateway.watchers.append(self)
        self._loop.start(self._keep_going())

    def nudge(self) -> None:
        self._has_news.set()

    async def stop(self) -> None:
        await self._loop.finish(0)
        await self._hooks.finish(LAST_HOOKS_SECONDS)

    def changed(self, conversation: str) -> None:
        if any(conversation == each for each, *_ in self._woken.values()):
            self.nudge()

    def measured(self, measurement: Measurement) -> None:
        pass

    async def _keep_going(self) -> None:
        while await self._gateway.may_deliver.wait():  # Or another gateway has the database.
            self._has_news.clear()
            soonest, agents = float("inf"), self._gateway.config.agents
            with logging_faults("Looking for unattended work"):
                if self._runs_schedules:
                    soonest = await self._store.run(due.start_schedules, list(agents.values()), time.time())
                for conversation in await self._store.run(
                    due.fire_wake_ups, agents, self._gateway.places, time.time(), self._runs_schedules
                ):
                    self._wake(conversation)
                await self._advance_jobs()
            await wait_for(self._has_news, min(POLL_SECONDS, soonest - time.time()))

    async def _advance_jobs(self) -> None:
        busy: set[object] = set()
        active = sorted(
            filter(self._is_ours, await self._store.run(jobs.active)), key=lambda each: not each.is_sent
        )
        ready = await self._ready([each for each in active if not (each.is_sent or each.is_cancelled)])
        for listed in active:
            line = listed.agent, listed.schedule or listed.id
            agent = self._gateway.config.agents.get(listed.agent)
            may_start = listed.id in ready and line not in busy
            if listed.is_sent or may_start:
                busy.add(line)
            if not (listed.is_sent or listed.is_cancelled or may_start):
                continue
            job = await self._store.run(runs.advance, agent, listed.id, may_start, time.time())
            if job and job.outcome:
                await self._close(agent, job)
            elif job and agent and job.is_sent:
                facts = job.message.conversation, job.attempts, job.is_cancelled
                if self._woken.get(job.id) != facts:
                    self._woken[job.id] = facts
                    self._wake(job.message.conversation)

    async def _ready(self, queued: list[Job]) -> set[str]:
        """The ids of those that neither their schedule nor the budget holds back."""
        states, ready = await self._store.run(schedules.configured) if queued else {}, set[str]()
        for agent in self._gateway.config.agents.values():
            if own := [
                each for each in queued if each.agent == agent.name and self._is_on(agent, each, states)
            ]:
                must_wait, told = await self._store.run(runs.hold_for_budget, agent, own, time.time())
                ready.update(each.id for each in own if not must_wait and each.not_before <= time.time())
                for conversation in told:
                    self._gateway.changed(conversation, has_replies=True)
        return ready

    def _is_on(self, agent: Agent, job: Job, states: dict[str, ScheduleState]) -> bool:
        state = states.get(schedules.id_of(job.agent, job.schedule or ""))
        return why_off(agent, job, state, are_off=not self._runs_schedules) is None

    async def _close(self, agent: Agent | None, ended: Job) -> None:
        seconds = sum(each.seconds + LAST_HOOKS_SECONDS for each in agent.all_hooks) if agent else 0
        job = await self._store.run(runs.close, agent, ended.id, seconds + 1)
        self._woken.pop(ended.id, None)
        self.nudge()
        if job and job.outcome and agent:
            level = logging.INFO if job.status is JobStatus.COMPLETED else logging.WARNING
            log.log(
                level,
                "Run %s of %s: %s. %s",
                job.id,
                job.schedule or job.agent,
                job.status,
                job.outcome.error or "",
            )
            self._wake(job.message.conversation)
            self._hooks.start(self._follow_up(agent, job))

    async def _follow_up(self, agent: Agent, job: Job) -> None:
        """After the job was closed, so that a crash can skip a hook but never repeat one."""
        assert job.outcome
        tried, has_failed = await run_hooks(agent, job, self._gateway.config.folder, self._post)
        tried = {hook: problem and self._scrub(problem) for hook, problem in tried.items()}
        problems = list(filter(None, tried.values()))
        if (schedule := agent.schedules.get(job.schedule or "")) and schedule.outputToFile:
            try:
                (folder := self._output_folder / job.id).mkdir(parents=True, exist_ok=True)
                (folder / "output.log").write_text(
                    "\n\n".join(filter(None, [job.outcome.output, job.outcome.error])) + "\n"
                )
            except OSError as error:
                problems.append(f"Its output was not written to {error.filename}: {error.strerror}")
        for problem in problems:
            log.warning("Run %s: %s", job.id, problem)
        status = JobStatus.FAILED if has_failed and job.status is JobStatus.COMPLETED else job.status

        def finish(db: Connection) -> None:
            runs.finish(db, job, status, problems)
            for hook, problem in tried.items():
                runs.count_hook(db, job, hook, problem)

        await retry_while_store_down(lambda: self._store.run(finish))
        self._gateway.changed(job.message.conversation, has_replies=bool(problems))

    async def _post(self, outgoing: Outgoing) -> None:
        if self._gateway.connector_for(outgoing.address) is None:
            raise HeadwayError(
                f"no working token for {outgoing.address.platform.title()} was set when Headway started"
            )
        await retry_while_store_down(lambda: self._store.run(outbox.add, outgoing))
        self._gateway.changed(outgoing.conversation, has_replies=True)

    def _wake(self, conversation: str) -> None:
        self._gateway.changed(conversation, has_replies=True)
        self._gateway.engine.wake(conversation)
