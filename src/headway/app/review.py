"""What is worth a warning in a config that is valid, and what stops its start all the same."""

from contextlib import suppress
from pathlib import Path

from headway.config.loader import Config, user_dotenv
from headway.config.platforms import PLATFORMS
from headway.config.problems import ConfigError
from headway.config.secrets import DATABASE_URL, WEB_TOKEN, Secrets
from headway.config.settings import Agent
from headway.project import worktrees
from headway.project.folder import ProjectError


def warnings(config: Config) -> list[str]:
    found = list(config.warnings)
    listeners: dict[tuple[str, str], str] = {}
    for agent in config.agents.values():
        for platform, chat in agent.platforms.items():
            if (
                agent.approvers_on(platform) is None
                and agent.allowed_users is None
                and chat.allowed_users is None
            ):
                found.append(
                    f"{agent.name} has neither `allowed_users` nor `approvers` on {platform.title()}, "
                    "so nobody in its channels can approve a command. Add `approvers: [YOUR_ID]` to it."
                )
            if (
                "dm" in chat.model_fields_set
                and chat.dm.enabled
                and not (chat.dm.allowlist or chat.dm.allow_everyone)
            ):
                found.append(
                    f"{agent.name}'s DMs on {platform.title()} are closed: "
                    "set `dm.allowlist` or `dm.allow_everyone`."
                )
        places = [
            (chat.bot_token_env, each.id)
            for chat in agent.platforms.values()
            for each in chat.listed_channels
        ]
        for place in places:
            if (first := listeners.setdefault(place, agent.name)) != agent.name:
                found.append(
                    f"{first} and {agent.name} share a bot and channel {place[1]}. {first} answers there, "
                    f"unless a message begins with `{agent.name}:`."
                )
    return found


def require_safe_tokens(config: Config, secrets: Secrets) -> None:
    """An agent reads its working directory with no approval, so no chat token may be in a file there."""
    agents = config.agents.values()
    names = {name for agent in agents for chat in agent.platforms.values() for name in chat.secret_variables}
    names |= {
        hook.bot_token_env or PLATFORMS[hook.type].model_validate({}).bot_token_env
        for agent in agents
        for hook in agent.all_hooks
        if hook.type in PLATFORMS
    }
    if names:  # People who are not at this machine can then ask the agent for Headway's other secrets too.
        names |= {WEB_TOKEN, DATABASE_URL, config.webhooks.secret_env}
    tokens = {name: token.encode() for name in sorted(names) if (token := secrets.get(name))}
    for agent in agents if tokens else ():
        for file in _readable_env_files(config, agent):
            content = b""
            with suppress(OSError):
                content = file.read_bytes()
            if found := [name for name, token in tokens.items() if token in content]:
                is_safe = not any(map(user_dotenv().is_relative_to, config.working_directories))
                raise ConfigError(
                    f"{file} is in the working directory of {agent.name}, so that agent can read the tokens "
                    f"with no approval. Move {' and '.join(found)} to "
                    f"{user_dotenv() if is_safe else 'the environment of the headway command'}."
                )


def _readable_env_files(config: Config, agent: Agent) -> list[Path]:
    own = config.folder / ".env"
    files = {each.resolve() for each in (own, user_dotenv(), *agent.folder.glob(".env*"))}
    is_masked = agent.docker.enabled and not own.is_symlink()
    readable = files - {own} if is_masked else files
    return sorted(each for each in readable if each.is_relative_to(agent.folder))


def require_repositories(config: Config) -> None:
    """A folder that is not here may be on a worker."""
    for agent in config.agents.values():
        if agent.isolation == "worktree" and agent.folder.is_dir():
            try:
                worktrees.base_of(agent.folder)
            except ProjectError as error:
                raise ConfigError(f"{agent.name} has `isolation: worktree`, but {error}") from error
