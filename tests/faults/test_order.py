"""Nothing new passes what is older, however slowly the older is read or posted."""

import asyncio
import re

import pytest

from headway.connectors.discord.connector import DiscordConnector
from headway.connectors.slack.connector import SlackConnector
from headway.demo.model import Step
from headway.gateway import gateway
from headway.gateway.connector import TryLater
from tests.peers.slack import BOT
from tests.support.waiting import until

CONNECTORS = {"slack": SlackConnector, "discord": DiscordConnector}


@pytest.fixture
def readings(world, monkeypatch):
    """An event for each catch-up that has read its history. It goes no further until that is set."""
    events = []

    def slowed(read):
        async def missed(*arguments):
            found = await read(*arguments)
            events.append(event := asyncio.Event())
            await event.wait()
            return found

        return missed

    async def never(*_):
        await asyncio.Future()

    for connector in CONNECTORS.values():
        monkeypatch.setattr(connector, "missed_in", never)
        monkeypatch.setattr(connector, "missed", slowed(connector.missed))
    monkeypatch.setattr(gateway, "QUEUE_SECONDS", 30)
    return events


async def started(world, platform, first="m0", **settings):
    """Once it has caught up for the first time, which reads no history."""
    world.model.improvise = lambda call: Step(f"re: {call.prompt.splitlines()[-1]}")
    person = await world.start(platform, mid_turn="queue", **settings)
    await person.ask(first, "re: m0")
    return person


async def answers(person, count):
    await person.sees("re: m", count)
    return re.findall(r"re: (m\d)", person.text)


async def stored(message):
    await until(lambda: message.get("reactions"))


@pytest.mark.parametrize(("platform", "restarts"), [("slack", False), ("slack", True), ("discord", False)])
async def test_a_new_prompt_is_stored_at_once_and_runs_after_the_missed(world, readings, platform, restarts):
    person = await started(world, platform)
    await world.stop()
    getattr(world, platform).write("m1")
    await world.start()
    await until(lambda: readings)
    await stored(await person.say("m2"))
    assert "Queued: 1\n" in await person.status()
    if restarts:
        await world.restart()
        await until(lambda: len(readings) == 2)
    readings[-1].set()
    assert await answers(person, 3) == ["m0", "m1", "m2"]


async def test_a_catch_up_does_not_cover_a_cut_that_came_during_it(world, readings):
    person = await started(world, "slack")
    world.slack.cut()
    await until(lambda: readings)
    world.slack.cut()
    await person.say("m1")
    await until(lambda: world.slack.sockets)
    await person.status()  # So the gateway knows of the new link.
    readings[0].set()
    await until(lambda: len(readings) == 2)
    await stored(await person.say("m2"))
    await person.status()
    readings[1].set()
    assert await answers(person, 3) == ["m0", "m1", "m2"]


async def test_on_discord_a_prompt_that_comes_ahead_of_the_guilds_waits_too(world):
    person = await started(world, "discord")
    world.discord.guild_delay = 1
    await world.discord.cut(resumable=False)
    world.discord.write("m1")
    await until(lambda: world.discord.sessions)
    await person.say("m2")
    assert await answers(person, 3) == ["m0", "m1", "m2"]


async def test_a_reply_is_heard_in_a_thread_whose_mention_was_missed(world, readings):
    channel = {"id": "C1", "mode": "mention", "scope": "thread"}
    person = await started(world, "slack", f"<@{BOT}> m0", chat={"slack": {"channels": [channel]}})
    world.slack.cut()
    root = await person.say(f"<@{BOT}> m1")
    await until(lambda: readings)
    await person.say("m2", thread_ts=root["ts"])
    readings[0].set()
    assert await answers(person, 3) == ["m0", "m1", "m2"]


async def test_a_catch_up_that_never_ends_holds_a_prompt_only_so_long(world, readings, monkeypatch):
    person = await started(world, "slack")
    monkeypatch.setattr(gateway, "QUEUE_SECONDS", 0.2)
    world.slack.cut()
    await until(lambda: readings)
    await person.ask("m1", "re: m1")


@pytest.mark.parametrize("platform", CONNECTORS)
async def test_a_prompt_waits_only_for_what_was_missed_in_its_own_channel(world, monkeypatch, platform):
    person, is_reading = await started(world, platform), asyncio.Event()

    async def never_ends(*_):
        is_reading.set()
        await asyncio.Future()

    monkeypatch.setattr(CONNECTORS[platform], "missed", never_ends)
    monkeypatch.setattr(gateway, "QUEUE_SECONDS", 600)
    await world.stop()
    getattr(world, platform).write("m1")
    await world.start()
    await is_reading.wait()
    await person.say("m2")
    assert await answers(person, 3) == ["m0", "m1", "m2"]


async def test_a_draft_waits_for_the_answer_before_it(world, monkeypatch):
    refusals, is_limited, post = [], True, SlackConnector.post

    async def refuse_the_first(connector, address, piece, key):
        if is_limited and "First" in piece.text:
            refusals.append(key)
            raise TryLater("Slack's rate limit", 0.05)
        return await post(connector, address, piece, key)

    monkeypatch.setattr(SlackConnector, "post", refuse_the_first)
    monkeypatch.setattr(SlackConnector, "draft_delay", 0)
    monkeypatch.setattr(SlackConnector, "edit_interval", 0)
    person = await world.start(mid_turn="queue")
    world.model.plan(Step("First"), Step("Second", hold=asyncio.Event()))
    await person.say("One")
    await person.say("Two")
    await until(lambda: len(world.model.calls) == 2)
    refusals.clear()
    await until(lambda: len(refusals) > 20)  # Time enough for a draft.
    is_limited = False
    await person.sees("Second", in_draft=True)
    await person.sees("First")
    assert re.findall("First|Second", person.text) == ["First", "Second"]
