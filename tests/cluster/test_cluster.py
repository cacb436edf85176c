"""One gateway and several workers on a real PostgreSQL. Whatever is killed or paused is a real process."""

import asyncio
import json
import os
import random
import re
import shutil
import signal
import time

import pytest

from headway.app.installation import Installation
from headway.app.start import serving
from headway.cluster.channel import TO_GATEWAY, connect, encode
from headway.demo.model import Step
from headway.gateway.connector import Connector
from headway.store import conversations
from headway.store.records import Address
from headway.store.signals import Progress
from tests.cluster import impatient
from tests.faults.soak import echo, fates, is_in_order
from tests.support.people import OnSlack
from tests.support.shell import git, headway_async
from tests.support.steps import bash
from tests.support.waiting import until


@pytest.fixture
def person(world, postgres, monkeypatch):
    monkeypatch.setattr(Connector, "draft_delay", 0.1)
    world.env["HEADWAY_DATABASE_URL"] = postgres.new_database()
    channels = [{"id": f"C{number}", "mode": "auto"} for number in range(1, 7)]
    world.configure(
        chat={"slack": {"channels": channels}},
        instances={"max_concurrent": 2},
        fleet={"gateway": {"shutdown_grace_seconds": 20}},
    )
    world.model.improvise = echo
    return OnSlack(world.slack)


@pytest.fixture
def quick_takeover(world, monkeypatch):
    """In this process and in those that the test starts."""
    for wait in impatient.WAITS:
        monkeypatch.setattr(*wait)
    world.prepare = impatient.shorten_waits


async def new_gateway(world):
    """In this process, and with no agents. Returns the page's address."""
    os.environ.update(world.env)
    running = serving(Installation.find(world.config, None), runs_agents=False)
    return (await world.stack.enter_async_context(running))[2]


async def new_worker(world, *options):
    """With a home of its own, as on another machine, and with no chat tokens."""
    (home := world.root / f"home-{random.randbytes(4).hex()}").mkdir()
    env = {name: value for name, value in world.env.items() if not name.endswith("_TOKEN")}
    return await world.spawn(
        "worker", *options, env=env | {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude")}
    )


async def test_a_message_waits_for_a_worker_and_then_everything_crosses(world, person, quick_takeover):
    gateway = await world.spawn("start", "--no-agents")
    assert "already running" in (await headway_async("start", cwd=world.root, env=world.env, status=1)).stderr
    await person.ask("m0", "No worker runs coder now")
    assert "Worker: none" in await person.status()
    worker = await new_worker(world)
    await person.sees("re: m0.")
    assert re.search(rf"Worker: .+:{worker.child.pid}\n.*30,000 / 200,000", await person.status(), re.DOTALL)
    world.model.plan(
        Step(tools=[("Bash", {"command": "env > env.txt"})]), Step("Streaming", hold=asyncio.Event())
    )
    await person.ask("m1", "asks to use")
    await person.ask("Steered", "approves nothing")
    await person.ask("!allow", "Streaming", in_draft=True)
    assert "Steered" in world.sent()
    await person.ask("!stop", "Stopped")
    assert "database-password" not in (world.repo / "env.txt").read_text() + gateway.output + worker.output
    assert (await worker.stop(), await gateway.stop()) == (0, 0)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
async def test_another_worker_takes_over_from_a_dead_or_paused_one(world, person, how, quick_takeover):
    await new_gateway(world)
    first = await new_worker(world)
    await person.ask("m0", "re: m0.")
    world.model.plan(Step("Half done", hold=(hold := asyncio.Event())))
    await person.ask("m1", "Half done", in_draft=True)
    await person.say("!later m2")
    second = await new_worker(world)
    first.child.send_signal(how)
    await person.sees("re: m2.", seconds=60)
    assert "“m1”, so that was interrupted" in person.text and "from its stored transcript" in person.text
    assert "re: m0." in world.sent() and sum(call.prompt.endswith("m1") for call in world.model.calls) == 1
    if how == signal.SIGSTOP:
        before = person.messages
        hold.set()
        first.child.send_signal(signal.SIGCONT)
        await until(lambda: "Another worker has taken over" in first.output)
        assert person.messages == before
    assert f":{second.child.pid}\n" in await person.status()
    assert len(world.agent_processes("claude")) == 1
    assert len(list(world.root.glob(".headway/run/*/claude-resume-*"))) == 1
    await second.kill()
    await until(lambda: not list(world.root.glob(".headway/run/*/claude-resume-*")))


async def test_a_draft_from_a_worker_that_was_replaced_is_not_shown(world, person):
    url = world.env["HEADWAY_DATABASE_URL"]
    await world.start()
    await person.ask("m0", "re: m0.")
    owner = await world.store.run(conversations.owner_of, "coder:slack:C1")
    address = Address(agent="coder", platform="slack", channel="C1")
    async with await connect(url) as connection:
        for text, sender in (("Stale", "replaced"), ("Current", owner)):
            draft = Progress(
                key=text,
                conversation="coder:slack:C1",
                address=address,
                begun_at=time.time(),
                text=text,
                activity=None,
                owner=sender,
            )
            await connection.execute(
                "SELECT pg_notify(%s, %s)", [TO_GATEWAY, encode({"progress": draft.to_json()})]
            )
    await person.sees("Current", in_draft=True)  # Drafts are posted in the order that they came.
    assert "Stale" not in person.text


async def test_a_database_restart_does_not_even_cut_a_turn(world, person, postgres):
    await world.start()
    world.model.plan(Step("Steady", hold=(hold := asyncio.Event())))
    await person.ask("m0", "Steady", in_draft=True)
    await asyncio.to_thread(postgres.crash)
    hold.set()
    await person.say("m1")
    await asyncio.to_thread(postgres.start)
    await person.sees("re: m1.")
    assert "interrupted" not in person.text and "Writing" not in person.text


async def test_kills_pauses_and_a_database_crash_under_load(world, person, postgres, quick_takeover):
    chance, people = random.Random(1), [OnSlack(world.slack, f"C{number}") for number in range(1, 7)]
    gateway = await world.spawn("start", "--no-agents")
    workers = await asyncio.gather(*(new_worker(world) for _ in range(3)))
    for number in range(90):
        await until(lambda sent=number: sent - len(fates(people)) < 25, 90, lambda: gateway.output)
        await chance.choice(people).say(f"m{number}")
        await asyncio.sleep(0.1)
        if number == 20:
            await workers[0].kill()
            workers[0] = await new_worker(world)
        elif number in (30, 80):
            workers[1].child.send_signal(signal.SIGSTOP if number == 30 else signal.SIGCONT)
        elif number == 50:
            await asyncio.to_thread(postgres.crash)
            await asyncio.to_thread(postgres.start)
        elif number == 70:
            await workers[2].stop()
            workers[2] = await new_worker(world)
    await until(
        lambda: len(fates(people)) == 90,
        90,
        lambda: str(fates(people)) + "".join(each.output for each in workers),
    )
    for each in (*workers, gateway):
        await each.stop()
    assert set(fates(people).values()) == {1}, [each.messages for each in people]
    assert all(map(is_in_order, people))
    assert not world.agent_processes()


async def test_a_sqlite_store_moves_with_its_transcripts(world, person):
    url = world.env.pop("HEADWAY_DATABASE_URL")
    await world.start()
    await person.ask("m0", "re: m0.")
    await world.stop()
    await headway_async("copy-store", "--database", url, cwd=world.root, env=world.env)
    shutil.rmtree(world.home / ".claude")
    await world.spawn("start", "--database", url)
    assert "30,000 / 200,000" in await person.status()
    await person.ask("m1", "re: m1.")
    assert "re: m0." in world.sent() and "gone" not in person.text


async def test_with_the_database_away_a_first_dm_is_kept_and_a_worker_can_stop(
    world, person, postgres, quick_takeover
):
    world.configure("slack", "web", chat={"slack": {"dm": {"allowlist": ["U1"]}}})
    world.url, worker = await new_gateway(world), await new_worker(world)
    direct = OnSlack(world.slack, "D1")
    await person.ask("m0", "re: m0.")
    await asyncio.to_thread(postgres.crash)
    try:
        await direct.ask("m1", "taken up when the store works again")
        assert (await world.request("GET", "/healthz")).status == 503
        assert await worker.stop() == 0 and "Traceback" not in worker.output
    finally:
        await asyncio.to_thread(postgres.start)
    await new_worker(world)
    await direct.sees("re: m1.", seconds=60)


async def test_a_gateway_that_lost_its_lock_delivers_nothing(world, person, postgres):
    first = await world.spawn("start", "--no-agents")
    first.child.send_signal(signal.SIGSTOP)
    await asyncio.to_thread(postgres.crash)
    await asyncio.to_thread(postgres.start)
    await world.spawn("start", "--state-dir", "second")
    first.child.send_signal(signal.SIGCONT)
    await until(lambda: "Another gateway has taken" in first.output)
    world.model.plan(Step("re: m0. " + "Slowly. " * 20, pace=0.1))  # Long enough for a draft.
    for number in range(3):
        await person.ask(f"!later m{number}", f"re: m{number}.")
    assert len(person.messages) == 3


async def test_a_lone_worker_that_wakes_answers_the_next_message(world, person, quick_takeover, caplog):
    await new_gateway(world)
    worker = await new_worker(world)
    await person.ask("m0", "re: m0.")
    worker.child.send_signal(signal.SIGSTOP)
    await until(lambda: "gone silent" in caplog.text, 60)
    await person.say("m1")
    worker.child.send_signal(signal.SIGCONT)
    await person.sees("re: m1.")
    assert "interrupted" not in person.text and "Traceback" not in worker.output


async def test_new_conversations_spread_and_files_follow_from_a_dead_worker(world, person, quick_takeover):
    async def worker_in_a_clone(name):
        git(world.root, "clone", "-q", "repo", name)
        config = json.loads(world.config.read_text())
        config["agents"][0]["working_directory"] = name
        (file := world.root / f"{name}.yaml").write_text(json.dumps(config))
        return await new_worker(world, "--config", str(file))

    async def worker_of(who):
        return workers[int(re.search(r"Worker: .+:(\d+)", await who.status())[1])]

    world.configure(isolation="worktree", allowed_tools=["Bash"], worktree={"max_transfer_mb": 1})
    await new_gateway(world)
    workers = {each.child.pid: each for each in await asyncio.gather(*map(worker_in_a_clone, "ab"))}
    commit = "git -c user.name=T -c user.email=t@example.invalid commit -qam Walrus"
    world.model.plan(
        bash(f"echo one > app.py && {commit} && echo draft > new.py"),
        Step("Holding", hold=(hold := asyncio.Event())),
    )
    await person.ask("m0", "Holding", in_draft=True)
    await (other := OnSlack(world.slack, "C2")).ask("m1", "re: m1.")
    hold.set()
    await person.sees("Files:")
    first = await worker_of(person)
    assert first is not await worker_of(other)
    world.model.plan(bash("head -c 2000000 /dev/urandom > large"))
    await other.ask("m2", "on this worker only")
    await first.kill()
    world.model.plan(bash("git log -1 --format=%s; cat app.py new.py; git status --short"))
    await person.say("m3")
    await person.sees("re: m3.", seconds=90)
    assert "Walrus\none\ndraft\n?? new.py" in world.sent() and "You now work in" in world.sent()


async def test_a_schedule_runs_once_on_one_of_two_workers(world, person):
    world.configure(
        schedules={"daily": {"type": "interval", "interval": "1d", "prompt": "m7", "post_to": "C1"}}
    )
    await asyncio.gather(new_worker(world), new_worker(world))
    gateway = await world.spawn("start", "--no-agents")
    await person.sees("re: m7.")
    await gateway.kill()
    await new_gateway(world)
    done = await headway_async("trigger", "coder", "--prompt", "m8", cwd=world.root, env=world.env)
    assert done.stdout == "re: m8.\n" and len(world.model.calls) == 2
