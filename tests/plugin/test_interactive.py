"""The plugin as people use it: in the interactive Claude Code, under tmux."""

import json
import os
import re

import pytest

from headway.demo.model import Step
from tests.plugin.in_process import headway
from tests.support.interactive import NO_TOOLS, AtClaudeCode
from tests.support.steps import wait_for_file, write
from tests.support.waiting import until

NOTE = "mcp__plugin_headway_headway__note"


@pytest.fixture(autouse=True)
def installed(world):
    os.environ.update(world.env)
    headway("install", cwd=world.repo)


def brief(world):
    assert "<headway-brief>" in world.sent()
    return world.sent().rpartition("<headway-brief>")[2].partition("</headway-brief>")[0]


async def test_a_day_needs_no_second_terminal(world):
    limits, notes = world.repo / "limits.py", world.repo / "notes.txt"
    world.project.init("shop")
    world.project.update({"currentChunk": {"method": "login"}})
    async with AtClaudeCode(
        world, "--model=opus", "--permission-mode=acceptEdits", "--allowedTools=Bash", NO_TOOLS
    ) as claude:
        await claude.sees("Headway: the chunk “login” is in progress. /headway:resume picks the work up.")
        first = write(limits, "TRIES_A_MINUTE = 5  # Never lock an account.\n")
        second = wait_for_file(world.root / "go")
        first.tokens, second.tokens = (
            20_000,
            359_000,
        )  # A hook may not find the last call in the transcript yet.
        world.model.plan(first, second, Step("Okay.", tokens=360_000))
        await claude.say("Limit the logins of the narwhal")
        await until((world.root / "go.began").exists, 90)
        notes.write_text("Saved in an editor")
        await claude.say("/headway:undo")  # It waits for the turn to end.
        (world.root / "go").touch()
        await claude.sees("To go on: /headway:undo yes")
        assert claude.count("may be yours: notes.txt To go on") and limits.exists()
        await claude.sees("10% remaining · ⚠ ~2% until auto-compact · main · login")
        await claude.sees("Finish the current chunk, login")
        calls = len(world.model.calls)

        await claude.ask("/headway:status", "~2% until auto-compact, at 367,000 (estimate")
        await claude.ask("/headway:diff", "+TRIES_A_MINUTE = 5")
        await claude.ask("/headway:why limits.py:1", "More: /headway:recall --read")
        await claude.ask("/headway:recall narwhal", "«narwhal»")
        await claude.ask("/headway:undo yes", "To reverse this")
        assert notes.exists() and not limits.exists()
        await claude.ask("/headway:redo yes", "Redid the turn “Limit the logins of the narwhal”")
        assert limits.exists() and notes.exists() and "COMPLET" not in claude.screen
        assert claude.count("blocked by hook: ✓") == claude.count("blocked by hook") == 7
        assert "Session\nID: " in headway("status", cwd=world.repo).stdout

        await claude.clear()
        await claude.ask("/headway:resume", "1. “test” · main · ")
        await claude.ask("/headway:resume 1", "✓ Picked up")
        await claude.ask("/headway:undo limits.py yes", "To reverse this")
        assert (limits.exists(), notes.exists(), len(world.model.calls)) == (False, True, calls)
        await claude.ask("Go on")
        assert "narwhal" in brief(world) and "Deleted: limits.py" in world.sent()
        await claude.ask("And on")
        assert world.sent().count("<headway-brief>") == 1 and "Picked up" not in world.sent()


async def test_what_was_rewound_or_cancelled_is_not_remembered_and_its_pin_is_sent_again(world):
    def answer(text, tokens):
        world.model.plan(Step(text, tokens=tokens))
        return text

    async with AtClaudeCode(world) as claude:
        await claude.ask("Build a shop", answer("Building.", 20_000))
        await claude.ask("/headway:pin Never log a password", "Pinned as 1")
        world.model.plan(Step(tools=[(NOTE, {"decisions": ["Documents, not tables"]})], tokens=21_000))
        await claude.ask("Use MongoDB", answer("Mongo it is.", 22_000))
        await claude.rewind("Use MongoDB")
        await claude.ask("Use SQLite", answer("Lite it is.", 23_000))
        assert world.sent().count("Never log a password") == 1 and "MongoDB" not in world.sent()

        calls = len(world.model.calls)
        world.model.plan(Step("Too late", pace=60))
        await claude.say("Drop the tables")
        await until(lambda: len(world.model.calls) > calls)
        await claude.cancel()
        await claude.ask("Add a cart", answer("Cart added.", 24_000))
        await claude.ask("/compact", "Compacted")
        await claude.ask("Add a search", answer("Search added.", 21_000))
        assert all(each in brief(world) for each in ("Build a shop", "Use SQLite", "Add a cart", "Never log"))
        assert [each for each in ("Mongo", "Documents", "Drop the tables") if each in brief(world)] == []

        await claude.ask("Use Redis", answer("Redis it is.", 25_000))
        await claude.rewind("Use Redis")
        await claude.sees("21,000 / 200,000")
        await claude.ask("/compact", "Compacted")
        await claude.ask("Go on")
        assert "Add a search" in brief(world) and "Redis" not in brief(world)
    for word in ("MongoDB", "Redis"):
        found = json.loads(headway("recall", word, "--json", cwd=world.repo).stdout)
        assert {each["outcome"] for each in found} == {"rewound"}


async def test_the_clear_for_an_approved_plan_keeps_people_s_words_and_their_own_does_not(world):
    (world.home / ".claude/settings.json").write_text('{"showClearContextOnPlanAccept": true}')
    cart = world.repo / "cart.py"

    def write_the_plan(call):
        world.model.improvise = carry_it_out
        world.model.plan(Step(tools=[("ExitPlanMode", {})]))
        return write(re.search(r"/\S+/plans/\S+\.md", "\n".join(call.texts))[0], "Add a cart")

    def carry_it_out(call):
        """Claude Code also asks for a name for the new session, so this cannot be a planned step."""
        is_due = call.prompt.startswith("Implement the following plan") and not cart.exists()
        return write(cart, "1") if is_due else Step("Okay.")

    async with AtClaudeCode(world, "--permission-mode=plan", NO_TOOLS) as claude:
        await claude.ask("Prices are in whole cents")
        world.model.improvise = write_the_plan
        await claude.say("Plan the cart")
        await claude.accept("Yes, clear context")
        await claude.sees("/headway:undo takes that back")
        assert "Implement the following plan" in world.sent() and "whole cents" in brief(world)
        await claude.ask("/compact", "Compacted")
        await claude.ask("Go on")
        assert brief(world).count("whole cents") == 1
        await claude.clear()
        await claude.ask("Something else")
        assert "whole cents" not in world.sent()
