"""The gateway's side: it finds each conversation a worker, and speaks up while there is none."""

import asyncio
import time
from contextlib import suppress

from sqlalchemy import Connection

from headway.chat.help import help_reply
from headway.chat.table import command_of, parse
from headway.chat.threads import threads_reply
from headway.cluster import jobs as queue
from headway.cluster import placement
from headway.cluster.channel import NotifyChannel
from headway.cluster.jobs import Jobs
from headway.gateway.gateway import Gateway
from headway.replies.reply import Reply
from headway.status import notices
from headway.status.report import ConnectionStatus, StatusReport
from headway.status.view import short_status, status_reply
from headway.store import conversations, inbox, outbox
from headway.store.database import Store, StoreUnavailable
from headway.store.records import InboxMessage, MessageKind, Outgoing, Status
from headway.store.signals import Measurement, Progress
from headway.tasks import Tasks, logging_faults
from headway.types import Json

STAND_IN_SECONDS = 0.35  # A status must be out within half a second, with or without a worker.
UNSERVED_SWEEPS = 3  # Long enough for a worker to take a job, just after an outage too.
DEFER_SECONDS = 0.1  # While a job runs, the signal does the work, and the next job is only a safety net.


class Dispatcher:
    def __init__(self, store: Store, jobs: Jobs, channel: NotifyChannel, gateway: Gateway) -> None:
        self._store = store
        self._jobs = jobs
        self._channel = channel
        self._gateway = gateway
        self._served: set[str | None] = set()
        self._tasks = Tasks()

    def start(self) -> None:
        self._channel.open(self._hear, lambda: None)
        self._tasks.start(self._keep_sweeping())

    async def stop(self) -> None:
        await self._tasks.finish(0)
        await self._channel.close()

    def wake(self, conversation: str) -> None:
        self._channel.tell(wake=conversation)
        self._tasks.start(self._follow_up(conversation))

    def _hear(self, signal: Json) -> None:
        match signal:
            case {"changed": str(conversation), "has_replies": bool(has_replies)}:
                self._gateway.changed(conversation, has_replies)
            case {"progress": progress}:
                self._tasks.start(self._show(Progress.model_validate(progress)))
            case {"measured": measurement}:
                self._gateway.measured(Measurement.model_validate(measurement))

    async def _show(self, progress: Progress) -> None:
        """Checks the owner, since a worker that was paused sends progress before it learns of a takeover."""
        with suppress(StoreUnavailable):
            if await self._store.run(conversations.owner_of, progress.conversation) == progress.owner:
                self._gateway.progress(progress)

    async def _follow_up(self, conversation: str) -> None:
        if conversation not in self._served:
            self._tasks.start(self._jobs.defer(conversation))
        await asyncio.sleep(DEFER_SECONDS)
        with suppress(StoreUnavailable):
            messages = await self._store.run(inbox.open_messages, conversation)
            if any(each.status is Status.QUEUED for each in messages):
                self._tasks.start(self._jobs.defer(conversation))
                await asyncio.sleep(STAND_IN_SECONDS - DEFER_SECONDS)
                await self._stand_in(conversation, is_unserved=False)

    async def _keep_sweeping(self) -> None:
        """Makes up for any signal or job that was lost."""
        platforms = {platform for _, platform in self._gateway.places}
        unserved: dict[str, int] = {}
        while True:
            with logging_faults("The sweep"):
                await self._store.run(placement.forget_silent)
                await self._jobs.release_stalled()
                self._served = {job.lock for job in await self._jobs.running()}
                keys = await self._store.run(conversations.unfinished, self._gateway.config.agents, platforms)
                unserved = {key: unserved.get(key, 0) + 1 for key in keys if key not in self._served}
                for key in keys:
                    if key in self._served:
                        self._channel.tell(wake=key)
                    else:
                        await self._jobs.defer(key)
                        await self._stand_in(key, is_unserved=unserved[key] >= UNSERVED_SWEEPS)
                await self._gateway.deliver_pending()
            await asyncio.sleep(queue.SWEEP_SECONDS)

    async def _stand_in(self, conversation: str, is_unserved: bool) -> None:
        if await self._store.run(self._answer, conversation, is_unserved):
            self._gateway.changed(conversation, has_replies=True)

    def _answer(self, db: Connection, conversation: str, is_unserved: bool) -> bool:
        """A worker's own reply has the same key, so whichever is stored first is the only one."""
        messages, has_spoken = inbox.open_messages(db, conversation), False
        for message in (each for each in messages if each.status is Status.QUEUED):
            if reply := self._reply_from_store(db, message, messages):
                inbox.settle(db, message.key, Status.DONE)
                key = f"{message.key}/reply"
            elif is_unserved and not message.is_internal:
                reply, key = notices.no_worker(message), f"{message.key}/waiting"
            else:
                continue
            body = reply.to_json()
            outbox.add(
                db,
                Outgoing(
                    key=key, conversation=conversation, address=message.address, reply=body, urgent=True
                ),
            )
            has_spoken = True
        return has_spoken

    def _reply_from_store(
        self, db: Connection, message: InboxMessage, messages: list[InboxMessage]
    ) -> Reply | None:
        command = message.kind is MessageKind.COMMAND and command_of(message.text)
        parsed = parse(message.text)
        if command and parsed and command.name == "help":
            return help_reply(parsed[1])
        loaded = command and command.name == "status" and conversations.load(db, message.conversation)
        if not (loaded and parsed and parsed[1].lower() in ("", "short")):
            return None
        if message.lacks_thread:
            return threads_reply(conversations.in_channel(db, message.address.channel_id), message.address)
        record, session = loaded
        record = record.changed(worker=f"{record.worker} (not answering)" if record.worker else "none")
        link = ConnectionStatus(True, message.bot_name, message.connected_since)
        queued = sum(
            each.kind is not MessageKind.COMMAND and each.status is not Status.RUNNING for each in messages
        )
        agent = self._gateway.config.agents[message.address.agent]
        facts = StatusReport(
            agent.name, session, record, agent, link, record.workspace, None, queued, time.time()
        )
        return short_status(facts) if parsed[1] else status_reply(facts)
