"""`headway resume`."""

import os
import textwrap

import click

from headway.cli.options import project_path
from headway.context.locating import SESSION_VARIABLE, UNDER_GATEWAY
from headway.memory import plain_sessions
from headway.memory.session_record import SessionRecord
from headway.project import resuming
from headway.project.folder import Folder
from headway.project.state.recovery import RECOVERY, read_recovery
from headway.project.state.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise, tips

BOX_WIDTH = 72
REQUEST_CHARACTERS = 300


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Continue without asking.")
@click.option("--show", is_flag=True, help="Only show where the work stands.")
@project_path
def resume(yes: bool, show: bool, folder: Folder) -> None:
    """See where the last session ended, and continue from there."""
    recovery = read_recovery(folder)
    previous = plain_sessions.previous(folder, os.environ.get(SESSION_VARIABLE))
    of_session = _facts_of(folder, previous) if previous and UNDER_GATEWAY not in os.environ else {}
    if recovery is None and of_session.keys().isdisjoint(("Interrupted", "Next step")):
        folder.read_strictly(RECOVERY)
        click.echo(
            "There is nothing to resume in this project. In `claude`, /headway:resume lists its sessions."
        )
        return
    summary = summarise(folder, warn_on_stderr) or Summary()
    facts = (resuming.facts(recovery, summary) if recovery else {}) | of_session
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


def _facts_of(folder: Folder, record: SessionRecord) -> dict[str, str]:
    from headway.memory import plain_memory
    from headway.memory.exchanges import exchanges, notes_of
    from headway.replies.words import one_line

    live = [each for each in exchanges(plain_memory.of_session(folder.root, record).entries) if each.is_live]
    request = next((each.request.text for each in reversed(live) if each.request), None)
    facts = {
        "Interrupted" if record.is_working else "Last request": request,
        "Next step": notes_of(live).next_step,
        "Reopen it": f"claude --resume {record.id}",
    }
    return {name: one_line(text, REQUEST_CHARACTERS) for name, text in facts.items() if text}


def _box(title: str, facts: dict[str, str]) -> str:
    lines = [
        line
        for name, value in facts.items()
        for line in textwrap.wrap(f"{name + ':':<14}{value}", BOX_WIDTH, subsequent_indent=" " * 14)
    ]
    width = max(map(len, [*lines, f"{title}  "]))
    top = f"╭─{f' {title} '.ljust(width, '─')}─╮"
    return "\n".join([top, *(f"│ {line.ljust(width)} │" for line in lines), f"╰─{'─' * width}─╯"])
