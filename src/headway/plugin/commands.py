"""The slash commands that a hook answers. They take no model turn, so they work when the API refuses, and
leave nothing in the context to go stale.

Claude Code heads every such answer "blocked by hook", so each first line says whether it worked. The other
way to end a prompt, `continue: false`, would put the prompt and the answer into the context.
"""

import os
import re
import subprocess
import sys

from headway.commands.caller import Caller
from headway.context.locating import SESSION_VARIABLE
from headway.errors import HeadwayError
from headway.memory.pins import of_project
from headway.plugin import adapter, file_commands
from headway.plugin.adapter import ANSWERED
from headway.plugin.installing import ANSWERED_BY_THE_HOOK, HOOK_SECONDS
from headway.project.folder import Folder
from headway.project.git.git_status import working_folder
from headway.replies.reply import Reply
from headway.replies.text import render, without_controls


def answer(name: str, text: str, start: str, session_id: str) -> str | None:
    """None for a command that is the model's to answer."""
    if name not in ANSWERED_BY_THE_HOOK:
        return None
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
            return (render if text else adapter.answered)(_pin(adapter.caller(start, session), name, text))
        case _ if name in file_commands.NAMES:
            return file_commands.answer(name, text, start, session)
        case "resume":
            from headway.commands import resume

            caller, folder = adapter.caller(start, session), working_folder(start, or_repository=True)
            return render(resume.pick_up(caller, folder, text) if text else resume.listed(caller, folder))
        case "recall":
            from headway.commands import recall

            return adapter.answered(recall.typed(adapter.caller(start, session), text))
        case "why":
            from headway.commands import why

            return adapter.answered(why.why(adapter.caller(start, session), text))
    return f"{ANSWERED}\n{_status(start, session)}"


def _pin(caller: Caller, name: str, text: str) -> Reply:
    from headway.commands import pins

    folder = Folder.find(caller.viewer.folder, or_repository=True)
    if name == "pin" and (removal := re.fullmatch(r"--remove(?:[=\s]+(.*))?", text)):  # As in the shell.
        name, text = "unpin", removal[1] or ""
    if name == "unpin":
        return pins.unpin(caller, pins.PinList.of_project(folder), text)
    return (
        pins.pin(caller, pins.PinList.of_project(folder), text)
        if text
        else pins.listed(caller, of_project(folder))
    )


def _status(start: str, session: str) -> str:
    """It is the gateway's own report, so it runs in a process of its own: no hook imports the gateway."""
    command = [sys.executable, "-P", "-m", "headway", "status", "--session", session]
    options = {"cwd": start, "env": os.environ | {SESSION_VARIABLE: session}, "timeout": HOOK_SECONDS - 10}
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)  # type: ignore[call-overload]
    except subprocess.TimeoutExpired as error:  # Were the hook to time out, the model would get the command.
        raise HeadwayError("That took too long. Try again.") from error
    return str(done.stdout + done.stderr).strip()
