"""Kills Headway at seeded moments of a forget, and of the upgrade from f16a03f."""

import asyncio
import json
import random
import subprocess
import time

from tests.released.test_f16a03f_files import unpack
from tests.support.people import OnSlack
from tests.support.shell import HEADWAY, headway_async
from tests.support.waiting import until

MESSAGES = 3
UPGRADED = {"narwhal": "narwhal", "tapir": "tapir", "heron": "heron", "ibex": "with [hidden]"}


async def forget_soak(world, rounds, seed=1):
    """Each kill falls after the forget has begun, and the next start must finish it."""

    def is_forgetting():
        return any(world.home.glob(".local/share/headway/forgetting/*.json"))

    chance, person, faults, kills = random.Random(seed), OnSlack(world.slack), [], 0
    world.slack.post_limit.per_second = 10**6
    world.configure()
    gateway = await world.spawn("start")
    for number in range(rounds):
        word = f"quokka{number}x"
        for each in range(MESSAGES):
            await person.ask(f"Message {each} has {word}")
        for scope in ("", "channel: ", "project: "):
            await person.ask(f"!pin {scope}Never say {word}", "Pinned")
        await person.ask(f"!forget {word}", "would erase")
        await person.say("!confirm")
        deadline = time.monotonic() + 30
        while not is_forgetting() and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        await asyncio.sleep(chance.uniform(0, 0.08))
        await gateway.kill()
        kills += is_forgetting()
        gateway = await world.spawn("start")
        await until(lambda: not is_forgetting())
        brief = await person.ask("!brief", "<headway-brief>")
        found = await headway_async("recall", word, cwd=world.repo, env=world.env)
        if word in brief or "Nothing matches" not in found.stdout:
            faults.append(word)
    await gateway.stop()
    return {"forget_kills": kills, "forget_faults": faults}


async def upgrade_soak(world, seed=1):
    """Kills one upgrade again and again, each time a little later, until it gets through."""
    chance, kills, seconds = random.Random(seed), 0, 0.15
    unpack(world)
    while True:
        quiet = subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *HEADWAY, "log", cwd=world.repo, env=world.env, stdout=quiet, stderr=quiet
        )
        try:
            status = await asyncio.wait_for(process.wait(), seconds := seconds + chance.uniform(0.01, 0.06))
            break
        except TimeoutError:
            process.kill()
            await process.wait()
            kills += 1
    faults = [f"exit status {status}"] if status else []
    for word, wanted in UPGRADED.items():
        hits = json.loads(
            (await headway_async("recall", word, "--json", cwd=world.repo, env=world.env)).stdout
        )
        faults += (
            [word] if sum(wanted in each["text"] and each["kind"] == "prompt" for each in hits) != 1 else []
        )
    return {"upgrade_kills": kills, "upgrade_faults": faults}
