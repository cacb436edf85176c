"""The command table. A command's module is imported only when it runs, to keep start-up short."""

from importlib import import_module
from typing import Any

import click

from headway import __version__
from headway.errors import HeadwayError

# Command name -> its module in this package, which defines a click command of that name.
COMMANDS: dict[str, str] = {}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"headway.cli.{COMMANDS[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HeadwayError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="headway %(version)s")
def headway() -> None:
    """Run Claude Code agents in chat, see how much context they have left, and keep their work."""
