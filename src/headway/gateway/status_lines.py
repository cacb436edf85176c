"""Keeping a thread's status line on for as long as the agent works there."""

import asyncio
import logging
from contextlib import suppress

from sqlalchemy import Connection

from headway.gateway.connector import AnyConnector, PlatformError, Refused, TryLater, Unclear
from headway.store import conversations, inbox
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Address, ConversationState, Status
from headway.tasks import Tasks, wait_for

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.3  # The least time between two looks at the store. A quicker answer gets no line.
RETRY_SECONDS = 5
QUIET_SECONDS = 5  # The most time between two looks, in case a notification was lost.
LAST_CALL_SECONDS = 1


class StatusLines:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tasks = Tasks()
        self._has_changed: dict[str, asyncio.Event] = {}

    def follow(self, connector: AnyConnector, conversation: str, maybe_shown: Address | None = None) -> None:
        """Until the conversation has no message left to answer. A crash may have left a line on."""
        if conversation not in self._has_changed:
            self._has_changed[conversation] = asyncio.Event()
            self._tasks.start(self._follow(connector, conversation, maybe_shown))
        self.changed(conversation)

    def changed(self, conversation: str) -> None:
        if event := self._has_changed.get(conversation):
            event.set()

    async def stop(self) -> None:
        await self._tasks.finish(0)

    async def _follow(self, connector: AnyConnector, conversation: str, maybe_shown: Address | None) -> None:
        has_changed, clock = self._has_changed[conversation], asyncio.get_running_loop().time
        shown: dict[
            str, tuple[Address, float]
        ] = {}  # For each thread whose line may be on, when to renew it.
        if maybe_shown and maybe_shown.thread:
            shown[maybe_shown.thread] = maybe_shown, 0
        is_busy = True
        try:
            while is_busy or shown or has_changed.is_set():
                await wait_for(has_changed, min([QUIET_SECONDS, *(at - clock() for _, at in shown.values())]))
                await asyncio.sleep(LOOK_SECONDS)
                has_changed.clear()
                try:
                    is_busy, wanted = await self._store.run(_threads_at_work, conversation)
                    for thread in shown.keys() - wanted.keys():
                        shown[thread] = shown[thread][0], 0  # If this fails, it is tried again.
                        await connector.show_working(shown[thread][0], is_working=False)
                        del shown[thread]
                    for thread, address in wanted.items():
                        if shown.setdefault(thread, (address, 0))[1] <= clock():
                            lasts = await connector.show_working(address, is_working=True)
                            shown[thread] = address, clock() + lasts
                except (TryLater, Unclear, StoreUnavailable) as error:
                    log.debug("A status line is set later: %s", error)
                    await asyncio.sleep((isinstance(error, TryLater) and error.seconds) or RETRY_SECONDS)
        except Refused as error:
            log.debug("No status line in %s: %s", conversation, error)
        except asyncio.CancelledError:
            with suppress(PlatformError, TimeoutError):
                async with asyncio.timeout(LAST_CALL_SECONDS):
                    for address, _ in shown.values():
                        await connector.show_working(address, is_working=False)
            raise
        finally:
            del self._has_changed[conversation]


def _threads_at_work(db: Connection, conversation: str) -> tuple[bool, dict[str, Address]]:
    """With whether any message is still open."""
    messages, loaded = inbox.open_messages(db, conversation), conversations.load(db, conversation)
    is_working = loaded and loaded[0].state is ConversationState.WORKING
    places = (each.address for each in messages if is_working and each.status is Status.RUNNING)
    return bool(messages), {place.thread: place for place in places if place.thread}
