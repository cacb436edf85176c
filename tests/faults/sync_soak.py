"""Kills `headway sync` at seeded moments, with and without its git, while two people go on working."""

import random
import subprocess
import time
from contextlib import suppress

import psutil

from tests.support.shell import HEADWAY
from tests.sync.team import Team


def sync_soak(root, rounds, seed=1):
    """`root` must not exist yet. Counts the sessions that end up missing, doubled or not withdrawn."""
    chance, team = random.Random(seed), Team(root)
    machines, titles, excluded, kills = [team.join("Ada"), team.join("Ben")], [], [], 0
    for machine in machines:
        machine.session(title := f"The first session in {machine.home.name}")
        titles.append(title)
        began = time.monotonic()
        subprocess.run([*HEADWAY, "sync", "--yes", "--to", "origin"], check=True, **_on(machine))
        seconds = time.monotonic() - began
    for number in range(rounds):
        machine = chance.choice(machines)
        session = machine.session(title := f"Session number {number}.")
        if chance.random() < 0.2:
            machine.sync()
            machine.run("sync", "--fetch-only", "--exclude", session.id)
            excluded.append(title)
        else:
            titles.append(title)
        process = psutil.Popen([*HEADWAY, "sync", "--yes"], **_on(machine))
        time.sleep(chance.uniform(0.3, 1) * seconds)
        for each in [process, *(process.children(recursive=True) if chance.random() < 0.5 else ())]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        kills += process.wait() != 0
    for lock in team.remote.glob(
        "refs/headway/*.lock"
    ):  # The remote's own git was a child too. A host's is not.
        lock.unlink()
    for machine in (*machines, machines[0]):
        machine.sync()
    listed = [[each["title"] for each in machine.json("log", "--limit", "1000")] for machine in machines]
    return {
        "sync_kills": kills,
        "sync_faults": sum(each.count(title) != 1 for each in listed for title in titles)
        + sum(title in team.in_refs() or all(title in each for each in listed) for title in excluded)
        + abs(len(team.refs()) - len(machines)),
    }


def _on(machine):
    return {
        "cwd": machine.repo,
        "env": machine.env,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
    }
