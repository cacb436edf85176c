"""`headway install` and `uninstall`, and the two commands that Claude Code itself runs."""

from pathlib import Path

import click

from headway.plugin import hooks
from headway.plugin import statusline as line
from headway.plugin.installing import Installer
from headway.project.folder import Folder

for_user = click.option("--user", is_flag=True, help="For all of your projects, not only this one.")


@click.command()
@for_user
@click.option(
    "--replace-statusline", "--force", "replace", is_flag=True, help="Replace an existing status line."
)
def install(user: bool, replace: bool) -> None:
    """Set up the Claude Code plugin and the status line."""
    installer = _installer(user)
    has_line = installer.install(replace)
    click.echo(f"The plugin is in {installer.plugin}, and turned on in {installer.settings}.")
    kept = "Your own status line was kept. --replace-statusline puts Headway's in its place."
    click.echo("The status line is set." if has_line else kept)
    click.echo("Start Claude Code again, and try /headway:status.")


@click.command()
@for_user
def uninstall(user: bool) -> None:
    """Take the plugin and the status line out again."""
    installer = _installer(user)
    click.echo(
        f"Headway {'was removed from' if installer.uninstall() else 'is not in'} {installer.settings}."
    )


@click.command()
def statusline() -> None:
    """Print the status line, from Claude Code's JSON on stdin."""
    line.main()


@click.command()
def hook() -> None:
    """Act on one of Claude Code's hook events, from stdin."""
    hooks.main()


def _installer(user: bool) -> Installer:
    return Installer(None if user else Path(Folder.find(".", or_repository=True).root))
