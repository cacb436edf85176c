"""The agent's tools, by themselves and in the real Claude Code."""

import asyncio
import json
import re
from contextlib import closing

import pytest

from headway.commands.caller import Caller, Front
from headway.commands.tools import memory_tools
from headway.context.entries import FOR_EVER, Kind
from headway.demo.model import Step
from headway.errors import HeadwayError
from headway.history.scope import Scope
from headway.memory.access import Viewer
from headway.store.schema import open_store
from tests.memory.test_search import add, said
from tests.support.shell import CLAUDE, HEADWAY, headway
from tests.support.steps import bash


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "index.db")) as opened:
        yield opened


@pytest.fixture
def use(store, tmp_path):
    async def caller():
        return Caller(Front.TOOL, Viewer(tmp_path, Scope([], [("c", 50, FOR_EVER)]), store=store))

    tools = {tool.name: tool for tool in memory_tools(caller)}
    return lambda name, **given: tools[name].run(given)


async def test_a_hit_leads_to_its_page_and_all_stays_short(store, use):
    log = "".join(f"step {number} of the build\n" for number in range(3000))
    add(
        store, *(said(f"{n} {log[:4000]}", speaker="N" * 200) for n in range(30)), said(log, Kind.TOOL_OUTPUT)
    )
    add(store, log[:4000], log[:4000])
    many = await use("recall", query="build", limit=100)
    assert "more did not fit" in many and len(many) < 8000
    hits = await use("recall", query="step 2500 of", kind="tool_output")
    key, page = re.search(r"id (\S+) · page (\d+)\n(?:.*\n)*?step 2500 of", hits).groups()
    text = await use("recall_read", id=key, page=int(page))
    assert "step 2500 of" in text and text.count("UTC") == 6 and len(text) < 8000


async def test_filters_cannot_widen_what_is_allowed(store, use):
    add(store, old := said("walrus", at=10))
    add(store, "walrus", conversation="d")
    assert "Nothing matches" in await use("recall", query="walrus", after="1970-01-01", conversation="d")
    for name, given, problem in (
        ("recall_read", {"id": old.id}, "no session"),
        ("why", {}, "location: Field required"),
        ("recall", {"query": "a", "before": "Tuesday"}, "Write a time"),
    ):
        with pytest.raises(HeadwayError, match=problem):
            await use(name, **given)


async def test_plain_claude_code_reaches_its_own_session_and_past_a_clear(world):
    servers = {"mcpServers": {"headway": {"command": HEADWAY[0], "args": ["mcp"]}}}
    options = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
    options += ["--model=claude-sonnet-4-6", "--allowedTools=mcp__headway,Bash(seq *)"]
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 1 << 24}
    claude = await asyncio.create_subprocess_exec(
        CLAUDE,
        "--print",
        *options,
        f"--mcp-config={json.dumps(servers)}",
        cwd=world.repo,
        env=world.env,
        **pipes,
    )

    async def turn(text, *steps):
        world.model.plan(*steps)
        frame = {"type": "user", "message": {"role": "user", "content": text}}
        claude.stdin.write(json.dumps(frame).encode() + b"\n")
        while json.loads(await claude.stdout.readline())["type"] != "result":
            pass

    async def recalled(query, **more):
        await turn("Look it up", Step(tools=[("mcp__headway__recall", {"query": query, **more})]))
        return re.findall("(?s)This is history.*|Nothing matches.*", world.sent())[-1]

    try:
        subagent = ("Agent", {"description": "Look", "prompt": "Look", "run_in_background": False})
        await turn("Count", bash("seq 1 30000"), Step(tools=[subagent]), bash("seq 70001 70003"))
        assert "23455\n23456\n23457" in await recalled("23456")
        assert "70001\n70002\n70003" in await recalled("70002")
        await turn("/clear")
        assert (await recalled("23456", scope="conversation")).startswith("Nothing matches")
        assert "23455\n23456\n23457" in await recalled("23456")
    finally:
        claude.stdin.close()
        await claude.communicate()
    hits = json.loads(headway("recall", "23456", "--json", cwd=world.repo, env=world.env).stdout)
    assert [(hit["kind"], hit["speaker"]) for hit in hits] == [("tool_output", "Bash")]
