"""`headway pin`."""

import os
import sys

import click

from headway.cli.options import project_path
from headway.context.locating import UNDER_GATEWAY
from headway.errors import HeadwayError
from headway.memory.pins import of_project
from headway.project.folder import Folder


@click.command()
@click.argument("text", nargs=-1)
@click.option("--remove", type=int, metavar="N", help="Remove pin N.")
@click.option("--stdin", "from_stdin", is_flag=True, help="Read the text from standard input.")
@project_path
def pin(text: tuple[str, ...], remove: int | None, from_stdin: bool, folder: Folder) -> None:
    """Pin a rule for the whole project. With no TEXT, list the pins."""
    from headway.cli import adapter
    from headway.commands import pins

    if UNDER_GATEWAY in os.environ and (text or from_stdin or remove is not None):
        raise HeadwayError(
            "Under a gateway only people change the pins. Propose one with the tool `propose_pin`."
        )
    caller, project = adapter.caller(), pins.PinList.of_project(folder)
    given = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if from_stdin else " ".join(text)
    reply = None if remove is None else pins.unpin(caller, project, str(remove))
    if text or from_stdin:
        reply = pins.pin(caller, project, given)
    adapter.show(reply or pins.listed(caller, of_project(folder)))
