"""Everything that one Claude Code process is started with, free of the SDK's types."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from headway.config.loader import Config
from headway.config.settings import Agent
from headway.context import Row
from headway.context.events import Limits
from headway.errors import HeadwayError

Arguments = TypeVar("Arguments", bound=BaseModel)

# A process must start again to follow a change in any of these settings.
LAUNCH_KEYS = (
    "system_prompt", "identity", "max_turns", "session", "permission_mode", "tools", "allowed_tools",
    "denied_tools", "setting_sources", "plugins", "mcp_servers", "docker", "brief", "auto_memory", "recall",
)  # fmt: skip


class StartFailed(HeadwayError):
    pass


class TranscriptGone(StartFailed):
    pass


@dataclass(frozen=True)
class Tool:
    """One of Headway's own tools. It runs in the gateway, wherever the agent runs."""

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[Row], Awaitable[str]]
    required: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls, name: str, description: str, model: type[Arguments], run: Callable[[Arguments], Awaitable[str]]
    ) -> "Tool":
        """One whose arguments `model` describes and checks."""

        async def check_and_run(given: Row) -> str:
            try:
                arguments = model.model_validate(given)
            except ValidationError as error:
                problem = error.errors()[0]
                raise HeadwayError(f"{problem['loc'][0]}: {problem['msg']}.") from None
            return await run(arguments)

        schema = model.model_json_schema()
        return cls(name, description, schema["properties"], check_and_run, tuple(schema.get("required", ())))


@dataclass(frozen=True)
class Request:
    """A tool call that needs a person. `grants` are what would allow its like from now on."""

    tool: str
    input: Row
    grants: list[Row]
    subagent: str | None = None  # For one in the background, this is its task's id too.
    cwd: str | None = None  # Of the shell, for a tool that can write.
    warning: str | None = None  # What `before_writing` gave.


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None
    input: Row | None = None
    grants: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class RepositoryCommand:
    name: str
    arguments: str
    description: str


class AgentEventHandler(Protocol):
    def hear(self, session_id: str, frame: Row) -> None: ...
    def learn(self, session_id: str, limits: Limits, categories: list[tuple[str, int]]) -> None: ...
    def needs_limits(self, tokens: int) -> bool:
        """Whether a turn that ends at this size must wait for its limits to be reported."""

    async def ask(self, request: Request) -> Verdict: ...
    async def before_writing(self, tool: str, given: Row, cwd: str | None) -> str | None:
        """Returns why a person must be asked, where Claude Code might run the tool unasked."""

    async def after_tools(self) -> None: ...
    def spent(self, costs: dict[str, float]) -> None:
        """As in the `Spent` event, between results."""

    async def over_budget(self, is_subagent: bool) -> str | None:
        """Why no further model call may be made."""

    async def before_result(self) -> None: ...
    async def moved(self, cwd: str) -> None: ...
    async def before_compaction(self) -> None: ...
    async def after_compaction(self) -> list[str]:
        """The brief, in parts."""

    async def for_subagent(self) -> str | None: ...
    def ended(self, problem: str | None) -> None:
        """The process has gone. There is no problem if it was told to stop."""


class Transcripts(Protocol):
    """The part of the SDK's `SessionStore` that resuming needs."""

    async def append(self, key: Row, entries: list[Row]) -> None: ...
    async def load(self, key: Row) -> list[Row] | None: ...


@dataclass(frozen=True)
class Host:
    """What the processes of one gateway or worker have in common."""

    config: Config
    state_dir: Path
    scratch: Path  # For files that last as long as one process.
    tags: tuple[str, ...]
    private: tuple[Path, ...]  # Headway's own files and folders, which no agent may read.

    def claude_home(self, agent: Agent) -> Path | None:
        return claude_home(self.state_dir, agent)


@dataclass(frozen=True)
class Launch:
    host: Host
    agent: Agent
    folder: Path
    session_id: str
    resume: bool
    model: str | None = None
    grants: list[Row] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    tags: tuple[str, ...] = ()
    transcripts: Transcripts | None = None
    is_planning: bool | None = None
    brief_parts: int = 1  # The most that a brief can have. Each needs a hook.
    worktree: Path | None = None  # The conversation's own, which a container gets in place of the checkout.

    @property
    def claude_home(self) -> Path | None:
        return self.host.claude_home(self.agent)

    @property
    def permission_mode(self) -> str:
        """The mode to start in. Plan mode is entered afterwards, so that an approved plan returns to it."""
        mode = granted_mode(self.grants) or self.agent.permission_mode
        return "default" if mode == "plan" and self.is_planning is False else mode


def granted_mode(grants: list[Row]) -> str | None:
    return next((grant["mode"] for grant in reversed(grants) if grant["type"] == "setMode"), None)


def granted_rules(grants: list[Row]) -> list[str]:
    """In the spelling of `allowed_tools`, such as `Bash(npm test *)`."""
    rules = (rule for grant in grants if grant.get("behavior") == "allow" for rule in grant.get("rules", []))
    return [
        rule["toolName"] + (f"({rule['ruleContent']})" if rule.get("ruleContent") else "") for rule in rules
    ]


def claude_home(state_dir: Path, agent: Agent) -> Path | None:
    """Where a container's transcripts are kept. On the host, Claude Code uses its own."""
    return state_dir / "containers" / agent.name if agent.docker.enabled else None
