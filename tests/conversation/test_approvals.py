import re

import pytest

from headway.demo.model import Step
from tests.support.people import OnSlack
from tests.support.shell import git


def tag(name):
    return Step(tools=[("Bash", {"command": f"git tag {name}"})])


@pytest.mark.parametrize(
    ("settings", "refused", "entitled"), [({}, "U2", "U1"), ({"approvers": ["U2"]}, "U1", "U2")]
)
async def test_only_an_approver_may_answer(world, settings, refused, entitled):
    person = await world.start("slack", **settings)
    world.model.plan(tag("one"))
    await person.ask("Go", "asks to use")
    await OnSlack(world.slack, user=refused).press("Allow")
    await person.sees("can answer this")
    assert git(world.repo, "tag") == ""
    await OnSlack(world.slack, user=entitled).ask("!allow")
    assert git(world.repo, "tag") == "one\n"


async def test_no_answer_and_a_stale_button_are_denials(world):
    person = await world.start(approval_timeout_minutes=0.005)
    world.model.plan(tag("one"))
    await person.ask("Go")
    await person.press("Allow")
    await person.sees("no longer open")
    assert "Nobody answered" in person.text and git(world.repo, "tag") == ""


async def test_allowing_for_the_session_lasts_exactly_as_long(world):
    person = await world.start()
    world.model.plan(tag("one"), Step("Okay."), tag("two"), Step("Okay."), tag("three"))
    await person.ask("Go", "asks to use")
    await person.ask("!allow session")
    await world.restart()
    await person.ask("Again")
    await person.ask("!reset", "reset")
    await person.ask("Once more", "asks to use")
    assert git(world.repo, "tag") == "one\ntwo\n" and not (world.repo / ".claude").exists()


async def test_an_edit_is_shown_exactly_and_a_plan_is_approved(world):
    person = await world.start(permission_mode="plan")
    write = ("Write", {"file_path": str(world.repo / "new.py"), "content": "x = 1\u202e"})

    def write_the_plan(call):
        path = re.search(r"\S+/plans/\S+\.md", "\n".join(call.texts))[0]
        world.model.plan(Step(tools=[("ExitPlanMode", {})]), Step(tools=[write]))
        return Step(tools=[("Write", {"file_path": path, "content": "Add **new.py**"})])

    world.model.improvise = write_the_plan
    assert "Add *new.py*" in await person.ask("Go", "approve its plan")
    assert "+x = 1\\u202e" in await person.ask("!allow", "asks to use `Write`")
    await person.ask("!stop", "Stopped")
    assert not (world.repo / "new.py").exists()


async def test_only_files_inside_the_working_directory_can_be_sent(world):
    (world.repo / "link").symlink_to(world.config)
    person = await world.start()
    world.model.plan(
        Step(tools=[("mcp__headway__send_file", {"path": path}) for path in ("link", "../headway.yaml")])
    )
    await person.ask("Go")
    assert await person.files() == {}
    assert world.sent().count("Only a file inside") == 2


async def test_the_start_warns_when_anyone_can_run_commands(world, caplog):
    await world.start(others=[{"name": "guarded", "approvers": ["U1"]}])
    assert "coder has neither" in caplog.text and "guarded has neither" not in caplog.text


async def test_an_answer_may_look_like_an_id_and_a_granted_mode_shows(world):
    person = await world.start(permission_mode="default")
    world.model.plan(
        tag("one"), Step(tools=[("Write", {"file_path": str(world.repo / "a"), "content": "a"})])
    )
    await person.ask("Go", "asks to use")
    await person.ask("!deny 20261225 is a holiday", "asks to use")
    await person.ask("!allow session")
    assert "20261225 is a holiday" in world.sent() and "Permissions: acceptEdits" in await person.status()
