"""What is worth a warning in a config that is valid."""

from headway.config.loader import Config
from headway.config.problems import ConfigError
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
                    "so anyone in its channels can run commands on this machine."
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


def require_repositories(config: Config) -> None:
    """A folder that is not here may be on a worker."""
    for agent in config.agents.values():
        if agent.isolation == "worktree" and agent.folder.is_dir():
            try:
                worktrees.base_of(agent.folder)
            except ProjectError as error:
                raise ConfigError(f"{agent.name} has `isolation: worktree`, but {error}") from error
