"""The connectors that a config calls for. A platform's library is imported only if it is used."""

from collections import defaultdict

from headway.config.loader import Config
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.conversation.connector import AnyConnector


def chat_connectors(config: Config, secrets: Secrets) -> list[AnyConnector]:
    """Agents that share a token share a connection: Slack gives each event to only one of several."""
    slack: defaultdict[str, list[Agent]] = defaultdict(list)
    discord: defaultdict[str, list[Agent]] = defaultdict(list)
    for agent in config.agents.values():
        if agent.chat.slack:
            slack[secrets.require(agent.chat.slack.bot_token_env)].append(agent)
            secrets.require(agent.chat.slack.app_token_env)
        if agent.chat.discord:
            discord[secrets.require(agent.chat.discord.bot_token_env)].append(agent)
    connectors: list[AnyConnector] = []
    if slack:
        from headway.connectors.slack.connector import SlackConnector

        connectors += [SlackConnector(agents, secrets) for agents in slack.values()]
    if discord:
        from headway.connectors.discord.connector import DiscordConnector

        connectors += [DiscordConnector(agents, secrets) for agents in discord.values()]
    return connectors
