"""What every conversation of one engine shares."""

import asyncio
from dataclasses import dataclass, field
from typing import Protocol

from headway.agent.launch import Host
from headway.config.loader import Config
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.conversation.signals import Front
from headway.conversation.site import Sites
from headway.store.database import Store


class Warm(Protocol):
    agent: Agent
    used_at: float

    @property
    def is_busy(self) -> bool: ...
    async def stop(self) -> None: ...


@dataclass
class Services:
    config: Config
    store: Store
    secrets: Secrets
    front: Front
    host: Host
    sites: Sites
    worker: str | None = None  # This process's name, where there are several.
    closing: bool = False
    warm: set[Warm] = field(default_factory=set)
    _slots: dict[str, asyncio.Semaphore] = field(default_factory=dict)

    def slots(self, agent: Agent) -> asyncio.Semaphore:
        limit = min(agent.instances.max_concurrent, _container_limit(agent) or agent.instances.max_concurrent)
        return self._slots.setdefault(agent.name, asyncio.Semaphore(limit))

    async def make_room(self, newcomer: Warm) -> None:
        """Stop the idle processes that were used longest ago. Their sessions resume when next needed."""
        self.warm.add(newcomer)
        siblings = {each for each in self.warm if each.agent is newcomer.agent}
        caps = (
            (siblings, _container_limit(newcomer.agent)),
            (self.warm, self.config.gateway.max_warm_agents),
        )
        for group, cap in caps:
            idle = sorted((each for each in group if not each.is_busy), key=lambda each: each.used_at)
            surplus = idle[: max(0, len(group) - cap)] if cap else []
            await asyncio.gather(*(each.stop() for each in surplus))


def _container_limit(agent: Agent) -> int | None:
    return agent.docker.max_containers if agent.docker.enabled else None
