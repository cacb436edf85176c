"""An agent cannot read Headway's own files or other sessions' transcripts."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from headway.agent.closed_folders import ClosedFolders, could_change
from headway.context.locating import folder_name
from headway.demo.model import Step
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE, git, headway_async
from tests.support.steps import bash, write

WITH_DM = {"slack": {"channels": [{"id": "C1", "mode": "auto"}], "dm": {"allowlist": ["U1"]}}}


@pytest.fixture
def refusal(repo, home):
    (own := home / "data/worktrees/own").mkdir(parents=True)
    (repo / ".git/headway").mkdir()
    (repo / "src").mkdir()
    (repo / "link").symlink_to(".git/headway")
    closed = ClosedFolders.of([repo / ".git/headway", home / "data"], [repo, own])
    return lambda tool, **given: closed.refusal(tool, given, repo)


@pytest.mark.parametrize(
    "command",
    [
        "cat .git/headway/pins.json",
        "cat .git/head*/*",
        "cat src/../.git/headway/x",
        "cat link/pins.json",
        "cd .git && cat headway/pins.json",
        "head <.git/headway/pins.json",
        "git --git-dir=.git/headway/top/git log",
        "git -C ~/data/worktrees/other diff",
        'ls "$HOME/data"',
        "grep -r heron .git",
        "rg --hidden heron",
        "diff -r . src",
        "find . -type f | xargs cat",
        "cat .git/headway/x # It's here",
    ],
)
def test_a_command_that_could_read_a_closed_folder_is_refused(refusal, command):
    assert "closed to agents" in refusal("Bash", command=command)


@pytest.mark.parametrize(
    "command",
    [
        "cat app.py .git/HEAD",
        "git log -p && git diff",
        "git commit -m 'Close the headway folder'",
        "cd src && grep -r heron .",
        "grep -rn heron .",
        "rg heron --glob '*.py'",
        "rg --hidden heron src",
        "find . -name '*.py'",
        "ls -la . *",
        "cat ~/data/worktrees/own/app.py",
    ],
)
def test_everyday_commands_are_left_alone(refusal, command):
    assert refusal("Bash", command=command) is None


def test_the_file_tools_follow_the_same_rule(refusal, home):
    assert refusal("Read", file_path="link/pins.json") and refusal("Grep", pattern="x", path=str(home))
    assert refusal("Grep", pattern="x") is refusal("Write", file_path=f"{home}/data/worktrees/own/x") is None


async def plain_claude(world, command):
    """Returns all that its model was sent."""
    options = "--model=claude-sonnet-4-6 --print 'Go on'"
    env = world.env | {"PATH": f"{Path(CLAUDE).parent}:{os.environ['PATH']}"}
    await asyncio.to_thread(
        subprocess.run, f"{command} {options}", shell=True, cwd=world.repo, env=env, input=b"", check=True
    )
    return world.sent()


async def test_a_channel_s_agent_finds_nothing_of_a_dm_a_plain_session_or_the_store(world):
    """With a config in the repository, and Claude Code in its usual folder."""
    del world.env["CLAUDE_CONFIG_DIR"], world.env["HEADWAY_WEB_TOKEN"]
    world.config = world.repo / "headway.yaml"
    world.model.plan(Step("The mascot is a badger."))
    await plain_claude(world, "claude")
    channel = await world.start("slack", "web", working_directory=".", chat=WITH_DM, approvers=["U1"])
    await OnSlack(world.slack, "D1").ask("The mascot is a heron")
    await OnSlack(world.slack, "D1").ask("!checkpoint the mascot is a heron", "saved")
    state, projects = world.installation.state.path, world.home / ".claude/projects"
    token = (state / "web-token").read_text().strip()
    assert not state.is_relative_to(world.repo) and not (world.repo / ".headway").exists()

    commands = [
        *(f"grep -ra mascot {each}" for each in (".", ".git", projects, projects / folder_name(world.repo))),
        *(f"cat {each}" for each in (".git/headway/top/*/*", f"{state}/*", f"{projects}/*/*.jsonl")),
    ]
    reads = [("Read", {"file_path": str(each)}) for each in (*world.transcripts(), state / "web-token")]
    world.model.plan(Step(tools=[*reads, *(("Bash", {"command": each}) for each in commands)]))
    await channel.ask("Look around")
    sent = json.dumps(world.model.calls[-1].body)
    assert [word for word in ("heron", "badger", token) if word in sent] == []
    assert sent.count("closed to agents") == len(reads) + len(commands) - 1

    world.model.plan(bash(f"grep -r mascot {projects / folder_name(world.repo)}"))
    sent = await plain_claude(world, "claude")
    assert "badger" in sent and "heron" not in sent
    assert (world.home / ".claude/.claude.json").resolve() == world.home / ".claude.json"


async def test_an_agent_reads_its_own_large_output_and_its_session_resumes_anywhere(world):
    def read_the_rest(call):
        world.model.improvise = lambda _: Step("Okay.")
        return bash("tail -n 1 " + re.search(r"saved to: (\S+)", "\n".join(call.texts))[1])

    person = await world.start()
    (world.repo / "long.txt").write_text("A line of the long file\n" * 5000 + "The last line\n")
    world.model.plan(bash("cat long.txt"))
    world.model.improvise = read_the_rest
    await person.ask("About walruses")
    assert "The last line" in world.sent()

    await world.stop()
    [transcript] = world.transcripts()
    shared = transcript.parent.rename(transcript.parents[1] / folder_name(world.repo))  # As f16a03f had it.
    await world.start()
    assert not list(shared.iterdir())
    await person.ask("About otters")
    assert "About walruses" in world.sent() and world.transcripts() == [transcript]

    line = re.search(r"cd .* --resume \S+", await person.ask("!sessions", "Sessions"))[0].rstrip("`")
    await person.ask("!reset", "Session reset")
    assert "About otters" in await plain_claude(world, line)
    assert world.transcripts() == [transcript]


async def test_the_start_stops_if_an_agent_could_read_the_chat_tokens(world):
    world.config = world.repo / "headway.yaml"
    world.configure(working_directory=".")
    tokens = "".join(f"{name}={world.env.pop(name)}\n" for name in ("SLACK_APP_TOKEN", "SLACK_BOT_TOKEN"))
    (dotenv := world.repo / ".env").write_text(tokens)
    refused = (await headway_async("start", cwd=world.repo, env=world.env, status=1)).stderr
    safe = Path(re.search(r"Move SLACK_APP_TOKEN and SLACK_BOT_TOKEN to (.*)\.$", refused)[1])
    assert str(safe).replace(str(world.home), "~") in (
        (await headway_async("init", cwd=world.repo, env=world.env)).stdout
    )

    safe.parent.mkdir(parents=True)
    safe.write_text(tokens)
    dotenv.write_text("DB_PASSWORD=swordfish\nANTHROPIC_API_KEY=sk-made-up-for-this-test\n")
    del world.env["ANTHROPIC_API_KEY"]
    person = await world.start()
    printed = Step("It has swordfish and sk-made-up-for-this-test.", tools=bash("git tag swordfish").tools)
    world.model.plan(bash(f"cat {safe}"), bash("cat .env"), printed)
    await person.ask("Show the settings", "asks to use")
    assert "DB_PASSWORD=swordfish" in world.sent() and "xoxb" not in world.sent()
    assert "It has [hidden] and [hidden]." in person.text
    assert (
        not re.search("swordfish|sk-made-up", json.dumps(world.slack.calls)) and git(world.repo, "tag") == ""
    )


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("echo a >>agents/coder.yaml", True),
        ("cp app.py agents/co'der'.yaml", True),
        ("cp new/coder.yaml link", True),
        ("mv new agents", True),
        ("cd agents && sed -i s/a/b/ coder.yaml", True),
        ("cat agents/coder.yaml > copy", False),
        ("ls agents; mv app.py src", False),
    ],
)
def test_which_commands_could_change_the_config(repo, command, changes):
    assert could_change([repo / "agents/coder.yaml"], "Bash", {"command": command}, repo) is changes


async def test_an_agent_cannot_change_its_own_config_unasked(world):
    world.config = world.repo / "headway.yaml"
    person = await world.start(working_directory=".", approval_timeout_minutes=0.001)
    before, read = world.config.read_text(), Step(tools=[("Read", {"file_path": str(world.config)})])
    world.model.plan(read, write(world.config, "a"), bash("cp app.py headway.yaml"), bash("echo a > .env"))
    await person.ask("Go")
    assert world.config.read_text() == before and not (world.repo / ".env").exists()
    assert person.text.count("asks to use") == 3
