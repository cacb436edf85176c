"""Commands and hooks in the test's own process, for tests that are not about processes."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from unittest.mock import patch

from click.testing import CliRunner

from headway.cli import root
from headway.plugin import background, hooks


def headway(*arguments, cwd=".", input="", status=0):
    """Like the one in `tests.support.shell`. In a thread, since some commands run an event loop."""
    given = list(map(str, arguments))
    with chdir(cwd), ThreadPoolExecutor() as pool:
        done = pool.submit(CliRunner().invoke, root.headway, given, input, catch_exceptions=False).result()
    assert status in (None, done.exit_code), done.output
    return subprocess.CompletedProcess(given, done.exit_code, done.stdout, done.stderr)


class Hooked:
    """A session that is only its hooks, without their background work."""

    def __init__(self, folder, key="s"):
        self.folder, self.key = folder, key

    def hook(self, event, **given):
        given |= {"hook_event_name": event, "session_id": self.key, "cwd": os.fspath(self.folder)}
        with patch.object(background, "start", _without_the_optional):
            return hooks.handle(given) or {}

    def start(self, source="startup"):
        return self.hook("SessionStart", source=source).get("systemMessage", "")

    def command(self, text):
        return self.hook("UserPromptSubmit", prompt=f"/headway:{text}")["reason"]

    def prompt(self, text):
        return (
            self.hook("UserPromptSubmit", prompt=text).get("hookSpecificOutput", {}).get("additionalContext")
        )

    def turn(self, request, *names):
        self.prompt(request)
        for name in names:
            self.hook("PreToolUse", tool_name="Write", tool_input={"file_path": name})
            (self.folder / name).write_text(request)
        self.hook("Stop")


def _without_the_optional(*steps):
    for step in steps:
        if isinstance(step, partial):  # It closes a turn. The others only prepare what later commands need.
            step()
