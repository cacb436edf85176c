"""Messages that arrive while a turn runs."""

import asyncio
import re

import pytest

from headway.demo.model import Step
from tests.support.people import OnDiscord, OnSlack
from tests.support.steps import bash, wait_for_file
from tests.support.waiting import until


def echo(call):
    return Step(f"re: {call.prompt.splitlines()[-1]}")


async def at_work(world, person, *then):
    """A turn in the middle of a tool, which ends when the result is called."""
    world.model.improvise = echo
    world.model.plan(wait_for_file("go"), *then)
    await person.say("Use MySQL")
    await until((world.repo / "go.began").exists)
    return (world.repo / "go").touch


async def waiting(person):
    return re.findall(r"\d\. “(.*?)”", await person.ask("!queue", "Waiting"))


async def test_only_the_asker_steers_and_only_in_the_same_place(world):
    asker, other = await world.start(allowed_tools=["Bash"]), OnSlack(world.slack, user="U2")
    go_on = await at_work(world, asker, Step("Switched."))
    await other.ask("From another", "Queued")
    await asker.ask("In a thread", "Queued", thread_ts=world.slack.write("A thread")["ts"])
    await asker.ask("!later Then the docs", "Queued")
    await asker.say("No, PostgreSQL")
    assert await waiting(asker) == ["No, PostgreSQL", "From another", "In a thread", "Then the docs"]
    go_on()
    await asker.sees("re: Then the docs")
    assert "No, PostgreSQL" in world.sent(1) and "From another" not in world.sent(1)
    assert re.findall(r"re: (.*)", asker.text) == ["From another", "In a thread", "Then the docs"]


@pytest.mark.parametrize("in_time", [True, False])
async def test_steering_does_not_make_anyone_the_approver(world, in_time):
    asker, other = await world.start(), OnSlack(world.slack, user="U2")
    first = Step(
        "Working",
        tools=[("Read", {"file_path": "app.py"})] if in_time else [],
        hold=(hold := asyncio.Event()),
    )
    world.model.plan(first, bash("git tag one"))
    await asker.say("Go")
    await until(lambda: world.model.calls)
    await other.say("!steer Tag it too")
    while "for the running turn" not in await other.ask("!queue", "Waiting"):
        pass
    hold.set()
    assert "<@U1>" in await asker.sees("asks to use") and "Tag it too" in world.sent()
    await other.ask("!allow", "can answer this")


async def test_mid_turn_queue_keeps_plain_messages_out(world):
    person = await world.start(allowed_tools=["Bash"], mid_turn="queue")
    go_on = await at_work(world, person, Step("Done."))
    await person.ask("Plain", "Queued")
    await person.say("!steer Urgent")
    assert await waiting(person) == ["Urgent", "Plain"]
    go_on()
    await person.sees("re: Plain")
    assert "Urgent" in world.sent(1) and "Plain" not in world.sent(1)


async def test_a_message_that_a_stop_overtakes_is_answered_once_and_a_second_stop_spares_it(world):
    person = await world.start(allowed_tools=["Bash"])
    await at_work(world, person)
    await person.say("No, PostgreSQL")
    await waiting(person)
    await asyncio.gather(person.say("!stop"), person.say("!stop"))
    await person.sees("re: No, PostgreSQL")
    await person.ask("Last", "re: Last")
    assert world.sent().count("writes]\nNo, PostgreSQL") == 1
    assert (person.text.count("re: No"), person.text.count("Stopped"), "Nothing" in person.text) == (
        1,
        1,
        False,
    )


@pytest.mark.parametrize("ending", ["stop", "restart"])
async def test_what_a_cut_turn_left_unread_goes_before_what_was_left_for_later(world, ending):
    person = await world.start(allowed_tools=["Bash"])
    await at_work(world, person)
    for text in ("!later Then commit", "No, wrong file"):
        await person.say(text)
    await waiting(person)
    await (person.say("!stop") if ending == "stop" else world.restart())
    await person.sees("re: ", 2)
    assert re.findall(r"re: (.*)", person.text) == ["No, wrong file", "Then commit"]


@pytest.mark.parametrize("waits_for", ["its worktree", "a slot"])
async def test_a_stop_before_the_agent_has_the_message_says_so_and_offers_it_again(world, waits_for):
    setup = f"touch {world.root}/began; until [ -e {world.root}/go ]; do sleep 0.02; done"
    person = await world.start(isolation="worktree", worktree={"setup": setup})
    if waits_for == "a slot":
        await OnSlack(world.slack, "C2").say("First")
        await until((world.root / "began").exists)
    await person.say("Rename it")
    await (person.sees("Queued") if waits_for == "a slot" else until((world.root / "began").exists))
    await person.ask("!stop", "Stopped. The agent had not got “Rename it” yet.")
    (world.root / "go").touch()
    await person.press("Retry")
    await person.sees("Okay.")
    assert world.sent().count("writes]\nRename it") == 1


async def test_what_waits_can_be_dropped(world):
    person = await world.start(allowed_tools=["Bash"])
    go_on = await at_work(world, person, Step("Done."))
    for text in ("Unread", "!later One", "!later Two"):
        await person.say(text)
    await waiting(person)
    await person.ask("!drop 1", "Dropped “Unread”")
    await person.ask("!drop 1", "no longer waiting")
    await person.ask("!drop 2", "Dropped “One”")
    go_on()
    await person.sees("re: Two")
    assert "Unread" not in world.sent() and "re: One" not in person.text


async def test_stop_all_leaves_nothing_to_run(world):
    person = await world.start(allowed_tools=["Bash"])
    await at_work(world, person)
    for text in ("Unread", "!later Queued"):
        await person.say(text)
    await person.ask("!stop all", "dropped “Unread” and “Queued”")
    await person.ask("Next", "re: Next")
    assert "Unread" not in world.sent() and len(world.model.calls) == 2


async def test_a_retry_after_a_crash_covers_the_whole_turn(world):
    world.configure(allowed_tools=["Bash"])
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    go_on = await at_work(world, person, Step("Switching", hold=asyncio.Event()))
    await person.say("No, PostgreSQL", files=[("schema.sql", b"select 1")])
    await until(lambda: list(world.repo.glob(".headway-attachments/*/*")))
    go_on()
    await person.sees("Switching", in_draft=True)
    await gateway.kill()
    await world.start()
    await person.sees("“Use MySQL” and “No, PostgreSQL”, so that was interrupted")
    await person.ask("!retry", "re: No, PostgreSQL")
    assert world.model.calls[-1].prompt.endswith("Use MySQL\n\nNo, PostgreSQL")
    await person.ask("!retry", "nothing to retry")


async def test_a_slash_command_that_steers_is_shown_to_the_channel(world):
    person = await world.start("discord", allowed_tools=["Bash"])
    go_on = await at_work(world, person, Step("Switched."))
    await world.discord.slash("steer", author="2", text="No, PostgreSQL")
    await OnDiscord(world.discord).sees("name-of-2: No, PostgreSQL")
    await waiting(person)
    go_on()
    await person.sees("Switched.")
    assert "No, PostgreSQL" in world.sent()


async def test_after_a_crash_a_later_task_does_not_run_without_the_correction(world):
    world.configure(allowed_tools=["Bash"])
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    await at_work(world, person)
    for text in ("!later then commit", "No, wrong file"):
        await person.say(text)
    assert await waiting(person) == ["No, wrong file", "then commit"]
    await gateway.kill()
    await world.start()
    await person.sees("“then commit” waits for that too")
    await person.ask("!retry", "re: No, wrong file")
    assert [each.prompt.split("\n\n")[-2:] for each in list(world.model.calls)[1:]] == [
        ["then commit", "No, wrong file"]
    ]
