"""The engine: a loop for each conversation that has work or a warm agent, and for no other."""

import asyncio
import logging
from collections.abc import Collection

from headway.agent.reaper import Watchdog, reap
from headway.conversation.engine.conversation import Conversation
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.services import Services
from headway.conversation.tasks import Tasks, patiently
from headway.store import conversations

log = logging.getLogger(__name__)

AFTER_FAULT_SECONDS = 5


class Engine:
    def __init__(self, services: Services) -> None:
        self.services = services
        self._woken: dict[str, asyncio.Event] = {}
        self._tasks = Tasks()
        self._watchdog = Watchdog(services.host.tags[-1], services.config.uses_containers)

    async def recover(self, agents: Collection[str], platforms: Collection[str]) -> None:
        for key in await self.services.store.run(conversations.unfinished, agents, platforms):
            self.wake(key)

    def wake(self, conversation: str) -> None:
        if not self.nudge(conversation) and not self.services.closing:
            self.start(conversation)

    def nudge(self, conversation: str) -> bool:
        """False if the conversation has no loop here."""
        if woken := self._woken.get(conversation):
            woken.set()
        return woken is not None

    def nudge_all(self) -> None:
        for woken in self._woken.values():
            woken.set()

    def start(self, conversation: str, owner: str | None = None) -> asyncio.Task[None]:
        """With an `owner`, the loop ends as soon as the store names another."""
        self._woken[conversation] = woken = asyncio.Event()
        return self._tasks.start(self._serve(conversation, woken, owner))

    async def stop(self, grace: float) -> None:
        """Running turns get `grace` seconds. Queued messages stay for the next start."""
        self.services.closing = True
        self.nudge_all()
        await self._tasks.finish(grace or 0.1)
        await asyncio.to_thread(reap, self.services.host.tags[-1], self.services.config.uses_containers)
        self._watchdog.dismiss()

    async def _serve(self, key: str, woken: asyncio.Event, owner: str | None) -> None:
        services = self.services
        woken.set()
        try:
            # A message can arrive while a loop winds down.
            while woken.is_set() and not services.closing:
                loaded = await patiently(lambda: services.store.run(conversations.load, key))
                if loaded is None:
                    return
                try:
                    await Conversation(services, Ledger(services, *loaded, owner), woken).serve()
                except* conversations.Superseded:
                    log.warning("Another worker has taken over %s. Its agent here is stopped.", key)
                    woken.clear()
                except* Exception:
                    log.exception("The loop of %s failed, and starts again shortly", key)
                    await asyncio.sleep(AFTER_FAULT_SECONDS)
                    woken.set()
        finally:
            del self._woken[key]
