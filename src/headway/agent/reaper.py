"""Ending every process that an agent started.

A Bash child outlives a killed Claude Code, and Claude Code outlives a killed gateway. Process groups do
not help, since each Bash child has its own. So every agent gets tags in its environment, which its
children inherit, and we find them by tag. Run as a module, this is what the watchdog does.

macOS hides the environment of its own programs, such as `sleep`. So each shell command also inherits an open
file that has the tags in its name.
"""

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

VARIABLE = "HEADWAY_RUN"
LABEL = "headway.run."
PATIENCE_SECONDS = 1.5
ROUNDS = 3


def tagging(tags: list[str], folder: Path) -> dict[str, str]:
    """The variables that tag Claude Code and its children. It runs a named file before each command."""
    script = folder / (LABEL + ".".join(tags))
    own = os.environ.get("CLAUDE_ENV_FILE")
    script.write_text(f"exec 9<{shlex.quote(str(script))}\n" + (f". {shlex.quote(own)}\n" if own else ""))
    return {VARIABLE: " ".join(tags), "CLAUDE_ENV_FILE": str(script)}


def reap(tag: str, containers: bool = False) -> None:
    for round_number in range(ROUNDS):  # A process may start another while it is being ended.
        if not (found := tagged(tag)):
            break
        if round_number == 0:
            _signal(found, gently=True)  # Claude Code then writes out its transcript.
            _wait(found)
        _signal(found, gently=False)
        _wait(found)
    if containers:
        _remove_containers(tag)


def tagged(tag: str) -> list[psutil.Process]:
    found = set()
    for process in map(_process, psutil.pids()):
        with suppress(psutil.Error):
            if process and process.pid != os.getpid() and tag in _tags_of(process):
                found |= {process, *process.children(recursive=True)}
    return list(found)


class Watchdog:
    """A shell that waits for our end of a pipe to close, as it does however we die, and then cleans up."""

    def __init__(self, tag: str, containers: bool, scratch: Path) -> None:
        command = shlex.join(
            [sys.executable, "-P", "-m", __name__, tag, *(["containers"] if containers else [])]
        )
        clean_up = f"{command}; rm -rf {shlex.quote(str(scratch))}"
        self._shell = subprocess.Popen(
            [
                "sh",
                "-c",
                f"trap '' TERM INT HUP; read -r dismissed || {{ {clean_up}; }}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._shell.communicate(b"\n")


def _tags_of(process: psutil.Process) -> list[str]:
    # For some processes on macOS, psutil raises these in place of its own errors.
    with suppress(SystemError, OSError):
        if environment := process.environ():
            return environment.get(VARIABLE, "").split()
    with suppress(SystemError, OSError):
        names = (os.path.basename(file.path) for file in process.open_files())
        return [tag for name in names if name.startswith(LABEL) for tag in name.split(".")]
    return []


def _process(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def _signal(processes: list[psutil.Process], gently: bool) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate() if gently else process.kill()


def _wait(processes: list[psutil.Process]) -> None:
    """Waits without collecting exit statuses, which the SDK needs. A zombie therefore counts as gone."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)


def _remove_containers(tag: str) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        listing = ["docker", "ps", "--all", "--quiet", "--filter", f"label={LABEL}{tag}"]
        if ids := subprocess.run(listing, capture_output=True, text=True, timeout=30).stdout.split():
            subprocess.run(["docker", "rm", "--force", *ids], capture_output=True, timeout=30)


if __name__ == "__main__":
    reap(sys.argv[1], containers=len(sys.argv) > 2)
