"""The gateway: messages from the connectors into the inbox, and replies from the outbox back to them."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Protocol

from headway.chat.table import parse
from headway.config.loader import Config
from headway.config.secrets import Secrets
from headway.errors import HeadwayError
from headway.gateway import old_messages
from headway.gateway.admission import admit, as_message, remark_on
from headway.gateway.catch_up import CatchUp
from headway.gateway.connector import AnyConnector, Incoming, PlatformError, Receipt
from headway.gateway.drafts import Drafts
from headway.gateway.outbox_sender import OutboxSender
from headway.gateway.preparation import answer_look_back, prepare
from headway.gateway.routing import Route, route
from headway.gateway.status_lines import StatusLines
from headway.replies.reply import say
from headway.store import inbox, outbox
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Address, InboxMessage, MessageKind, Outgoing, Status
from headway.store.signals import EngineWaker, Measurement, Progress
from headway.tasks import Tasks

log = logging.getLogger(__name__)

LAST_REPLIES_SECONDS = 3
HOLD_SECONDS = 2  # A command waits this long for older messages, inside the time allowed to acknowledge.
QUEUE_SECONDS = 5  # A prompt is stored at once, and waits this long for the older ones of its own channel.


class Watcher(Protocol):
    def changed(self, conversation: str) -> None: ...
    def measured(self, measurement: Measurement) -> None: ...


class Gateway:
    engine: EngineWaker

    def __init__(
        self, config: Config, store: Store, secrets: Secrets, connectors: list[AnyConnector]
    ) -> None:
        self.connectors = connectors
        self.watchers: list[Watcher] = []
        self.config = config
        self._store = store
        self._secrets = secrets
        self._tasks = Tasks()
        self._by_agent = {(name, each.platform): each for each in connectors for name in each.posts_for}
        self._drafts = Drafts(store, self._tasks, secrets.scrub_unfinished)
        self._status_lines = StatusLines(store)
        self._sender = OutboxSender(
            store,
            self.connector_for,
            self._drafts,
            secrets.scrub,
            lambda key: self.engine.wake(key),
            self._look_back,
        )
        self._catch_ups = {
            each: CatchUp(each, config, store, partial(self._take, each), partial(self._skip, each))
            for each in connectors
            if each.is_shared and each.agents
        }
        # Each agent with each platform on which this gateway listens for it.
        self.places = {(agent.name, each.platform) for each in connectors for agent in each.agents}
        self.may_deliver = self._sender.may_deliver
        self._started = False

    async def start(self) -> None:
        outcomes = await asyncio.gather(
            *(each.start(self) for each in self.connectors), return_exceptions=True
        )
        for started, outcome in zip(self.connectors, outcomes, strict=True):
            if isinstance(outcome, HeadwayError) and not started.agents:  # It is there only for hooks.
                log.warning("Nothing can be posted on %s. %s", started.platform.title(), outcome)
                self._by_agent = {key: each for key, each in self._by_agent.items() if each is not started}
            elif outcome is not None:
                raise outcome
        self._started = True
        for catch_up in self._catch_ups.values():
            self._tasks.start(catch_up.run())
        for message in await self._store.run(inbox.with_status, Status.RUNNING, Status.QUEUED):
            self._show_status(message)
        for message in await self._store.run(inbox.with_status, Status.PREPARING, Status.QUEUED):
            if message.address.agent not in self.config.agents:
                log.warning("A message waits in %s, but the config has no such agent.", message.conversation)
            elif message.status is Status.PREPARING and (connector := self.connector_for(message.address)):
                self._tasks.start(self._prepare(connector, message))
        await self.deliver_pending()

    def reconfigure(self, config: Config) -> None:
        """The new config must have the same agents, on the same platforms."""
        self.config = config
        for catch_up in self._catch_ups.values():
            catch_up.hours = config.gateway.catch_up_hours
        for connector in self.connectors:
            connector.reconfigure([config.agents[each.name] for each in connector.agents])

    async def deliver_pending(self) -> None:
        for conversation in await self._store.run(outbox.conversations_pending):
            self._sender.nudge(conversation)

    async def send_last_replies(self) -> None:
        await self._sender.stop(LAST_REPLIES_SECONDS)

    async def stop(self) -> None:
        await self.send_last_replies()
        await self._status_lines.stop()
        await asyncio.gather(*(each.stop() for each in self.connectors), return_exceptions=True)
        await self._tasks.finish(0)

    # For the connectors.

    async def receive(self, connector: AnyConnector, incoming: Incoming) -> Receipt:
        if incoming.is_bot:
            return Receipt.IGNORED
        if not (incoming.is_typed and (catch_up := self._catch_ups.get(connector))):
            return await self._take(connector, incoming, complain=True)
        if parse(incoming.text):
            await catch_up.wait(HOLD_SECONDS)
        was_behind = catch_up.is_behind
        receipt = await self._take(connector, incoming, complain=True)
        if receipt is Receipt.NOT_STORED:
            catch_up.keep(incoming)
        elif receipt is Receipt.IGNORED and was_behind and incoming.thread:
            self._tasks.start(self._receive_again(connector, incoming))
        return receipt

    def reconnected(self, connector: AnyConnector) -> None:
        self._catch_ups[connector].fall_behind()

    # For the engine.

    def changed(self, conversation: str, has_replies: bool) -> None:
        if has_replies and self._started:
            self._sender.nudge(conversation)
        self._status_lines.changed(conversation)
        for watcher in self.watchers:
            watcher.changed(conversation)

    def progress(self, progress: Progress) -> None:
        if (
            self._started
            and self.may_deliver.is_set()
            and (connector := self.connector_for(progress.address))
        ):
            self._drafts.show(connector, progress)

    def measured(self, measurement: Measurement) -> None:
        for watcher in self.watchers:
            watcher.measured(measurement)

    async def _receive_again(self, connector: AnyConnector, incoming: Incoming) -> None:
        """The message that called the agent into its thread may be among the missed."""
        await self._catch_ups[connector].wait()
        await self.receive(connector, incoming)

    async def _take(self, connector: AnyConnector, incoming: Incoming, complain: bool = False) -> Receipt:
        if (found := route(connector.platform, connector.agents, incoming)) is None:
            log.debug("Not heard: %s in %s channel %s", incoming.author, connector.platform, incoming.channel)
            return Receipt.IGNORED
        message, catch_up = as_message(connector, incoming, found), self._catch_ups.get(connector)
        if catch_up and catch_up.is_behind and message.is_typed and message.kind is MessageKind.PROMPT:
            message.status = Status.PREPARING
        await self._sender.requests_posted()
        try:
            receipt = await self._store.run(admit, found, message, self._secrets.scrub, incoming.begun_at)
        except StoreUnavailable as error:
            log.log(
                logging.ERROR if complain else logging.DEBUG,
                "A message was not stored or acknowledged. %s",
                error,
            )
            if complain and found.is_called:
                self._tasks.start(self._complain(connector, message))
            return Receipt.NOT_STORED
        if receipt is Receipt.STORED:
            self._follow_up(connector, found, message)
        return receipt

    async def _skip(self, connector: AnyConnector, old: list[Incoming], reason: str) -> None:
        routed = [
            (found, as_message(connector, each, found))
            for each in old
            if (found := route(connector.platform, connector.agents, each))
        ]
        for conversation in await self._store.run(old_messages.skip, routed, reason, self._secrets.scrub):
            self.changed(conversation, has_replies=True)

    def _follow_up(self, connector: AnyConnector, found: Route, message: InboxMessage) -> None:
        self.changed(
            message.conversation, has_replies=message.status is Status.DONE or bool(remark_on(message))
        )
        if message.status is Status.DONE:
            return
        self.engine.wake(message.conversation)
        if message.status is Status.PREPARING:
            self._tasks.start(self._prepare(connector, message))
        if message.kind not in (MessageKind.COMMAND, MessageKind.OVERHEARD) and message.platform_id:
            output = found.agent.on(connector.platform).output
            self._tasks.start(_quietly(connector.acknowledge(message.address, message.platform_id, output)))
            self._show_status(message)

    def _show_status(self, message: InboxMessage) -> None:
        address, connector = message.address, self.connector_for(message.address)
        is_wanted = connector and connector.has_status_line and address.thread
        if (
            connector
            and is_wanted
            and self.config.agents[address.agent].on(address.platform).output.typing_indicator
        ):
            self._status_lines.follow(
                connector, message.conversation, address if message.status is Status.RUNNING else None
            )

    async def _prepare(self, connector: AnyConnector, message: InboxMessage) -> None:
        if catch_up := self._catch_ups.get(connector):
            await catch_up.wait_in(message.address, QUEUE_SECONDS)
        await prepare(self._store, connector, self.config.agents[message.address.agent], message)
        self.changed(message.conversation, has_replies=bool(message.attachments))
        self.engine.wake(message.conversation)

    async def _look_back(self, connector: AnyConnector, request: Outgoing) -> None:
        await answer_look_back(self._store, connector, self.config.agents[request.address.agent], request)

    async def _complain(self, connector: AnyConnector, message: InboxMessage) -> None:
        """Posts directly, because the outbox is in the store that has failed."""
        is_kept = connector.is_shared and message.platform_id
        sequel = "It is taken up when the store works again" if is_kept else "Send it again later"
        reply = say(
            f"❌ Headway cannot store your message: its disk is full, or its database is away. {sequel}."
        )
        for piece in connector.render(reply, message.address):
            await _quietly(connector.post(message.address, piece, f"{message.key}/unstored"))

    def connector_for(self, address: Address) -> AnyConnector | None:
        return self._by_agent.get((address.agent, address.platform))


async def _quietly(courtesy: Awaitable[object]) -> None:
    with suppress(PlatformError):
        await courtesy
