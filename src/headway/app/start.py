"""The gateway: the chat platforms and the web page."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from headway.agent.process import load_sdk
from headway.app import review, unattended
from headway.app.installation import Installation
from headway.app.reloading import on_hangup
from headway.app.services import gateway_of, run_service
from headway.config.secret_values import SHORTEST
from headway.config.secrets import WEB_TOKEN
from headway.connectors.platforms import chat_connectors
from headway.connectors.web.connector import WebConnector
from headway.errors import HeadwayError
from headway.gateway.connector import AnyConnector
from headway.gateway.gateway import Gateway
from headway.store import schedules
from headway.store.database import Store

log = logging.getLogger(__name__)

SAFE_TOKEN = 16


async def run(
    installation: Installation, runs_agents: bool, as_json: bool, runs_schedules: bool = True
) -> None:
    async def start(stack: AsyncExitStack) -> None:
        _, _, link = await stack.enter_async_context(serving(installation, runs_agents, runs_schedules))
        stack.enter_context(on_hangup(installation))
        if link:  # Printed, not logged: the log never holds a secret.
            print(json.dumps({"web": link}) if as_json else f"Open {link}", flush=True)
        for agent in installation.config.agents.values():
            log.info("%s runs in permission mode %s.", agent.name, agent.permissions_in_words)
        log.info("Headway is ready.")
        if runs_agents:
            await load_sdk()

    await run_service(start)


@asynccontextmanager
async def serving(
    installation: Installation, runs_agents: bool = True, runs_schedules: bool = True
) -> AsyncIterator[tuple[Gateway, Store, str | None]]:
    """Also gives the page's link. It holds the token, unless the user chose that."""
    config, hidden = installation.config, installation.secrets
    for warning in review.warnings(config):
        log.warning("%s", warning)
    chosen = hidden.get(WEB_TOKEN) and hidden.require(WEB_TOKEN)
    if chosen and len(chosen) < SHORTEST:
        raise HeadwayError(f"{WEB_TOKEN} is too short to guard anything. It needs {SHORTEST} characters.")
    if chosen and len(chosen) < SAFE_TOKEN:
        log.warning("%s is short enough to be guessed. Use %d characters or more.", WEB_TOKEN, SAFE_TOKEN)
    installation.settle()
    hidden.add(token := chosen or (installation.state.web_token() if config.web.enabled else ""))

    def new_connectors(store: Store) -> list[AnyConnector]:
        found: list[AnyConnector] = [
            *chat_connectors(config, hidden, unattended.hook_posters(config, hidden))
        ]
        if config.web.enabled:
            found = [
                *found,
                WebConnector(
                    config, store, installation.state, hidden, token, [each for each in found if each.agents]
                ),
            ]
        elif not any(each.platforms or each.schedules for each in config.agents.values()):
            raise HeadwayError(
                "There is nothing to serve: no agent has `chat` or `schedules`, and the web page is off."
            )
        return [*found, *unattended.places_for_runs(config)]

    async with gateway_of(installation, new_connectors, runs_agents=runs_agents) as (gateway, store):
        await store.run(schedules.turn_off, not runs_schedules)
        link = None
        for connector in gateway.connectors:
            if isinstance(connector, WebConnector):
                gateway.watchers.append(connector)
                link = connector.url + ("" if chosen else f"#token={token}")
            elif connector.is_shared and connector.agents:
                names = ", ".join(sorted(connector.posts_for))
                log.info(
                    "Connected to %s as %s, for %s.", connector.platform.title(), connector.bot_name, names
                )
        async with unattended.scheduling(installation, store, gateway, runs_schedules):
            yield gateway, store, link
