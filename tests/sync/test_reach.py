"""Which sessions a sync shares, and who reaches what it brings."""

import asyncio
import json
import os
import subprocess

from headway.context import fingerprints
from headway.context.locating import SESSION_VARIABLE, UNDER_GATEWAY
from headway.demo.model import Step
from headway.memory.local.upgrading import old_index_of
from tests.plugin.in_process import Hooked
from tests.released.test_f16a03f_files import KEY, released  # noqa: F401
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE, git, headway, headway_async
from tests.support.steps import write
from tests.support.waiting import until
from tests.sync.team import Team

LINE = "def limit_logins(tries_a_minute=5, locks_the_account=False):\n"


def team_of(world):
    """Its people work on the world's repository."""
    team = Team(world.root / "team", world.repo)
    git(world.repo, "remote", "add", "team", team.remote)
    git(world.repo, "config", "user.name", "Cleo")
    return team


async def test_the_page_shares_and_reaches_the_team_s_history_and_slack_does_neither(world):
    ada = (team := team_of(world)).join("Ada")
    ada.session("The mascot is a heron")
    ada.sync("--to", "origin")
    page, slack = await world.start("web", "slack"), OnSlack(world.slack)
    await slack.ask("The mascot is a walrus")
    world.model.plan(write(world.repo / "limits.py", LINE))
    await page.ask("The mascot is a gannet")
    await page.ask("!undo", "!confirm")
    await page.ask("!confirm", "Undid")
    await headway_async("sync", "--to", "team", "--yes", cwd=world.repo, env=world.env)
    assert "walrus" not in team.ever_sent()
    ada.sync()
    hit = ada.json("recall", "gannet")[0]
    assert (hit["speaker"], hit["outcome"]) == ("Cleo", "undone")
    assert ada.json("log", hit["session"])["exchanges"][0]["files"] == ["limits.py"]

    for person, reaches in ((slack, False), (page, True)):
        world.model.plan(Step(tools=[("mcp__headway__recall", {"query": "mascot"})]))
        await person.ask("Look it up")
        assert ("heron" in world.sent()) == ("Ada (a colleague's history)" in world.sent()) == reaches
    await slack.ask("!recall mascot", "walrus")
    assert "heron" not in slack.text


async def test_a_session_s_start_fetches_and_sends_nothing_and_no_brief_has_what_came(world):
    ada = (team := team_of(world)).join("Ada")

    def run(*arguments, status=0, **env):
        done = headway(*arguments, cwd=world.repo, env=world.env | env, status=status)
        return done.stdout + done.stderr

    run("install")
    run("sync", "--to", "team", "--fetch-only")
    theirs = ada.session("The mascot is a heron")
    ada.sync("--to", "origin")
    command = [CLAUDE, "--print", "Count the lemurs", "--model=claude-sonnet-4-6"]
    await asyncio.to_thread(subprocess.run, command, cwd=world.repo, env=world.env, input=b"", check=True)
    await until(lambda: "heron" in run("log"), 30)
    assert len(team.refs()) == 1 and "heron" not in json.dumps([each.body for each in world.model.calls])

    os.environ.update(world.env)
    listed = Hooked(world.repo).command("resume")
    assert "lemurs" in listed and "heron" not in listed + run("brief")
    assert "colleague's machine" in run("brief", "--session", theirs.id, status=1)
    plain, under_a_gateway = {SESSION_VARIABLE: "s"}, {SESSION_VARIABLE: theirs.id, UNDER_GATEWAY: "1"}
    assert "heron" in run("recall", "mascot", **plain)
    assert "heron" not in run("recall", "mascot", **under_a_gateway)
    for options in (["--yes"], ["--fetch-only", "--to", "team"]):
        assert "terminal of your own" in run("sync", *options, status=1, **plain)
    run("sync", "--fetch-only", status=1, **under_a_gateway)
    assert len(team.refs()) == 1


def test_an_upgraded_history_sends_no_checksum_of_a_secret(released):  # noqa: F811
    [index] = released.home.glob(".local/share/headway/recall/*.db")
    index.rename(old_index_of(str(released.repo)))
    team = team_of(released)
    headway("sync", "--to", "team", "--yes", cwd=released.repo, env=released.env)
    sent = team.ever_sent()
    secret, harmless = (
        fingerprints.as_text(fingerprints.of_lines(each))
        for each in (b'DB_PASSWORD = "482913"', b"CONNECTIONS_IN_THE_POOL_OF_THE_DATABASE = 12")
    )
    assert all(each in sent for each in (harmless, "narwhal", "gannet"))
    private = (secret, KEY, "482913", "marmot5150", "quokka7391", "walrus", "heron")
    assert [each for each in private if each in sent] == []
