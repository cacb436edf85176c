"""Reading what was written while a connection was down, or Headway was not running."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable

from headway.conversation.connector import AnyConnector, Incoming, PlatformError, Receipt
from headway.conversation.tasks import back_off, wait_for
from headway.store import inbox, notes
from headway.store.database import Store, StoreUnavailable

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 20
STORE_RETRY_SECONDS = 1
MAX_UNSTORED = 1000
OVERLAP_SECONDS = 180  # A dead socket looks alive for a while. The inbox drops what is read twice.
KNOWN_FOR_SECONDS = 7 * 86400
HOLD_SECONDS = 2  # Live messages wait this long for older ones, inside the time allowed to acknowledge.


class CatchUp:
    def __init__(
        self,
        connector: AnyConnector,
        store: Store,
        hours: float,
        take: Callable[[Incoming], Awaitable[Receipt]],
    ) -> None:
        self._connector = connector
        self._store = store
        self._hours = hours
        self._take = take
        self._unstored: deque[Incoming] = deque(maxlen=MAX_UNSTORED)
        self._behind = asyncio.Event()
        self._level = asyncio.Event()
        self.fall_behind()

    def keep(self, unstored: Incoming) -> None:
        """It may be from a place whose history we would not read, such as a first DM."""
        self._unstored.append(unstored)
        self.fall_behind()

    def fall_behind(self) -> None:
        self._behind.set()
        self._level.clear()

    async def wait(self) -> None:
        if not self._level.is_set():
            await wait_for(self._level, HOLD_SECONDS)

    async def run(self) -> None:
        delays = back_off(1, 60)
        while True:
            await wait_for(self._behind, HEARTBEAT_SECONDS)
            if not self._connector.is_connected:
                await asyncio.sleep(0.1 if self._behind.is_set() else 0)
                continue
            behind = self._behind.is_set()
            self._behind.clear()
            try:
                await self._advance(behind)
                self._level.set()
                delays = back_off(1, 60)
            except StoreUnavailable:  # New messages keep waiting, so that none passes an older one.
                await asyncio.sleep(STORE_RETRY_SECONDS)
                self.fall_behind()
            except PlatformError as error:
                log.warning("Could not catch up on %s yet: %s", self._connector.platform, error)
                self._level.set()
                await asyncio.sleep(next(delays))
                self._behind.set()

    async def _advance(self, behind: bool) -> None:
        connector, now = self._connector, time.time()
        name = f"heard/{connector.name}"
        note = await self._store.run(notes.get, name)
        unstored, missed = list(self._unstored), []
        # Nothing from before the first start is ours to answer.
        if behind and note and self._hours:
            oldest = now - self._hours * 3600
            if note["until"] < oldest:
                log.warning(
                    "%s messages older than %g hours are not caught up on.", connector.platform, self._hours
                )
            since = max(note["from"], note["until"] - OVERLAP_SECONDS, oldest)
            agents = [agent.name for agent in connector.agents]
            known = await self._store.run(
                inbox.recent_addresses, agents, connector.platform, now - KNOWN_FOR_SECONDS
            )
            missed = await connector.missed(since, known)
        for incoming in sorted([*missed, *unstored], key=lambda each: each.sent_at):
            if await self._take(incoming) is Receipt.NOT_STORED:
                raise StoreUnavailable("a missed message could not be stored")
        self._unstored = deque((each for each in self._unstored if each not in unstored), MAX_UNSTORED)
        await self._store.run(notes.put, name, {"from": note["from"] if note else now, "until": now})
