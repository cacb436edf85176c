"""`headway checkpoint`, and `undo`, `redo` and `diff` for a turn."""

import os
from collections.abc import Callable

import click

from headway.cli.options import as_json, print_json, project_path
from headway.project.checkpoints.catalog import Catalog, Checkpoint
from headway.project.checkpoints.previews import (
    NOTHING_TO_TAKE_BACK,
    OutdatedPreview,
    Restore,
    about_turn,
    in_plain_text,
    local_time,
    owner_in_words,
    with_reasons,
)
from headway.project.checkpoints.saving import KEPT_OF_EACH_KIND
from headway.project.checkpoints.undoing import about_git, can_undo
from headway.project.folder import Folder, ProjectError
from headway.project.project import Project

skip_preview = click.option("--yes", "-y", is_flag=True, help="Skip the preview.")
of_session = click.option(
    "--session",
    metavar="ID",
    help="Choose among this session's or conversation's turns. Its start is enough.",
)
OTHERS_NAMED = 3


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
    saved = Project(folder).checkpoint(label)
    click.echo(f"Saved {saved}, with {saved.contents}.")
    _list("Left out", with_reasons(saved.left_out))


@checkpoint.command("list")
@as_json
@project_path
def list_all(as_json: bool, folder: Folder) -> None:
    """List the checkpoints, the oldest first."""
    found = Project(folder).checkpoints()
    if as_json:
        print_json([each.to_json() for each in found])
        return
    for each in found:
        kind, holds = "auto" if each.automatic else "manual", "files" if each.tree else "state"
        title = each.title if each.label else ""
        click.echo(f"{each.name:<28}  {local_time(each)}  {kind:<6}  {holds}  {title}".rstrip())
    if not found:
        click.echo("There are no checkpoints yet. `headway checkpoint create` takes one.")


@checkpoint.command()
@click.argument("name")
@as_json
@project_path
def show(name: str, as_json: bool, folder: Folder) -> None:
    """Show what a checkpoint holds."""
    catalog = Catalog(folder)
    found = catalog.find(name)
    state = catalog.state_of(found)
    if as_json:
        print_json({**found.to_json(), "state": state})
        return
    click.echo(
        f"{found.name} ({found.title})\n"
        f"Taken {local_time(found)}{', automatically' if found.automatic else ''}, "
        f"with {found.contents}."
    )
    if branch := found.details.get("branch"):
        click.echo(f"On branch {branch}, at {(found.details['commit'] or 'no commit')[:9]}.")
    _list("Left out", with_reasons(found.left_out))
    print_json(state)


@checkpoint.command()
@click.argument("name")
@click.argument("other", required=False)
@project_path
def diff(name: str, other: str | None, folder: Folder) -> None:
    """Show the changes from NAME to the present, or to OTHER."""
    click.echo(Project(folder).diff(name, other) or "No difference.\n", nl=False)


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
    if state and only:
        raise click.UsageError("--only restores no state, so it does not go with --state.")
    project, paths = Project(folder), _from_here(folder, only)
    found = project.find_checkpoint(name)
    done = _after_preview(
        None if yes else project.preview_restore(found.name, files=files, only=paths, state=state),
        lambda expected: project.restore(found.name, files=files, only=paths, state=state, expected=expected),
    )
    assert done.undo
    if found.tree and not (files or only):
        click.echo("The working files are as they were. --files restores them too.")
    options = (" --files" if files or only else "") + (" --state" if state else "")
    click.echo(f"To undo it: headway checkpoint restore {done.undo.name}{options}")


@checkpoint.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@project_path
def delete(name: str, yes: bool, folder: Folder) -> None:
    """Remove one checkpoint for good, and free its space."""
    found = Project(folder).find_checkpoint(name)
    if not yes:
        click.confirm(f"Delete {found}? This cannot be undone.", abort=True)
    click.echo(f"Deleted {Project(folder).delete_checkpoint(found.name)}.")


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
    click.echo(f"Automatic checkpoints removed: {len(Project(folder).prune(keep))}.")


@click.command()
@click.argument("turn", required=False)
@of_session
@click.option("--only", multiple=True, metavar="PATH", help="Take back only this file or folder. Repeatable.")
@skip_preview
@project_path
def undo(turn: str | None, session: str | None, only: tuple[str, ...], yes: bool, folder: Folder) -> None:
    """Take back the file changes of an agent's last turn.

    Repeat it to go further back. TURN is the name of a turn's checkpoint.
    """
    _undo(folder, turn, session, _from_here(folder, only), yes, redo=False)
    click.echo("To reverse this: headway redo")


@click.command()
@click.argument("turn", required=False)
@of_session
@skip_preview
@project_path
def redo(turn: str | None, session: str | None, yes: bool, folder: Folder) -> None:
    """Reverse the last undo."""
    _undo(folder, turn, session, [], yes, redo=True)


@click.command("diff")
@click.argument("turn", required=False)
@of_session
@project_path
def turn_diff(turn: str | None, session: str | None, folder: Folder) -> None:
    """Show the file changes of an agent's last turn.

    It is the turn that `headway undo` would take back. TURN is the name of a turn's checkpoint.
    """
    owner = _owner(folder, session)
    found, patch = Project(folder).turn_diff(turn, by=owner, own_only=bool(owner))
    state = "" if can_undo(found) else ", which is undone"
    click.echo("\n".join([f"The changes of {about_turn(found)}{state}:", *about_git(found), patch]), nl=False)


def _undo(
    folder: Folder, turn: str | None, session: str | None, only: list[str], yes: bool, redo: bool
) -> None:
    project, owner = Project(folder), _owner(folder, session)
    preview = project.preview_undo(turn, redo=redo, only=only, by=owner, own_only=bool(owner))
    found = preview.checkpoint
    if not (turn or session) and (others := _other_choices(folder, found, redo)):
        lines = (f"  {each.title}, of {owner_in_words(str(each.owner))}" for each in others)
        click.echo("\n".join(["Others have worked here too. --session ID chooses one of them:", *lines]))
    if not (yes or redo or only or preview.changes_anything):
        click.echo(NOTHING_TO_TAKE_BACK)
    _after_preview(
        None if yes else preview,
        lambda expected: project.undo(found.name, redo=redo, only=only, expected=expected),
    )


def _owner(folder: Folder, start: str | None) -> str | None:
    if start is None:
        return None
    owners = list(dict.fromkeys(each.owner for each in Catalog(folder).here() if each.owner))
    matches = [start] if start in owners else [each for each in owners if start and each.startswith(start)]
    if len(matches) == 1:
        return matches[0]
    problem = (
        f"Several sessions begin with {start}." if matches else f"Session {start} has changed no file here."
    )
    raise ProjectError("\n  ".join([f"{problem} Choose from:", *(matches or owners)]) if owners else problem)


def _other_choices(folder: Folder, chosen: Checkpoint, redo: bool) -> list[Checkpoint]:
    """The last turn of each other session that has one to undo, or to redo."""
    latest: dict[str | None, Checkpoint] = {}
    for each in Catalog(folder).here():
        is_open = each.details.get("undone") if redo else can_undo(each)
        if "change" in each.details and each.owner != chosen.owner and is_open:
            latest.setdefault(each.owner, each)
    return list(latest.values())[:OTHERS_NAMED]


def _from_here(folder: Folder, paths: tuple[str, ...]) -> list[str]:
    is_inside = os.path.commonpath([os.getcwd(), folder.root]) == folder.root
    return [os.path.abspath(each) if is_inside else each for each in paths]


def _after_preview(preview: Restore | None, act: Callable[[str | None], Restore]) -> Restore:
    while True:
        if preview:
            click.echo(in_plain_text(preview))
            click.confirm("Go on?", abort=True)
        try:
            done = act(preview.fingerprint if preview else None)
        except OutdatedPreview as outdated:
            if preview is None:
                raise
            click.echo(outdated)
            preview = outdated.preview
        else:
            click.echo(in_plain_text(done))
            return done


def _list(heading: str, paths: list[str]) -> None:
    if paths:
        click.echo("\n    ".join([f"  {heading}:", *paths]))
