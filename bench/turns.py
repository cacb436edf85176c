"""Turns with an instant model, against a real gateway process."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

import psutil
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from bench.timing import alone, compared, exchange, medians
from tests.support.people import OnSlack
from tests.support.postgres import Postgres, find_programs
from tests.support.shell import git
from tests.support.steps import bash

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
    yield compared("Warm turn, Slack event to posted answer", ours, bare, "a bare warm SDK client", 2.3)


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
    yield compared("First turn of a conversation", ours, bare, "a bare cold SDK client", None)


async def worktree_turn(world):
    """Its first tool that can write waits for the worktree's first snapshot."""
    for number in range(5000):
        (path := world.repo / f"d{number // 25}/f{number}.py").parent.mkdir(exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)
    for arguments in (("add", "."), ("commit", "--quiet", "--message=Files"), ("gc", "--quiet")):
        git(world.repo, *arguments)
    channels = [f"C{number}" for number in range(8)]
    chat = {"slack": {"channels": [{"id": each, "mode": "auto"} for each in channels]}}
    world.configure(chat=chat, isolation="worktree", allowed_tools=["Bash"])
    await world.spawn("start")

    def turn():
        world.model.plan(bash("touch new.txt"))
        return OnSlack(world.slack, channels.pop()).ask("Hello")  # The answer may be an edit of a draft.

    def add():
        git(world.repo, "worktree", "add", "--quiet", "--detach", str(world.root / str(len(channels))))

    await medians(1, turn, pause=1)
    ours, bare = await medians(7, turn, add, pause=0.7)
    yield compared(
        "A new worktree's first turn, with 5,000 files and a tool", ours, bare, "`git worktree add`", None
    )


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
        for work, text, expecting in (("Warm turn", "Hello", "Okay"), ("`!status`", "!status", "Status")):
            works = [partial(through, world, links, index, text, expecting) for index in (1, 0)]
            await medians(5, *works)
            ours, one = await medians(60, *works, pause=SETTLE)
            yield compared(f"{work} on a worker, through PostgreSQL", ours, one, "one machine", None)
        for process in (single, *processes):
            await process.stop()


async def words_kept(world):
    person = await world.start()
    said = [f"Decision {number}: " + "keep it simple, " * 20 + "please." for number in range(60)]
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
        yield alone(f"Gateway's idle memory after a turn, with {title} and the web page", memory, "MiB")
        await gateway.stop()
