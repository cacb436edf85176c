"""The config really reaches Claude Code."""

import json

from aiohttp import web

from headway.demo.model import Step
from tests.peers.server import Server


class Tracker(Server):
    """An MCP server over HTTP, with one tool."""

    keys = frozenset()

    def routes(self):
        return [web.post("/mcp", self._answer)]

    async def _answer(self, request):
        self.keys |= {request.headers.get("X-Key")}
        asked = await request.json()
        if "id" not in asked:
            return web.Response(status=202)
        info = {"name": "tracker", "version": "1"}
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            },
            "tools/list": {"tools": [{"name": "find", "inputSchema": {"type": "object"}}]},
        }
        return web.json_response(
            {"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], {})}
        )


async def test_tools_prompt_servers_and_plugins(world):
    (plugin := world.root / "plugin/.claude-plugin").mkdir(parents=True)
    (plugin / "plugin.json").write_text('{"name": "own"}')
    (hooks := world.root / "plugin/hooks").mkdir()
    hook = {"type": "command", "command": "echo Said by the plugin"}
    (hooks / "hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    async with Tracker() as tracker:
        server = {"url": f"http://{tracker.host}/mcp", "headers": {"X-Key": "the-header"}, "alwaysLoad": True}
        person = await world.start(
            system_prompt="You are a walrus.",
            tools=["Read", "Bash", "Write"],
            denied_tools=["Write"],
            mcp_servers={"tracker": server},
            plugins=["plugin"],
        )
        await person.ask("Go")
        assert "MCP Servers: tracker" in await person.status()
        assert "the-header" not in str([each.cmdline() for each in world.agent_processes()])
    body = world.model.calls[-1].body
    offered = {each["name"] for each in body["tools"] if not each["name"].startswith("mcp__headway")}
    assert (offered, tracker.keys) == ({"Read", "Bash", "mcp__tracker__find"}, {"the-header"})
    assert body["system"][-1]["text"] == "You are a walrus." and "Said by the plugin" in world.sent()


async def test_allowed_tools_and_the_turn_limit(world):
    world.model.improvise = lambda _: Step(
        tools=[("Bash", {"command": f"git tag t{len(world.model.calls)}"})]
    )
    person = await world.start(max_turns=2, allowed_tools=["Bash(git tag *)"])
    await person.ask("Go", "max_turns")
    assert len(world.model.calls) == 2 and (world.repo / ".git/refs/tags/t1").exists()
    assert len(str(world.model.calls[0].body["system"])) > 5000  # Claude Code's own prompt.
