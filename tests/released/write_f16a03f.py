"""Writes what f16a03f stores, for `test_f16a03f.py`. Run it in a checkout of that commit:

    PYTHONPATH=src:. python write_f16a03f.py f16a03f.tar.gz

Transcripts are left out, because they hold Claude Code's system prompt.
"""

import asyncio
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from headway.demo.model import Step
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE, headway
from tests.support.steps import write
from tests.support.world import World

ROOT = Path("/tmp/headway-released")
CHANNELS = {"slack": {"channels": [{"id": "C1", "mode": "auto"}], "dm": {"allowlist": ["U1"]}}}
LIMITER = "def limit_logins(tries_a_minute=5, locks_the_account=False):\n    return tries_a_minute\n"
SETTINGS = 'DB_PASSWORD = "482913"\nCONNECTIONS_IN_THE_POOL_OF_THE_DATABASE = 12\n'
KEY = "ghp_" + "a1B2" * 9
TASKS = {"todos": [{"content": "Brush the walrus", "status": "pending", "activeForm": "Brushing"}]}


async def write_all():
    async with World(ROOT) as world:

        def run(*arguments):
            headway(*arguments, cwd=world.repo, env=world.env)

        async def claude(*arguments):
            options = ["--model=claude-sonnet-4-6", "--permission-mode=acceptEdits", "--print"]
            command = [CLAUDE, *options, *arguments]
            await asyncio.to_thread(
                subprocess.run, command, cwd=world.repo, env=world.env, input=b"", check=True
            )

        world.env["CLAUDE_CODE_ENABLE_TASKS"] = "0"
        run("state", "init", "--name", "shop")
        run("pin", "A project pin")
        run("install")
        world.model.plan(write(world.repo / "limits.py", LIMITER))
        await claude("Limit the logins of the narwhal")
        world.model.plan(write(world.repo / "settings.py", SETTINGS))
        await claude(f"Release the ibex with {KEY} and client_secret=marmot5150", "--continue")
        await claude("The door code is quokka7391", "--continue")
        world.model.plan(write(world.repo / "undone.txt", "A mistake"))
        await claude("Write the pelican file", "--continue")
        run("undo", "--yes")
        run("forget", "quokka7391", "--yes")
        run("checkpoint", "create", "by hand")
        await claude("/headway:handoff", "--continue")
        await claude("Now count the lemurs")  # It takes the work over.
        await asyncio.sleep(3)  # For the hooks' background work.
        world.model.plan(Step(tools=[("TodoWrite", TASKS)]))
        await claude("Only the digest has the tapir", "--continue")

        page = await world.start("web", "slack", isolation="worktree", chat=CHANNELS)
        person = OnSlack(world.slack)
        await OnSlack(world.slack, "D1").ask("Only between us: the heron")
        await person.ask("!pin A chat pin", "Pinned")
        await person.ask("!pin channel: A channel pin", "Pinned")
        world.model.plan(Step(tools=[("TodoWrite", TASKS)]))
        await person.ask(f"Feed the walrus with {KEY}")
        worktree = Path(world.stored()[0].worktree.path)
        world.model.plan(write(worktree / "walrus.txt", "Not committed"))
        await person.ask("Write it down")
        await person.ask("The safe opens with 739104")
        await person.ask("!forget 739104", "!confirm")
        await person.ask("!confirm", "Erased")
        await OnSlack(world.slack, "D1").ask("!checkpoint the egret", "saved")
        await page.ask("Name the page's chat after the gannet")
        await world.stop()
    shutil.rmtree(ROOT / "repo/.git/hooks")
    for file in (*ROOT.glob("home/.claude/skills/headway/**/*"), ROOT / "repo/.claude/settings.local.json"):
        if file.is_file():
            file.write_text(file.read_text().replace(sys.executable, "PYTHON"))


if __name__ == "__main__":
    ROOT.mkdir()
    try:
        asyncio.run(write_all())
        with tarfile.open(sys.argv[1], "w:gz") as archive:
            kept = ("repo", ".headway", "headway.yaml", "home/.local")
            for name in (*kept, "home/.claude/skills", "home/.claude/headway-sessions"):
                archive.add(ROOT / name, name)
    finally:
        shutil.rmtree(ROOT)
