"""The options and the output that several commands share."""

from collections.abc import Sequence

import click

from headway.project.alerts import alerts
from headway.project.folder import Folder, to_text
from headway.project.state.state_file import warn_on_stderr


def open_folder(path: str | None, or_repository: bool = True) -> Folder:
    folder = Folder(path) if path else Folder.find(".", or_repository)
    if not (path or folder.exists()) and or_repository:
        from headway.project.git.git_status import working_folder

        folder = working_folder(".", or_repository)
    for alert in alerts(folder):
        warn_on_stderr(alert)
    return folder


project_path = click.option(
    "--path",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    callback=lambda _, __, path: open_folder(path),
    help="The project's folder. By default it is searched for upward, as git does.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: object) -> None:
    click.echo(to_text(data))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the heading."""
    cells = [
        ["".join(filter(str.isprintable, "" if each is None else str(each))) for each in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
