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
def doctor(config_file: Path | None, state_dir: Path | None, database: str | None) -> None:
    """Check the config, login, git, tokens, channels and store."""
    from headway.app.doctor import examine
    from headway.app.installation import Installation

    installation = Installation.find(config_file, state_dir, database)

    async def report() -> int:
        problems = 0
        async for level, subject, text in examine(installation):
            sign, colour = SIGNS[level]
            click.echo(f"{click.style(sign, fg=colour)} {subject}: {installation.secrets.scrub(text)}")
            problems += level == "problem"
        return problems

    if problems := asyncio.run(report()):
        raise click.ClickException(f"Problems to fix: {problems}.")
