"""Turns with an instant model, against a real gateway process."""

import asyncio
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from bench.timing import alone, compared, exchange, medians
from tests.support.postgres import Postgres, find_programs
from tests.support.waiting import until

RELEASE = "a70c5a0"
SETTLE = 0.05  # What Claude Code does after a turn must not fall into the next one's time.


def bare_client(world):
    options = ClaudeAgentOptions(
        cwd=world.repo,
        model="claude-sonnet-4-6",
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=["project"],
    )
    return ClaudeSDKClient(options)


async def bare_turn(client):
    await client.query("Hello")
    async for _ in client.receive_response():
        pass


async def warm_turn(world):
    world.configure()
    await world.spawn("start")
    async with bare_client(world) as client:
        works = (lambda: exchange(world, "Hello", expecting="Okay"), lambda: bare_turn(client))
        await medians(5, *works)
        ours, bare = await medians(60, *works, pause=SETTLE)
    yield compared("Warm turn, Slack event to posted answer", ours, bare, "a bare warm SDK client", 1.6)


async def against_release(world):
    (source := world.root / "release").mkdir()
    unpack = f"git archive {RELEASE} src | tar -x -C {source} && {sys.executable} -m compileall -q {source}"
    if subprocess.run(unpack, shell=True, cwd=Path(__file__).parents[1], capture_output=True).returncode:
        yield f"| Warm turn against {RELEASE} | skipped: this checkout lacks that commit | | | |"
        return
    release = ("--state-dir", "other"), world.env | {"PYTHONPATH": str(source / "src")}
    world.configure("slack", "web")
    starts = [(await start_time(world, (), world.env), await start_time(world, *release)) for _ in range(7)]
    ours, then = map(median, zip(*starts, strict=True))
    yield compared("Start to connected, with Slack and the web page", ours, then, f"release {RELEASE}", None)
    world.configure()
    await world.spawn("start")
    await world.spawn("start", *release[0], env=release[1])
    links = list(world.slack.sockets)
    works = [partial(through, world, links, index, "Hello", "Okay") for index in (0, 1)]
    await medians(5, *works)
    ours, then = await medians(100, *works, pause=SETTLE)
    yield compared("Warm turn with no tool", ours, then, f"release {RELEASE}", 1.05)


async def start_time(world, arguments, env):
    began = time.perf_counter()
    starting = asyncio.create_task(world.spawn("start", *arguments, env=env))
    await until(lambda: world.slack.sockets)
    taken = (time.perf_counter() - began) * 1000
    await (await starting).stop()
    return taken


def through(world, links, index, text, expecting):
    """An exchange with one of several gateways, each in a channel of its own."""
    world.slack.sockets.sort(key=lambda each: each is links[index])  # Events go to the last.
    return exchange(world, text, f"C{index + 1}", expecting)


async def first_turn(world):
    channels = [f"C{number}" for number in range(16)]
    chat = {"slack": {"channels": [{"id": each, "mode": "auto"} for each in channels]}}
    world.configure(chat=chat, fleet={"gateway": {"max_warm_agents": 20}})
    await world.spawn("start")
    async with AsyncExitStack() as clients:

        async def cold():
            await bare_turn(await clients.enter_async_context(bare_client(world)))

        works = (lambda: exchange(world, "Hello", channels.pop(), "Okay"), cold)
        await medians(1, *works, pause=1)
        ours, bare = await medians(15, *works, pause=0.7)
    yield compared("First turn of a conversation", ours, bare, "a bare cold SDK client", 1.15)


async def cluster_turn(world):
    if not (programs := find_programs()):
        yield "| A turn on a worker | skipped: PostgreSQL is not installed | | | |"
        return
    with Postgres(programs) as postgres:
        url, processes = postgres.new_database(), []
        world.configure()
        single = await world.spawn("start")
        [link] = world.slack.sockets
        processes += [await world.spawn("start", "--database", url, "--no-agents", "--state-dir", "other")]
        processes += [await world.spawn("worker", "--database", url)]
        links = [link, world.slack.sockets[-1]]

        await asyncio.sleep(2)
        for work, text, expecting, target in (
            ("Warm turn", "Hello", "Okay", 1.5),
            ("`!status`", "!status", "Status", None),
        ):
            works = [partial(through, world, links, index, text, expecting) for index in (1, 0)]
            await medians(5, *works)
            ours, one = await medians(60, *works, pause=SETTLE)
            yield compared(f"{work} on a worker, through PostgreSQL", ours, one, "one machine", target)
        for process in (single, *processes):
            await process.stop()


async def words_kept(world):
    person, said = (
        await world.start(),
        [f"Decision {number}: " + "keep it simple, " * 20 + "please." for number in range(60)],
    )
    for quarter, (command, reply) in enumerate(
        [("!compact", "compacted")] * 3 + [("!handoff", "Handed off")]
    ):
        for text in said[quarter * 15 :][:15]:
            await person.ask(text)
        await person.ask(command, reply)
    kept = sum(text in world.sent() for text in said)
    title = "People's messages in the first call after 3 compactions and a handoff"
    yield f"| {title} | {kept} of {len(said)} | | | All |"


async def idle_memory(world):
    for title, platforms in (("Slack", ["slack"]), ("Slack and Discord", ["slack", "discord"])):
        world.configure(*platforms, "web")
        gateway = await world.spawn("start")
        await exchange(world, "Hello", expecting="Okay")
        await asyncio.sleep(3)
        memory = psutil.Process(gateway.child.pid).memory_info().rss / 2**20
        yield alone(f"Gateway's idle memory after a turn, with {title} and the web page", memory, "MiB", 115)
        await gateway.stop()
