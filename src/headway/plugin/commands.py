"""The slash commands that a hook answers. They take no model turn, so they work when the API refuses, and
leave nothing in the context to go stale.

Claude Code heads every such answer "blocked by hook", so each first line says whether it worked. The other
way to end a prompt, `continue: false`, would put the prompt and the answer into the context.
"""

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

from headway.errors import HeadwayError
from headway.plugin import file_commands
from headway.plugin.adapter import ANSWERED
from headway.plugin.installing import ANSWERED_BY_THE_HOOK, HOOK_SECONDS
from headway.project.folder import Folder, ProjectError
from headway.project.state import pin_file
from headway.replies.text import without_controls

RECALL_OPTION = re.compile(r"(?:^|\s)--(?:read|file|after|before|limit)[ =]\S")


def answer(name: str, text: str, start: str, session_id: str) -> str:
    try:
        said = f"✓ {_run(name, text.strip(), start, session_id)}"
    except HeadwayError as error:
        said = f"✗ {error}"
    return without_controls(said)


def _run(name: str, text: str, start: str, session: str) -> str:
    match name:
        case _ if text in ("--help", "-h"):
            arguments, does = ANSWERED_BY_THE_HOOK[name]
            return f"{ANSWERED}\n{does}: /headway:{name} {arguments}".rstrip()
        case "pin" | "unpin":
            return _pin(Folder.find(start, or_repository=True), name, text)
        case _ if name in file_commands.NAMES:
            return file_commands.answer(name, text, start, session)
        case "resume":
            return _headway(start, "resume", "--into", session, f"--pick={text}")
        case "recall" | "why" if not text:
            raise ProjectError(f"Write /headway:{name} {'FILE:LINE' if name == 'why' else 'TEXT'}.")
        case "recall":
            words = _words(text) if RECALL_OPTION.search(text) else ["--", text]
            return f"{ANSWERED}\n{_headway(start, 'recall', '--session', session, *words)}"
        case "why":
            found = _headway(start, "why", "--session", session, "--", text.removeprefix("@"))
            return f"{ANSWERED}\n{re.sub('(?m)^More: headway recall', 'More: /headway:recall', found)}"
    return f"{ANSWERED}\n{_headway(start, 'status', '--session', session)}"


def _pin(folder: Folder, name: str, text: str) -> str:
    if name == "pin" and (removal := re.fullmatch(r"--remove(?:[=\s]+(.*))?", text)):  # As in the shell.
        name, text = "unpin", removal[1] or ""
    if name == "unpin":
        if not text.isdecimal():
            raise ProjectError(f"Write /headway:unpin N, with a pin's number.\n{_listed(folder)}")
        before, _ = pin_file.change(folder, lambda stored: pin_file.without_pin(stored, int(text)))
        removed = before["pins"][int(text) - 1]
        return f"Unpinned “{removed}”. The agent hears of it with your next message.\n{_listed(folder)}"
    if text:
        return f"Pinned as {len(pin_file.pin(folder, text))}. The agent gets it with your next message."
    return f"{ANSWERED}\n{_listed(folder)}"


def _listed(folder: Folder) -> str:
    lines = [f"{number}. {each}" for number, each in enumerate(pin_file.project_pins(folder), 1)]
    if not lines:
        return "Nothing is pinned. /headway:pin TEXT pins a rule."
    return "\n".join([*lines, "/headway:unpin N removes one."])


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ProjectError(f"{error}. Put a name with a space or a quote in double quotes.") from error


def _headway(start: str, *arguments: str) -> str:
    done = _in_a_process(start, arguments)
    if done.returncode:
        raise ProjectError(done.stderr.rpartition("Error: ")[2].strip())
    return (done.stdout + done.stderr).strip()


def _in_a_process(start: str, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """What needs the database runs in a process of its own, because hooks import none of that code."""
    try:
        return subprocess.run(
            [sys.executable, "-P", "-m", "headway", *arguments],
            cwd=start,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=HOOK_SECONDS - 10,
        )
    except subprocess.TimeoutExpired as error:  # Were the hook to time out, the model would get the command.
        raise ProjectError("That took too long. What was indexed so far is kept, so try again.") from error
