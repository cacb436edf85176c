"""`headway resume`, and what it does for /headway:resume."""

import os
import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headway.cli.options import project_path
from headway.context.locating import SESSION_VARIABLE
from headway.memory import plain_sessions, session_files
from headway.project import resuming
from headway.project.folder import Folder
from headway.project.git.head import branch_of
from headway.project.state.recovery import RECOVERY, read_recovery
from headway.project.state.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise, tips

if TYPE_CHECKING:
    from headway.memory.resumable import EarlierWork

BOX_WIDTH = 72
REQUEST_CHARACTERS = 60
CHATS = {"terminal": "headway chat", "web": "the web page"}


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Continue without asking.")
@click.option("--show", is_flag=True, help="Only show where the work stands.")
@click.option("--into", hidden=True)  # The plugin's: the session that asks,
@click.option("--pick", hidden=True)  # and what was typed after the command.
@project_path
def resume(yes: bool, show: bool, into: str | None, pick: str | None, folder: Folder) -> None:
    """See where the last session ended, and continue from there."""
    if into:
        click.echo(_pick_up(folder, into, pick) if pick else _list(folder, into))
        return
    recovery, previous = (
        read_recovery(folder),
        plain_sessions.previous(folder, os.environ.get(SESSION_VARIABLE)),
    )
    if recovery is None and not (previous and previous.was_interrupted):
        folder.read_strictly(RECOVERY)
        click.echo(
            "There is nothing to resume in this project. In `claude`, /headway:resume lists its sessions."
        )
        return
    summary = summarise(folder, warn_on_stderr) or Summary()
    facts = (resuming.facts(recovery, summary) if recovery else {}) | (previous.facts() if previous else {})
    click.echo(_box("Resume the last session", facts))
    for tip in tips(summary, None, None):
        click.echo(f"Tip: {tip.text}" + (f": {tip.command}" if tip.command != "headway resume" else ""))
    if show or recovery is None:
        return
    if not (yes or click.confirm("Continue?", default=True)):
        click.echo("Nothing was changed.")
        return
    if checkpoint := resuming.catch_up(folder, recovery):
        click.echo(f"Restored the state of checkpoint {checkpoint}.")
    else:
        checkpoint = resuming.last_checkpoint(folder, recovery)
        reason = (
            f"it is newer than checkpoint {checkpoint}, or the same"
            if checkpoint
            else "there is no checkpoint"
        )
        click.echo(f"Continuing from the present state: {reason}.")


def _list(folder: Folder, session: str) -> str:
    from headway.memory import resumable

    found = resumable.recent(Path(folder.root), session)
    session_files.save(session, session_files.LISTED, [each.id for each in found])
    summary = summarise(folder, warn_on_stderr) or Summary()
    errors = summary.errors and summary.error_count
    unfinished = {"In progress": summary.chunk, "Errors": errors, "Next step": summary.next_step}
    are_others_open = any(each != session for each in plain_sessions.running_in(folder))
    return "\n".join(
        [
            "Here are the recent sessions. /headway:resume N picks one up."
            if found
            else "Done. This repository has no earlier session to pick up.",
            *(f"{number}. {_described(each)}{_last_of(each)}" for number, each in enumerate(found, 1)),
            *(["A session that is still open in another terminal is not listed."] if are_others_open else []),
            *(f"{name}: {value}" for name, value in unfinished.items() if value),
        ]
    )


def _pick_up(folder: Folder, session: str, number: str) -> str:
    """The number is one of the list that was last shown, whichever sessions have ended since."""
    from headway.memory import resumable

    root = Path(folder.root)
    listed = session_files.load(session, session_files.LISTED) or [
        each.id for each in resumable.recent(root, session)
    ]
    if not (number.isdecimal() and 1 <= int(number) <= len(listed)):
        raise click.ClickException(f"There is no number {number} in the list. /headway:resume shows it.")
    if not (found := resumable.recent(root, session, only=listed[int(number) - 1])):
        raise click.ClickException(
            "That one can no longer be picked up. /headway:resume lists those that can."
        )
    resumable.pick_up(session, work := found[0])
    lines = [f"Picked up {_described(work)}.", "The agent gets its words and notes with your next message."]
    if work.branch and (branch := branch_of(folder.root)) not in (None, work.branch):
        lines.append(f"No file was changed, and this folder is on the branch {branch}.")
    if (recovery := read_recovery(folder)) and (checkpoint := resuming.catch_up(folder, recovery)):
        lines.append(f"Restored the state of checkpoint {checkpoint}.")
    return "\n".join(lines)


def _described(work: "EarlierWork") -> str:
    from headway.replies import words

    plain = plain_sessions.load(work.id)
    facts = [
        f"“{words.one_line(work.request, REQUEST_CHARACTERS)}”",
        work.branch,
        f"{words.duration(time.time() - work.at)} ago",
        next((f"in {name}" for platform, name in CHATS.items() if f":{platform}:" in work.id), None),
        "interrupted" if plain and plain.was_interrupted else None,
        "cleared" if plain and plain.was_cleared else None,
    ]
    return " · ".join(filter(None, facts))


def _last_of(work: "EarlierWork") -> str:
    """The offer to resume names the last request, so the list must too."""
    from headway.replies import words

    last = words.one_line(work.last_request, REQUEST_CHARACTERS)
    return "" if work.last_request == work.request else f"\n   Last: “{last}”"


def _box(title: str, facts: dict[str, str]) -> str:
    lines = [
        line
        for name, value in facts.items()
        for line in textwrap.wrap(f"{name + ':':<14}{value}", BOX_WIDTH, subsequent_indent=" " * 14)
    ]
    width = max(map(len, [*lines, f"{title}  "]))
    top = f"╭─{f' {title} '.ljust(width, '─')}─╮"
    return "\n".join([top, *(f"│ {line.ljust(width)} │" for line in lines), f"╰─{'─' * width}─╯"])
