"""The engine: a loop for each conversation that has work or a warm agent, and for no other."""

import asyncio
import logging
from collections.abc import Collection

from headway.agent.reaper import Watchdog, reap
from headway.config.loader import Config
from headway.engine.live import LiveConversation, Services
from headway.engine.loop import ConversationLoop
from headway.engine.restore_watcher import watch_restores
from headway.engine.slots import Slots
from headway.engine.steps import StepQueue
from headway.memory.local import stores
from headway.store import conversations
from headway.tasks import Tasks, retry_while_store_down

log = logging.getLogger(__name__)

AFTER_FAULT_SECONDS = 5
LAST_WRITES_SECONDS = 8  # To interrupt an agent, end its process, and store that.


class Engine:
    def __init__(self, services: Services) -> None:
        self.services = services
        self._queues: dict[str, StepQueue] = {}
        self._loops: dict[str, ConversationLoop] = {}
        self._tasks, self._chores = Tasks(), Tasks()
        host, config = services.host, services.config
        self._watchdog = Watchdog(host.tags[-1], config.uses_containers, host.scratch)
        self.reconfigure(config)
        stores.note_store(
            services.store.location, {name: each.folder for name, each in config.agents.items()}
        )
        for agent in config.agents.values():
            self._chores.start(watch_restores(agent, services))

    async def recover(self, agents: Collection[str], platforms: Collection[str]) -> None:
        for key in await self.services.store.run(conversations.unfinished, agents, platforms):
            self.wake(key)

    def reconfigure(self, config: Config) -> None:
        """The agents stay the same. A running turn goes on, and its process is replaced when next needed."""
        self.services.config = config
        for name, agent in config.agents.items():
            turns, containers = self.services.slots.setdefault(name, (Slots(), Slots()))
            turns.resize(agent.instances.max_concurrent)
            containers.resize(agent.container_limit)
        self.nudge_all()  # Their deadlines may have moved.

    def wake(self, conversation: str) -> None:
        if not self.nudge(conversation) and not self.services.is_closing:
            self.start(conversation)

    def nudge(self, conversation: str) -> bool:
        """False if the conversation has no loop here."""
        if steps := self._queues.get(conversation):
            steps.nudge()
        return steps is not None

    def nudge_all(self) -> None:
        for steps in self._queues.values():
            steps.nudge()

    def start(self, conversation: str, owner: str | None = None) -> asyncio.Task[None]:
        """With an `owner`, the loop ends as soon as the store names another."""
        self._queues[conversation] = StepQueue()
        return self._tasks.start(self._serve(conversation, owner))

    async def stop(self, grace: float) -> None:
        """Running turns get `grace` seconds. Queued messages stay for the next start."""
        self.services.is_closing = True
        self.nudge_all()
        await self._chores.finish(0)
        await self._tasks.wait(grace or 0.1)
        for loop in self._loops.values():
            loop.shut_down()
        await self._tasks.finish(LAST_WRITES_SECONDS)
        await asyncio.to_thread(reap, self.services.host.tags[-1], self.services.config.uses_containers)
        self._watchdog.dismiss()

    async def _serve(self, key: str, owner: str | None) -> None:
        try:
            # A message can arrive while a loop winds down.
            while self._queues[key].inbox_changed and not self.services.is_closing:
                self._queues[key] = steps = StepQueue()
                if (
                    loaded := await retry_while_store_down(
                        lambda: self.services.store.run(conversations.load, key)
                    )
                ) is None:
                    return
                try:
                    self._loops[key] = ConversationLoop(
                        LiveConversation(self.services, steps, *loaded, owner)
                    )
                    await self._loops[key].serve()
                except conversations.Superseded:
                    log.warning("Another worker has taken over %s. Its agent here is stopped.", key)
                    return
                except Exception:
                    log.exception("The loop of %s failed, and starts again shortly", key)
                    await asyncio.sleep(AFTER_FAULT_SECONDS)
                    steps.nudge()
        finally:
            del self._queues[key]
            self._loops.pop(key, None)
