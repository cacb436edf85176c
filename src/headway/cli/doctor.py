"""`headway doctor`."""

import asyncio
from pathlib import Path

import click

from headway.cli import locating

SIGNS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command()
@locating.config_file
@locating.state_dir
@locating.database
@click.option(
    "--live",
    is_flag=True,
    help="Also make one tiny model call, and post, edit, react, upload and clean up in a channel.",
)
@click.option(
    "--channel", metavar="ID", help="Where --live posts, in place of each bot's first listed channel."
)
def doctor(
    config_file: Path | None, state_dir: Path | None, database: str | None, live: bool, channel: str | None
) -> None:
    """Check the plugin, the history, and a gateway's setup."""
    from headway.app.doctor import examine
    from headway.app.installation import Installation

    if channel and not live:
        raise click.UsageError("--channel goes with --live.")
    installation = Installation.find(config_file, state_dir, database)

    async def report() -> int:
        problems = 0
        async for level, subject, text in examine(installation, live, channel):
            sign, colour = SIGNS[level]
            click.echo(f"{click.style(sign, fg=colour)} {subject}: {installation.secrets.scrub(text)}")
            problems += level == "problem"
        return problems

    if problems := asyncio.run(report()):
        raise click.ClickException(f"Problems to fix: {problems}.")
