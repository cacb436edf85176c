"""Decisions that reach everyone."""

import re
import time

from headway.demo.model import Step
from headway.unattended import scheduler
from tests.conversation.test_walls import tool
from tests.support.people import OnSlack
from tests.support.shell import HEADWAY, headway_async
from tests.support.steps import bash, write


async def test_each_scope_reaches_whom_it_should_and_says_who_pinned_it(world):
    person = await world.start(approvers=["U1"])
    colleague, elsewhere = OnSlack(world.slack, user="U2"), OnSlack(world.slack, "C2")
    await colleague.ask("!pin project: Use tabs", "Only this agent's `approvers`")
    await person.ask("!pin project: Use SQLite", "Pinned for the whole project as 1")
    await colleague.ask("!pin channel: Write in French", "Pinned for the whole channel as 1")
    await colleague.ask("!pin Keep it short", "Pinned as 1")
    listed = await person.ask("!pins", "Pins")
    assert re.findall(r"^(.*?) · for (.*?) · by (\S+) · <!date", listed, re.MULTILINE) == [
        ("1. Keep it short", "this conversation", "name-of-U2"),
        ("channel: 1. Write in French", "the whole channel", "name-of-U2"),
        ("project: 1. Use SQLite", "the whole project", "name-of-U1"),
    ]
    assert "Use SQLite" in (await headway_async("pin", cwd=world.repo)).stdout
    await elsewhere.ask("Hello")
    assert re.search(rf"Use SQLite.*{time.strftime('%Y-%m-%d', time.gmtime())}", world.sent())
    assert "French" not in world.sent()
    await colleague.ask("!unpin project: 1", "Only this agent's `approvers`")
    await person.ask("!unpin project: 1", "Unpinned: Use SQLite")
    await elsewhere.ask("Go on")
    assert re.search("no longer.*Use SQLite", world.sent().rpartition("Okay.")[2], re.DOTALL)


async def test_the_agent_proposes_and_only_a_person_pins(world):
    person = await world.start()
    world.model.plan(Step(tools=[tool("propose_pin", text="Use SQLite", scope="project")]))
    await person.ask("Let us use SQLite")
    await person.sees("proposes a pin for the whole project")
    await person.ask("!pins", "Nothing is pinned")
    await person.press("Pin it")
    await person.sees("Pinned for the whole project")
    assert "Use SQLite · for the whole project · by name-of-U1" in await person.ask("!pins", "Pins")


async def test_a_run_gets_its_channel_s_pins_and_the_replies_under_its_earlier_results(world, monkeypatch):
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.1)
    nightly = {"type": "interval", "interval": "1d", "prompt": "Tidy the code", "post_to": "C1"}
    world.model.plan(Step("I tidied vendor/ too."))
    person = await world.start(schedules={"nightly": nightly})
    await person.sees("I tidied")
    [result] = [each for each in world.slack.posts("C1") if "I tidied" in each["text"]]
    await person.ask("Don't touch the vendored folder", thread_ts=result["ts"])
    await person.ask("And leave the walrus alone", thread_ts=result["ts"])
    await person.ask("!pin channel: Write in French", "Pinned")

    async def run():
        await person.ask("!schedules run nightly")
        return world.sent()

    sent = await run()
    assert "Write in French" in sent and 0 < sent.index("walrus") < sent.index("vendored folder")
    await person.ask("!forget walrus", "would erase")
    await person.ask("!confirm", "Erased")
    sent = await run()
    assert "vendored folder" in sent and "walrus" not in sent


async def test_neither_a_restore_nor_the_agent_changes_the_project_s_pins_for_one_who_may_not(world):
    approver = await world.start(approvers=["U1"], allowed_tools=["Bash(*headway pin *)"])
    other = OnSlack(world.slack, user="U2")
    await other.ask("!checkpoint early", "saved")
    await approver.ask("!pin project: Never drop tables", "Pinned")
    await other.ask("!restore early --yes", "Only an approver")
    world.model.plan(bash(f"{HEADWAY[0]} pin --remove 1"), write(world.repo / ".epct/pins.json", "{}"))
    await other.ask("Go", "asks to use")
    assert "only people change the pins" in str(world.model.calls[-1].body["messages"])
    assert "Never drop tables" in await other.ask("!pins", "Pins")
