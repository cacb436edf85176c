"""The plugin's MCP server, which Claude Code starts and talks to on standard input and output."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from headway import __version__
from headway.agent.launch import Tool
from headway.commands.caller import Caller, Front
from headway.commands.tools import INSTRUCTIONS, memory_tools
from headway.context.locating import claude_home
from headway.errors import HeadwayError
from headway.memory.access import in_plain_session

NO_SESSION = "Claude Code did not say which session this is. Run `headway recall TEXT` in the shell instead."


def current_session() -> str:
    """Claude Code keeps this in a file named after its process.

    CLAUDE_CODE_SESSION_ID would not do: a server outlives `/clear`, and keeps the id that it began with.
    """
    for process in psutil.Process().parents():
        with suppress(OSError, ValueError, KeyError):
            record = Path(claude_home(), "sessions", f"{process.pid}.json")
            return str(json.loads(record.read_bytes())["sessionId"])
    raise HeadwayError(NO_SESSION)


def local_tools(folder: Path, session: Callable[[], str]) -> list[Tool]:
    """`session` is asked at each call which session this is."""

    async def caller() -> Caller:
        return Caller(Front.TOOL, in_plain_session(folder, key := session()), key)

    return memory_tools(caller)


async def serve(tools: list[Tool]) -> None:
    """Until the input ends."""
    by_name = {tool.name: tool for tool in tools}

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_described, tools)))

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if call.name not in by_name:
                raise HeadwayError(f"There is no tool named {call.name}.")
            text, is_error = await by_name[call.name].run(call.arguments or {}), False
        except HeadwayError as error:
            text, is_error = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    server = Server(
        "headway",
        version=__version__,
        instructions=INSTRUCTIONS if tools else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _described(tool: Tool) -> types.Tool:
    schema = {"type": "object", "properties": tool.parameters, "required": list(tool.required)}
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema)
