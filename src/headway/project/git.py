"""Running git so that it takes no optional lock and starts no helper program."""

import os
import subprocess
from collections.abc import Iterable, Mapping

from headway.project.folder import DISK_FULL, ProjectError, StrPath

# Set when we are called from a git hook, and they would point our commands at the wrong files.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(ProjectError):
    pass


class NoRepository(GitError):
    pass


def git(
    folder: StrPath,
    *arguments: str,
    paths: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
    succeeds_with: tuple[int, ...] = (0,),
) -> bytes:
    """Run git in `folder`. `paths` go to its standard input, for `-z --stdin`."""
    inherited = {name: value for name, value in os.environ.items() if name not in INHERITED}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            env={**inherited, "LC_ALL": "C", **(env or {})},
            input=b"".join(os.fsencode(path) + b"\0" for path in paths),
            capture_output=True,
        )
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NoRepository(f"Cannot run git: {error.filename} was not found.") from error
    if done.returncode in succeeds_with:
        return done.stdout
    message = done.stderr.decode(errors="replace").strip()
    if "not a git repository" in message:
        raise NoRepository(f"{folder} is not in a git repository.")
    if "No space left" in message or "Out of diskspace" in message:
        raise GitError(DISK_FULL)
    raise GitError(f"git {arguments[0]} failed: {message or f'exit status {done.returncode}'}")


def fields(output: bytes) -> list[str]:
    """The fields of `-z` output."""
    return [os.fsdecode(field) for field in output.split(b"\0")[:-1]]


def printable(text: str) -> str:
    """A file or branch name that is not UTF-8 still has to be shown."""
    return os.fsencode(text).decode(errors="replace")
