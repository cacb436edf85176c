"""`headway status`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headway.cli import locating
from headway.cli.options import as_json, print_json
from headway.context.locating import SESSION_VARIABLE, is_an_agent_s_shell

if TYPE_CHECKING:
    from headway.status.report import StatusReport


@click.command()
@as_json
@click.option(
    "--transcript",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this transcript or stream-json recording instead.",
)
@click.option(
    "--window",
    type=click.IntRange(min=1),
    metavar="N",
    help="The window, if Headway has not learned it.",
)
@click.option(
    "--here", is_flag=True, help="Show this folder's latest session, even where a gateway has some."
)
@click.option(
    "--all", "with_plain", is_flag=True, help="Also list this machine's sessions that use the plugin."
)
@click.option("--session", metavar="ID", help="Like --here, for the session whose id begins so.")
@locating.config_file
@locating.state_dir
@locating.database
def status(
    as_json: bool,
    transcript: Path | None,
    window: int | None,
    here: bool,
    with_plain: bool,
    session: str | None,
    config_file: Path | None,
    state_dir: Path | None,
    database: str | None,
) -> None:
    """Show how much context each conversation has left.

    A Claude Code session that is running in this folder comes first. Where there are no conversations, it
    shows this folder's latest session.
    """
    from headway.app import offline_status as gather
    from headway.connectors.terminal import ansi
    from headway.memory.plain_sessions import running_in
    from headway.project.folder import Folder
    from headway.status import listing, plain_sessions

    if session:
        from headway.cli import adapter
        from headway.commands.naming import plain_session

        session = plain_session(adapter.caller(), session)
    elif is_an_agent_s_shell():  # It sees its own session, and no other conversation's title or branch.
        session = os.environ.get(SESSION_VARIABLE)
        here = True
    also_running: list[str] = []
    if transcript:
        shown = [[gather.of_transcript(transcript, window)]]
        data = shown[0][0].to_json()
    else:
        listed = [] if here or session else gather.of_conversations(config_file, state_dir, database)
        listed += plain_sessions.described() if with_plain and not (here or session) else []
        is_chosen = here or session or with_plain or config_file or state_dir or database
        running = [] if is_chosen else running_in(Folder.find(".", or_repository=True))
        shown, data = [listed], listing.to_json(listed, len(listed))
        if running:
            session, *also_running = sorted(
                running, key=lambda each: each != os.environ.get(SESSION_VARIABLE)
            )
        if running or not listed:
            own = gather.of_this_folder(window, session)
            shown, data = [[own], list(filter(_is_not_a_closed_chat, listed))], data | own.to_json()
    if as_json:
        print_json(data)
    else:
        click.echo("\n\n".join(ansi.render(gather.reply_for(each)) for each in shown if each))
        for other in also_running:
            click.echo(f"\nAnother session is running here: headway status --session {other}")
    if not transcript:
        gather.checkpoint_this_project()


def _is_not_a_closed_chat(facts: "StatusReport") -> bool:
    is_chat = facts.conversation and facts.conversation.address.platform == "terminal"
    return not is_chat or bool(facts.link and facts.link.connected)
