"""`headway recall`, `log`, `why` and `forget`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from headway.cli import locating
from headway.cli.options import as_json
from headway.errors import HeadwayError

if TYPE_CHECKING:
    from headway.commands.caller import Caller
    from headway.commands.filters import Filters

ANY_TEXT = {"ignore_unknown_options": True}  # So that `--force` can be searched for.
Decorated = Callable[..., None]


def where_to_look(command: Decorated) -> Decorated:
    about = "Only this conversation of a gateway, as `headway status` names it."
    return click.option("--conversation", metavar="ID", help=about)(locating.store_options(command))


def with_filters(command: Decorated) -> Decorated:
    options = [
        click.option(
            "--after", metavar="TIME", help="Such as 2026-03-02, 2026-03-02T10:00 in UTC, yesterday or 7d."
        ),
        click.option("--before", metavar="TIME", help="Like --after."),
        click.option("--branch", metavar="NAME", help="Only what was done on this branch."),
        click.option(
            "--person", metavar="NAME", help="Only where this person spoke. A part of the name is enough."
        ),
        click.option("--file", metavar="PATH", help="Only what changed this file, or a file in this folder."),
        click.option("--limit", type=click.IntRange(1, 1000), metavar="N", help="At most N."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command(context_settings=ANY_TEXT)
@click.argument("text", nargs=-1)
@with_filters
@click.option(
    "--read", "key", metavar="ID", help="Show one hit in full with what surrounds it, or a session."
)
@as_json
@where_to_look
def recall(text: tuple[str, ...], key: str | None, as_json: bool, **options: Any) -> None:
    """Search everything that was said and done in this repository.

    TEXT is plain words or a question. With --file, it can be left out.
    """
    from headway.cli import adapter
    from headway.commands import recall as command

    query, filters = " ".join(text).strip(), _filters(options)
    if not (query or filters.file or key):
        raise click.UsageError("Say what to search for. `headway log` lists the sessions.")
    with _caller(**options) as caller:
        adapter.run(
            lambda: command.read_any(caller, key) if key else command.recall(caller, query, filters),
            as_json=as_json,
        )


@click.command()
@click.argument("session", required=False)
@with_filters
@click.option("--tools", is_flag=True, help="With SESSION, list the tool calls too.")
@as_json
@where_to_look
def log(session: str | None, tools: bool, as_json: bool, **options: Any) -> None:
    """List this repository's sessions, or read one.

    SESSION is the start of a session's id. The session is printed as Markdown.
    """
    from headway.cli import adapter
    from headway.commands import log as command

    filters = _filters(options)
    if session and any(filters):
        raise click.UsageError("The filters choose among sessions, so they do not go with SESSION.")
    with _caller(**options) as caller:
        reply = command.read(caller, session, tools) if session else command.log(caller, filters)
    if as_json:
        adapter.run(lambda: reply, as_json=True)
    else:
        adapter.page(reply)


@click.command()
@click.argument("target", nargs=-1, metavar="[TARGET]")
@click.option("--uncommitted", is_flag=True, help="Explain the changes that are not committed yet.")
@as_json
@where_to_look
def why(target: tuple[str, ...], uncommitted: bool, as_json: bool, **options: Any) -> None:
    """Say what was asked for when some code was written.

    TARGET is FILE:LINE, FILE:FIRST-LAST, FILE:NAME for a function or a class, a file, a folder, a commit,
    or a range such as main..HEAD.
    """
    from headway.cli import adapter
    from headway.commands import why as command
    from headway.memory.code.targets import UNCOMMITTED

    if target and uncommitted:
        raise click.UsageError("Give a TARGET or --uncommitted, and not both.")
    with _caller(**options) as caller:
        adapter.run(
            lambda: command.why(caller, UNCOMMITTED if uncommitted else " ".join(target)), as_json=as_json
        )


@click.command(context_settings=ANY_TEXT)
@click.argument("text", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Erase without asking.")
@where_to_look
def forget(text: tuple[str, ...], yes: bool, **options: Any) -> None:
    """Erase some text from Headway's memory.

    It first shows each message, pin and label that holds TEXT as whole words. Case, accents and spacing
    do not matter.
    """
    from headway.cli import adapter
    from headway.commands import forget as command
    from headway.commands.caller import Preview

    with _caller(**options) as caller:
        found = command.forget(caller, " ".join(text))
        if isinstance(found, Preview):
            adapter.show(found.reply)
            if not (yes or adapter.agrees("Erase that?")):
                click.echo("Nothing was erased. Add --yes to erase without being asked.")
                return
            found = found.carry_out()
        adapter.show(found)


def _filters(options: dict[str, Any]) -> "Filters":
    from headway.commands.filters import Filters

    return Filters(*map(options.pop, Filters._fields))


@contextmanager
def _caller(
    conversation: str | None, config_file: Path | None, state_dir: Path | None, database: str | None
) -> Iterator["Caller"]:
    """The options choose where to look. They never let an agent see more than its own session may."""
    from headway.cli import adapter

    caller = adapter.caller()
    if not (conversation or config_file or state_dir or database):
        yield caller
        return
    from headway.memory import access, old_sessions
    from headway.store import conversations

    with locating.existing_store(config_file, state_dir, database, for_agents=True) as (installation, store):
        viewer = caller.viewer._replace(store=store, scrub=installation.secrets.scrub)
        if conversation:
            loaded = store.run_here(conversations.load, conversation) if viewer.own is None else None
            if loaded is None:
                raise HeadwayError(
                    f"There is no conversation {conversation} within reach. `headway status` lists them."
                )
            viewer = viewer._replace(own=access.remembered_by(loaded[0], since=0))
        old_sessions.index(store, installation.secrets.scrub, installation.claude_home, conversation)
        yield replace(caller, viewer=viewer)
