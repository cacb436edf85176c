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
from collections.abc import Sequence

from headway.memory import session_files as files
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
from headway.project.state import pin_file

ANSWERED = "Done, with no model turn."
OTHERS_ONLY = (
    "This session has changed no file here. To reach the turns of an earlier one, "
    "first pick it up with /headway:resume."
)
YES = ("yes", "y", "--yes", "-y")
RECALL_OPTION = re.compile(r"(?:^|\s)--(?:read|file|after|before|limit)[ =]\S")
DIFF_LINES, DIFF_CHARACTERS = 200, 8000
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def answer(name: str, text: str, start: str, session_id: str) -> str:
    try:
        said = f"✓ {_run(name, text.strip(), start, session_id)}"
    except ProjectError as error:
        said = f"✗ {error}"
    return CONTROL.sub("", said)


def _run(name: str, text: str, start: str, session: str) -> str:
    match name:
        case _ if text in ("--help", "-h"):
            arguments, does = ANSWERED_BY_THE_HOOK[name]
            return f"{ANSWERED}\n{does}: /headway:{name} {arguments}".rstrip()
        case "pin" | "unpin":
            return _pin(Folder.find(start, or_repository=True), name, text)
        case "checkpoint":
            saved = Project(working_folder(start, or_repository=True)).checkpoint(text)
            left_out = [f"Left out: {each}" for each in with_reasons(saved.left_out)]
            return "\n".join([f"Saved {saved}, with {saved.contents}.", *left_out])
        case "undo" | "redo":
            return _undo(start, session, name, text)
        case "diff":
            return _diff(working_folder(start, or_repository=True), session, text)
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


def _undo(start: str, session: str, action: str, text: str) -> str:
    """`yes` does what the last preview showed, or else shows what has become of that."""
    folder, words, redo = working_folder(start, or_repository=True), _words(text), action == "redo"
    is_confirmed = any(each.lower() in YES for each in words)
    paths = [each for each in words if each.lower() not in (*YES, "--only")]
    only = [os.path.join(start, each.removeprefix("@")) for each in paths]
    shown = files.load(session, files.PREVIEW) or {}
    if is_confirmed and shown.get("action") == action and only in ([], shown["only"]):
        only = shown["only"]
    else:
        shown = {}
    project, owner = Project(folder), _owner(folder, session, redo)
    files.drop(session, files.PREVIEW)
    preview = project.preview_undo(redo=redo, only=only, by=owner, own_only=True)
    reader = session if owner == session else None

    def ask(headline: str, about: Restore) -> str:
        facts = {
            "action": action,
            "only": only,
            "turn": about.checkpoint.name,
            "fingerprint": about.fingerprint,
        }
        files.save(session, files.PREVIEW, facts)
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
    own = [*files.taken_over_by(session), session]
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
