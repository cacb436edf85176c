"""The plugin, in the real Claude Code with no gateway."""

import asyncio
import json
import os
import re
import subprocess

import pytest

from headway.demo.model import Step
from headway.project import Project
from headway.project.folder import Folder
from headway.project.state import pin_file
from tests.conversation.test_memory import DECISIONS, LIST, NOTE, PINS, after_last_compaction, check_brief
from tests.plugin.in_process import Hooked, headway
from tests.support import shell
from tests.support.interactive import NO_TOOLS, WAITS_FOR_TOOLS
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE
from tests.support.steps import bash
from tests.support.waiting import until

OWN = "mcp__plugin_headway_headway__"


@pytest.fixture
def claude(world):
    os.environ.update(world.env)
    headway("install", cwd=world.repo)

    async def run(prompt, *options, model="claude-sonnet-4-6", with_tools=False):
        command = [CLAUDE, "--print", prompt, "--model", model, *options, *([] if with_tools else [NO_TOOLS])]
        env = world.env | WAITS_FOR_TOOLS
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=world.repo, env=env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


async def test_20_pins_and_the_request_outlive_a_compaction(world, claude):
    world.project.init("shop")
    for pin in PINS:
        pin_file.pin(Folder(world.repo), pin)
    await claude("Warm up")
    assert [world.sent().count(pin) for pin in PINS] == [1] * 20
    world.model.plan(Step(tools=LIST, tokens=170_000), Step("Okay.", tokens=30_000))
    await claude("The request,\nword for word.", "--continue")
    check_brief(after_last_compaction(world), "The request,\nword for word.")
    assert "compaction" in world.labels()
    current = json.loads((world.repo / ".epct/session/current.json").read_text())
    assert (current["tokensUsed"], current["active"]) == (30_000, False)
    told = await claude("A new day", "--output-format", "stream-json", "--verbose")
    check_brief(world.sent(), "The request,\nword for word.")
    assert "/headway:resume" not in told  # Nothing is unfinished.


async def test_words_and_notes_outlive_compactions_and_a_handoff_and_can_be_forgotten(world, claude):
    world.model.plan(Step(tools=[(OWN + "note", NOTE)]), bash("echo E$((4000 + 21)) in vendorBlob.tar"))
    await claude("\n".join(DECISIONS[:6]), "--allowedTools=Bash", with_tools=True)
    await claude("The door code is 7391", "--continue")
    await claude("\n".join(DECISIONS[6:]), "--continue")
    assert "Erased 1" in headway("forget", "door code", "--yes", cwd=world.repo).stdout
    kept = [*DECISIONS, "Ship the shop", "No ORM"]
    for _ in range(2):
        world.model.plan(Step(tools=LIST, tokens=170_000), Step("Okay.", tokens=30_000))
        await claude("go on", "--continue")
    sent = after_last_compaction(world)
    assert [each for each in kept if each not in sent] == [] and "7391" not in sent
    world.model.plan(Step("The note of the handoff"))
    await claude("/headway:handoff Feed the walrus", "--continue")
    world.model.plan(Step(tools=[(OWN + "recall", {"query": "vendor blob"})]))
    await claude("A new session", with_tools=True)
    handed_on = ["Goal: Feed the walrus", "No ORM", "The note of the handoff", "E4021"]
    assert [each for each in [*DECISIONS, *handed_on] if each not in world.sent()] == []


async def test_a_killed_turn_is_offered_again_and_a_live_one_is_not(world, claude):
    world.project.init("shop")
    world.model.plan(Step("Working", tokens=150_000, hold=asyncio.Event()))
    command = [CLAUDE, "--print", "Migrate the walruses", NO_TOOLS]
    killed = await asyncio.create_subprocess_exec(*command, cwd=world.repo, stdin=subprocess.DEVNULL)
    await until(lambda: world.model.calls, 90)
    beside = Hooked(world.repo)
    assert "walruses" not in beside.start() + (status := beside.command("status"))
    assert "150,000" not in status and "Nothing has been asked yet" in status
    assert re.search("no earlier session.*\n.*still open in another terminal", beside.command("resume"))
    killed.kill()
    await killed.wait()
    await claude("/headway:status")  # A session in which nothing is asked.
    offer = headway("resume", cwd=world.repo, input="n\n").stdout
    assert re.search(r"Interrupted: +Migrate the walruses", offer) and "claude --resume " in offer
    assert "“Migrate the walruses” · main · " in (listed := beside.command("resume"))
    assert "ago · interrupted\n" in listed
    told = await claude("Hello", "--output-format=stream-json", "--verbose")
    assert "was interrupted. /headway:resume picks the work up." in told
    assert "Migrate the walruses" in world.sent() and "Interrupted" in world.sent()


async def test_low_context_is_measured_against_the_window_that_claude_code_uses(world, claude):
    await claude("Little")
    assert not (world.repo / ".epct").exists()
    world.model.plan(Step(tools=LIST, tokens=290_000, times=2), Step("Okay.", tokens=291_000))
    await claude("Much", model="opus")
    assert world.labels() == ["low-context"] and "% of the context" not in world.sent()


async def test_the_slash_commands_and_the_agent(world, claude):
    world.project.init("shop")
    headway("error", "add", "The walrus escaped", cwd=world.repo)
    await claude("/headway:pin Keep `$(this)` as it's written")
    assert pin_file.project_pins(Folder(world.repo)) == ["Keep `$(this)` as it's written"]
    for command, shown in {"fix": "walrus escaped", "next": "Go:"}.items():
        await claude(f"/headway:{command}")
        assert shown in world.sent().rpartition("<command-name>")[2]
    calls = len(world.model.calls)
    assert "Discovery (1/7)" in Hooked(world.repo).command("status")
    await claude("/headway:checkpoint mine")
    assert len(world.model.calls) == calls
    assert "mine" in world.labels() and "headway:context-manager" in str(world.model.calls[-1].body)


async def test_a_turn_can_be_undone_in_a_worktree_too_and_the_agent_is_told(world, claude):
    pin_file.pin(Folder(world.repo), "Everywhere")
    for options, folder in (([], world.repo), (["-w", "side"], world.repo / ".claude/worktrees/side")):
        world.model.plan(bash("rm app.py"))
        told = await claude(
            "Go", *options, "--permission-mode=acceptEdits", "--output-format=stream-json", "--verbose"
        )
        assert "Everywhere" in world.sent() and not (folder / "app.py").exists()
        assert "1 deleted" in told
        headway("undo", "--yes", cwd=folder)
        assert (folder / "app.py").exists()
    await claude("Go on", "--resume", json.loads(told.splitlines()[-1])["session_id"])
    assert "Written: app.py" in world.sent()


async def test_it_does_not_act_twice_under_the_gateway(world, claude):
    pin_file.pin(Folder(world.repo), "Only once")
    person = await world.start(setting_sources=["user", "project", "local"])
    await person.ask("Go")
    assert world.sent().count("Only once") == 1


@pytest.mark.parametrize("given", ["", "{", "[]", '{"hook_event_name": "Stop"}'])
def test_a_hook_never_fails(given):
    assert shell.headway("hook", input=given).stdout == ""


def test_a_repair_is_told_and_a_pin_may_begin_on_the_next_line(repo):
    session = Hooked(repo)
    Project(repo).init("shop")
    Project(repo).checkpoint()
    (repo / ".epct/state.json").write_text("{")
    assert "is damaged" in session.start()
    session.command("pin\nA rule")
    assert "- A rule" in session.prompt("Go")


def test_the_offer_is_one_line_and_only_for_unfinished_work(repo):
    Project(repo).init("shop")
    Hooked(repo, "first").turn("Write a file", "a.py")
    assert Hooked(repo).start() == ""
    Project(repo).update({"nextStep": "Add\nlogout"})
    assert (
        Hooked(repo).start() == "Headway: the next step is “Add logout”. /headway:resume picks the work up."
    )
    assert "Next step: Add" in Hooked(repo).command("resume")
    for command in (["resume", "--show"], ["status"], ["phase", "show"]):
        assert "COMPLET" not in headway(*command, cwd=repo).stdout


def test_a_pin_alone_brings_no_earlier_session_and_recall_takes_options_last(repo):
    first = Hooked(repo, "first")
    first.command("pin No tabs")
    first.turn("Feed the walrus", "a.py")
    told = str(Hooked(repo).hook("SessionStart", source="startup"))
    assert "No tabs" in told and "walrus" not in told
    assert "Write a time" in first.command("recall walrus --after Tuesday")


def test_pins_are_listed_and_removed(repo):
    session = Hooked(repo)
    assert session.command("pin --help").endswith(": /headway:pin [TEXT]")
    assert "Nothing is pinned" in session.command("pin")
    for text in ("One", "Two", "--removed flags stay"):
        session.command(f"pin {text}")
    assert "\n1. One\n2. Two\n" in session.command("pin")
    session.prompt("Go")
    assert session.command("pin --remove 2").startswith("✓ Unpinned “Two”")
    for wrong in ("unpin", "unpin 0", "unpin 3", "unpin One", "pin --remove", "pin --remove one"):
        assert session.command(wrong).startswith("✗")
    assert session.command("unpin 1").startswith("✓ Unpinned “One”")
    assert pin_file.project_pins(Folder(repo)) == ["--removed flags stay"]
    assert "no longer apply:\n- One\n- Two" in session.prompt("Go on")


def test_an_undo_takes_back_its_own_session_s_turn_and_only_what_was_shown(repo):
    mine, other = Hooked(repo, "mine"), Hooked(repo, "other")
    assert mine.command("undo yes") == "✗ There is no turn of this session left to undo here."
    mine.turn("Write mine", "my file.py", "mine.py")
    other.turn("Write theirs", "theirs.py")
    assert "first pick it up with /headway:resume" in Hooked(repo, "new").command("undo yes")
    assert "theirs" not in mine.command("diff") + mine.command("undo")
    in_shell = headway("undo", cwd=repo, input="n\n", status=1).stdout
    assert "changed theirs.py, of session other" in in_shell and "--session ID" in in_shell

    mine.turn("Write more", "more.py")
    assert mine.command("undo yes").startswith("✗ Something has changed") and (repo / "more.py").exists()
    assert mine.command("undo Yes").startswith("✓ Done") and not (repo / "more.py").exists()
    assert "mine.py\n" not in mine.command('undo --only "my file.py"')
    mine.command("pin A pin changes no file")
    assert mine.command("undo yes").startswith("✓ Done")
    assert sorted(each.name for each in repo.glob("*.py")) == ["app.py", "mine.py", "theirs.py"]
    assert "Nothing has changed yet" in mine.command("redo") and not (repo / "my file.py").exists()
    mine.command("redo yes")
    assert (repo / "my file.py").exists() and "quot" in mine.command("undo it's")
    (repo / "mine.py").write_text("By hand")
    assert "mine.py (somebody else changed it too)" in mine.command("undo yes")

    (repo / "theirs.py").unlink()  # As /rewind does.
    assert "would change no file" in other.command("undo")
    assert "would change no file" in headway("undo", "--session=ot", cwd=repo, input="y\n").stdout
    assert "no turn of this session left" in other.command("undo")


def test_an_undo_is_told_even_before_the_first_prompt_and_does_not_promise_a_merge_back(repo):
    Hooked(repo, "earlier").turn("Write a file", "a.py")
    (session := Hooked(repo)).start()
    headway("undo", "--yes", cwd=repo)
    assert "Deleted: a.py" in session.prompt("Merge the branch")

    shell.git(repo, "switch", "-c", "side")
    (repo / "app.py").write_text("From the side")
    shell.git(repo, "commit", "-am", "Side")
    shell.git(repo, "switch", "main")
    session.hook("PreToolUse", tool_name="Bash", tool_input={"command": "git merge side"})
    shell.git(repo, "merge", "side")
    assert session.hook("Stop")["systemMessage"].endswith("/headway:undo takes back all but git's.")

    (repo / ".git/info/exclude").write_text("dev.db")
    (repo / "dev.db").touch()
    session.hook("PreToolUse", tool_name="Bash", tool_input={"command": "make clean"})
    (repo / "dev.db").unlink()
    told = session.hook("Stop")["systemMessage"]
    assert told.endswith("Gone for good: dev.db. /headway:undo shows what it can take back.")


async def test_only_the_chats_of_this_machine_can_be_picked_up_or_recalled(world, capsys):
    await (await world.start(chat={"slack": {"dm": {"allowlist": ["U1"]}}})).ask(
        "The heron is for the channel"
    )
    await OnSlack(world.slack, "D1").ask("The heron is private")
    await world.stop()
    person = await world.start_terminal(capsys)
    await person.ask("Before the reset")
    await person.ask("!reset", "")
    await person.ask("!pin Herring only", "Pinned")
    await person.ask("Feed the walrus")
    await person.ask("And the seal")
    await world.stop()

    session = Hooked(world.repo)
    _, only, last, before = session.command("resume").splitlines()
    assert before.startswith("2. “Before the reset”")
    assert last == "   Last: “And the seal”"
    assert only.startswith("1. “Feed the walrus” · main · ") and only.endswith("in headway chat")
    assert "Nothing matches" in session.command("recall heron")
    assert [session.command(f"resume {each}")[0] for each in ("3", "one", "1")] == ["✗", "✗", "✓"]
    told = session.prompt("Go on")
    assert "Feed the walrus" in told and "Herring only" in told and "Before the reset" not in told
    headway("forget", "herring", "--yes", cwd=world.repo)
    assert "Herring" not in session.prompt("Go on")

    # This process stands in for a Claude Code that is running here.
    record = {"pid": os.getpid(), "sessionId": "new", "cwd": str(world.repo), "entrypoint": "cli"}
    assert "coder:terminal" in headway("status", cwd=world.repo).stdout
    (world.home / ".claude/sessions/0.json").write_text(json.dumps(record))
    shown = headway("status", cwd=world.repo).stdout
    assert shown.startswith("📊 repo Status") and "coder:slack:C1" in shown and "coder:terminal" not in shown
    assert json.loads(headway("status", "--json", cwd=world.repo).stdout)["total"] == 3
    (world.home / ".claude/sessions/1.json").write_text(json.dumps(record | {"sessionId": "second"}))
    assert headway("status", cwd=world.repo).stdout.count("Another session is running here") == 1
