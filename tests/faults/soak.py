"""Seeded traffic on Slack and Discord, with kills and faults, against a real gateway process.

`python -m tests.faults.soak` runs the long version.
"""

import asyncio
import json
import random
import re
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from headway.demo.model import Step
from tests.peers.discord import CHANNELS
from tests.support.people import OnDiscord, OnSlack
from tests.support.waiting import until
from tests.support.world import World

IN_FLIGHT = 12


def fates(people):
    """How often each message was answered, or reported as cut. A failure's notice names no message."""
    found = Counter()
    for person in people:
        final = [each for each in person.messages if "Writing…" not in each]
        found.update(re.findall(r"re: (m\d+)\.", "\n".join(final)))
        found.update(re.findall(r"“(m\d+)”, so that was interrupted", person.text))
    return found


def is_in_order(person):
    numbers = [int(each) for each in re.findall(r"re: m(\d+)\.", person.text)]
    return numbers == sorted(numbers)


def echo(call):
    return Step(f"re: {call.prompt.splitlines()[-1]}.", tokens=30_000)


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
    world.configure("slack", "discord", chat=chat, instances={"max_concurrent": 3})
    world.model.improvise = echo
    gateway, memory = await world.spawn("start"), []
    # The kills fall in the first half, so that one process lives through the second and shows its memory.
    kill_at = set(chance.sample(range(3, messages // 2), kills))
    for number in range(messages):
        await until(lambda sent=number: sent - len(fates(people)) < IN_FLIGHT, 90, lambda g=gateway: g.output)
        await chance.choice(people).say(f"m{number}")
        await _trouble(world, chance)
        if number in kill_at:
            await asyncio.sleep(chance.random())
            await gateway.kill()
            gateway = await world.spawn("start")
        if number >= messages // 2:
            memory.append(psutil.Process(gateway.child.pid).memory_info().rss / 2**20)
    with suppress(AssertionError):
        await until(lambda: len(fates(people)) == messages, 90)
    await gateway.stop()
    counts, quarter = fates(people), len(memory) // 4
    return {
        "messages": messages,
        "interrupted": sum(each.text.count("so that was interrupted") for each in people),
        "lost": sorted({f"m{number}" for number in range(messages)} - counts.keys()),
        "doubled": [key for key, count in counts.items() if count > 1],
        "out_of_order": [each.channel for each in people if not is_in_order(each)],
        "stray_processes": len(world.agent_processes()),
        "memory_mib_by_quarter": [round(max(memory[n * quarter : (n + 1) * quarter]), 1) for n in range(4)],
    }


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
    return any(result[key] for key in ("lost", "doubled", "out_of_order", "stray_processes"))


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
