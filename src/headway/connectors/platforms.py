"""The connectors that a config calls for. A platform's library is imported only if it is used."""

from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from headway.config.chat import PlatformSettings
from headway.config.loader import Config
from headway.config.platforms import PACKAGE, PLATFORMS
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.connectors.chat import ChatConnector

AnyChatConnector = ChatConnector[Any, Any]


class Poster(NamedTuple):
    """An agent that must be able to post on a platform, whether or not it listens there."""

    agent: Agent
    platform: str
    bot_token_env: str | None = None  # The platform's usual one by default.


def chat_connectors(
    config: Config, secrets: Secrets, posters: Iterable[Poster] = ()
) -> list[AnyChatConnector]:
    """One for each token, because a platform may give each event to only one of a bot's connections.

    An agent has one bot on a platform. Where it listens there, it also posts as that bot.
    """
    listeners: defaultdict[tuple[str, str], list[Agent]] = defaultdict(list)
    for agent in config.agents.values():
        for platform, section in agent.platforms.items():
            for variable in section.secret_variables:
                secrets.require(variable)
            listeners[platform, secrets.require(section.bot_token_env)].append(agent)
    posting: defaultdict[tuple[str, str], dict[str, PlatformSettings]] = defaultdict(dict)
    for agent, platform, chosen in posters:
        if platform not in agent.platforms:
            section = PLATFORMS[platform].model_validate({"bot_token_env": chosen} if chosen else {})
            posting[platform, secrets.require(section.bot_token_env)][agent.name] = section
    connectors = []
    for bot in dict.fromkeys([*listeners, *posting]):
        platform, agents = bot[0], listeners[bot]
        settings = [agent.platforms[platform] for agent in agents] or [*posting[bot].values()][:1]
        connector = import_module(f"{PACKAGE}.{platform}.connector").CONNECTOR(agents, settings, secrets)
        connector.posts_for |= posting[bot].keys()
        connectors.append(connector)
    return connectors
