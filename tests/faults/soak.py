"""Seeded traffic on Slack and Discord, with kills and faults, against a real gateway process.

`python -m tests.faults.soak` runs the long version.
"""

import asyncio
import json
import random
import re
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

import psutil
from sqlalchemy import select

from headway.context.transcript import rows as rows_of
from headway.demo.model import Step
from headway.store import conversations as stored_conversations
from headway.store import tables
from headway.store.schema import open_store
from headway.unattended.runs import FAILURES_REPORTED
from tests.faults.history_soak import forget_soak, upgrade_soak
from tests.faults.sync_soak import sync_soak
from tests.peers.discord import CHANNELS
from tests.support.people import OnDiscord, OnSlack
from tests.support.shell import git
from tests.support.steps import bash
from tests.support.waiting import until
from tests.support.world import World

IN_FLIGHT = 12
FEWEST_RUNS = 3
COMMANDS = ("!recall app", "!undo", "!confirm", "!status short")
TRACKED, EDITED = 400, 200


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


async def soak(world, messages, conversations, kills, tick_seconds, seed=1):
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
        "tick": {"type": "cron", "cron": f"*/{tick_seconds} * * * * *", "timezone": "UTC", "prompt": "tick"}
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
    # How many due times the traffic spans depends on the machine's speed, and on the second when it began.
    await until(lambda: _completed(_runs(world)) >= FEWEST_RUNS, 120, lambda: gateway.output)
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
        **scheduled_runs(world, outages, tick_seconds),
        "stray_processes": len(world.agent_processes()),
        "memory_mib_by_quarter": [round(max(memory[n * quarter : (n + 1) * quarter]), 1) for n in range(4)],
    }


def _runs(world):
    """Each run's due time, and its outcome if it has ended."""
    with closing(open_store(world.root / ".headway/headway.db")) as store:
        rows = store.run_here(lambda db: db.execute(select(tables.jobs.c.cause, tables.jobs.c.body)).all())
    runs = [(int(float(cause.rpartition("/")[2])), body["outcome"]) for cause, body in rows]
    return sorted(runs, key=itemgetter(0))


def _completed(runs):
    return sum(outcome["status"] == "completed" for _, outcome in runs if outcome)


def missed(runs, outages, tick_seconds):
    """A due time may lack a run only while Headway is down, a run is active, or the schedule backs off."""
    excused = [*outages, *((due, outcome["at"] if outcome else time.time()) for due, outcome in runs)]
    skipped, failures = [], 0
    for (due, outcome), (next_due, _) in pairwise(runs):
        failures = failures + 1 if outcome["status"] == "failed" else 0
        if failures < FAILURES_REPORTED:
            skipped += range(due + tick_seconds, next_due, tick_seconds)
    return [at for at in skipped if not any(start - 2 <= at <= end + 2 for start, end in excused)]


def scheduled_runs(world, outages, tick_seconds):
    runs = _runs(world)
    prompts = Counter(
        path.parent.name
        for path in world.transcripts()
        for _ in re.findall(r"run:tick. writes", _prompts_in(path))
    )
    return {
        "runs": len(runs),
        "runs_missed": missed(runs, outages, tick_seconds),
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


async def worktree_soak(world, rounds, seed=1):
    """Each round is a conversation that is killed in its creation, a fork, an undo and `!done`."""
    chance, channels = random.Random(seed), [f"C{number}" for number in range(rounds)]
    for number in range(TRACKED):
        (world.repo / f"{number}.txt").write_text("committed\n")
    git(world.repo, "add", ".")
    git(world.repo, "commit", "-qm", "Files")
    chat = {"slack": {"channels": [{"id": each, "mode": "auto"} for each in channels]}}
    world.configure(chat=chat, isolation="worktree", allowed_tools=["Bash"])
    world.model.improvise = lambda _: Step("Okay.")
    gateway, faults, kills, store = await world.spawn("start"), [], 0, world.repo / ".git/headway"

    async def kill_in(person, text, note):
        """Soon after the note that the work has begun. Half of the time git dies too, as in a power cut."""
        nonlocal gateway, kills
        await person.say(text)
        async with asyncio.timeout(60):
            while not list(store.glob(note)):
                await asyncio.sleep(0.001)
        await asyncio.sleep(chance.random() ** 2 * 0.05)
        children = psutil.Process(gateway.child.pid).children(recursive=True) if chance.random() < 0.5 else []
        await gateway.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        kills, gateway = kills + 1, await world.spawn("start")
        await person.ask("!footer off", "ooter")  # It waits its turn behind the command that was cut.
        await person.ask("Go on")
        faults.extend(f"after {text}: {each}" for each in _worktree_faults(world))

    for channel in channels:
        person = OnSlack(world.slack, channel)
        await kill_in(person, "Begin", "worktrees/*.json")
        path = Path(world.stored(f"coder:slack:{channel}")[0].worktree.path)
        for command in ("echo draft > draft", f"for n in $(seq {EDITED}); do echo edited > $n.txt; done"):
            world.model.plan(bash(command))
            await person.ask("Work")
        for text, note in (
            ("!fork", "worktrees/*.json"),
            ("!undo --yes", "top/unfinished/*"),
            ("!done", "worktrees/*.json"),
        ):
            before = git(path, "status", "--short")
            if text == "!done":  # The fork takes its first turn, and its note goes.
                for root in {
                    each["thread_ts"] for each in world.slack.posts(channel) if each.get("thread_ts")
                }:
                    await person.ask("In the fork", thread_ts=root)
            await kill_in(person, text, note)
            after = git(path, "status", "--short")
            is_mixed_unsaid = 0 < after.count(" M ") < EDITED and "stopped part way" not in person.text
            if "?? draft" not in after or (is_mixed_unsaid if "undo" in text else after != before):
                faults.append(f"after {text}: {channel} has lost changes, or has mixed files")
    await gateway.stop()
    return {"worktree_kills": kills, "worktree_faults": faults}


def _worktree_faults(world):
    """Every folder, branch and entry of git's must be a conversation's, and whole."""
    with closing(open_store(world.root / ".headway/headway.db")) as store:
        known = [each.worktree for each in store.run_here(stored_conversations.with_worktrees)]
    folders = world.home.glob(".local/share/headway/worktrees/*/*")
    found = {
        "folders": ({str(each) for each in folders}, {each.path for each in known}),
        "entries": (
            {each.name for each in world.repo.glob(".git/worktrees/*")},
            {each.name for each in known},
        ),
        "branches": (
            set(re.findall(r"headway\S+", git(world.repo, "branch"))),
            {each.branch for each in known},
        ),
    }
    faults = [
        f"stray or missing {kind} {there ^ wanted}"
        for kind, (there, wanted) in found.items()
        if there != wanted
    ]
    for each in known:
        status = subprocess.run(["git", "status", "--short"], cwd=each.path, capture_output=True, text=True)
        if status.returncode or "D " in status.stdout:
            faults.append(f"{each.branch} is not whole")
    return faults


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
    result = {}
    for part in (
        partial(soak, messages=3000, conversations=50, kills=15, tick_seconds=20),
        partial(worktree_soak, rounds=5),
        partial(forget_soak, rounds=10),
        lambda world: asyncio.to_thread(sync_soak, world.root / "team", rounds=20),
        upgrade_soak,
    ):
        with tempfile.TemporaryDirectory() as folder:
            async with World(Path(folder).resolve()) as world:
                result |= await part(world)
    print(json.dumps(result))
    troubles = ("lost", "doubled", "out_of_order", "runs_missed", "runs_doubled", "stray_processes")
    return any(found for key, found in result.items() if key in troubles or key.endswith("_faults"))


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
