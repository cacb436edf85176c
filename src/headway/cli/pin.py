"""`headway pin`."""

import sys

import click

from headway.cli.options import project_path
from headway.project.folder import Folder
from headway.project.state import pin_file


@click.command()
@click.argument("text", nargs=-1)
@click.option("--remove", type=int, metavar="N", help="Remove pin N.")
@click.option("--stdin", "from_stdin", is_flag=True, help="Read the text from standard input.")
@project_path
def pin(text: tuple[str, ...], remove: int | None, from_stdin: bool, folder: Folder) -> None:
    """Pin a rule for the whole project. With no TEXT, list the pins."""
    if remove is not None:
        pin_file.change(folder, lambda stored: pin_file.without_pin(stored, remove))
    if text or from_stdin:
        pin_file.pin(
            folder,
            sys.stdin.buffer.read().decode("utf-8-sig", "replace") if from_stdin else " ".join(text),
        )
    listed = [f"{number}. {each}" for number, each in enumerate(pin_file.project_pins(folder), 1)]
    click.echo("\n".join(listed) or "Nothing is pinned. `headway pin TEXT` pins a rule.")
