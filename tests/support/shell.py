"""Running the real `headway` command, and git."""

import asyncio
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

HEADWAY = [str(Path(sys.executable).with_name("headway"))]
CLAUDE = str(Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude")


def headway(*arguments, cwd=None, input="", status=0, **options):
    done = subprocess.run(
        [*HEADWAY, *map(str, arguments)], cwd=cwd, input=input, capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


async def headway_async(*arguments, **options):
    return await asyncio.to_thread(headway, *arguments, **options)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout
