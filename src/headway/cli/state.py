"""`headway state`, which takes the place of ACT's `state_manager.py`, with its flags and its output."""

import json
import os
from typing import TYPE_CHECKING

import click

from headway.cli.options import open_folder
from headway.project.checkpoints import repair
from headway.project.folder import Folder, ProjectError, parse_object
from headway.project.state import state_file
from headway.project.state.fields import FILE
from headway.types import Json

if TYPE_CHECKING:
    from headway.project.project import Project

ACTIONS = ("init", "read", "update", "checkpoint", "recover", "exists")


@click.command()
@click.argument("action", type=click.Choice(ACTIONS), metavar="{init|read|update|exists}")
@click.option("--path", type=click.Path(), metavar="DIR", help="By default searched for upward, as git does.")
@click.option("--name", default="unnamed", help="init: the project's name.")
@click.option("--type", "kind", default="unknown", help="init: its type, such as webapp.")
@click.option("--stack", default="", metavar="A,B", help="init: its technologies.")
@click.option("--force", is_flag=True, help="init: replace an existing state, after a checkpoint.")
@click.option(
    "--updates", default="{}", metavar="JSON", help="update: maps merge, and anything else replaces."
)
# ACT's `checkpoint` and `recover` still work, but `headway checkpoint` is the one that people are shown.
@click.option("--label", hidden=True)
@click.option("--checkpoint-file", hidden=True)
def state(
    action: str,
    path: str | None,
    name: str,
    kind: str,
    stack: str,
    force: bool,
    updates: str,
    label: str | None,
    checkpoint_file: str | None,
) -> None:
    """Read and change the project's state in .epct/."""
    folder = open_folder(path, or_repository=action != "init")
    match action:
        case "exists":
            _print(os.path.isfile(folder.path(FILE)))
        case "read":
            _print(stored := repair.load_state(folder, state_file.warn_on_stderr))
            if stored is None:
                raise ProjectError(state_file.NO_STATE)
        case "init":
            technologies = [each.strip() for each in stack.split(",") if each.strip()]
            _make(folder.root)
            _print(_project(folder).init(name, kind, technologies, force=force))
        case "update":
            _print(_project(folder).update(_parse(updates)))
        case "checkpoint":
            click.echo((saved := _with_access(folder).checkpoint(label)).path)
            for file, reason in saved.left_out.items():
                state_file.warn_on_stderr(f"Left out {file}: {reason}.")
        case "recover":
            _print(_recover(_with_access(folder), checkpoint_file))


def _project(folder: Folder) -> "Project":
    from headway.project.project import Project  # Not needed to read, which scripts do most.

    return Project(folder)


def _with_access(folder: Folder) -> "Project":
    from headway.cli.checkpoints import project_in

    return project_in(folder)


def _make(root: str) -> None:
    try:
        os.makedirs(root, exist_ok=True)
    except OSError as error:
        raise ProjectError(f"Cannot make the folder {root}: {error.strerror}.") from error


def _parse(updates: str) -> Json:
    try:
        return parse_object(os.fsencode(updates))  # From bytes, `json` takes a byte-order mark too.
    except ValueError as error:
        raise ProjectError(f"--updates must be a JSON object: {error}. Nothing was written.") from error


def _recover(project: "Project", wanted: str | None) -> Json | None:
    from pathlib import Path

    if not wanted:
        raise ProjectError("recover needs --checkpoint-file. `headway checkpoint list` shows the choices.")
    project.restore(Path(wanted) if wanted.endswith(".json") and os.path.isfile(wanted) else wanted)
    return project.read()


def _print(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
