import asyncio
import sys

import pytest

from headway.demo.model import Step
from tests.support.waiting import until

# An MCP server whose one tool returns 20 MB.
FLOOD = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "flood", "version": "1"}},
        "tools/list": {"tools": [{"name": "all", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "x" * 15_000_000}]},
    }.get(asked["method"], {})
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.mark.parametrize(
    ("error", "told"),
    [
        ((401, "invalid x-api-key"), "ANTHROPIC_API_KEY"),
        ((400, "Your credit balance is too low"), "run out of credit"),
        ((404, "model: nope"), "!model NAME"),
        ((400, "prompt is too long: 250000 tokens > 200000 maximum"), "too long"),
    ],
)
async def test_a_failure_is_told_with_its_fix_and_moves_nothing(world, error, told):
    person = await world.start()
    world.model.plan(Step("Okay.", tokens=50_000))
    await person.ask("One")
    working, summary = world.model.improvise, world.model.compaction
    world.model.improvise, world.model.compaction = lambda _: Step(error=error), Step(error=error)
    await person.ask("Two", told)
    assert "50,000 / 200,000" in await person.status()
    world.model.improvise, world.model.compaction = working, summary
    await person.ask("!retry")
    assert world.model.calls[-1].prompt.endswith("Two")


async def test_no_login(world):
    del world.env["ANTHROPIC_API_KEY"]
    await (await world.start()).ask("Go", "not logged in")


@pytest.mark.parametrize(("status", "told"), [(429, "rate limit"), (529, "overloaded")])
async def test_retries_are_told_once_and_the_answer_follows(world, status, told):
    person = await world.start()
    world.model.plan(Step(error=(status, "later"), times=2))
    await person.ask("Go")
    assert person.text.count(told) == person.text.count("retrying") == 1


async def test_a_hanging_model_is_told_and_can_be_stopped(world):
    person = await world.start(fleet={"gateway": {"silence_notice_minutes": 0.01}})
    world.model.plan(Step("", hold=asyncio.Event()))
    await person.ask("Go", "Nothing has come from the model")
    await until(lambda: world.model.calls)
    await person.ask("!stop", "Stopped")
    await person.ask("Again")


async def test_a_process_that_dies_takes_its_tools_along(world):
    person = await world.start(allowed_tools=["Bash"])
    world.model.plan(Step(tools=[("Bash", {"command": "tail -f app.py"})]))
    await person.say("About walruses")
    await until(lambda: world.agent_processes("tail"))
    for process in world.agent_processes("claude"):
        process.kill()
    await person.sees("process died")
    assert not world.agent_processes()
    await person.ask("Again")
    assert "About walruses" in world.sent()


async def test_a_process_that_dies_while_idle_or_is_frozen(world):
    person = await world.start()
    await person.ask("One")
    world.agent_processes("claude")[0].kill()
    await until(lambda: not world.agent_processes())
    await person.ask("Two")
    [frozen] = world.agent_processes("claude")
    frozen.suspend()
    await person.say("Three")
    await until(lambda: world.stored()[0].state == "working")
    await person.ask("!stop", "Stopped")
    await person.ask("Four")
    assert not frozen.is_running()


async def test_huge_results_and_a_torn_transcript(world):
    server = {"command": sys.executable, "args": ["-c", FLOOD], "alwaysLoad": True}
    person = await world.start(mcp_servers={"flood": server}, allowed_tools=["mcp__flood__all", "Bash"])
    large = ("Write", {"file_path": str(world.repo / "large.txt"), "content": "0123456789 " * 2_000_000})
    tools = [("mcp__flood__all", {}), ("Bash", {"command": "head -c 20000000 /dev/zero | tr '\\0' x"}), large]
    world.model.plan(*(Step(tools=[each], tokens=30_000) for each in tools), Step("Okay.", tokens=44_000))
    await person.say("About walruses")
    await person.sees("Okay.", seconds=120)  # Claude Code takes its time over this much text.
    assert "44,000 / 200,000" in await person.status()
    await world.stop()
    with world.transcripts()[0].open("a") as transcript:
        transcript.write('{"type": "assistant", "message": {"id": "to')
    await world.start()
    world.model.plan(Step("Okay.", tokens=45_000))
    await person.say("Go on")
    await person.sees("Okay.", times=2, seconds=120)
    assert "45,000 / 200,000" in await person.status() and "transcript is gone" not in person.text
