"""`headway checkpoint`, and `undo`, `redo` and `diff` for a turn."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from headway.cli import adapter
from headway.cli.options import as_json, print_json, project_path
from headway.commands import checkpoints as saving
from headway.commands import diff as diffs
from headway.commands import restore as restoring
from headway.commands.caller import Caller, Preview
from headway.commands.file_replies import as_seen_by, lists
from headway.project.checkpoints import open_turns
from headway.project.checkpoints.opening import open_store
from headway.project.checkpoints.previews import with_reasons
from headway.project.checkpoints.saving import KEPT_OF_EACH_KIND
from headway.project.folder import Folder
from headway.project.project import Project
from headway.replies.reply import Line, Moment, Reply, say_lines
from headway.replies.text import without_controls

skip_preview = click.option("--yes", "-y", is_flag=True, help="Skip the preview.")
of_session = click.option(
    "--session",
    metavar="ID",
    help="Choose among this session's or conversation's turns. Its start is enough.",
)
of_files = click.option("--only", multiple=True, metavar="PATH", help="Only this file or folder. Repeatable.")


@click.group()
def checkpoint() -> None:
    """Take, compare and restore checkpoints.

    NAME is a checkpoint's file name, its label, a unique prefix of either, or `latest`.
    """


@checkpoint.command()
@click.argument("label", required=False)
@project_path
def create(label: str | None, folder: Folder) -> None:
    """Save the state and the working files."""
    adapter.run(_bound(saving.checkpoint, folder, label))


@checkpoint.command("list")
@as_json
@project_path
def list_all(as_json: bool, folder: Folder) -> None:
    """List the checkpoints, the oldest first."""
    adapter.run(_bound(saving.checkpoints, folder), as_json=as_json)


@checkpoint.command()
@click.argument("name")
@as_json
@project_path
def show(name: str, as_json: bool, folder: Folder) -> None:
    """Show what a checkpoint holds."""
    caller, catalog = caller_in(folder), project_in(folder).catalog
    found = catalog.find(name)
    state = catalog.state_of(found)
    if as_json:
        print_json({**found.to_json(caller.request_at), "state": state})
        return
    how = f"{', automatically' if found.automatic else ''}, with {found.contents}."
    lines: list[Line] = [
        [f"{found.name} ({found.title(caller.request_at)})"],
        ["Taken ", Moment(at=found.created_at), how],
    ]
    if found.branch:
        lines.append([f"On branch {found.branch}, at {(found.commit or 'no commit')[:9]}."])
    adapter.show(say_lines(*lines, *lists(caller, {"Left out": with_reasons(found.left_out)})[0]))
    print_json(state)


@checkpoint.command()
@click.argument("name")
@click.argument("other", required=False)
@of_files
@project_path
def diff(name: str, other: str | None, only: tuple[str, ...], folder: Folder) -> None:
    """Show the changes from NAME to the present, or to OTHER."""
    _show_diff(diffs.since(caller_in(folder), Project(folder), name, other, _from_here(folder, only)))


@checkpoint.command()
@click.argument("name")
@click.option("--files", is_flag=True, help="Restore the working files too.")
@click.option(
    "--only", multiple=True, metavar="PATH", help="Restore this file or folder, and no state. Repeatable."
)
@click.option(
    "--state", is_flag=True, help="With --files in a worktree, restore the shared state and pins too."
)
@skip_preview
@project_path
def restore(name: str, files: bool, only: tuple[str, ...], state: bool, yes: bool, folder: Folder) -> None:
    """Bring a checkpoint back. The present is checkpointed first."""
    adapter.run(_bound(restoring.restore, folder, name, _from_here(folder, only), files, state), yes=yes)


@checkpoint.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@project_path
def delete(name: str, yes: bool, folder: Folder) -> None:
    """Remove one checkpoint for good, and free its space."""
    found = (project := project_in(folder)).find_checkpoint(name)
    if not yes:
        click.confirm(without_controls(f"Delete {found}? This cannot be undone."), abort=True)
    click.echo(without_controls(f"Deleted {project.delete_checkpoint(found.name)}."))


@checkpoint.command()
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    default=KEPT_OF_EACH_KIND,
    show_default=True,
    help="How many automatic checkpoints of each kind stay.",
)
@project_path
def prune(keep: int, folder: Folder) -> None:
    """Remove old automatic checkpoints. Manual ones always stay."""
    click.echo(f"Automatic checkpoints removed: {len(project_in(folder).prune(keep))}.")


@click.command()
@click.argument("turn", required=False)
@of_session
@click.option("--only", multiple=True, metavar="PATH", help="Take back only this file or folder. Repeatable.")
@click.option(
    "--all", "everything", is_flag=True, help="Also the files that changed while it ran, unnamed by it."
)
@skip_preview
@project_path
def undo(
    turn: str | None, session: str | None, only: tuple[str, ...], everything: bool, yes: bool, folder: Folder
) -> None:
    """Take back the file changes of an agent's last turn.

    Repeat it to go further back. TURN is the name of a turn's checkpoint.
    """
    adapter.run(_bound(restoring.undo, folder, turn, _from_here(folder, only), everything, session), yes=yes)


@click.command()
@click.argument("turn", required=False)
@of_session
@skip_preview
@project_path
def redo(turn: str | None, session: str | None, yes: bool, folder: Folder) -> None:
    """Reverse the last undo."""
    adapter.run(_bound(restoring.redo, folder, turn, session), yes=yes)


@click.command("diff")
@click.argument("turn", required=False)
@of_session
@of_files
@project_path
def turn_diff(turn: str | None, session: str | None, only: tuple[str, ...], folder: Folder) -> None:
    """Show the file changes of an agent's last turn.

    It is the turn that `headway undo` would take back. TURN is the name of a turn's checkpoint.
    """
    caller, project, paths = caller_in(folder), Project(folder), _from_here(folder, only)
    if turn:  # It may be of another worktree, even of one that is removed.
        _show_diff(diffs.of_checkpoint(caller, project, turn, paths))
    else:
        _show_diff(diffs.of_turn(caller, project, None, paths, session))


def caller_in(folder: Folder) -> Caller:
    """An agent has a shell too. There it stands for the conversation whose turn it is running."""
    caller = adapter.caller(Path(folder.root))
    if (own := caller.viewer.own) is None:
        return caller
    open_store(folder)
    *_, session = own.conversations or own.sessions
    for _, turn in open_turns.all_in(folder):
        if turn.session == session:
            return replace(caller, owner=turn.owner, place=turn.place)
    return replace(caller, owner=session, place=caller.place if caller.place in caller.viewer.places else "")


def project_in(folder: Folder) -> Project:
    return as_seen_by(caller_in(folder), Project(folder))


def _bound(
    command: Callable[..., Reply | Preview], folder: Folder, *arguments: Any
) -> Callable[[], Reply | Preview]:
    return partial(command, caller_in(folder), Project(folder), *arguments)


def _show_diff(reply: Reply) -> None:
    """A pipe gets the patch with its control characters, so that `git apply` can use it."""
    adapter.show(reply.changed(code=None))
    if reply.code:
        patch = reply.code.text
        click.echo(f"\n{without_controls(patch) if sys.stdout.isatty() else patch}", nl=False, color=True)


def _from_here(folder: Folder, paths: tuple[str, ...]) -> list[str]:
    is_inside = os.path.commonpath([os.getcwd(), folder.root]) == folder.root
    return [os.path.abspath(each) if is_inside else each for each in paths]
