"""Turns that the agent begins by itself, when background work ends."""

import asyncio

import pytest

from headway.demo.model import Step
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.steps import bash, wait_for_file
from tests.support.waiting import until


async def begin(world, person, name="go", **where):
    world.model.plan(wait_for_file(name, run_in_background=True))
    await person.ask("Start it", "asks to use", **where)
    await person.ask("!allow", **where)


async def test_work_that_outlasts_the_idle_time_is_reported(world):
    person = await world.start(fleet={"gateway": {"idle_timeout_minutes": 0.001}})
    await begin(world, person)
    # Once a process that began later has idled out, this one has outlasted the idle time too.
    await OnSlack(world.slack, "C2").ask("Hello")
    await until(lambda: len(world.agent_processes("claude")) == 1)
    assert "Background tasks: 1" in await person.status()
    world.model.plan(Step("The report"))
    (world.repo / "go").touch()
    await person.sees("The report")
    await until(lambda: not world.agent_processes())


async def test_each_report_goes_to_the_thread_that_asked(world):
    person = await world.start()
    threads = {name: world.slack.write("A thread")["ts"] for name in ("first", "second")}
    for name, thread in threads.items():
        await begin(world, person, name, thread_ts=thread)
    for name, thread in threads.items():
        world.model.plan(Step(f"The {name} report"))
        (world.repo / name).touch()
        await person.sees(f"The {name} report")
        assert f"The {name} report" in person.thread(thread)
    assert person.text.count(" report") == 2


async def test_a_report_is_a_turn_like_any_other(world):
    first, second = await world.start(), OnSlack(world.slack, user="U2")
    elsewhere, thread = OnSlack(world.slack, "C2"), world.slack.write("A thread")["ts"]
    saved = world.project.checkpoint()
    await begin(world, first, thread_ts=thread)
    hold = asyncio.Event()
    world.model.plan(Step("The report", tools=bash("git tag done").tools, hold=hold))
    world.model.improvise = lambda call: Step(f"re: {call.prompt.splitlines()[-1][:20]}")
    (world.repo / "go").touch()
    await until(lambda: world.stored()[0].state == "working")
    await second.ask("My own", "Queued behind a report on background work")
    await elsewhere.ask("Me too", "Queued behind the agent's other work")
    refused = await headway_async(
        "checkpoint", "restore", saved.name, "--files", "--yes", cwd=world.repo, status=1
    )
    assert "turn is running" in refused.stderr
    hold.set()
    await first.sees("git tag done")
    await second.ask("!allow", "Only <@U1> can answer")
    await first.ask("!allow", "re: My own")
    assert "re: My own" in first.thread(None) and "The report" in first.thread(thread)


@pytest.mark.parametrize("ending", ["kill", "handoff"])
async def test_work_that_is_cut_short_is_told(world, ending):
    world.configure()
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    await begin(world, person, thread_ts=(thread := world.slack.write("A thread")["ts"]))
    if ending == "kill":
        await gateway.kill()
        await world.start()
    else:
        await person.say("!handoff")
    await until(lambda: "1 background task ended unfinished" in person.thread(thread))
