import asyncio
import re

import pytest

from headway.demo.model import Step
from headway.gateway.admission import MAX_CHARACTERS, MAX_WAITING
from tests.support.people import OnDiscord, OnSlack
from tests.support.waiting import until

WORDS = [f"w{number}" for number in range(1500)]


@pytest.mark.parametrize(
    ("platform", "faults"),
    [
        ("slack", ["429", None, "500", "drop", None, "500-after"]),
        ("discord", ["429", None, "503", "drop", None, "503-after"]),
    ],
)
async def test_replies_arrive_once_and_in_order(world, platform, faults):
    person = await world.start(
        platform, mid_turn="queue", chat={platform: {"output": {"progress_indicator": False}}}
    )
    (world.slack.faults["chat.postMessage"] if platform == "slack" else world.discord.faults).extend(faults)
    world.model.plan(Step(" ".join(WORDS)), Step("Same", times=3), Step("The end"))
    for _ in range(5):
        await person.say("Go")
    await person.sees("The end")
    assert re.findall(r"\bw\d+|Same|The end", person.text) == [*WORDS, "Same", "Same", "Same", "The end"]


async def test_on_discord_an_earlier_reply_with_the_same_words_is_not_taken_for_this_one(world):
    person = await world.start("discord")
    await person.ask("One")
    world.discord.faults += ["503"]
    await person.ask("Two")
    await person.ask("!help", "Headway commands")  # Replies keep their order, so no other is on its way.
    assert person.finished[:-1] == ["Okay.", "Okay."] and not world.discord.faults


async def test_a_deleted_channel_blocks_nothing(world, caplog):
    person = await world.start()
    world.slack.gone.add("C1")
    await person.say("One")
    await OnSlack(world.slack, "C2").ask("Two")
    await until(lambda: "cannot be delivered: channel_not_found" in caplog.text)
    world.slack.gone.clear()
    await person.ask("!help", "Headway commands")


async def test_slack_reconnects_after_a_refresh_a_cut_and_an_outage(world):
    world.model.improvise = lambda call: Step(f"re: {call.prompt.splitlines()[-1]}")
    person = await world.start(mid_turn="queue")
    parent = world.slack.write("!pins")
    await person.ask("m0", "re: m0", thread_ts=parent["ts"])
    [old] = world.slack.sockets
    await world.slack.refresh()
    await person.ask("m1", "re: m1")
    await until(lambda: any(each is not old for each in world.slack.sockets))  # Or the cut would miss it.
    world.slack.is_down = True
    world.slack.cut()
    await person.say("m2")
    await person.say("m3", thread_ts=parent["ts"])
    asked = len(world.slack.called("apps.connections.open"))
    await until(lambda: len(world.slack.called("apps.connections.open")) >= asked + 2)
    world.slack.is_down = False
    await until(lambda: world.slack.sockets)
    await person.ask("m4", "re: m4")
    assert re.findall(r"re: m(\d)", person.text) == list("01234")


@pytest.mark.parametrize("resumable", [True, False])
async def test_discord_resumes_or_catches_up(world, resumable):
    person = await world.start("discord")
    await person.ask("!pin one", "Pinned as 1")
    await world.discord.cut(resumable)
    await person.ask("!pin two", "Pinned as 2")
    assert len(person.messages) == 2


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_only_what_came_since_the_first_start_is_caught_up_on(world, platform):
    server = getattr(world, platform)
    server.write("!pin from before Headway")
    await asyncio.sleep(0.01)
    person = await world.start(platform)
    await person.ask("!pin first", "Pinned as 1")
    await world.stop()
    server.write("!pin while it was down")
    await world.start()
    pins = await person.ask("!pins", "for this conversation")
    assert "2. while it was down" in pins and "from before" not in pins


async def test_a_flood_and_a_huge_message_are_refused_at_their_limits(world):
    person = await world.start()
    world.slack.post_limit.per_second = 1000
    await person.ask("x" * (MAX_CHARACTERS + 1), "the limit is 100,000")
    world.model.plan(Step("Busy", hold=asyncio.Event()))
    for number in range(MAX_WAITING + 20):
        await person.say(f"m{number}")
    await person.sees("100 messages are already waiting")
    assert f"Queued: {MAX_WAITING - 1}\n" in await person.status()
    assert person.text.count("already waiting") <= 2


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_a_huge_answer_is_its_beginning_and_a_file(world, platform):
    person = await world.start(platform)
    answer = "\n".join(f"Line {number} of a very long answer." for number in range(6500))
    world.model.plan(Step(answer))
    await person.say("Go")
    assert await until(person.files) == {"answer.md": answer.encode()}
    assert len(person.messages) == 4 and person.text.startswith("Line 0 of")


async def test_a_long_answer_is_posted_whole_where_files_are_refused(world):
    world.discord.takes_files = False
    person = await world.start("discord", chat={"discord": {"output": {"progress_indicator": False}}})
    world.model.plan(Step(" ".join(WORDS * 2) + " The end"))
    await person.ask("Go", "The end")
    assert re.findall(r"\bw\d+", person.text) == WORDS * 2 and "Missing Permissions" in person.text


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_a_draft_is_marked_as_interrupted_after_a_kill(world, platform):
    world.configure(platform)
    gateway = await world.spawn("start")
    person = OnSlack(world.slack) if platform == "slack" else OnDiscord(world.discord)
    world.model.plan(Step("Words. " * 500 + "The first half", hold=asyncio.Event()))
    await person.ask("Go", "Writing…", in_draft=True)
    await gateway.kill()
    world.discord.nonces.clear()  # As it does after a few minutes.
    await world.start()
    await person.sees("!retry")
    assert "The first half" in person.messages[0] and "This answer was interrupted" in person.messages[0]
    assert len(person.messages) == 2 and "Writing…" not in person.text
