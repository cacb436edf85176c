"""A restart under another config or an older store must not run old messages."""

import asyncio
import shutil

import pytest

from headway.connectors.slack.connector import SlackConnector
from headway.demo.model import Step
from tests.peers.slack import BOT
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.waiting import until


def prompts(world):
    return [call.prompt.splitlines()[-1] for call in world.model.calls]


@pytest.mark.parametrize("platform", ["slack", "discord"])
@pytest.mark.parametrize("names", [["renamed"], ["writer", "coder"]])
async def test_renaming_or_swapping_agents_runs_nothing_again(world, platform, names):
    person = await world.start(platform, others=[{"name": "writer"}])
    await person.ask("Before")
    await world.stop()
    await person.say("Meanwhile")
    await world.start(platform, name=names[0], others=[{"name": name} for name in names[1:]])
    await person.sees("Okay.", times=2)
    assert prompts(world) == ["Before", "Meanwhile"] and "skipped" not in person.text


async def test_what_a_newly_allowed_person_wrote_earlier_is_skipped_and_told(world):
    person, newcomer = await world.start(allowed_users=["U1"]), OnSlack(world.slack, user="U2")
    await person.status()
    await newcomer.say("Delete everything")
    await world.stop()
    await person.say("Meanwhile")
    await world.start(allowed_users=["U1", "U2"])
    assert "“Delete everything”" in await person.sees("skipped 1 old message")
    await person.sees("Okay.")
    await world.restart()
    await newcomer.ask("Hello")
    assert prompts(world) == ["Meanwhile", "Hello"] and person.text.count("skipped") == 1


async def test_what_was_said_in_a_thread_before_the_agent_joined_never_runs(world):
    person = await world.start(chat={"slack": {"channels": [{"id": "C1", "mode": "mention"}]}})
    await person.status()
    thread = world.slack.write("A thread")["ts"]
    await person.say("Between ourselves", thread_ts=thread)
    await person.ask(f"<@{BOT}> Hello", thread_ts=thread)
    await world.restart()
    await person.ask("Again", thread_ts=thread)
    assert prompts(world) == ["Hello", "Again"]


@pytest.mark.parametrize(("platform", "made_by"), [("slack", "backup"), ("slack", "cp"), ("discord", "cp")])
async def test_a_restored_store_runs_nothing_again(world, platform, made_by):
    store, copy = world.root / ".headway/headway.db", world.root / "copy.db"
    person = await world.start(platform)
    await person.ask("Before")
    if made_by == "backup":
        world.model.plan(Step("Okay. Working", hold=(hold := asyncio.Event())))
        await person.say("Running")
        await person.sees("Working", in_draft=True)
        await person.ask("!later Waiting", "Queued")
        await headway_async("backup", "--to", copy, cwd=world.root, env=world.env)
        hold.set()
        await person.sees("Okay.", times=3)
    else:
        await world.stop()
        shutil.copy(store, copy)
        await world.start()
    await person.ask("After")
    await world.stop()
    ran = prompts(world)
    shutil.copy(copy, store)
    await world.start()
    await until(lambda: any("skipped" in each and "“After”" in each for each in person.messages))
    await person.ask("New")
    assert prompts(world) == [*ran, "New"]


@pytest.mark.parametrize("failing", ["missed", "history", "fetch_name", "download"])
async def test_an_unexpected_fault_is_logged_and_blocks_nothing(world, monkeypatch, caplog, failing):
    person = await world.start()
    await person.status()
    await world.stop()
    works = getattr(SlackConnector, failing)

    async def fail_once(*_):
        monkeypatch.setattr(SlackConnector, failing, works)
        raise KeyError("a shape that Slack never sent before")

    monkeypatch.setattr(SlackConnector, failing, fail_once)
    await person.say("Meanwhile", files=[("a.txt", b"a")])
    await world.start()
    await person.sees("Okay.")
    assert "never sent before" in caplog.text
    caplog.clear()


async def test_a_second_gateway_gets_advice_and_a_warning(world):
    await world.start()
    refused = await headway_async("start", cwd=world.root, env=world.env, status=1)
    assert "bots of its own" in refused.stderr and "--state-dir" not in refused.stderr
    second = await world.spawn("start", "--state-dir", "second")
    await until(lambda: "Slack reports 2 connections" in second.output)
