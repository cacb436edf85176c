"""The login in a user's own Claude Code settings, for an agent that does not load those settings."""

import json
import os
import re
from pathlib import Path
from typing import Any

from headway.config.settings import Agent
from headway.context.locating import claude_home

HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
)
# Who pays, and how the API is reached.
LOGIN_VARIABLE = re.compile(
    r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUD_ML|VERTEX)_\w+|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS"
    r"|CLAUDE_CODE_(OAUTH_\w+|API_KEY_\w+|CLIENT_\w+|SKIP_\w+_AUTH|USE_(BEDROCK|FOUNDRY|VERTEX))",
    re.IGNORECASE,
)
PROJECT_FILES = {"project": ".claude/settings.json", "local": ".claude/settings.local.json"}

Settings = dict[str, Any]


def borrowed_settings(agent: Agent, folder: Path) -> Settings:
    """Empty if the environment or the agent's settings have a login, which the user's would override."""
    if "user" in agent.setting_sources or agent.docker.enabled or has_login({"env": os.environ}):
        return {}
    if any(has_login(_read(folder / PROJECT_FILES[source])) for source in agent.setting_sources):
        return {}
    if not has_login(own := _read(Path(claude_home(), "settings.json"))):
        return {}
    env = {name: value for name, value in own["env"].items() if LOGIN_VARIABLE.fullmatch(name)}
    return {**{name: own[name] for name in HELPERS if name in own}, "env": env}


def write_settings(settings: Settings, private_folder: Path) -> str:
    """They go in a file, because an argument would show the keys in `ps`."""
    (path := private_folder / "settings.json").write_text(json.dumps(settings))
    return str(path)


def has_login(settings: Settings) -> bool:
    return bool(settings.get("apiKeyHelper")) or any(settings["env"].get(name) for name in CREDENTIALS)


def _read(path: Path) -> Settings:
    try:
        settings = dict(json.loads(path.read_bytes()))
        return {**settings, "env": dict(settings.get("env") or {})}
    except (OSError, TypeError, ValueError):  # Claude Code skips such a file too.
        return {"env": {}}
