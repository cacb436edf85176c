"""`headway import`, `export`, `backup` and `copy-store`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from headway.cli import locating
from headway.errors import HeadwayError
from headway.project.state.state_file import warn_on_stderr


@click.command("import")
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="By default .herdctl beside the config.",
)
@locating.config_file
@locating.state_dir
@locating.database
def import_(
    source: Path | None, config_file: Path | None, state_dir: Path | None, database: str | None
) -> None:
    """Take in herdctl's sessions. Its files stay as they are."""
    from headway.app.installation import Installation
    from headway.herdctl.importing import import_sessions
    from headway.herdctl.session_files import FOLDER

    installation = Installation.find(config_file, state_dir, database)
    if not (source := source or installation.config.folder / FOLDER).is_dir():
        raise HeadwayError(f"There is no {source} to import from. Name the folder with --from.")
    installation.settle()
    with closing(installation.open_store()) as store:
        click.echo(
            f"New sessions imported: {import_sessions(installation.config, store, source, warn_on_stderr)}."
        )


@click.command()
@click.option("--to", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@locating.config_file
@locating.state_dir
@locating.database
def export(to: Path, config_file: Path | None, state_dir: Path | None, database: str | None) -> None:
    """Write the sessions as herdctl's files, to go back to it.

    A file that was there before is kept as NAME.bak.
    """
    from headway.app.installation import Installation
    from headway.herdctl.exporting import export_sessions

    locating.refuse_agents()
    with closing(Installation.find(config_file, state_dir, database).open_existing_store()) as store:
        written = export_sessions(store, to, warn_on_stderr)
    click.echo(
        "\n".join(f"Wrote {path}" for path in written) or "There is no Slack or Discord session to export."
    )


@click.command()
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default a new file in backups/, beside the original.",
)
@locating.config_file
@locating.state_dir
@locating.database
def backup(to: Path | None, config_file: Path | None, state_dir: Path | None, database: str | None) -> None:
    """Copy the history, and a gateway's store, to SQLite files.

    It works while Headway runs. With a store, each repository's history goes to a file beside the store's.
    """
    from headway.app.backup import back_up
    from headway.app.installation import Installation

    locating.refuse_agents()
    first, *others = back_up(Installation.find(config_file, state_dir, database, needs_config=False), to)
    click.echo(first.path)
    for each in others:
        click.echo(f"The history {each.original} is in {each.path}.", err=True)


@click.command("copy-store")
@locating.database
@locating.config_file
@locating.state_dir
def copy_store(database: str | None, config_file: Path | None, state_dir: Path | None) -> None:
    """Copy the SQLite store to an empty PostgreSQL database."""
    from headway.app.installation import Installation
    from headway.app.moving import move_to_database

    locating.refuse_agents()
    installation = Installation.find(config_file, state_dir, database)
    if not installation.database:
        raise HeadwayError("Say where to: give --database, or set HEADWAY_DATABASE_URL.")
    counts = move_to_database(replace(installation, database=None), installation.database)
    click.echo(f"Copied {', '.join(f'{name}: {count:,}' for name, count in counts.items())}.")
    click.echo("The SQLite store is unchanged. Start Headway with --database to use the copy.")
