"""One gateway for each database: two would both deliver the outbox."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psycopg

from headway.cluster.channel import Connection, connect, keep_connected
from headway.store.schema import GATEWAY_LOCK
from headway.store.state_dir import AlreadyRunning

log = logging.getLogger(__name__)


@asynccontextmanager
async def only_gateway(url: str, is_held: asyncio.Event) -> AsyncIterator[None]:
    """The lock ends with its connection, however we die. `is_held` follows it through outages."""

    async def hold(connection: Connection) -> None:
        is_held.set()
        try:
            async for _ in connection.notifies():  # Nothing is listened to, so this only waits for a break.
                pass
        finally:
            is_held.clear()

    async def retake(connection: Connection) -> None:
        if not await _try_lock(connection):
            log.error(
                "Another gateway has taken this database. This one delivers nothing until that one stops."
            )
            await connection.execute("SELECT pg_advisory_lock(%s)", [GATEWAY_LOCK])
        await hold(connection)

    async def keep(first: Connection) -> None:
        with suppress(psycopg.Error):
            await hold(first)
        await keep_connected(url, retake)

    async with await connect(url) as first:
        if not await _try_lock(first):
            raise AlreadyRunning(
                "`headway start` is already running on this database. Add workers with `headway worker`."
            )
        keeping = asyncio.create_task(keep(first))
        try:
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])


async def _try_lock(connection: Connection) -> bool:
    # So that the server soon lets go of the lock of a gateway whose machine has vanished.
    await connection.execute("SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2")
    granted = await connection.execute("SELECT pg_try_advisory_lock(%s)", [GATEWAY_LOCK])
    return await granted.fetchone() == (True,)
