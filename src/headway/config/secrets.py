"""The secrets whose values Headway knows.

All of them are hidden in any text. Headway's own, such as the chat tokens, are also taken out of the
environment that agents inherit. The others, such as an API key, stay there because agents need them.
"""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from headway.config.loader import Config, user_dotenv
from headway.config.platforms import PLATFORMS
from headway.config.problems import ConfigError
from headway.config.secret_values import SHORTEST, URL_PASSWORD, hiding, secret_values
from headway.config.settings import Agent
from headway.redaction import HIDDEN

WEB_TOKEN = "HEADWAY_WEB_TOKEN"
DATABASE_URL = "HEADWAY_DATABASE_URL"
SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
SECRET_FLAG = re.compile(rf"--[\w-]*(?:{SECRET_NAME.pattern}|HEADER)[\w-]*", re.IGNORECASE)
INLINE_SECRET = re.compile(rf"(://)[^/@\s]+(?=@)|((?:{SECRET_NAME.pattern})\w*=)[^&\s]+", re.IGNORECASE)
RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20}")


def secret_names(config: Config) -> set[str]:
    """A platform's usual variables are secret whether or not an agent uses them."""
    sections = [kind.model_validate({}) for kind in PLATFORMS.values()]
    sections += [section for agent in config.agents.values() for section in agent.platforms.values()]
    of_hooks = [each.bot_token_env for agent in config.agents.values() for each in agent.all_hooks]
    return {
        WEB_TOKEN,
        DATABASE_URL,
        config.webhooks.secret_env,
        *filter(None, of_hooks),
        *(name for section in sections for name in section.secret_variables),
    }


def scrub_json(data: Any, scrub: Callable[[str], str]) -> Any:
    """String by string: in JSON's text an escape can disguise a secret, and a number can look like one."""
    if isinstance(data, dict):
        return {key: scrub_json(each, scrub) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return [scrub_json(each, scrub) for each in data]
    return scrub(data) if isinstance(data, str) else data


def redacted(config: Config, agent: Agent) -> dict[str, Any]:
    """An agent's settings, fit to show: without headers, variables, or what came from a secret variable."""
    env = {**config.dotenv, **os.environ}
    secrets = Secrets(config, [value for name, value in env.items() if SECRET_NAME.search(name)])

    def hide(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {
                str(name): HIDDEN if key in ("env", "headers") else hide(each, name)
                for name, each in value.items()
            }
        if isinstance(value, list):
            before = ["", *map(str, value)]
            return [
                HIDDEN if SECRET_FLAG.fullmatch(flag) else hide(each, key)
                for flag, each in zip(before, value, strict=False)
            ]
        if key in ("args", "url"):  # What a server is given from .env is a secret, whatever its name.
            value = Secrets(config, config.dotenv.values()).scrub(value)
        return secrets.scrub(INLINE_SECRET.sub(rf"\1\2{HIDDEN}", value)) if isinstance(value, str) else value

    shown = agent.model_dump(mode="json", exclude_unset=True) | {"permission_mode": agent.permission_mode}
    return dict(hide(shown, ""))


class Secrets:
    def __init__(self, config: Config, others: Iterable[str | None] = ()) -> None:
        self.environment = dict(os.environ)  # As it was given, for a reload.
        self._dotenv = config.dotenv
        self._named: dict[str, str] = {}
        self._own: set[str] = set()
        self._values: set[str] = set()
        self._scrub = hiding(())
        self.learn(config)
        for value in others:
            self.add(value or "")

    def learn(self, config: Config) -> None:
        """What was secret under an earlier config stays so."""
        env = {**config.dotenv, **self.environment}
        self._named |= {name: env[name].strip() for name in secret_names(config) if name in env}
        for value in self._named.values():
            self.add(value)
        for hook in (each for agent in config.agents.values() for each in agent.all_hooks):
            self.add(hook.url or "")  # Such an address often holds its own token.
            for name, value in hook.headers.items():
                self.add(value.rpartition(" ")[2] if SECRET_NAME.search(name) else "")
        given_to_agents = [config.dotenv, self.environment]
        for agent in config.agents.values():
            servers = agent.mcp_servers.values()
            given_to_agents += [agent.docker.env, *(each.env or each.headers or {} for each in servers)]
        for variables in given_to_agents:
            self._hide(secret_values(variables))
        # In .env a key is known by its look too, whatever its variable is called.
        self._hide(each for each in config.dotenv.values() if RANDOM_RUN.search(each) and each[0] not in "/~")

    def add(self, value: str) -> None:
        """One of Headway's own."""
        password = found[2] if (found := URL_PASSWORD.match(value)) else ""
        self._own |= {each for each in (value, password, unquote(password)) if len(each) >= SHORTEST}
        self._hide(self._own)

    def get(self, name: str) -> str | None:
        return self._named.get(name) or None

    def require(self, name: str) -> str:
        if not (value := self.get(name)):
            raise ConfigError(f"{name} is not set. Set it in the environment, or in {user_dotenv()}.")
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"{name} holds characters that no token has. Copy the token again.")
        return value

    def prepare_environment(self) -> None:
        """Apply `.env`, then remove the variables that hold Headway's own secrets. Agents get the rest."""
        for name, value in self._dotenv.items():
            os.environ.setdefault(name, value)
        for name, value in list(os.environ.items()):
            if name in self._named or value.strip() in self._own or self._embeds_token(value):
                del os.environ[name]

    def scrub(self, text: str) -> str:
        return self._scrub(text)

    def scrub_unfinished(self, text: str) -> str:
        """Scrub text that is still arriving, and hold back an ending that could begin a secret."""
        text = self.scrub(text)
        starts = (value[:size] for value in self._values for size in range(SHORTEST, len(value)))
        return text.removesuffix(max(filter(text.endswith, starts), key=len, default=""))

    def _hide(self, values: Iterable[str]) -> None:
        self._values = self._values.union(values)
        self._scrub = hiding(self._values)

    def _embeds_token(self, text: str) -> bool:
        # Only long values: a database password such as "headway" is also part of many a PATH.
        return any(value in text for value in self._own if len(value) >= 16)
