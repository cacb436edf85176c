import json
import os
import re
import subprocess
import sys

from headway.demo.model import Step
from tests.support.shell import HEADWAY, git, headway, headway_async

MODE = "Permissions: acceptEdits: edits run unasked, and so do commands such as rm and mv.\n"


async def test_the_demo_uses_nothing_of_the_user_s(world):
    """Its own settings point at another model, which must hear nothing."""
    shown = (await headway_async("demo", cwd=world.repo, env=world.env)).stdout
    assert all(
        each in shown
        for each in (
            "script on loopback",
            "filling up",
            "CRITICAL",
            "compacted",
            "Handed off",
            "user asked: End a session",
            "in no commit here",
            "in the code since",
        )
    )
    assert (list(world.model.calls), list(world.home.iterdir()), git(world.repo, "status", "--short")) == (
        [],
        [],
        "",
    )


async def test_piped_chat_with_no_config(world):
    tag = Step(tools=[("Bash", {"command": "git tag one"})])
    world.model.plan(Step("First", tokens=122_003), tag, Step("Tagged"), tag, Step("Refused"))
    lines = "\ufeffHello\r\n\n!status short\nTag it\n!allow\nAgain\n"
    done = await headway_async("chat", cwd=world.repo, env=world.env, input=lines)
    places = [
        done.stdout.index(each) for each in ("First", "122,003 / 400,000", "git tag one", "Tagged", "Refused")
    ]
    assert (places, done.stderr, world.model.calls[0].prompt) == (sorted(places), MODE, "Hello")
    assert git(world.repo, "status", "--short") == "" and not world.agent_processes()


def test_init_writes_a_valid_config_and_overwrites_nothing(repo):
    assert "headway start" in headway("init", cwd=repo).stdout
    headway("config", "check", cwd=repo)
    assert json.loads((repo / "slack-manifest.json").read_text())["settings"]["socket_mode_enabled"]
    config = repo / "headway.yaml"
    config.write_text(filled_in := re.sub(r"(?m)^    # ", "    ", config.read_text()))
    assert "C0123ABCD" in headway("config", "check", cwd=repo).stdout
    assert "Kept headway.yaml" in headway("init", cwd=repo).stdout and config.read_text() == filled_in


async def test_the_doctor_names_each_problem_and_its_fix(world):
    async def doctor(status):
        return (await headway_async("doctor", cwd=world.root, env=world.env, status=status)).stdout

    world.configure("slack", "discord", allowed_users=["U1"])
    assert "✗" not in (healthy := await doctor(0)) and "!" not in healthy and not world.slack.sockets
    world.configure("slack", "discord", working_directory=".")
    (world.root / ".env").write_text(f"SLACK_BOT_TOKEN={world.env['SLACK_BOT_TOKEN']}")
    del world.env["ANTHROPIC_API_KEY"]
    world.slack.scopes.remove("files:read")
    world.slack.gone.add("C2")
    world.discord.has_intent = False
    found = await doctor(1)
    fixes = (
        "auth login",
        "is a home folder",
        "can read the tokens",
        "scopes: files:read",
        "/invite",
        "Message Content",
    )
    assert [each for each in fixes if each not in found] == [] and "xoxb-1" not in found, found


async def test_a_backup_of_a_running_gateway_takes_its_place(world):
    person = await world.start()
    await person.ask("!pin Kept", "Pinned")
    backup = (await headway_async("backup", cwd=world.root)).stdout.strip()
    await world.stop()
    os.replace(backup, world.root / ".headway/headway.db")
    assert world.stored()[0].pins == ["Kept"]


def test_version_and_completion():
    assert headway("--version").stdout.startswith("headway 0.")
    assert "_HEADWAY_COMPLETE" in headway("completion", "bash").stdout
    env = {**os.environ, "_HEADWAY_COMPLETE": "bash_complete", "COMP_WORDS": "headway chu", "COMP_CWORD": "1"}
    assert subprocess.run(HEADWAY, env=env, capture_output=True, text=True).stdout == "plain,chunk\n"


async def test_the_live_doctor_tries_each_step_and_leaves_nothing_behind(world):
    async def doctor(*flags, status):
        return (
            await headway_async("doctor", "--live", *flags, cwd=world.root, env=world.env, status=status)
        ).stdout

    world.configure("slack", "discord", allowed_users=["U1"])
    assert (await doctor(status=0)).count(" works\n") == 12
    assert not (world.slack.posts() or world.slack.files or world.discord.posts() or world.transcripts())
    [call] = world.model.calls
    assert not call.body.get("tools") and call.body["model"] == "claude-sonnet-4-6"
    world.slack.scopes.remove("reactions:write")
    world.model.improvise = lambda _: Step(error=(400, "Your credit balance is too low"))
    found = await doctor("--channel", "C2", status=1)
    assert "In C2, reacting failed: missing_scope (reactions:write" in found and "in 30" not in found
    assert "✗ Model: The call for coder failed: Credit balance" in found and not world.slack.posts("C2")


def test_windows_is_pointed_to_wsl():
    script = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import headway.__main__"
    done = subprocess.run([sys.executable, "-c", script, "status"], capture_output=True, text=True)
    assert done.returncode == 1 and "WSL" in done.stderr and "Traceback" not in done.stderr
