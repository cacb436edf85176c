"""Leaving long reading to a process of its own, which outlives the command that began it."""

import subprocess
import sys

from headway.types import StrPath


def start_detached(module: str, folder: StrPath) -> None:
    command = ["sh", "-c", 'nice "$@" &', "sh", sys.executable, "-P", "-m", module]
    quiet = subprocess.DEVNULL
    subprocess.run(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
