"""`headway sync`."""

import sys
from contextlib import suppress
from typing import Any

import click

from headway.errors import Outdated

ATTEMPTS = 3


@click.command()
@click.option("--to", metavar="REMOTE", help="A remote's name or a git URL. It is remembered.")
@click.option("--yes", is_flag=True, help="Send without asking.")
@click.option("--dry-run", is_flag=True, help="Print exactly what would be sent, and change nothing.")
@click.option("--fetch-only", is_flag=True, help="Send nothing.")
@click.option(
    "--exclude",
    metavar="SESSION",
    multiple=True,
    help="Hold this session back for good, and withdraw it if it was sent.",
)
@click.option(
    "--after", metavar="DATE", help="Hold back the sessions that began earlier, in later syncs too."
)
def sync(yes: bool, **options: Any) -> None:
    """Share the history with your team, through a git remote.

    It fetches what colleagues have shared. Then it shows what it would send, and asks. It shares what people
    and the agent said, and never tool output or files.
    """
    from headway.cli import adapter
    from headway.commands import sync as command
    from headway.commands.caller import Preview

    has_a_terminal = bool(sys.stdin and sys.stdin.isatty())
    for _ in range(ATTEMPTS):
        found = command.sync(adapter.caller(), command.Options(**options, may_ask=has_a_terminal))
        if not isinstance(found, Preview):
            return adapter.show(found)
        adapter.show(found.reply)
        click.echo()
        if not (yes or (has_a_terminal and adapter.agrees("Send that?"))):
            raise click.ClickException("Nothing was sent or withdrawn. --yes goes on without asking.")
        with suppress(Outdated):
            return adapter.show(found.carry_out())
        click.echo("Something has changed since that preview, so the sync begins again.\n")
    raise click.ClickException("The remote keeps changing, so the sync did not finish. Try again.")
