"""Running one of the shared commands in the shell, where a prompt or `--yes` carries a preview out."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from headway.cli.options import print_json
from headway.commands.caller import Caller, Command, Front, Preview, confirm
from headway.memory.access import in_the_shell
from headway.replies import text
from headway.replies.reply import Reply


def caller(folder: Path | None = None) -> Caller:
    return Caller(Front.SHELL, in_the_shell(folder or Path.cwd()))


def run(command: Command, *, yes: bool = False, as_json: bool = False) -> None:
    """With `as_json` nothing is asked, so without `yes` a preview is all that happens."""
    found = confirm(command, None) if yes else command()
    while isinstance(found, Preview) and not as_json:
        show(found.reply)
        if yes or not _agrees():
            raise click.ClickException(
                "Nothing was done." + ("" if yes else " --yes goes on without asking.")
            )
        found = confirm(command, found.fingerprint)
    reply = found.reply if isinstance(found, Preview) else found
    print_json(reply.data) if as_json else show(reply)


def show(reply: Reply) -> None:
    mark = partial(click.style, fg="yellow", bold=True) if sys.stdout.isatty() else "«{}»".format
    click.echo(text.render(reply, partial(click.style, bold=True), mark))


def _agrees() -> bool:
    with suppress(click.Abort):  # There is no input to answer with.
        return click.confirm("Go on?")
    click.echo()
    return False
