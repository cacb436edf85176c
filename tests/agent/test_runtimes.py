"""One suite for each way to run Claude Code: on the host, through a stand-in docker, and on a real engine."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from headway.demo.model import Step
from headway.errors import HeadwayError
from tests.peers import docker
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE, git
from tests.support.waiting import until

# Read now, because each test starts from an environment without it.
REAL_IMAGE = os.environ.get("HEADWAY_TEST_DOCKER_IMAGE")
# The lock ends with the last process that holds it, in a container too.
HOLDS_A_LOCK = "flock lock sh -c 'touch began; tail -f began'"


def use_stand_in(world):
    (folder := world.root / "docker").mkdir()
    command = shlex.join([sys.executable, docker.__file__, str(folder), CLAUDE])
    (folder / "docker").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "docker").chmod(0o755)
    world.env["PATH"] = f"{folder}{os.pathsep}{world.env['PATH']}"
    return folder


@pytest.fixture(params=["host", "stand-in", "engine"])
def runtime(request, world):
    if request.param == "stand-in":
        use_stand_in(world)
        return {"docker": {"enabled": True}}
    if request.param == "engine":
        if not REAL_IMAGE:
            pytest.skip(
                "no container engine: set HEADWAY_TEST_DOCKER_IMAGE to an image of the agent's Dockerfile"
            )
        return {"docker": {"enabled": True, "image": REAL_IMAGE, "network": "host"}}
    return {}


async def test_meter_approvals_checkpoints_brief_and_resuming(world, runtime):
    person = await world.start("slack", **runtime)
    await person.ask("!pin Mind the walrus", "Pinned")
    world.model.plan(Step(tools=[("Bash", {"command": "git tag approved"})]), Step("Okay.", tokens=122_003))
    await person.ask("Tag it", "asks to use")
    await person.ask("!allow")
    assert git(world.repo, "tag") == "approved\n"
    assert "122,003 / 200,000 tokens\n39% remaining\nAuto-compact at 167,000" in await person.status()
    await world.restart()
    await person.ask("And again")
    assert "Tag it" in world.sent() and "transcript is gone" not in person.text
    await person.ask("!compact", "Context compacted")
    await person.ask("Go on")
    assert "## Pinned rules\n- Mind the walrus" in world.sent() and "compaction" in world.labels()


@pytest.mark.parametrize("ending", ["reset", "kill"])
async def test_nothing_outlives_its_conversation_or_the_gateway(world, runtime, ending):
    world.configure(allowed_tools=["Bash"], **runtime)
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    world.model.plan(Step(tools=[("Bash", {"command": HOLDS_A_LOCK})]))
    await person.say("Go")
    await until((world.repo / "began").exists)
    await (gateway.kill() if ending == "kill" else person.ask("!reset", "Session reset"))
    await until(lambda: subprocess.run(["flock", "--nonblock", world.repo / "lock", "true"]).returncode == 0)
    await until(lambda: not world.agent_processes())


async def test_the_container_is_confined_and_no_credential_is_an_argument(world):
    folder = use_stand_in(world)
    world.env["ANTHROPIC_API_KEY"] = "dummy-api-key"
    limits = {"memory": "512m", "pids_limit": 64, "cpu_shares": 256, "env": {"DEPLOY": "deploy-key"}}
    person = await world.start(docker={"enabled": True, "workspace_mode": "ro", **limits})
    await person.ask("Go")
    await world.stop()
    [ran] = [json.loads(each.read_text()) for each in folder.glob("*.removed")]
    assert (ran["cap_drop"], ran["security_opt"], ran["rm"]) == (["ALL"], ["no-new-privileges"], True)
    assert (ran["memory"], ran["pids_limit"], ran["cpu_shares"]) == ("512m", 64, 256)
    assert not ran["user"].startswith("0")
    assert {"type": "bind", "source": str(world.repo), "target": str(world.repo), "readonly": ""} in ran[
        "mount"
    ]
    assert (ran["environment"]["ANTHROPIC_API_KEY"], ran["environment"]["DEPLOY"]) == (
        "dummy-api-key",
        "deploy-key",
    )
    assert "-key" not in " ".join(ran["arguments"]) and "SLACK_BOT_TOKEN" not in ran["environment"]


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "no `docker` command"), ("echo Cannot connect >&2; exit 1", "Cannot connect")],
)
async def test_no_engine_never_falls_back_to_the_host(world, script, message):
    world.env["PATH"] = str(world.home)
    if script:
        (world.home / "docker").write_text(f"#!/bin/sh\n{script}\n")
        (world.home / "docker").chmod(0o755)
    with pytest.raises(HeadwayError, match=message):
        await world.start(docker={"enabled": True})


def test_the_image_has_the_claude_code_that_the_host_has():
    from claude_agent_sdk import __version__

    from headway.agent.container import DOCKERFILE

    assert f"ARG SDK_VERSION={__version__}\n" in Path(DOCKERFILE).read_text()
