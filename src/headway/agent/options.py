"""A `Launch` in the SDK's terms. The SDK takes a second to import, so this module is loaded late."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import claude_agent_sdk as sdk
from claude_agent_sdk.types import PermissionUpdate

from headway.agent import login, reaper, session_folders
from headway.agent.closed_folders import ClosedFolders, could_change
from headway.agent.events import OWN_MCP_SERVER
from headway.agent.launch import AgentEventHandler, Launch, Request, Tool, granted_rules
from headway.agent.reaper import VARIABLE
from headway.config.settings import Agent
from headway.context import Row
from headway.context.locating import claude_home, folder_name
from headway.errors import HeadwayError
from headway.project import location
from headway.project.checkpoints.turns import WRITING_TOOLS
from headway.project.folder import Folder
from headway.project.state import pin_file

MAX_FRAME_BYTES = 256 << 20  # The default of 1 MiB ends a turn that reads a large image.
HOOK_SECONDS = 300
WRITES_REMEMBERED = 200
# Claude Code's own timers fire only while its process lives, or in whichever session next uses the folder.
OWN_TIMERS = ("ScheduleWakeup", "CronCreate", "CronDelete", "CronList")
SESSION_FILES = ("projects", "history.jsonl", "headway-sessions")  # In Claude Code's config folder.
# With these, an agent could ask another conversation's agent for what it knows.
OTHER_SESSIONS_TOOL, NO_MESSAGES = "ListAgents", {"crossSessionInbound": "refuse"}
# The eager flush asks for the transcript to be written at once, in case a kill follows.
SWITCHES = {"CLAUDE_CODE_EAGER_FLUSH": "1", "CLAUDE_CODE_DISABLE_CRON": "1"}
ADVICE = (
    "Whenever this conversation's goal, a decision or its next step is settled, record it with the headway "
    "server's `note` tool. When you lack something from earlier, here or in another thread, use its "
    "`recall` tool."
)

HeardOf = Callable[[str | None], Awaitable[None]]  # Returns once the handler knows of that tool call.
Writes = dict[str | None, tuple[str, str | None]]  # The cwd and the warning of each recent writing call.

# The SDK is pinned with its own Claude Code. Its check would start one more process, or container, each time.
os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"


def build_options(
    launch: Launch,
    handler: AgentEventHandler,
    heard_of: HeardOf,
    report_costs: Callable[[], Awaitable[None]],
    scratch: Path,
    tags: list[str],
    stderr: Callable[[str], None],
) -> sdk.ClaudeAgentOptions:
    agent = launch.agent
    identity = f"\n\n{agent.identity}".rstrip()
    own_tools = [f"mcp__{OWN_MCP_SERVER}__{tool.name}" for tool in launch.tools]
    settings = login.borrowed_settings(agent, launch.folder) | NO_MESSAGES
    tagging = {VARIABLE: " ".join(tags)} if agent.docker.enabled else reaper.tagging(tags, scratch)
    # All of a repository's conversations would share Claude Code's own memory, and it outlives `!forget`.
    own_memory = {} if agent.auto_memory else {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
    settings |= {"autoMemoryDirectory": str(_memory_folder(launch))} if agent.auto_memory else {}
    own_folders = session_folders.variables(launch.session_id, launch.claude_home)
    if not agent.docker.enabled:  # The sessions of one folder can read each other's background output there.
        own_folders["CLAUDE_CODE_TMPDIR"] = str(scratch / "tmp")
    writes: Writes = {}
    return sdk.ClaudeAgentOptions(
        cwd=launch.folder,
        model=launch.model,
        resume=launch.session_id if launch.resume else None,
        session_id=None if launch.resume else launch.session_id,
        # None would mean no system prompt at all, not Claude Code's own.
        system_prompt=f"{agent.system_prompt}{identity}"
        if agent.system_prompt
        else {"type": "preset", "preset": "claude_code", "append": ADVICE + identity},
        max_turns=agent.max_turns or agent.session.max_turns,
        permission_mode=cast(Any, launch.permission_mode),
        tools=agent.tools,
        allowed_tools=[*agent.allowed_tools, *own_tools, *granted_rules(launch.grants)],
        disallowed_tools=[*agent.denied_tools, *OWN_TIMERS, OTHER_SESSIONS_TOOL],
        add_dirs=[path for grant in launch.grants for path in grant.get("directories", [])],
        setting_sources=list(agent.setting_sources),
        settings=login.write_settings(settings, scratch),
        plugins=[{"type": "local", "path": str(plugin.path)} for plugin in agent.plugins],
        mcp_servers={
            OWN_MCP_SERVER: sdk.create_sdk_mcp_server(OWN_MCP_SERVER, tools=list(map(_tool, launch.tools)))
        },
        extra_args=_configured_servers(agent, scratch),
        env=tagging | own_memory | own_folders | SWITCHES,
        can_use_tool=_permission_callback(handler, heard_of, writes),
        hooks=_hooks(handler, heard_of, report_costs, launch.brief_parts, _guard(launch, scratch), writes),
        include_partial_messages=True,
        max_buffer_size=MAX_FRAME_BYTES,
        session_store=cast(Any, launch.transcripts),
        session_store_flush="eager",
        stderr=stderr,
    )


def _memory_folder(launch: Launch) -> Path:
    """Where plain Claude Code keeps its own memory of the repository."""
    repository = location.repository_of(str(launch.folder))
    root = (repository and repository.main_top) or launch.folder
    return Path(launch.claude_home or claude_home(), "projects", folder_name(root), "memory")


def _guard(launch: Launch, scratch: Path) -> sdk.HookCallback:
    closed = _closed_to(launch, scratch)
    # Otherwise anybody in a channel could have the agent make them an approver, add a shell hook, or pin.
    asks = launch.agent.platforms and launch.agent.permission_mode != "bypassPermissions"
    pins = Path(Folder.find(launch.folder, or_repository=True).path(pin_file.FILE))
    config = [
        each for each in (*launch.host.config.files, pins) if asks and each.is_relative_to(launch.folder)
    ]

    async def guard(given: Any, *_: Any) -> Any:
        # A worker resumes a session in a temporary config folder, which only Claude Code can name.
        transcript = Path(given["transcript_path"])
        own = closed.opening(transcript.with_suffix(""), transcript.parents[2] / "plans")
        call = given["tool_name"], given["tool_input"], Path(given["cwd"])
        if reason := own.refusal(*call):
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        elif config and could_change(config, *call):
            verdict = {
                "permissionDecision": "ask",
                "permissionDecisionReason": "It changes Headway's config, or the project's pins.",
            }
        else:
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}

    return guard


def _closed_to(launch: Launch, scratch: Path) -> ClosedFolders:
    homes = [Path(claude_home()), *filter(None, [launch.claude_home])]
    worktree = location.repository_of(str(launch.worktree or launch.folder))
    opened = [
        *(launch.folder, scratch / "tmp"),
        session_folders.folder_of(launch.session_id, launch.claude_home),
        *([Path(worktree.top)] if worktree else []),
        *([_memory_folder(launch)] if launch.agent.auto_memory else []),
    ]
    return ClosedFolders.of(
        [*launch.host.private, *(home / name for home in homes for name in SESSION_FILES)], opened
    )


def _configured_servers(agent: Agent, scratch: Path) -> dict[str, str | None]:
    """The MCP servers go in a private file. As an argument, their headers and keys would show in `ps`."""
    servers = {
        name: {"type": "http" if server.url else "stdio", **server.model_dump(exclude_none=True)}
        for name, server in agent.mcp_servers.items()
    }
    if not servers:
        return {}
    path = scratch / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    return {"mcp-config": str(path)}


def _tool(tool: Tool) -> sdk.SdkMcpTool[Any]:
    async def call(arguments: Row) -> Row:
        try:
            return {"content": [{"type": "text", "text": await tool.run(arguments)}]}
        except HeadwayError as error:
            return {"content": [{"type": "text", "text": str(error)}], "is_error": True}

    schema = {"type": "object", "properties": tool.parameters, "required": list(tool.required)}
    return sdk.tool(tool.name, tool.description, schema)(call)


def _permission_callback(handler: AgentEventHandler, heard_of: HeardOf, writes: Writes) -> sdk.CanUseTool:
    async def decide(tool: str, given: Row, context: sdk.ToolPermissionContext) -> sdk.PermissionResult:
        # Claude Code suggests writing these to the project's settings. We grant for one session only.
        grants = [{**each.to_dict(), "destination": "session"} for each in context.suggestions]
        await heard_of(context.tool_use_id)
        cwd, warning = writes.pop(context.tool_use_id, (None, None))
        verdict = await handler.ask(
            Request(tool, given, [] if warning else grants, context.agent_id, cwd, warning)
        )
        if verdict.refusal:
            return sdk.PermissionResultDeny(message=verdict.refusal)
        granted = [PermissionUpdate.from_dict(grant) for grant in verdict.grants]
        return sdk.PermissionResultAllow(
            updated_input=verdict.input or given, updated_permissions=granted or None
        )

    return decide


def _hooks(
    handler: AgentEventHandler,
    heard_of: HeardOf,
    report_costs: Callable[[], Awaitable[None]],
    brief_parts: int,
    guard: sdk.HookCallback,
    writes: Writes,
) -> dict[Any, list[sdk.HookMatcher]]:
    async def writing(given: Any, call_id: str | None, _: Any) -> Any:
        if not given.get("agent_id"):
            await heard_of(call_id)
        warning = await handler.before_writing(given["tool_name"], given["tool_input"], given["cwd"])
        writes[call_id] = given["cwd"], warning
        if len(writes) > WRITES_REMEMBERED:  # Most calls run unasked, and nothing else takes them out.
            del writes[next(iter(writes))]
        if not warning or given.get("permission_mode") == "bypassPermissions":
            return {}
        asking = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "ask",
            "permissionDecisionReason": warning,
        }
        return {"hookSpecificOutput": asking}

    async def moved(given: Any, *_: Any) -> Any:
        if not given.get("agent_id"):
            await handler.moved(given["cwd"])
        return {}

    async def after_tools(given: Any, *_: Any) -> Any:
        await handler.after_tools()
        await report_costs()
        refusal = await handler.over_budget(is_subagent=bool(given.get("agent_id")))
        return {"continue_": False, "stopReason": refusal} if refusal else {}

    brief: asyncio.Task[list[str]] | None = None

    async def before(*_: Any) -> Any:
        nonlocal brief
        brief = None
        await handler.before_compaction()
        return {}

    async def part_of_brief(index: int, *_: Any) -> Any:
        nonlocal brief
        brief = brief or asyncio.create_task(handler.after_compaction())
        return _context("SessionStart", "".join((await brief)[index : index + 1]))

    async def subagent(*_: Any) -> Any:
        return _context("SubagentStart", await handler.for_subagent())

    parts: list[Any] = [partial(part_of_brief, index) for index in range(brief_parts)]
    return {
        "PreToolUse": [
            sdk.HookMatcher(hooks=[guard], timeout=HOOK_SECONDS),
            sdk.HookMatcher(matcher=WRITING_TOOLS, hooks=[writing], timeout=HOOK_SECONDS),
        ],
        "PostToolUse": [sdk.HookMatcher(matcher="EnterWorktree|ExitWorktree", hooks=[moved])],
        "PostToolBatch": [sdk.HookMatcher(hooks=[after_tools], timeout=HOOK_SECONDS)],
        "PreCompact": [sdk.HookMatcher(hooks=[before], timeout=HOOK_SECONDS)],
        "SessionStart": [sdk.HookMatcher(matcher="compact", hooks=parts, timeout=HOOK_SECONDS)],
        "SubagentStart": [sdk.HookMatcher(hooks=[subagent])],
    }


def _context(event: str, text: str | None) -> Row:
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}} if text else {}
