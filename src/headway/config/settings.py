"""The keys of the fleet file and of an agent. The format is herdctl's, with additions."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from headway.config.chat import Chat, PlatformSettings, Scope
from headway.config.platforms import Platforms
from headway.config.sections import ConfigSection, Id, Ignored, Name, Text, Variable
from headway.config.unattended import Duration, Hook, Identity, Schedule, WakeUps, Webhooks


class McpServer(ConfigSection):
    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[Text] | None = None
    env: dict[str, Text] | None = None
    url: str | None = None
    headers: dict[str, Text] | None = None
    timeout: PositiveInt | None = None
    alwaysLoad: bool | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        return self


class Docker(ConfigSection):
    enabled: bool = False
    ephemeral: Ignored = None
    memory: Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+)?[bkmgBKMG]?$")] = "2g"
    workspace_mode: Literal["rw", "ro"] = "rw"
    cpu_shares: PositiveInt | None = None
    cpu_period: PositiveInt | None = None
    cpu_quota: PositiveInt | None = None
    pids_limit: PositiveInt | None = None
    max_containers: PositiveInt | None = None
    tmpfs: list[str] = []
    labels: dict[str, Text] = {}
    # These can widen the container's access, so an agent's own file may not set them.
    image: str | None = None
    base_image: str | None = None
    network: str = "bridge"
    volumes: list[str] = []
    env: dict[Variable, Text] = {}
    user: Text | None = None
    ports: list[Text] = []
    host_config: Ignored = None


FLEET_ONLY_DOCKER_KEYS = ("image", "base_image", "network", "volumes", "env", "user", "ports", "host_config")


class WorkingDirectory(ConfigSection):
    root: Path
    auto_clone: Ignored = None
    clone_depth: Ignored = None
    default_branch: Ignored = None


class Plugin(ConfigSection):
    path: Path
    type: Literal["local"] = "local"


def _short_for(key: str, section: type[ConfigSection]) -> BeforeValidator:
    """Let plain text stand for a section that has only `key`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value,
        json_schema_input_type=str | section,
    )


class Instances(ConfigSection):
    max_concurrent: PositiveInt = 1


class SessionSettings(ConfigSection):
    max_turns: PositiveInt | None = None
    model: str | None = None
    timeout: Duration = "24h"


class HandoffSettings(ConfigSection):
    at_percent: Annotated[float, Field(ge=10, le=100)] | None = None


class BriefSettings(ConfigSection):
    max_percent: Annotated[float, Field(ge=0, le=25)] = 5


class RecallSettings(ConfigSection):
    scope: Literal["all", "conversation"] = "all"


class WorktreeSettings(ConfigSection):
    base: str | None = None
    setup: str | None = None
    idle_days: PositiveFloat = 14
    max_transfer_mb: Annotated[float, Field(ge=0, le=500)] = 50


class Budget(ConfigSection):
    per_turn_usd: PositiveFloat | None = None
    daily_usd: PositiveFloat | None = None
    unattended_daily_usd: PositiveFloat | None = None
    monthly_usd: PositiveFloat | None = None
    per_person_daily_usd: PositiveFloat | None = None


class Agent(ConfigSection):
    name: Name
    description: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    max_turns: PositiveInt | None = None
    working_directory: Annotated[WorkingDirectory, _short_for("root", WorkingDirectory)]
    permission_mode: Literal[
        "default", "acceptEdits", "bypassPermissions", "plan", "delegate", "dontAsk", "auto"
    ] = "acceptEdits"
    allowed_tools: list[str] = []
    denied_tools: list[str] = []
    tools: list[str] | None = None
    setting_sources: list[Literal["user", "project", "local"]] = ["project"]
    plugins: list[Annotated[Plugin, _short_for("path", Plugin)]] = []
    mcp_servers: dict[str, McpServer] = {}
    instances: Instances = Instances()
    session: SessionSettings = SessionSettings()
    handoff: HandoffSettings = HandoffSettings()
    brief: BriefSettings = BriefSettings()
    recall: RecallSettings = RecallSettings()
    auto_memory: bool = False
    isolation: Literal["shared", "worktree"] = "shared"
    worktree: WorktreeSettings = WorktreeSettings()
    scope: Scope = "channel"
    budget: Budget = Budget()
    allowed_models: list[str] | None = None
    allowed_users: list[Id] | None = None
    approvers: list[Id] | None = None
    mid_turn: Literal["steer", "queue"] = "steer"
    approval_timeout_minutes: PositiveFloat = 10
    chat: Platforms = Platforms()
    docker: Docker = Docker()
    wake_ups: WakeUps = WakeUps()

    default_prompt: str | None = None
    identity: Identity = Identity()
    metadata_file: str = "metadata.json"
    schedules: dict[str, Schedule] = {}
    hooks: dict[Literal["after_run", "on_error"], list[Hook]] = {}
    runtime: Ignored = None
    repo: Ignored = None
    work_source: Ignored = None

    @property
    def folder(self) -> Path:
        return self.working_directory.root

    @property
    def permissions_in_words(self) -> str:
        meaning = {
            "acceptEdits": "edits run unasked, and so do commands such as rm and mv",
            "bypassPermissions": "everything runs unasked",
            "plan": "nothing changes until a plan is approved",
            "dontAsk": "whatever is not allowed is refused",
            "auto": "Claude Code decides what to ask about",
        }
        return f"{self.permission_mode}: {meaning.get(self.permission_mode, 'edits and commands ask first')}"

    @property
    def container_limit(self) -> int | None:
        return self.docker.max_containers if self.docker.enabled else None

    def model_for(self, conversation_choice: str | None) -> str | None:
        is_allowed = self.allowed_models is None or conversation_choice in self.allowed_models
        return (conversation_choice if is_allowed else None) or self.model or self.session.model

    @property
    def platforms(self) -> dict[str, PlatformSettings]:
        """The sections that it has under `chat`."""
        return {name: section for name, section in self.chat if section}

    def on(self, platform: str) -> Chat:
        return getattr(self.chat, platform, None) or Chat()

    @property
    def all_hooks(self) -> list[Hook]:
        return [hook for hooks in self.hooks.values() for hook in hooks]

    def channel_named(self, name: str) -> tuple[str, str] | None:
        """The platform and the id of the one listed channel that has this id or name."""
        found = {
            (platform, each.id)
            for platform, section in self.platforms.items()
            for each in section.listed_channels
            if name.removeprefix(f"{platform}:").lstrip("#") in (each.id, each.name and each.name.lstrip("#"))
        }
        return found.pop() if len(found) == 1 else None

    def admits(self, platform: str, user: str, is_direct: bool = False) -> bool:
        if is_direct and not ((chat := self.platforms.get(platform)) and chat.dm_for(user)):
            return False
        lists = (self.allowed_users, self.on(platform).allowed_users)
        return all(user in allowed for allowed in lists if allowed is not None)

    def names(self, platform: str, user: str, is_direct: bool = False) -> bool:
        """Whether the config has this person's id. The DM allowlist counts only in a DM."""
        lists = [self.allowed_users, self.on(platform).allowed_users, self.approvers_on(platform)]
        if is_direct and (chat := self.platforms.get(platform)):
            lists += [rule.allowlist for rule in chat.dm_rules]
        return any(user in (each or ()) for each in lists)

    def approvers_on(self, platform: str) -> list[str] | None:
        own = self.on(platform).approvers
        return self.approvers if own is None else own


class Web(ConfigSection):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 3232
    allowed_hosts: list[str] = []
    session_expiry_hours: PositiveFloat = 24
    open_browser: Ignored = None
    tool_results: Ignored = None
    message_grouping: Ignored = None


class GatewaySettings(ConfigSection):
    idle_timeout_minutes: PositiveFloat = 15
    max_warm_agents: PositiveInt = 8
    silence_notice_minutes: PositiveFloat = 3
    shutdown_grace_seconds: NonNegativeInt = 30
    catch_up_hours: Annotated[float, Field(ge=0, le=24)] = 12
    history_days: Annotated[float, Field(ge=2)] | None = None


class About(ConfigSection):
    name: str | None = None
    description: str | None = None


class FleetReference(ConfigSection):
    path: str
    name: Name | None = None
    overrides: dict[str, Any] = {}


class Fleet(ConfigSection):
    """A `headway.yaml`. Agents are checked later, once their layers are merged."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    fleet: About = About()
    defaults: dict[str, Any] = {}
    agents: list[dict[str, Any]] = []
    fleets: list[FleetReference] = []
    web: Web = Web()
    gateway: GatewaySettings = GatewaySettings()
    webhooks: Webhooks = Webhooks()
    chat: Ignored = None
    working_directory: Ignored = None
