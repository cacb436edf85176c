"""Signals between machines. One may be lost while the database is away, so nothing depends on one alone."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psycopg

from headway.store.database import postgres_settings
from headway.tasks import Tasks, back_off, logging_faults
from headway.types import Json

log = logging.getLogger(__name__)

TO_WORKERS = "headway_workers"
TO_GATEWAY = "headway_gateway"
MAX_PAYLOAD = 7900
BACKLOG = 1000


Connection = psycopg.AsyncConnection[tuple[object, ...]]


class NotifyChannel:
    def __init__(self, url: str, hears: str, tells: str) -> None:
        self._url = url
        self._hears = hears
        self._tells = tells
        self._outgoing: asyncio.Queue[str] = asyncio.Queue(BACKLOG)
        self._tasks = Tasks()

    def open(self, hear: Callable[[Json], None], resumed: Callable[[], None]) -> None:
        """`resumed` is called whenever signals may have been missed."""

        async def listen(connection: Connection) -> None:
            await connection.execute(f"LISTEN {self._hears}")
            resumed()
            async for notice in connection.notifies():
                with logging_faults("Following a signal"):
                    hear(json.loads(notice.payload))

        self._tasks.start(keep_connected(self._url, listen))
        self._tasks.start(keep_connected(self._url, self._send))

    def tell(self, **signal: object) -> None:
        with suppress(asyncio.QueueFull):
            self._outgoing.put_nowait(encode(signal))

    async def close(self) -> None:
        await self._tasks.finish(0 if self._outgoing.empty() else 0.2)

    async def _send(self, connection: Connection) -> None:
        await connection.execute("SET synchronous_commit = off")
        while True:
            await connection.execute("SELECT pg_notify(%s, %s)", [self._tells, await self._outgoing.get()])


def encode(signal: object) -> str:
    return json.dumps(signal, separators=(",", ":"))


async def connect(url: str) -> Connection:
    return await psycopg.AsyncConnection.connect(autocommit=True, **postgres_settings(url))


async def keep_connected(url: str, use: Callable[[Connection], Awaitable[None]]) -> None:
    delays = back_off(0.1, 1)
    while True:
        try:
            async with await connect(url) as connection:
                delays = back_off(0.1, 1)
                await use(connection)
        except psycopg.Error as error:
            log.debug("A signal connection was lost: %s", error)
            await asyncio.sleep(next(delays))
