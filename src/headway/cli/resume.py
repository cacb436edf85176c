"""`headway resume`."""

import textwrap

import click

from headway.cli.options import project_path
from headway.project import resuming
from headway.project.folder import Folder
from headway.project.project import Project
from headway.project.recovery import RECOVERY, read_recovery
from headway.project.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise, tips

BOX_WIDTH = 72


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Continue without asking.")
@click.option("--show", is_flag=True, help="Only show where the work stands.")
@project_path
def resume(yes: bool, show: bool, folder: Folder) -> None:
    """See where the last session ended, and continue from there."""
    if (recovery := read_recovery(folder)) is None:
        folder.read_strictly(RECOVERY)
        click.echo("There is nothing to resume in this project.")
        return
    summary = summarise(folder, warn_on_stderr) or Summary()
    click.echo(_box("Resume the last session", resuming.facts(recovery, summary)))
    if show:
        return
    if not (yes or click.confirm("Continue?", default=True)):
        click.echo("Nothing was changed.")
        return
    checkpoint = resuming.last_checkpoint(folder, recovery)
    if checkpoint and resuming.is_ahead(folder, checkpoint):
        Project(folder).restore(checkpoint.name)
        click.echo(f"Restored the state of checkpoint {checkpoint}.")
    else:
        reason = (
            f"it is newer than checkpoint {checkpoint}, or the same"
            if checkpoint
            else "there is no checkpoint"
        )
        click.echo(f"Continuing from the present state: {reason}.")
    for tip in tips(summarise(folder, warn_on_stderr), None, None):
        if tip.command != "headway resume":
            click.echo(f"Tip: {tip.text}: {tip.command}")


def _box(title: str, facts: dict[str, str]) -> str:
    lines = [
        line
        for name, value in facts.items()
        for line in textwrap.wrap(f"{name + ':':<14}{value}", BOX_WIDTH, subsequent_indent=" " * 14)
    ]
    width = max(map(len, [*lines, f"{title}  "]))
    top = f"╭─{f' {title} '.ljust(width, '─')}─╮"
    return "\n".join([top, *(f"│ {line.ljust(width)} │" for line in lines), f"╰─{'─' * width}─╯"])
