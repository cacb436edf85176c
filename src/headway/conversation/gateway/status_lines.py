"""Keeping a thread's status line on for as long as the agent works there."""

import asyncio
import logging
from contextlib import suppress

from sqlalchemy import Connection

from headway.conversation.connector import AnyConnector, PlatformError, Refused
from headway.conversation.tasks import Tasks, wait_for
from headway.store import conversations, inbox
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Address, State, Status

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.3  # The least time between two looks at the store. A quicker answer gets no line.
RENEW_SECONDS = 5  # Any post in the thread clears the line.


class StatusLines:
    def __init__(self, store: Store, tasks: Tasks) -> None:
        self._store = store
        self._tasks = tasks
        self._has_changed: dict[str, asyncio.Event] = {}

    def follow(self, connector: AnyConnector, conversation: str) -> None:
        """Until the conversation has no message left to answer."""
        if conversation not in self._has_changed:
            self._has_changed[conversation] = asyncio.Event()
            self._tasks.start(self._follow(connector, conversation))
        self.changed(conversation)

    def changed(self, conversation: str) -> None:
        if event := self._has_changed.get(conversation):
            event.set()

    async def _follow(self, connector: AnyConnector, conversation: str) -> None:
        has_changed, clock = self._has_changed[conversation], asyncio.get_running_loop().time
        shown: dict[str, tuple[Address, float]] = {}  # For each thread, until when.
        is_busy = True
        try:
            while is_busy or shown or has_changed.is_set():
                renewal = min((until for _, until in shown.values()), default=clock() + RENEW_SECONDS)
                await wait_for(has_changed, renewal - clock())
                await asyncio.sleep(LOOK_SECONDS)
                has_changed.clear()
                with suppress(StoreUnavailable):
                    is_busy, wanted = await self._store.run(_threads_at_work, conversation)
                    for thread in shown.keys() - wanted.keys():
                        await _show(connector, shown.pop(thread)[0], is_working=False)
                    for thread, address in wanted.items():
                        if thread not in shown or shown[thread][1] <= clock():
                            shown[thread] = address, clock() + RENEW_SECONDS
                            await _show(connector, address, is_working=True)
        except Refused as error:
            log.debug("No status line in %s: %s", conversation, error)
        finally:
            del self._has_changed[conversation]


async def _show(connector: AnyConnector, address: Address, is_working: bool) -> None:
    try:
        await connector.show_working(address, is_working)
    except Refused:
        raise
    except PlatformError as error:
        log.debug("A status line was not set: %s", error)


def _threads_at_work(db: Connection, conversation: str) -> tuple[bool, dict[str, Address]]:
    """With whether any message is still open."""
    messages, loaded = inbox.open_messages(db, conversation), conversations.load(db, conversation)
    is_working = loaded and loaded[0].state is State.WORKING
    places = (each.address for each in messages if is_working and each.status is Status.RUNNING)
    return bool(messages), {place.thread: place for place in places if place.thread}
