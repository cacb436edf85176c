"""The slash commands that a hook answers. They take no model turn, so they work when the API refuses, and
leave nothing in the context to go stale.

Claude Code heads every such answer "blocked by hook", so each first line says whether it worked. The other
way to end a prompt, `continue: false`, would put the prompt and the answer into the context.
"""

import os
import re
import shlex
import subprocess
import sys

from headway.commands.caller import Caller
from headway.context.locating import SESSION_VARIABLE
from headway.errors import HeadwayError
from headway.memory import plain_memory, session_record
from headway.memory.pins import of_project
from headway.plugin import adapter
from headway.plugin.installing import ANSWERED_BY_THE_HOOK, HOOK_SECONDS
from headway.project.checkpoints import undoing
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.previews import (
    NOTHING_TO_TAKE_BACK,
    OutdatedPreview,
    Restore,
    about_turn,
    in_plain_text,
    with_reasons,
)
from headway.project.folder import Folder, ProjectError
from headway.project.git.git_status import working_folder
from headway.project.project import Project
from headway.replies.reply import Reply

ANSWERED = "Done, with no model turn."
OTHERS_ONLY = (
    "This session has changed no file here. To reach the turns of an earlier one, "
    "first pick it up with /headway:resume."
)
YES = ("yes", "y", "--yes", "-y")
DIFF_LINES, DIFF_CHARACTERS = 200, 8000
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def answer(name: str, text: str, start: str, session_id: str) -> str | None:
    """None for a command that is the model's to answer."""
    if name not in ANSWERED_BY_THE_HOOK:
        return None
    try:
        said = f"✓ {_run(name, text.strip(), start, session_id)}"
    except HeadwayError as error:
        said = f"✗ {error}"
    return CONTROL.sub("", said)


def _run(name: str, text: str, start: str, session: str) -> str:
    match name:
        case _ if text in ("--help", "-h"):
            arguments, does = ANSWERED_BY_THE_HOOK[name]
            return f"{ANSWERED}\n{does}: /headway:{name} {arguments}".rstrip()
        case "pin" | "unpin":
            return adapter.answered(_pin(adapter.caller(start, session), name, text))
        case "checkpoint":
            saved = Project(working_folder(start, or_repository=True)).checkpoint(text)
            left_out = [f"Left out: {each}" for each in with_reasons(saved.left_out)]
            return "\n".join([f"Saved {saved}, with {saved.contents}.", *left_out])
        case "undo" | "redo":
            return _undo(start, session, name, text)
        case "diff":
            return _diff(working_folder(start, or_repository=True), session, text)
        case "resume":
            from headway.commands import resume

            caller, folder = adapter.caller(start, session), working_folder(start, or_repository=True)
            return adapter.answered(
                resume.pick_up(caller, folder, text) if text else resume.listed(caller, folder)
            )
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


def _undo(start: str, session: str, action: str, text: str) -> str:
    """`yes` does what the last preview showed, or else shows what has become of that."""
    folder, words, redo = working_folder(start, or_repository=True), _words(text), action == "redo"
    is_confirmed = any(each.lower() in YES for each in words)
    paths = [each for each in words if each.lower() not in (*YES, "--only")]
    only = [os.path.join(start, each.removeprefix("@")) for each in paths]
    record = session_record.load(session)
    shown = record.preview or {}
    if is_confirmed and shown.get("action") == action and only in ([], shown["only"]):
        only = shown["only"]
    else:
        shown = {}
    project, owner = Project(folder), _owner(folder, session, redo)
    record.preview = None
    record.save()
    preview = project.preview_undo(redo=redo, only=only, by=owner, own_only=True)
    reader = session if owner == session else None

    def ask(headline: str, about: Restore) -> str:
        facts = {
            "action": action,
            "only": only,
            "turn": about.checkpoint.name,
            "fingerprint": about.fingerprint,
        }
        record.preview = facts
        record.save()
        remark = [] if redo or only or about.changes_anything else [NOTHING_TO_TAKE_BACK]
        return "\n".join(
            [headline, in_plain_text(about, reader), *remark, f"To go on: /headway:{action} yes"]
        )

    if not is_confirmed:
        return ask("Here is the preview. Nothing has changed yet.", preview)
    try:
        if shown and shown["turn"] != preview.checkpoint.name:
            raise OutdatedPreview(preview)
        done = project.undo(preview.checkpoint.name, redo=redo, only=only, expected=shown.get("fingerprint"))
    except OutdatedPreview as outdated:
        raise ProjectError(ask(str(outdated), outdated.preview)) from outdated
    if not done.changes_anything:
        return in_plain_text(done, reader)
    way_back = f"To reverse this: /headway:{'undo' if redo else 'redo'}"
    return f"Done. The agent hears of it with your next message.\n{in_plain_text(done, reader)}\n{way_back}"


def _diff(folder: Folder, session: str, text: str) -> str:
    owner = _owner(folder, session, redo=False)
    turn, patch = Project(folder).turn_diff(text or None, by=owner, own_only=True)
    state = "" if undoing.can_undo(turn) else ", which is undone"
    heading = f"The changes of {about_turn(turn, session if owner == session else None)}{state}:"
    shown = "".join(patch[:DIFF_CHARACTERS].splitlines(keepends=True)[:DIFF_LINES])
    rest = [] if shown == patch else [f"That is only the start. In a shell: headway diff {turn.name}"]
    return "\n".join([ANSWERED, heading, *undoing.about_git(turn), shown.rstrip("\n"), *rest])


def _owner(folder: Folder, session: str, redo: bool) -> str:
    """This session, or once it has no turn to choose, one whose work it took over."""
    undoing.close_cut_turns(folder, undoing.TurnChoice(None, session, True))
    own = [*plain_memory.taken_over_by(folder.root, session), session]
    of_all = [each for each in Catalog(folder).here() if "change" in each.details]
    if not (turns := [each for each in of_all if each.owner in own]) and of_all:
        raise ProjectError(OTHERS_ONLY)
    if redo:
        undone = [each for each in turns if each.details.get("undone")]
        turns = sorted(undone, key=lambda each: -each.details["undone"]["at"])
    return next((str(each.owner) for each in turns if redo or undoing.can_undo(each)), session)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ProjectError(f"{error}. Put a name with a space or a quote in double quotes.") from error
