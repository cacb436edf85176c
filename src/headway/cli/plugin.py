"""`headway install` and `uninstall`."""

import shlex
from contextlib import closing
from pathlib import Path

import click

from headway.memory import session_record
from headway.plugin import managed
from headway.plugin.installing import PLUGIN_ID, Installer, check_claude
from headway.project.folder import Folder
from headway.project.location import data_home

for_user = click.option("--user", is_flag=True, help="For all of your projects, not only this one.")


@click.command()
@for_user
@click.option("--replace-statusline", "replace", is_flag=True, help="Replace an existing status line.")
def install(user: bool, replace: bool) -> None:
    """Set up the Claude Code plugin and the status line."""
    installer = _installer(user)
    has_line = installer.install(replace)
    click.echo(f"The plugin is in {installer.plugin}, and turned on in {installer.settings}.")
    kept = "Your own status line was kept. --replace-statusline puts Headway's in its place."
    click.echo("The status line is set." if has_line else kept)
    _read_transcripts(user)
    level, about_claude = check_claude()
    if level != "ok":
        click.echo(f"Warning: {about_claude}", err=True)
    if obstacle := managed.obstacle():
        click.echo(f"Warning: {obstacle}", err=True)
    click.echo("Start Claude Code again, and try /headway:status.")


@click.command()
@for_user
def uninstall(user: bool) -> None:
    """Take the plugin and the status line out again.

    It names the data that stays, and how to remove that.
    """
    installer, had_records = _installer(user), Path(session_record.folder()).exists()
    click.echo(
        f"Headway {'was removed from' if installer.uninstall() else 'is not in'} {installer.settings}."
    )
    is_on, where = installer.setting("enabledPlugins", PLUGIN_ID)
    if is_on:
        click.echo(
            f"{where} still turns it on here. `headway uninstall --user` takes it out of all projects."
        )
    if had_records and not Path(session_record.folder()).exists():
        click.echo("No other project uses the plugin, so it is deleted, with its session files.")
    if left := _left_behind(user):
        click.echo("Your data stays. Each command removes a part of it for good:")
    for what, paths in left.items():
        click.echo(f"  {what}:\n    rm -r {shlex.join(map(str, paths))}")
    if user:
        click.echo(
            "Each repository also keeps its checkpoints in .git/headway, and its state and pins in .epct."
        )


def _read_transcripts(of_all_projects: bool) -> None:
    """Now, because Claude Code deletes a transcript after 30 days, and may do so at its next start."""
    from headway.cli.adapter import show_progress
    from headway.memory.local import finding, upkeep
    from headway.memory.local.history import LocalHistory
    from headway.replies.words import plural

    counts = {}
    for folder in finding.projects() if of_all_projects else [Folder.find(".", or_repository=True).root]:
        with closing(LocalHistory(folder)) as history:
            history.refresh(progress=show_progress)
            counts[history.repository.id] = upkeep.sessions_in(history)
    if total := sum(counts.values()):
        click.echo(f"The history holds {plural(total, 'session')}. `headway log` lists a repository's.")


def _left_behind(user: bool) -> dict[str, list[Path]]:
    from headway.memory.local.identity import Repository, histories

    if user:
        places = {
            "The history of every repository": [Path(histories())],
            "The checkpoints of folders that are no repository": [Path(data_home(), "checkpoints")],
        }
    else:
        folder = Folder.find(".", or_repository=True)
        places = {
            "The history of what was said": [Path(Repository(folder.root).home.path())],
            "The checkpoints, those of chats too": [Path(folder.store.path())],
            "The project's state and pins": [Path(folder.path())],
        }
    places["The session files, of all projects"] = [Path(session_record.folder())]
    return {what: paths for what, paths in places.items() if paths and paths[0].exists()}


def _installer(user: bool) -> Installer:
    return Installer(None if user else Path(Folder.find(".", or_repository=True).root))
