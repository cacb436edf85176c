"""Seeded traffic on Slack and Discord, with kills and faults, against a real gateway process.

`python -m tests.faults.soak` runs the long version.
"""

import asyncio
import json
import random
import re
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

import psutil
from sqlalchemy import select

from headway.context.transcript import rows as rows_of
from headway.demo.model import Step
from headway.store import tables
from headway.store.schema import open_store
from tests.peers.discord import CHANNELS
from tests.support.people import OnDiscord, OnSlack
from tests.support.waiting import until
from tests.support.world import World

IN_FLIGHT = 12
TICK_SECONDS = 20
COMMANDS = ("!recall app", "!undo", "!confirm", "!status short")


def answered(person):
    cut = ("cut short", "answer was interrupted")
    final = "\n".join(each for each in person.finished if not any(sign in each for sign in cut))
    return [name for names in re.findall(r"re: ([m\d ]+)\.", final) for name in names.split()]


def interrupted(person):
    return re.findall(r"m\d+", " ".join(re.findall(r"worked on (.*), so that was interrupted", person.text)))


def fates(people):
    """How often each message was answered, or reported as cut. A failure's notice names no message."""
    return Counter(name for person in people for name in answered(person) + interrupted(person))


def is_in_order(person):
    numbers = [int(name[1:]) for name in answered(person)]
    return numbers == sorted(numbers)


def echo(call):
    """Names every message since its last answer, so one that steered the turn is answered too."""
    messages = call.body["messages"]
    said = [json.dumps(each["content"]) for each in messages]
    answers = [
        n for n, text in enumerate(said) if messages[n]["role"] == "assistant" and "tool_use" not in text
    ]
    recent = " ".join(said[max(answers, default=-1) + 1 :])
    names = re.findall(r"writes\]..(m\d+)", recent)
    return Step(f"re: {' '.join(names)}.", tokens=30_000)


def echo_after_a_tool(call):
    """A tool call gives later messages the chance to steer."""
    has_used_it = "tool_use" in json.dumps(
        [each for each in call.body["messages"] if each["role"] == "assistant"][-1:]
    )
    tool = ("Write", {"file_path": f"{uuid.uuid4().hex}.txt", "content": ""})
    return echo(call) if has_used_it else Step(tools=[tool], tokens=30_000)


async def soak(world, messages, conversations, kills, seed=1):
    chance, half = random.Random(seed), conversations // 2
    slack, discord = [f"C{number}" for number in range(half)], CHANNELS[:half]
    people = [
        *(OnSlack(world.slack, each) for each in slack),
        *(OnDiscord(world.discord, each) for each in discord),
    ]
    chat = {
        "slack": {"channels": [{"id": each, "mode": "auto"} for each in slack]},
        "discord": {"guilds": [{"id": "20", "channels": [{"id": each, "mode": "auto"} for each in discord]}]},
    }
    ticks = {
        "tick": {"type": "cron", "cron": f"*/{TICK_SECONDS} * * * * *", "timezone": "UTC", "prompt": "tick"}
    }
    world.configure(
        "slack", "discord", chat=chat, instances={"max_concurrent": 3}, isolation="worktree", schedules=ticks
    )
    world.model.improvise = echo_after_a_tool
    gateway, memory, outages = await world.spawn("start"), [], []
    # The kills fall in the first half, so that one process lives through the second and shows its memory.
    kill_at = set(chance.sample(range(3, messages // 2), kills))
    for number in range(messages):
        await until(lambda sent=number: sent - len(fates(people)) < IN_FLIGHT, 90, lambda g=gateway: g.output)
        await chance.choice(people).say(f"m{number}")
        if number % 25 == 24:
            person = chance.choice(people)
            for command in COMMANDS:
                await person.say(command)
        await _trouble(world, chance)
        if number in kill_at:
            await asyncio.sleep(chance.random())
            killed_at = time.time()
            await gateway.kill()
            gateway = await world.spawn("start")
            outages.append((killed_at, time.time()))
        if number >= messages // 2:
            memory.append(psutil.Process(gateway.child.pid).memory_info().rss / 2**20)
    with suppress(AssertionError):
        await until(lambda: len(fates(people)) == messages, 90)
    await gateway.stop()
    counts, quarter = fates(people), len(memory) // 4
    return {
        "messages": messages,
        "interrupted": sum(len(interrupted(each)) for each in people),
        "steered": sum(each["name"] == "+1" for each in world.slack.called("reactions.add"))
        + sum("👍" in path for _, path, _ in world.discord.calls),
        "lost": sorted({f"m{number}" for number in range(messages)} - counts.keys()),
        "doubled": [key for key, count in counts.items() if count > 1],
        "out_of_order": [answered(each) for each in people if not is_in_order(each)],
        **scheduled_runs(world, outages),
        "stray_processes": len(world.agent_processes()),
        "memory_mib_by_quarter": [round(max(memory[n * quarter : (n + 1) * quarter]), 1) for n in range(4)],
    }


def scheduled_runs(world, outages):
    """A due time may go without a run of its own only while Headway is down, or the run before is active."""
    with closing(open_store(world.root / ".headway/headway.db")) as store:
        rows = store.run_here(lambda db: db.execute(select(tables.jobs.c.cause, tables.jobs.c.body)).all())
    runs = sorted(
        (float(cause.rpartition("/")[2]), body["outcome"] and body["outcome"]["at"]) for cause, body in rows
    )
    excused = [*outages, *((due, ended or time.time()) for due, ended in runs)]
    skipped = [
        at
        for (first, _), (last, _) in pairwise(runs)
        for at in range(int(first) + TICK_SECONDS, int(last), TICK_SECONDS)
    ]
    prompts = Counter(
        path.parent.name
        for path in world.transcripts()
        for _ in re.findall(r"run:tick. writes", _prompts_in(path))
    )
    return {
        "runs": len(runs),
        "runs_missed": [
            at for at in skipped if not any(start - 2 <= at <= end + 2 for start, end in excused)
        ],
        "runs_doubled": len(runs)
        - len({due for due, _ in runs})
        + sum(count > 1 for count in prompts.values()),
    }


def _prompts_in(transcript):
    return "".join(
        json.dumps(row["message"])
        for row in rows_of(transcript.read_bytes().splitlines())
        if row.get("type") == "user"
    )


async def _trouble(world, chance):
    roll = chance.random()
    if roll < 0.05:
        world.slack.faults["chat.postMessage"].append(chance.choice(["429", "500", "500-after", "drop"]))
    elif roll < 0.10:
        world.discord.faults.append(chance.choice(["429", "503", "503-after", "drop"]))
    elif roll < 0.12:
        world.slack.cut()
    elif roll < 0.13:
        await world.discord.cut(resumable=chance.random() < 0.7)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with World(Path(folder).resolve()) as world:
            result = await soak(world, messages=1000, conversations=50, kills=15)
    print(json.dumps(result))
    return any(
        result[key]
        for key in ("lost", "doubled", "out_of_order", "runs_missed", "runs_doubled", "stray_processes")
    )


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
