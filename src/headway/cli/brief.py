"""`headway brief`."""

import os
from pathlib import Path

import click

from headway.cli.options import project_path
from headway.context.locating import SESSION_VARIABLE, UNDER_GATEWAY, transcripts
from headway.errors import HeadwayError
from headway.project.folder import Folder


@click.command()
@click.option("--session", metavar="ID", help="The start of its id. By default this folder's latest session.")
@project_path
def brief(session: str | None, folder: Folder) -> None:
    """Show what the agent is told after a compaction."""
    from headway.cli import adapter
    from headway.commands.naming import plain_session
    from headway.memory import plain_sessions, session_record
    from headway.plugin.briefs import own_brief

    if UNDER_GATEWAY in os.environ:
        raise HeadwayError(
            "That is for plain Claude Code's sessions. In a chat, !brief shows the conversation's."
        )
    with_plugin = [each.id for each in plain_sessions.newest_first(folder)]
    known = with_plugin or [Path(path).stem for path in transcripts(folder.root)]
    own = os.environ.get(SESSION_VARIABLE)
    usual = own if own in known else next(iter(known), "")
    key = plain_session(adapter.caller(Path(folder.root)), session) if session else usual
    if not (session or with_plugin):
        click.echo("No session here has used the plugin. For a chat's brief, send !brief there.", err=True)
    click.echo(own_brief(folder, session_record.load(key or "")))
