"""`headway chunk`, `headway error` and `headway phase`."""

import os
import subprocess

import click

from headway.cli.options import as_json, print_json, project_path
from headway.project.folder import Folder, ProjectError
from headway.project.project import Project
from headway.project.state import fields
from headway.project.state.state_file import NO_STATE
from headway.project.workflow import FROM_TEST, SEVERITIES, Workflow
from headway.types import Json

KEPT_OUTPUT_BYTES = 2000


@click.group()
def chunk() -> None:
    """Start and finish small pieces of work."""


@chunk.command("start")
@click.argument("name")
@click.option("--file", help="The file that it is mainly about.")
@click.option("--force", is_flag=True, help="Drop the chunk that is in progress.")
@project_path
def start_chunk(name: str, file: str | None, force: bool, folder: Folder) -> None:
    """Make NAME the chunk in progress."""
    _workflow(folder).start_chunk(name, file, force)
    click.echo(f"Started the chunk {name}.")


@chunk.command("done")
@click.option("--test", metavar="COMMAND", help="Run this in the project's folder. Red records an error.")
@project_path
def finish_chunk(test: str | None, folder: Folder) -> None:
    """Complete the chunk in progress, and checkpoint."""
    if (name := fields.current_chunk(_state(folder))) is None:
        raise ProjectError("No chunk is in progress. Start one with `headway chunk start NAME`.")
    status, output = _run(test, folder) if test else (0, "")
    if status:
        message = f"`{test}` failed with exit status {status}"
        recorded = _workflow(folder).add_error(
            message, "major", blocking=True, source=FROM_TEST, output=output
        )
        raise ProjectError(f"{message}. The chunk {name} stays open, with error {recorded['id']}.")
    _workflow(folder).finish_chunk(name, tests_passed=bool(test))
    click.echo(f"Completed the chunk {name}.")


@click.group()
def error() -> None:
    """Record and resolve errors."""


@error.command("add")
@click.argument("message")
@click.option("--severity", type=click.Choice(SEVERITIES), default="major", show_default=True)
@click.option(
    "--blocking/--no-blocking", default=None, help="Stop `phase next`. A critical one does by default."
)
@click.option("--file")
@click.option("--line", type=click.IntRange(min=1))
@project_path
def add_error(
    message: str, severity: str, blocking: bool | None, file: str | None, line: int | None, folder: Folder
) -> None:
    """Record an error, and checkpoint."""
    blocks = severity == "critical" if blocking is None else blocking
    recorded = _workflow(folder).add_error(message, severity, blocks, file=file, line=line)
    click.echo(f"Recorded error {recorded['id']}.")


@error.command("resolve")
@click.argument("id")
@project_path
def resolve_error(id: str, folder: Folder) -> None:
    """Move an error to the resolved ones."""
    _workflow(folder).resolve_error(id)
    click.echo(f"Resolved error {id}.")


@error.command("list")
@click.option("--resolved", is_flag=True, help="List the resolved ones instead.")
@as_json
@project_path
def list_errors(resolved: bool, as_json: bool, folder: Folder) -> None:
    """List the active errors, the most urgent first."""
    errors = _workflow(folder).errors(resolved)
    if as_json:
        print_json(errors)
    else:
        click.echo(
            "\n".join(map(_error_line, errors)) or f"No {'resolved' if resolved else 'active'} errors."
        )


@click.group()
def phase() -> None:
    """Follow the phases and their checklists."""


@phase.command("show")
@project_path
def show_phase(folder: Folder) -> None:
    """Show the phase, its checklist, and whether the next can begin."""
    _show(folder, _state(folder))


@phase.command("add")
@click.argument("text")
@project_path
def add_item(text: str, folder: Folder) -> None:
    """Add an item to this phase's checklist."""
    _show(folder, _workflow(folder).add_item(text))


@phase.command("tick")
@click.argument("number", type=int)
@click.option("--undo", is_flag=True, help="Open the item again.")
@project_path
def tick_item(number: int, undo: bool, folder: Folder) -> None:
    """Tick an item, by its number."""
    _show(folder, _workflow(folder).tick_item(number, done=not undo))


@phase.command("next")
@click.option("--force", is_flag=True, help="Go on despite blocking errors and open items.")
@project_path
def next_phase(force: bool, folder: Folder) -> None:
    """The go/no-go: checkpoint, and move to the next phase."""
    click.echo(f"Go. {_title(_workflow(folder).next_phase(force))}")


def _run(command: str, folder: Folder) -> tuple[int, str]:
    """Its exit status, and the end of its output, all of which is shown as it comes."""
    ending = b""
    with subprocess.Popen(
        command, shell=True, cwd=folder.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        while chunk := os.read(process.stdout.fileno(), 1 << 16):
            click.echo(chunk, nl=False)
            ending = (ending + chunk)[-KEPT_OUTPUT_BYTES:]
    return process.returncode, click.unstyle(ending.decode(errors="replace"))


def _workflow(folder: Folder) -> Workflow:
    return Workflow(Project(folder))


def _state(folder: Folder) -> Json:
    if (state := Project(folder).read()) is None:
        raise ProjectError(NO_STATE)
    return state


def _title(state: Json) -> str:
    number = fields.phase_number(state)
    return (
        f"Phase {number}/{len(fields.PHASES)}: {fields.phase_name(state)}" if number else "No phase is set."
    )


def _show(folder: Folder, state: Json) -> None:
    mode = state.get("mode")
    click.echo(_title(state) + (f" · mode {mode}" if mode and mode != fields.MODES[0] else ""))
    if scores := fields.scores(state):
        click.echo(f"  Scores: {', '.join(f'{name} {score:g}' for name, score in scores.items())}")
    for number, item in enumerate(fields.checklist(state), 1):
        click.echo(f"  [{'x' if item.get('done') else ' '}] {number}. {item['text']}")
    if not fields.checklist(state):
        click.echo("  The checklist is empty. `headway phase add TEXT` adds an item.")
    if obstacles := _workflow(folder).obstacles(state):
        click.echo("\n  ".join(["No-go:", *obstacles]))
    elif fields.phase_number(state) not in (None, len(fields.PHASES)):
        click.echo("Go: `headway phase next` moves on.")


def _error_line(error: Json) -> str:
    place = ":".join(str(error[key]) for key in ("file", "line") if error.get(key))
    kind = f"{error.get('severity') or 'error'}{', blocking' if error.get('blocking') else ''}"
    return f"{error['id']}  {kind:<18}  {error.get('message')}{f'  ({place})' if place else ''}"
