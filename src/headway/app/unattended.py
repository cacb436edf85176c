"""Wiring for unattended work: the connectors that runs need, the scheduler, and webhooks."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from headway.app.installation import Installation
from headway.config.loader import Config
from headway.config.platforms import PLATFORMS
from headway.config.problems import ConfigError
from headway.config.secrets import Secrets
from headway.connectors.nowhere import Nowhere
from headway.connectors.platforms import Poster
from headway.gateway.connector import AnyConnector
from headway.gateway.gateway import Gateway
from headway.status.schedules import entries
from headway.store.database import Store
from headway.store.records import UNATTENDED
from headway.store.run_records import Job
from headway.unattended.scheduler import Scheduler

log = logging.getLogger(__name__)


def places_for_runs(config: Config) -> list[AnyConnector]:
    return [Nowhere(platform, list(config.agents.values())) for platform in UNATTENDED]


def hook_posters(config: Config, secrets: Secrets) -> list[Poster]:
    """A hook whose token is missing must not stop the start."""
    posters = []
    for agent in config.agents.values():
        for hook in agent.all_hooks:
            if hook.type in PLATFORMS and hook.type not in agent.platforms:
                variable = hook.bot_token_env or PLATFORMS[hook.type].model_validate({}).bot_token_env
                try:
                    secrets.require(variable)
                    posters.append(Poster(agent, hook.type, variable))
                except ConfigError as error:
                    log.warning("A %s hook of %s cannot post. %s", hook.type, agent.name, error)
    return posters


@asynccontextmanager
async def scheduling(
    installation: Installation,
    store: Store,
    gateway: Gateway,
    runs_schedules: bool,
    is_ours: Callable[[Job], bool] = lambda _: True,
) -> AsyncIterator[None]:
    scheduler = Scheduler(
        store, gateway, installation.secrets.scrub, installation.state.path / "jobs", runs_schedules, is_ours
    )
    async with AsyncExitStack() as stack:
        if runs_schedules:
            await _list_schedules(gateway.config, store)
            if gateway.config.webhooks.enabled:
                await _listen(stack, installation.secrets, store, gateway, scheduler)
        scheduler.start()
        stack.push_async_callback(scheduler.stop)
        yield


async def _list_schedules(config: Config, store: Store) -> None:
    """They are logged as warnings, so that no log level hides what will spend money."""
    for each in await store.run(entries, config.agents.values()):
        if each.next_at and not each.conversation:
            when = (
                "now"
                if each.next_at <= time.time()
                else f"at {time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(each.next_at))}"
            )
            log.warning(
                "Schedule %s of %s (%s) runs next %s. --no-schedules turns it off.",
                each.name,
                each.agent,
                each.timing,
                when,
            )


async def _listen(
    stack: AsyncExitStack, secrets: Secrets, store: Store, gateway: Gateway, scheduler: Scheduler
) -> None:
    from headway.unattended.webhooks import WebhookServer

    try:
        server = WebhookServer(
            lambda: gateway.config,
            store,
            secrets.require(gateway.config.webhooks.secret_env),
            scheduler.nudge,
        )
        stack.push_async_callback(server.stop)
        log.info("Webhooks are taken at %s/hooks/AGENT/SCHEDULE.", await server.start())
    except (ConfigError, OSError) as error:
        log.warning("Nothing listens for webhooks. %s", error)
