"""Running one of the shared commands in the shell, where a prompt or `--yes` carries a preview out."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from headway.cli.options import print_json
from headway.commands.caller import Caller, Command, Front, Preview, confirm
from headway.memory.access import in_the_shell
from headway.project.git.process import GitError, git_text
from headway.replies import text
from headway.replies.reply import Reply

PROGRESS_BYTES = 5 << 20


def caller(folder: Path | None = None) -> Caller:
    return Caller(Front.SHELL, in_the_shell(folder or Path.cwd()), progress=show_progress)


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty() and total > PROGRESS_BYTES:
        line = f"Reading {total / 1e6:,.0f} MB of sessions, only this once: {100 * done // total}%"
        click.echo(f"\r\x1b[K{line if done < total else ''}", err=True, nl=False)


def run(command: Command, *, yes: bool = False, as_json: bool = False) -> None:
    """With `as_json` nothing is asked, so without `yes` a preview is all that happens."""
    found = confirm(command, None) if yes else command()
    while isinstance(found, Preview) and not as_json:
        show(found.reply)
        if yes or not agrees():
            raise click.ClickException(
                "Nothing was done." + ("" if yes else " --yes goes on without asking.")
            )
        found = confirm(command, found.fingerprint)
    reply = found.reply if isinstance(found, Preview) else found
    print_json(reply.data) if as_json else show(reply)


def show(reply: Reply) -> None:
    mark = partial(click.style, fg="yellow", bold=True) if sys.stdout.isatty() else "«{}»".format
    click.echo(text.render(reply, partial(click.style, bold=True), mark))


def page(reply: Reply) -> None:
    """On a terminal it goes through git's own pager, with git's own defaults."""
    pager = ""
    with suppress(GitError):
        pager = git_text(".", "var", "GIT_PAGER") if sys.stdout.isatty() else ""
    if pager in ("", "cat") or not shutil.which(pager.split()[0]):
        return show(reply)
    content = text.render(reply, partial(click.style, bold=True)) + "\n"
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # A Ctrl-C is for the pager.
    try:
        subprocess.run(
            pager,
            shell=True,
            input=content.encode(errors="replace"),
            env={"LESS": "FRX", "LV": "-c", **os.environ},
        )
    finally:
        signal.signal(signal.SIGINT, interrupt)
    return None


def agrees(question: str = "Go on?") -> bool:
    with suppress(click.Abort):  # There is no input to answer with.
        return click.confirm(question)
    click.echo()
    return False
