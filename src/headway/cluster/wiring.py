"""Putting a gateway or a worker on the database."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from headway.cluster.channel import TO_GATEWAY, TO_WORKERS, NotifyChannel
from headway.cluster.dispatcher import Dispatcher
from headway.cluster.gateway_lock import only_gateway
from headway.cluster.jobs import Jobs
from headway.cluster.worker import RemoteGateway, Worker
from headway.engine.engine import Engine
from headway.gateway.gateway import Gateway
from headway.store.database import Store
from headway.store.signals import GatewayEvents


@asynccontextmanager
async def dispatching(store: Store, gateway: Gateway) -> AsyncIterator[None]:
    url = str(store.location)
    async with only_gateway(url, gateway.may_deliver), Jobs(store).opened() as jobs:
        gateway.engine = dispatcher = Dispatcher(
            store, jobs, NotifyChannel(url, TO_GATEWAY, TO_WORKERS), gateway
        )
        dispatcher.start()
        try:
            yield
        finally:
            await gateway.send_last_replies()  # While the lock is still ours.
            await dispatcher.stop()


@asynccontextmanager
async def working(
    store: Store, agents: list[str], new_engine: Callable[[GatewayEvents], Engine]
) -> AsyncIterator[None]:
    url = str(store.location)
    signals = NotifyChannel(url, TO_WORKERS, TO_GATEWAY)
    async with Jobs(store).opened() as jobs:
        worker = Worker(store, jobs, signals, engine := new_engine(RemoteGateway(signals)), agents)
        await worker.start()
        try:
            yield
        finally:
            await worker.stop(engine.services.config.gateway.shutdown_grace_seconds)
