"""The Socket Mode link.

slack_sdk's own client retries a spent address for ever, at a fixed pace, and cannot say when events may
have been missed. This one asks for a fresh address, backs off, and reports each new link.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp

from headway.connectors.slack.api import Api
from headway.gateway.connector import PlatformError, TryLater
from headway.tasks import Tasks, back_off
from headway.types import Json

log = logging.getLogger(__name__)

PING_SECONDS = 20
SETTLED_SECONDS = 10  # A link that lasts this long ends the back-off.
OVERLAP_SECONDS = 5  # After a refresh, for the acknowledgements that are still due on the old link.


class Socket:
    def __init__(
        self,
        api: Api,
        take: Callable[[Json], Awaitable[Json | None]],
        linked: Callable[[], None],
        lost: Callable[[], None],
    ) -> None:
        """`take` gives what to acknowledge an envelope with, or None to let Slack send it again."""
        self._api = api
        self._take = take
        self._linked = linked
        self._lost = lost
        self._tasks = Tasks()
        self._has_greeted = False

    async def open(self) -> None:
        self._tasks.start(self._keep_linked(await self._link()))

    async def close(self) -> None:
        await self._tasks.finish(0)

    async def _link(self) -> asyncio.Event:
        """Returns an event that is set when this link needs replacing."""
        address = (await self._api.read("apps.connections.open"))["url"]
        try:
            link = await self._api.session.ws_connect(address, heartbeat=PING_SECONDS)
        except (aiohttp.ClientError, OSError) as error:
            raise TryLater(f"the socket did not open ({type(error).__name__})") from None
        spent = asyncio.Event()
        self._linked()
        self._tasks.start(self._read(link, spent))
        return spent

    async def _keep_linked(self, spent: asyncio.Event) -> None:
        delays = back_off(0.25, 30)
        while True:
            linked_at = time.monotonic()
            await spent.wait()
            if time.monotonic() - linked_at > SETTLED_SECONDS:
                delays = back_off(0.25, 30)
            else:
                await asyncio.sleep(next(delays))
            try:
                spent = await self._link()
            except Exception as error:
                self._lost()
                trace = not isinstance(error, PlatformError)
                log.warning("Cannot reconnect to Slack yet: %s", error, exc_info=trace)
                await asyncio.sleep((isinstance(error, TryLater) and error.seconds) or 0)
                continue
            log.info("Reconnected to Slack.")

    async def _read(self, link: aiohttp.ClientWebSocketResponse, spent: asyncio.Event) -> None:
        try:
            with suppress(TimeoutError):
                async with link, asyncio.timeout(None) as deadline:
                    async for frame in link:
                        envelope = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                        if "envelope_id" in envelope:
                            self._tasks.start(self._acknowledge(link, envelope))
                        elif envelope.get("type") == "hello" and not self._has_greeted:
                            self._greet(envelope.get("num_connections", 1))
                        elif envelope.get("type") == "disconnect":
                            spent.set()
                            deadline.reschedule(asyncio.get_running_loop().time() + OVERLAP_SECONDS)
        finally:
            if not spent.is_set():
                self._lost()
                spent.set()

    def _greet(self, links: int) -> None:
        """Only the first time: later, Slack also counts the link that this one replaces."""
        self._has_greeted = True
        if links > 1:
            log.warning(
                "Slack reports %d connections for this app. If another gateway uses the same tokens, "
                "stop it: the two will split the messages, and answer some twice.",
                links,
            )

    async def _acknowledge(self, link: aiohttp.ClientWebSocketResponse, envelope: Json) -> None:
        if (answer := await self._take(envelope)) is not None:
            with suppress(ConnectionError):  # Slack sends it again, and the inbox knows it.
                await link.send_json({"envelope_id": envelope["envelope_id"], **answer})
