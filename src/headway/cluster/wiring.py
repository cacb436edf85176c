"""Putting a gateway or a worker on the database."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import psycopg

from headway.cluster import channel
from headway.cluster.channel import TO_GATEWAY, TO_WORKERS, Channel
from headway.cluster.dispatcher import Dispatcher
from headway.cluster.jobs import Jobs
from headway.cluster.worker import RemoteFront, Worker
from headway.config.loader import Config
from headway.conversation.engine.engine import Engine
from headway.conversation.gateway.gateway import Gateway
from headway.conversation.signals import Front
from headway.store.database import Store, StoreError
from headway.store.schema import GATEWAY_LOCK


@asynccontextmanager
async def dispatching(config: Config, store: Store, gateway: Gateway) -> AsyncIterator[None]:
    url = str(store.location)
    async with _only_gateway(url), Jobs(url).opened(store) as jobs:
        gateway.back = dispatcher = Dispatcher(
            config, store, jobs, Channel(url, TO_GATEWAY, TO_WORKERS), gateway
        )
        dispatcher.start()
        try:
            yield
        finally:
            await dispatcher.stop()


@asynccontextmanager
async def working(
    config: Config, store: Store, agents: list[str], new_engine: Callable[[Front], Engine]
) -> AsyncIterator[None]:
    url = str(store.location)
    signals = Channel(url, TO_WORKERS, TO_GATEWAY)
    async with Jobs(url).opened(store) as jobs:
        worker = Worker(jobs, signals, new_engine(RemoteFront(signals)), agents)
        worker.start()
        try:
            yield
        finally:
            await worker.stop(config.gateway.shutdown_grace_seconds)


@asynccontextmanager
async def _only_gateway(url: str) -> AsyncIterator[None]:
    """Two gateways would both deliver the outbox. The lock ends with its connection, however we die."""

    async def hold(connection: channel.Connection) -> None:
        async for _ in connection.notifies():  # Nothing is listened to, so this only waits for a break.
            pass

    async def retake(connection: channel.Connection) -> None:
        await connection.execute("SELECT pg_advisory_lock(%s)", [GATEWAY_LOCK])
        await hold(connection)

    async def keep(first: channel.Connection) -> None:
        with suppress(psycopg.Error):
            await hold(first)
        await channel.keep_connected(url, retake)

    async with await channel.connect(url) as first:
        granted = await first.execute("SELECT pg_try_advisory_lock(%s)", [GATEWAY_LOCK])
        if await granted.fetchone() != (True,):
            raise StoreError(
                "`headway start` is already running on this database. Add workers with `headway worker`."
            )
        keeping = asyncio.create_task(keep(first))
        try:
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])
