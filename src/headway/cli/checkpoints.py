"""`headway checkpoint`."""

import time

import click

from headway.cli.options import as_json, print_json, project_path
from headway.project.checkpoints import KEPT_OF_EACH_KIND, Checkpoint, History
from headway.project.folder import Folder
from headway.project.git import printable
from headway.project.project import Project, Restore


@click.group()
def checkpoint() -> None:
    """Take, compare and restore checkpoints.

    NAME is a checkpoint's file name, its label, or a unique prefix of either.
    """


@checkpoint.command()
@click.argument("label", required=False)
@project_path
def create(label: str | None, folder: Folder) -> None:
    """Save the state and the working files."""
    saved = Project(folder.root).checkpoint(label)
    click.echo(f"Saved {saved}, with {saved.contents}.")
    _list_paths("left out", [f"{path} ({why})" for path, why in saved.left_out.items()])


@checkpoint.command("list")
@as_json
@project_path
def list_all(as_json: bool, folder: Folder) -> None:
    """List the checkpoints, the oldest first."""
    found = Project(folder.root).checkpoints()
    if as_json:
        print_json([each.to_json() for each in found])
        return
    for each in found:
        kind, holds = "auto" if each.automatic else "manual", "files" if each.tree else "state"
        click.echo(f"{each.name:<28}  {_when(each)}  {kind:<6}  {holds}  {each.label or ''}".rstrip())
    if not found:
        click.echo("There are no checkpoints yet. `headway checkpoint create` takes one.")


@checkpoint.command()
@click.argument("name")
@as_json
@project_path
def show(name: str, as_json: bool, folder: Folder) -> None:
    """Show what a checkpoint holds."""
    history = History(folder)
    found = history.find(name)
    state = history.state_of(found)
    if as_json:
        print_json({**found.to_json(), "state": state})
        return
    click.echo(f"{found}\nTaken {_when(found)}{', automatically' * found.automatic}, with {found.contents}.")
    _list_paths("left out", [f"{path} ({why})" for path, why in found.left_out.items()])
    print_json(state)


@checkpoint.command()
@click.argument("name")
@click.argument("other", required=False)
@project_path
def diff(name: str, other: str | None, folder: Folder) -> None:
    """Show the changes from NAME to the present, or to OTHER."""
    click.echo(Project(folder.root).diff(name, other) or "No difference.\n", nl=False)


@checkpoint.command()
@click.argument("name")
@click.option("--files", is_flag=True, help="Restore the working files too.")
@click.option("--yes", "-y", is_flag=True, help="Skip the preview.")
@project_path
def restore(name: str, files: bool, yes: bool, folder: Folder) -> None:
    """Bring a checkpoint back. The present is checkpointed first."""
    project = Project(folder.root)
    found = project.find_checkpoint(name)
    if not yes:
        click.echo(f"Restoring {found} would change:")
        _list_changes(project.preview_restore(found.name, files=files))
        click.confirm("Go on?", abort=True)
    done = project.restore(found.name, files=files)
    click.echo(f"Restored {found}:")
    _list_changes(done)
    assert done.undo
    click.echo(f"To undo it: headway checkpoint restore {done.undo.name}{' --files' * files}")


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
    click.echo(f"Automatic checkpoints removed: {len(Project(folder.root).prune(keep))}.")


def _when(found: Checkpoint) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(found.created_at))


def _list_changes(restore: Restore) -> None:
    _list_paths("write", ["the project state"] * restore.state_changes + restore.written)
    _list_paths("delete", restore.deleted)
    _list_paths("keep", [f"{path} ({why})" for path, why in restore.kept.items()])
    if not (restore.state_changes or restore.written or restore.deleted):
        click.echo("  nothing")


def _list_paths(verb: str, paths: list[str]) -> None:
    for path in paths:
        click.echo(f"  {verb:<8} {printable(path)}")
