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
from tests.support.shell import HEADWAY, git, headway_async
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
    assert "Will write: `app.py`\nWill delete: `new.py`" in preview
    await person.ask("!confirm", "Undid")
    assert git(world.repo, "status", "--porcelain") == ""
    await neighbour.sees("The changes of a turn were undone")
    await person.ask("!checkpoints", "before undoing the turn “A secret plan”")
    await person.ask("!restore typo", "Available")
    for command, expected in (
        ("!checkpoints", "no checkpoints"),
        ("!restore x", "none yet"),
        ("!redo", "no undo"),
    ):
        await neighbour.ask(command, expected)
    assert "secret" not in neighbour.text and "new.py" not in neighbour.text
    for each, is_named in ((person, True), (neighbour, False)):
        await each.ask("Go on")
        await each.ask("And on")
        assert world.sent().count("The changes of a turn were undone") == 1
        assert ("Written: app.py. Deleted: new.py." in world.sent()) == is_named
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


async def test_a_file_saved_during_a_command_stays_until_all_is_confirmed(world):
    person = await world.start(allowed_tools=["Bash"])
    for ending in ("!confirm", "!confirm all"):
        world.model.plan(wait_for_file(gate := world.root / ending[-3:]), bash("touch a b"))
        await person.say("Go")
        await until(gate.with_suffix(".began").exists)
        (world.repo / "notes").write_text(ending)
        gate.touch()
        await person.sees("Files:", 1 + ending.endswith("all"))
        await person.ask("!undo ./a", "Will delete: `a`")
        await person.ask("!confirm", "Deleted: `a`")
        assert "may be yours: `notes`" in await person.ask("!undo", "`!confirm all`")
        assert ("Left these" in await person.ask(ending, "Undid")) == (ending == "!confirm")
        assert (world.repo / "notes").read_text() == "!confirm" and not (world.repo / "b").exists()
    await person.press("Undo the others too")
    await person.sees("Will delete: `notes`")
    await person.ask("!undo the last thing", "does not take that text")


async def test_what_no_checkpoint_holds_is_saved_first_or_else_asked_about(world):
    (world.repo / ".gitignore").write_text(".env\n*.db\ndata/\n")
    (world.repo / "data").mkdir()
    for name in (".env", "dev.db", "data/rows", "large"):
        (world.repo / name).write_text("precious")
    os.truncate(world.repo / "large", 11 << 20)
    person, env = await world.start(), world.repo / ".env"
    world.model.plan(
        bash("cd data"),
        bash("rm -rf ../dev.db rows"),
        Step(tools=[("Read", {"file_path": str(env)})]),
        write(env, "new"),
    )
    assert "Files: 1 changed, 0 added, 2 deleted" in await person.ask("Clean up")
    await person.press("Diff")
    assert "precious" not in await person.sees("its text is not shown")
    await person.ask("!undo --yes", "Wrote: `.env, data/rows, dev.db`")
    assert env.read_text() == (world.repo / "dev.db").read_text() == "precious"

    world.model.plan(bash("cd .."), bash("rm large"), bash("rm large"))
    await person.ask("More", "No undo can bring back what this deletes or overwrites: large (over 10 MiB)")
    await person.ask("!deny", "No undo can bring back")
    assert (world.repo / "large").exists()
    await person.ask("!allow", "Gone for good: large")
    await person.ask("!undo", "Gone for good, since no checkpoint holds them: `large (over 10 MiB)`")


async def test_an_agent_s_shell_reaches_only_its_own_conversation_s_checkpoints(world):
    person = await world.start(allowed_tools=["Bash"], chat={"slack": {"dm": {"allowlist": ["U1"]}}})
    world.model.plan(
        bash("echo heron > a; rm app.py"),
        Step(tools=[("mcp__headway__checkpoint", {"label": "ibis"})]),
        bash("rm a # ibis"),
    )
    await OnSlack(world.slack, "D1").ask("About the egret")
    await OnSlack(world.slack, "D1").ask("!checkpoint the stork", "saved")
    world.model.plan(bash("echo own > own"))
    await person.ask("Write")
    uses = [
        "diff",
        "checkpoint list",
        "checkpoint diff latest",
        "checkpoint show the",
        "checkpoint create mine",
    ]
    world.model.plan(bash("; ".join(f"{HEADWAY[0]} {each}" for each in uses)))
    await person.ask("Look")
    await person.ask("!brief", "Last checkpoint: mine")
    assert "+own" in world.sent() and "mine" in await person.status()
    stored = "".join(each.read_text() for each in world.repo.glob(".epct/**/*.json"))
    assert not any(
        each in world.sent() + person.text + stored for each in ("heron", "ibis", "egret", "stork")
    )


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
