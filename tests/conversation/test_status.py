import asyncio
import json
import os
import shutil
import time

import pytest

from headway.context.locating import folder_name
from headway.context.meter import Meter
from headway.demo.model import Step
from headway.status.report import StatusReport
from headway.status.view import status_reply
from headway.store.records import Session
from tests.support.shell import git, headway_async
from tests.support.waiting import until

READ = [("Bash", {"command": "ls"})]


async def test_the_meter_is_live_during_a_turn(world):
    person = await world.start()
    world.model.plan(Step(tools=READ, tokens=40_000), Step("Thinking", tokens=90_000, hold=asyncio.Event()))
    await person.ask("Go", "Thinking", in_draft=True)
    assert "90,000 / 200,000" in await person.status()


async def test_a_subagent_does_not_move_it_and_its_work_is_delivered(world):
    def improvise(call):
        if call.prompt == "Look around":
            return Step("Subagent text", tokens=7000, hold=finished)
        return Step("The survey is back." if finished.is_set() else "It is under way.", tokens=61_000)

    person, finished, world.model.improvise = await world.start(), asyncio.Event(), improvise
    task = {"description": "survey", "prompt": "Look around", "subagent_type": "general-purpose"}
    world.model.plan(Step(tools=[("Agent", task)], tokens=60_000))
    await person.ask("Go", "It is under way.")
    assert "61,000 / 200,000" in await person.status()
    finished.set()
    await person.sees("The survey is back.")
    world.model.plan(Step("A fresh answer", tokens=62_000))
    await person.ask("Next", "A fresh answer")
    assert "Subagent text" not in person.text and "compacted" not in await person.status()


@pytest.mark.parametrize(
    ("model", "lines"),
    [
        ("opus", ["160,000 / 400,000", "Auto-compact at 367,000", "The model's own window is 1,000,000"]),
        ("claude-haiku-4-5", ["160,000 / 200,000", "No compaction ahead of time", "ℹ️ Context filling up"]),
    ],
)
async def test_the_window_is_what_claude_code_reports(world, model, lines):
    person = await world.start(model=model)
    world.model.plan(Step("Okay.", tokens=160_000))
    await person.ask("Go")
    status = await person.status()
    assert [line for line in lines if line not in status] == []


async def test_each_level_is_posted_once_for_each_crossing_and_never_to_the_model(world):
    world.project.init("shop")
    person = await world.start()
    for tokens in (126_000, 127_000, 151_000, 152_000, 159_000):
        world.model.plan(Step("Okay.", tokens=tokens))
        await person.ask("Go")
    await person.sees("CRITICAL: Auto-compact imminent")
    assert [person.text.count(each) for each in ("filling up", "WARNING", "CRITICAL")] == [1, 1, 1]
    assert [person.text.count(f"{tokens:,} / ") for tokens in (151_000, 152_000, 159_000)] == [1, 1, 1]
    assert "remaining" not in world.sent().partition("writes]")[2]
    await until(lambda: world.project.read()["session"]["contextRemaining"] == "20%")
    assert world.labels() == ["low-context"]
    await person.ask("!compact keep the API", "Context compacted: 159,000 → ~")
    assert "keep the API" in world.model.calls[-1].prompt
    assert "(estimate, until the next call)" in await person.status()
    world.model.plan(Step("Okay.", tokens=30_000), Step("Okay.", tokens=126_000))
    await person.ask("Go")
    assert "Context compacted: 159,000 → 30,000 tokens (1 compaction)" in await person.status()
    await person.ask("Go", "filling up")


async def test_the_workspace_in_every_shape(world):
    person = await world.start(others=[{"name": "tree", "working_directory": "."}])
    git(world.repo, "mv", "app.py", "renamed.py")
    assert "Uncommitted changes: 1\n" in await person.status()
    git(world.repo, "checkout", "--detach", "--quiet")
    assert f"detached at `{git(world.repo, 'rev-parse', 'HEAD')[:7]}`" in await person.status()
    git(world.repo, "checkout", "--quiet", "--orphan", "<!channel>")
    assert "Branch: `<!channel>` (no commits yet)" in await person.status()
    assert "<!channel>" not in world.slack.posts()[-1]["text"]
    assert f"*Workspace*\nPath: {world.root}\n" in await person.ask("tree: !status", "tree Status")
    git(world.repo, "worktree", "add", "--quiet", "-b", "side", str(world.root / "side"), "main")
    await world.stop()
    person = await world.start(working_directory="side")
    assert "Branch: `side`\nUncommitted changes: 0" in await person.status()


async def test_a_git_that_hangs_leaves_the_last_figure_with_its_age(world):
    (slow := world.root / "bin/git").parent.mkdir()
    slow.write_text(
        f'#!/bin/sh\nwhile [ -e {world.root}/stall ]; do sleep 0.05; done\nexec {shutil.which("git")} "$@"\n'
    )
    slow.chmod(0o755)
    world.env["PATH"] = f"{slow.parent}{os.pathsep}{world.env['PATH']}"
    person = await world.start()
    await until(lambda: person.ask("!status short", "📊"))
    (world.root / "stall").touch()
    try:
        assert "Uncommitted changes: 0 (as of " in await person.status()
    finally:
        (world.root / "stall").unlink()


def test_an_old_reading_is_marked_stale():
    def shown(age):
        meter = Meter(tokens=5000, measured_at=time.time() - age)
        return str(status_reply(StatusReport("coder", Session(id="a", conversation="", meter=meter))))

    assert "stale" in shown(3700) and "stale" not in shown(3500)
    assert "window assumed" in shown(0) and "Cost" not in shown(0)


async def test_the_shell_tells_the_same_running_or_not(world):
    async def listed():
        done = await headway_async("status", "--json", cwd=world.root)
        return json.loads(done.stdout)

    person = await world.start("slack", "web")
    world.model.plan(Step("Okay.", tokens=122_003))
    await person.ask("Go")
    running = await listed()
    assert running == await (await world.request("GET", "/api/conversations")).json()
    await world.stop()
    [before], [after] = running["conversations"], (await listed())["conversations"]
    assert (before["running"], after["running"], after["context"]["tokens"]) == (True, False, 122_003)
    shutil.rmtree(world.root / ".headway")
    plain = (own := world.transcripts()[0].parent).rename(own.with_name(folder_name(world.repo)))
    (plain / "newer.jsonl").write_text('{"type": "file-history-snapshot"}\n')
    assert "122,003 / 200,000" in (await headway_async("status", cwd=world.repo)).stdout
