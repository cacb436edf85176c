"""A command means what its sender saw when they wrote it."""

import pytest

from headway.chat.table import may_start
from headway.demo.model import Step
from headway.store.records import InboxMessage
from tests.support.people import OnSlack
from tests.support.shell import git
from tests.support.steps import question, write


@pytest.mark.parametrize(
    ("sent", "started"),
    [
        ("undo confirm", "undo"),
        ("undo pin status stop confirm", "undo status stop"),
        ("model status", "model"),
        ("retry stop", "retry"),
        ("status diff allow allow", "status diff allow"),
        ("mistyped confirm", "mistyped"),
    ],
)
def test_commands_that_change_something_start_in_the_order_sent(sent, started):
    commands = [InboxMessage.model_construct(text=f"!{name}") for name in sent.split()]
    assert [each.text[1:] for each in may_start(commands)] == started.split()


async def test_a_confirmation_applies_to_the_preview_that_its_sender_last_asked_for(world):
    person, other = await world.start(), OnSlack(world.slack, user="U2")
    await person.ask("Hello")
    await person.ask("!reset the field", "does not take that text")
    for text in ("!undo", "!confirm"):
        await person.say(text)
    await person.sees("Nothing is waiting to be confirmed")

    world.model.plan(write(world.repo / "new.txt", "new"))
    await person.ask("Write it")
    await person.ask("!reset the field", "does not take that text")
    for who, text in ((person, "!undo"), (other, "!reset the field"), (person, "!confirm")):
        await who.say(text)
    await person.sees("Undid")
    assert not (world.repo / "new.txt").exists() and "Session reset" not in person.text


@pytest.mark.parametrize("answer", ["!allow", "1"])
async def test_an_answer_that_was_written_before_its_request_was_shown_answers_nothing(world, answer):
    person = await world.start()
    await person.ask("Hello")
    early = world.slack.write(answer)
    world.model.plan(
        question("Red", "Blue") if answer == "1" else Step(tools=[("Bash", {"command": "git tag one"})])
    )
    await person.ask("Go", "No answer within")
    await world.slack.event(early | {"channel_type": "channel"})
    if answer == "!allow":
        await person.sees("written before the open request was shown")
    await person.ask("!deny", "Denied")
    assert git(world.repo, "tag") == "" and "Answered" not in person.text
