"""The options and the output that several commands share."""

import click

from headway.project.folder import Folder, to_text

project_path = click.option(
    "--path",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    callback=lambda _, __, path: Folder(path) if path else Folder.find(".", or_repository=True),
    help="The project's folder. By default it is searched for upward, as git does.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: object) -> None:
    click.echo(to_text(data))
