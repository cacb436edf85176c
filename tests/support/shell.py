"""Running the real `headway` command, and git."""

import asyncio
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.forking import Forked

HEADWAY = [str(Path(sys.executable).with_name("headway"))]
CLAUDE = str(Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude")


def headway(*arguments, cwd=".", env=os.environ, input="", status=0, prepare=None):
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "error")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_bytes(text.encode())
        returncode = Forked(arguments, cwd, env, *streams, prepare).join()
        done = subprocess.CompletedProcess(arguments, returncode, *(each.read_text() for each in streams[1:]))
    assert status in (None, done.returncode), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


async def headway_async(*arguments, **options):
    return await asyncio.to_thread(headway, *arguments, **options)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout
