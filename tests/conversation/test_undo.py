"""Every turn can be undone, and the gateway outlives what the agent does to its folder."""

import asyncio
import json
import os
import subprocess
import sys
import time

from headway.demo.model import Step
from headway.project.folder import Folder
from headway.project.state import pin_file
from tests.support.people import OnSlack
from tests.support.shell import git, headway_async
from tests.support.steps import bash, wait_for_file, write
from tests.support.waiting import until


async def test_an_answer_says_what_changed_and_its_buttons_undo_it(world):
    person, neighbour = await world.start(), OnSlack(world.slack, "C2")
    assert "Files:" not in await neighbour.ask("Just talk") and world.labels() == []
    world.model.plan(write(world.repo / "new.py", "1"), bash("rm app.py"))
    assert "Files: 0 changed, 1 added, 1 deleted" in await person.ask("A secret plan")
    assert git(world.repo, "status", "--porcelain", "--ignored") == " D app.py\n?? new.py\n"
    await person.press("Diff")
    await person.sees("-print('hello')")
    await person.press("Undo")
    preview = await person.sees("Undoing the turn “A secret plan” (app.py, new.py)")
    assert "Will delete: `new.py`" in preview and "none is your own: `app.py`" in preview
    await person.ask("!confirm", "Undid")
    assert git(world.repo, "status", "--porcelain") == ""
    await neighbour.sees("the turn that changed app.py, new.py were undone")
    for command, expected in (
        ("!checkpoints", "before undoing the turn that changed app.py"),
        ("!restore typo", "Available"),
        ("!redo", "Redoing"),
    ):
        await neighbour.ask(command, expected)
    assert "secret" not in neighbour.text
    for each in (person, neighbour):
        await each.ask("Go on")
        await each.ask("And on")
        assert world.sent().count("Written: app.py. Deleted: new.py.") == 1
    await person.ask("!redo", "Redoing")
    (world.repo / "app.py").write_text("mine")
    assert "Will leave alone: `app.py" in await person.ask("!confirm", "changed since the preview")
    await person.ask("!confirm", "Redid")
    assert (world.repo / "app.py").read_text() == "mine" and (world.repo / "new.py").exists()


async def test_what_a_person_edits_during_an_approval_is_not_the_turn_s(world):
    person = await world.start(permission_mode="default")
    world.model.plan(bash("touch made"))
    await person.ask("Go", "asks to use")
    (world.repo / "app.py").write_text("mine")
    assert "0 changed, 1 added" in await person.ask("!allow", "Okay.")
    await headway_async("undo", "--yes", cwd=world.repo)
    await person.sees("the turn “Go” (made) were undone")
    assert (world.repo / "app.py").read_text() == "mine"


async def test_a_turn_that_is_stopped_or_killed_can_be_undone(world):
    world.configure(allowed_tools=["Bash"])
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    for number, name in enumerate(("stopped", "killed"), 1):
        world.model.plan(wait_for_file(name))
        await person.say("Go")
        await until((world.repo / f"{name}.began").exists)
        if name == "stopped":
            await person.say("!stop")
        else:
            await gateway.kill()
            await world.spawn("start")
        await person.sees("1 added", number)
    await person.ask("!undo --yes", "Undid")
    assert [each.name for each in world.repo.glob("*.began")] == ["stopped.began"]


async def test_after_an_undo_that_was_killed_the_next_turn_and_its_people_are_told(world):
    person = await world.start(allowed_tools=["Bash"])
    world.model.plan(bash("touch a b"))
    await person.ask("Go")
    script = (
        "import os, sys; from headway.project import Project\n"
        "sys.addaudithook(lambda event, given: event == 'os.remove' and str(given[0]).endswith('/b') "
        "and os.kill(os.getpid(), 9)); Project('.').undo()"
    )
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", script], cwd=world.repo)
    for text in ("Next", "And next"):
        await person.ask(text)
    assert person.text.count("stopped part way") == 1 and world.sent().count("stopped part way") == 2
    await person.ask((await person.sees("To finish it")).split("`")[1] + " --yes", "Undid")
    await person.ask("Last")
    assert not (world.repo / "b").exists() and world.sent().count("stopped part way") == 2


async def test_a_restore_that_a_turn_keeps_away_says_whose(world):
    person, neighbour = await world.start(), OnSlack(world.slack, "C2")
    world.project.checkpoint("one")
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await neighbour.ask("A secret plan", "Working", in_draft=True)
    refusal = await person.ask("!restore one --yes", "turn is running")
    assert "|coder:slack:C2>" in refusal and "secret" not in refusal
    await neighbour.ask("!restore one --yes", "for this conversation")
    restoring = ("checkpoint", "restore", "one", "--files", "--yes")
    assert "for coder:slack:C2." in (await headway_async(*restoring, cwd=world.repo, status=1)).stderr


async def test_everything_follows_the_agent_into_a_worktree(world):
    pin_file.pin(Folder(world.repo), "Everywhere")
    person, side = await world.start(), world.repo / ".claude/worktrees/side"
    world.model.plan(Step(tools=[("EnterWorktree", {"name": "side"})]), write(side / "there.py", "1"))
    assert "1 added" in await person.ask("Go")
    await world.restart()
    assert "worktree-side" in await person.status()
    assert "there.py" in await person.ask("!diff", "uncommitted change")
    await person.ask("!handoff", "Handed off")
    assert "Everywhere" in world.sent() and str(side) in json.dumps(world.model.calls[-1].body)
    await person.ask("!undo --yes", "Undid")
    assert not (side / "there.py").exists()


async def test_a_committed_project_stays_clean(world):
    world.project.init("shop")
    git(world.repo, "add", ".")
    git(world.repo, "commit", "-qm", "State")
    person = await world.start()
    world.model.plan(Step(tools=[("Bash", {"command": "ls"})], tokens=170_000), Step("Okay.", tokens=50_000))
    await person.ask("Go")
    await person.status()
    await until(lambda: "user-status" in world.labels())
    await world.stop()
    assert git(world.repo, "status", "--porcelain") == "" and "compaction" in world.labels()
    assert world.project.read()["session"]["tokensEstimated"] == 50_000


async def test_attachments_on_disk_go_with_their_rows(world):
    person = await world.start()
    for name in ("old.txt", "new.txt"):
        await person.ask("Look", files=[(name, b"text", "text/plain")])
    [old] = world.repo.glob(".headway-attachments/*/1-old.txt")
    os.utime(old.parent, (0, time.time() - 91 * 86400))
    await world.restart()
    await until(lambda: not old.parent.exists())
    assert list(world.repo.glob(".headway-attachments/*/1-new.txt"))


async def test_with_no_config_the_user_s_own_mode_applies(world):
    (world.home / ".claude").mkdir()
    (world.home / ".claude/settings.json").write_text('{"permissions": {"defaultMode": "default"}}')
    world.model.plan(bash("rm app.py"))
    done = await asyncio.wait_for(headway_async("chat", cwd=world.repo, env=world.env, input="Go\n"), 60)
    assert "Permissions: default" in done.stderr and (world.repo / "app.py").exists()
