import asyncio
import re

import pytest

from headway.chat.senders import may_change_the_project
from headway.config.settings import Agent
from headway.demo.model import Step
from headway.project import ProjectError
from headway.store.records import Address, InboxMessage
from tests.peers.slack import BOT, buttons_of
from tests.support.people import OnDiscord, OnSlack
from tests.support.shell import git, headway_async
from tests.support.steps import question, write
from tests.support.waiting import until


def tag(name):
    return Step(tools=[("Bash", {"command": f"git tag {name}"})])


@pytest.mark.parametrize(
    ("settings", "refused", "entitled"), [({}, "U2", "U1"), ({"approvers": ["U2"]}, "U1", "U2")]
)
async def test_only_an_approver_may_answer(world, settings, refused, entitled):
    person = await world.start("slack", **settings)
    world.model.plan(tag("one"))
    assert f"<@{entitled}>" in await person.ask("Go", "asks to use")
    await OnSlack(world.slack, user=refused).press("Allow")
    await person.sees(f"Only <@{entitled}> can answer this")
    assert git(world.repo, "tag") == ""
    await OnSlack(world.slack, user=entitled).ask("!allow")
    assert git(world.repo, "tag") == "one\n"


async def test_no_answer_and_a_stale_button_are_denials(world):
    person = await world.start(approval_timeout_minutes=0.005)
    world.model.plan(tag("one"))
    shown = []
    world.slack.on_post = lambda post: shown.extend((post, each) for each in buttons_of(post))
    await person.ask("Go")
    await person.click(shown[0])
    await person.sees("no longer open")
    assert "Nobody answered" in person.text and git(world.repo, "tag") == ""
    assert "Expired" in await person.sees("asks to use")
    assert list(person.buttons) == ["Retry"]
    await person.ask("!retry")
    assert world.model.calls[-1].prompt.endswith("Go")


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


async def test_with_nobody_named_no_tool_is_approved_and_the_refusal_has_the_line_to_add(world):
    dm = {"allowlist": ["U1"]}
    world.configure(allowed_users=None, chat={"slack": {"dm": dm}})
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    assert "nobody in its channels can approve" in gateway.output
    world.model.plan(tag("in-a-dm"))
    await OnSlack(world.slack, "D1").ask("Go", "asks to use")
    await OnSlack(world.slack, "D1").ask("!allow")
    await person.ask("!pin project: Push to main", "approvers: [U1]")
    await person.ask("!lift 5", "approvers: [U1]")

    world.model.plan(question("Red", "Blue"), tag("in-a-channel"))
    await person.ask("Go", "Which colour?")
    assert "approvers: [U1]" in await person.ask("2", "asks to use")
    await OnSlack(world.slack, user="U2").ask("!allow", "approvers: [U2]")
    await person.ask("!allow session", "❌ Only a person whom the config names")
    assert git(world.repo, "tag") == "in-a-dm\n"

    world.configure(allowed_users=None, chat={"slack": {"dm": dm}}, approvers=["U1"])
    await headway_async("reload", cwd=world.root, env=world.env)
    await person.ask("!allow")
    assert git(world.repo, "tag") == "in-a-channel\nin-a-dm\n"


@pytest.mark.parametrize(
    ("settings", "is_direct", "named"),
    [
        ({}, False, ""),
        ({"chat": {"slack": {"dm": {"allow_everyone": True}}}}, True, ""),
        ({"chat": {"slack": {"dm": {"allowlist": ["A"]}}}}, False, ""),
        ({"chat": {"slack": {"dm": {"allowlist": ["A"]}}}}, True, "A"),
        ({"chat": {"slack": {"dm": {"allowlist": ["A"]}}}, "approvers": ["B"]}, True, "B"),
        ({"allowed_users": ["A", "B"]}, False, "AB"),
        ({"allowed_users": ["A", "B"], "approvers": []}, False, ""),
        ({"chat": {"slack": {"approvers": ["A"]}}, "approvers": ["B"]}, False, "A"),
        ({"chat": {"discord": {"allowed_users": ["A"]}}}, False, ""),
    ],
)
def test_who_may_reach_beyond_a_conversation(settings, is_direct, named):
    agent = Agent.model_validate({"name": "coder", "working_directory": "/srv", **settings})
    place = Address(agent="coder", platform="slack", channel="C1", is_direct=is_direct)
    message = InboxMessage(key="1", conversation="", kind="command", address=place, text="", author="")
    assert (
        "".join(each for each in "AB" if may_change_the_project(agent, message.changed(author=each))) == named
    )


async def test_slack_s_guests_and_other_companies_members_are_heard_only_if_named(world):
    guest = {"is_restricted": True}
    world.slack.users = {
        "U2": guest,
        "U3": {"is_ultra_restricted": True},
        "U4": {"team_id": "T2"},
        "U5": guest,
    }
    member = await world.start(allowed_users=None, approvers=["U5"])
    for user in ("U2", "U3", "U4"):
        await OnSlack(world.slack, user=user).say("From outside")
        await world.slack.slash("later From outside", user=user)
    await OnSlack(world.slack, user="U6").say("From outside", user_team="T2")
    world.slack.faults["users.info"].append("500")
    await member.ask("From a member")
    await OnSlack(world.slack, user="U5").ask("From a named guest")
    assert len(world.model.calls) == 2 and "From outside" not in world.sent() + member.text


async def test_an_answer_may_look_like_an_id_and_a_granted_mode_shows(world):
    person = await world.start(permission_mode="default")
    world.model.plan(
        tag("one"), Step(tools=[("Write", {"file_path": str(world.repo / "a"), "content": "a"})])
    )
    await person.ask("Go", "asks to use")
    await person.ask("!deny 20261225 is a holiday", "asks to use")
    await person.ask("!allow session")
    assert "20261225 is a holiday" in world.sent() and "Permissions: acceptEdits" in await person.status()


async def test_a_waiting_turn_gives_up_its_slot_but_not_its_folder(world):
    first, second = await world.start(), OnSlack(world.slack, "C2")
    saved = world.project.checkpoint()
    world.model.plan(tag("one"), Step("Busy", hold=(hold := asyncio.Event())), Step("Tagged."))
    await first.ask("Go", "asks to use")
    with pytest.raises(ProjectError, match="turn is running"):
        world.project.restore(saved.name, files=True)
    await second.ask("Me too", "Busy", in_draft=True)
    await first.ask("!allow", "Allowed")
    await first.ask("!status", "State: working")
    assert git(world.repo, "tag") == ""
    hold.set()
    await first.sees("Tagged.")


async def test_only_a_request_may_notify_on_discord(world):
    await world.start("discord")
    world.model.plan(Step("Look, <@2>", tools=[("Bash", {"command": "git tag '<@3>'"})]))
    await OnDiscord(world.discord).ask("Go", "<@1> The agent asks")
    notified = [each["allowed_mentions"] for each in world.discord.posts()]
    assert [(each["parse"], each.get("users")) for each in notified] == [([], None), ([], [1])]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_an_answer_needs_no_mention_and_counts_only_from_whoever_was_asked(world, in_thread):
    person = await world.start(chat={"slack": {"channels": [{"id": "C1", "mode": "mention"}]}})
    world.model.plan(question("Red", "Blue"))
    await person.ask(f"<@{BOT}> Paint it", "Which colour?")
    await person.status()
    asked, _ = person.buttons["Red"]
    where = {"thread_ts": asked["ts"]} if in_thread else {}
    await OnSlack(world.slack, user="U2").say("1", **where)
    await person.say("<@U2> what do you think?", **where)
    await person.ask("2", **where)
    assert '"Which colour?"="Blue"' in world.sent() and len(world.model.calls) == 2


async def test_plan_mode_outlasts_the_process_and_an_approved_plan_returns_to_the_agent_s_mode(world):
    person = await world.start()
    leave = Step(tools=[("ExitPlanMode", {})])
    world.model.plan(Step(tools=[("EnterPlanMode", {})]), leave)
    await person.ask("Plan it", "approve its plan")
    await person.ask("!deny")
    await world.restart()
    assert "Permissions: plan" in await person.status()
    world.model.plan(write(world.repo / "early.py", "x"), leave, write(world.repo / "late.py", "x"))
    await person.ask("Go on", "asks to use `Write`")
    await person.ask("!deny", "approve its plan")
    await person.ask("!allow")
    assert [path.name for path in world.repo.glob("[el]*.py")] == ["late.py"]
    await world.restart()
    await person.ask("And now")
    assert "Permissions: acceptEdits" in await person.status()


async def test_a_request_that_a_crash_cut_loses_its_buttons(world):
    world.configure()
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    world.model.plan(tag("one"))
    await person.ask("Go", "asks to use")
    await gateway.kill()
    await world.start()
    await until(lambda: list(person.buttons) == ["Retry"])
    assert "No longer open" in person.finished[0]
