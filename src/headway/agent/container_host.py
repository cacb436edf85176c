"""What a container takes from its host: a user, a git identity, and the way to the model's API."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from headway.config.settings import Agent
from headway.project.git.process import git

NOT_ROOT = 1000
ROOT = "0:0"
PROXY = re.compile("(HTTPS?|ALL|NO)_PROXY", re.IGNORECASE)
LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
# A cloud's credentials go in only if Claude Code is set to use that cloud.
CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_",),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_",),
    "CLAUDE_CODE_USE_VERTEX": ("CLOUD_ML_", "GCLOUD_", "GOOGLE_", "VERTEX_"),
}
CERTIFICATES = (
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)


def user_for(agent: Agent, is_rootless: bool) -> str:
    """A user who can write the working directory. Docker Desktop lets any user write it."""
    if agent.docker.user:
        return agent.docker.user
    if is_rootless:
        return ROOT  # On a rootless engine, the container's root is our own user.
    owner = agent.folder.stat()
    uid, gid = (os.getuid(), os.getgid()) if os.getuid() else (owner.st_uid, owner.st_gid)
    return f"{uid or NOT_ROOT}:{gid or NOT_ROOT}"


def git_variables(agent: Agent, folder: Path) -> dict[str, str]:
    """The identity that a commit on the host would have, or else the agent's name."""
    variables = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    for key, default in (("name", agent.name), ("email", f"{agent.name}@headway.invalid")):
        configured = git(folder, "config", "--default", default, "--get", f"user.{key}").decode(
            errors="replace"
        )
        for name in (f"GIT_AUTHOR_{key.upper()}", f"GIT_COMMITTER_{key.upper()}"):
            variables[name] = " ".join((os.environ.get(name) or configured).split())
    return variables


def network_variables(agent: Agent) -> list[str]:
    """The names of the variables that are needed to reach the API: for a cloud, a proxy or certificates."""
    prefixes = tuple(each for switch, cloud in CLOUDS.items() if os.environ.get(switch) for each in cloud)
    return [
        name
        for name, value in os.environ.items()
        if name not in agent.docker.env
        and (
            name.startswith(prefixes)
            or (name in CERTIFICATES and os.path.isfile(value))
            or (
                PROXY.fullmatch(name) and (agent.docker.network == "host" or not _is_local_proxy(name, value))
            )
        )
    ]


def files_named_by(variables: list[str]) -> list[Path]:
    paths = dict.fromkeys(Path(os.environ[name]) for name in variables)
    return [path for path in paths if path.is_absolute() and os.path.isfile(path)]


def _is_local_proxy(name: str, value: str) -> bool:
    """In a container, the loopback address is the container's own."""
    if name.upper() == "NO_PROXY":
        return False
    try:
        return bool(LOOPBACK.fullmatch(urlsplit(value if "://" in value else f"//{value}").hostname or ""))
    except ValueError:
        return False
