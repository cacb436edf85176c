"""One suite for each way to run Claude Code: on the host, through a stand-in docker, and on a real engine."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from headway.agent import container, container_host, reaper
from headway.config.settings import Agent
from headway.demo.model import Step
from headway.errors import HeadwayError
from tests.conftest import missing
from tests.peers import docker
from tests.support import podman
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


@pytest.fixture(scope="module")
def podman_folder():
    if not shutil.which("podman"):
        missing("Podman")
    with podman.podman() as (folder, problem):
        if problem:
            pytest.skip(f"Podman runs no container on this machine: {problem}")
        yield folder


@pytest.fixture
def engine(request, world):
    """Your own Docker if an image is named, or else Podman."""
    if not REAL_IMAGE:
        world.env["PATH"] = f"{request.getfixturevalue('podman_folder')}{os.pathsep}{world.env['PATH']}"
    subprocess.run(["chmod", "-R", "a+rwX", world.repo], check=True)  # Under root, its user is another.
    return {
        "docker": {
            "enabled": True,
            "network": "host",
            **({"image": REAL_IMAGE} if REAL_IMAGE else podman.SETTINGS),
        }
    }


@pytest.fixture(params=["host", "stand-in", "engine"])
def runtime(request, world):
    if request.param == "stand-in":
        use_stand_in(world)
        return {"docker": {"enabled": True}}
    if request.param == "engine":
        return request.getfixturevalue("engine")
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


async def test_a_container_commits_reads_its_certificates_and_cannot_see_the_state_folder(world, engine):
    world.config, world.state_dir = world.repo / "headway.yaml", world.repo / ".headway"
    git(world.repo, "config", "--file", str(world.home / ".gitconfig"), "user.name", "On the host")
    (certificate := world.root / "ca.pem").write_text("A certificate")
    world.env["CURL_CA_BUNDLE"] = str(certificate)
    script = (
        'sh -c "ls -A .headway"; cat "$CURL_CA_BUNDLE"; git commit --quiet --allow-empty --message=Inside'
    )
    world.model.plan(Step(tools=[("Bash", {"command": script})]))
    person = await world.start(working_directory=".", allowed_tools=["Bash"], **engine)
    await person.ask("Go")
    assert "containers\nrun\nA certificate" in world.sent() and "headway.db" not in world.sent()
    assert (
        git(world.repo, "log", "-1", "--format=%s, %an <%ae>")
        == "Inside, On the host <coder@headway.invalid>\n"
    )
    await world.restart()
    await person.ask("Again")
    assert "A certificate" in world.sent()


async def test_a_container_commits_in_its_conversation_s_worktree(request, world, engine):
    request.addfinalizer(partial(os.umask, os.umask(0)))  # Under root, the container's user is another.
    script = "echo more >> app.py; git commit --quiet --all --message=Inside"
    world.model.plan(Step(tools=[("Bash", {"command": script})]))
    person = await world.start(isolation="worktree", allowed_tools=["Bash"], **engine)
    await person.ask("Go")
    assert "Inside" in git(world.repo, "log", "--all", "--format=%s"), world.sent()[-600:]
    assert (world.repo / "app.py").read_text() == "print('hello')\n"


@pytest.mark.parametrize(
    ("ours", "owner", "is_rootless", "expected"),
    [
        ((501, 20), (501, 20), False, "501:20"),
        ((1001, 1001), (1001, 1001), True, "0:0"),
        ((0, 0), (1002, 1003), False, "1002:1003"),
        ((0, 0), (0, 0), False, "1000:1000"),
    ],
)
def test_the_container_s_user(monkeypatch, ours, owner, is_rootless, expected):
    agent = Agent(name="coder", working_directory="/srv/app")
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: ours[0])
        patch.setattr(os, "getgid", lambda: ours[1])
        patch.setattr(Path, "stat", lambda _: os.stat_result((0, 0, 0, 0, *owner, 0, 0, 0, 0)))
        user = container_host.user_for(agent, is_rootless)
    assert user == expected


def test_only_the_cloud_in_use_and_a_reachable_proxy_are_passed_in():
    os.environ.clear()
    os.environ.update(
        CLAUDE_CODE_USE_BEDROCK="1", AWS_REGION="a", GOOGLE_CLOUD_PROJECT="b", NO_PROXY="localhost"
    )
    os.environ.update(HTTPS_PROXY="http://proxy.example.invalid:3128", http_proxy="127.0.0.1:3128")
    passed = container_host.network_variables(Agent(name="coder", working_directory="."))
    assert sorted(passed) == ["AWS_REGION", "HTTPS_PROXY", "NO_PROXY"]


async def test_an_orphan_whose_environment_is_hidden_is_ended_too(world):
    """As macOS shows its own programs."""
    person = await world.start(allowed_tools=["Bash"])
    script = "flock lock sh -c 'touch began; exec sleep 60' > /dev/null 2>&1"
    world.model.plan(Step(tools=[("Bash", {"command": f"(env -i {script} &)"})]))
    await person.ask("Go")
    await until((world.repo / "began").exists)
    await person.ask("!reset", "Session reset")
    await until(
        lambda: subprocess.run(["flock", "--nonblock", world.repo / "lock", "true"]).returncode == 0, 10
    )


def test_a_process_that_psutil_fails_on_is_still_found(monkeypatch, tmp_path):
    def environ(_):
        raise SystemError("<built-in function proc_environ> returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", environ)
    with open(reaper.tagging([tag := tmp_path.name], tmp_path)["CLAUDE_ENV_FILE"]) as inherited:
        child = subprocess.Popen(["sleep", "20"], stdin=inherited)
    reaper.reap(tag)
    assert child.wait() < 0


@pytest.mark.skipif(os.getuid() != 0, reason="only root's containers run as another user")
def test_the_doctor_warns_of_a_folder_that_the_container_cannot_write(repo):
    os.environ["PATH"] = ""  # So that no engine is asked.
    agent = Agent(name="coder", working_directory=str(repo), docker={"enabled": True})
    assert "cannot write" in container.write_problem(agent)
    os.chown(repo, 1002, 1002)
    assert container.write_problem(agent) is None
    assert "worktree" in container.write_problem(agent.model_copy(update={"isolation": "worktree"}))
