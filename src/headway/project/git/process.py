"""Running git so that it takes no optional lock, asks nothing, and is out of the reach of a Ctrl-C."""

import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache

from headway.locks import locked
from headway.project.folder import DISK_FULL, ProjectError
from headway.types import StrPath

# Set when we are called from a git hook, and they would point our commands at the wrong files.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
FOREIGN_OWNER = re.compile(r"(?:dubious ownership in repository at|unsafe repository) \(?'(.*)'")
PATHS_NAMED = 10

_shared_locks: ContextVar[tuple[int, ...]] = ContextVar("shared_locks", default=())


class GitError(ProjectError):
    pass


class NoRepository(GitError):
    pass


class Git:
    """A git command, which runs while its caller does something else."""

    def __init__(
        self,
        folder: StrPath,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
        may_ask: bool = False,
    ) -> None:
        """With `may_ask` it keeps the terminal, where it can ask for a password and gets a Ctrl-C."""
        self.warnings = ""
        self._folder, self._name = folder, arguments[0]
        pairs = {"core.fsmonitor": "false", **(settings or {})}.items()
        options = [part for key, value in pairs for part in ("-c", f"{key}={value}")]
        try:
            self._process = subprocess.Popen(
                ["git", "--no-optional-locks", *options, *arguments],
                cwd=folder,
                env={**environment(may_ask), "LC_ALL": "C", **(env or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=not may_ask,
                pass_fds=_shared_locks.get(),
            )
        except (FileNotFoundError, NotADirectoryError) as error:
            raise NoRepository(f"Cannot run git: {error.filename} was not found.") from error

    def cancel(self) -> None:
        """For one whose output turned out not to be needed."""
        if self._process.returncode is None:
            end(self._process)

    def output(
        self, given: bytes = b"", succeeds_with: tuple[int, ...] = (0,), seconds: float | None = None
    ) -> bytes:
        try:
            output, errors = self._process.communicate(given, seconds)
        except subprocess.TimeoutExpired:
            end(self._process)
            raise GitError(f"git {self._name} did not finish in {seconds:g} seconds.") from None
        except KeyboardInterrupt:
            end(self._process)
            raise
        self.warnings = message = errors.decode(errors="replace").strip()
        status = self._process.returncode
        if status and (refused := FOREIGN_OWNER.search(message)):
            raise GitError(
                f"Git refuses {refused[1]}, because another user owns it. If you trust it, run "
                f"`git config --global --add safe.directory {shlex.quote(refused[1])}`."
            )
        if status in succeeds_with:
            return output
        if "not a git repository" in message:
            raise NoRepository(f"{self._folder} is not in a git repository.")
        if "No space left" in message or "Out of diskspace" in message or "unable to write" in message:
            raise GitError(DISK_FULL)
        raise GitError(f"git {self._name} failed: {message or f'exit status {status}'}")


def git(folder: StrPath, *arguments: str, succeeds_with: tuple[int, ...] = (0,)) -> bytes:
    return Git(folder, *arguments).output(succeeds_with=succeeds_with)


def git_text(folder: StrPath, *arguments: str, succeeds_with: tuple[int, ...] = (0,)) -> str:
    return os.fsdecode(git(folder, *arguments, succeeds_with=succeeds_with)).strip()


def environment(may_ask: bool = False) -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if name not in INHERITED}
    return own if may_ask else own | NO_PROMPTS


def end(process: "subprocess.Popen[bytes]") -> None:
    """With all that it started, such as `ssh`. It gets a moment to remove its lock files."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, how)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=1)
            return


@cache
def version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", git_text(os.sep, "version"))[:2]))


@contextmanager
def lock_shared_with_git(path: str, patience: float) -> Iterator[None]:
    """Git outlives a killed Headway. Each git started in here holds the lock too, until it ends."""
    with ExitStack() as held:
        try:
            descriptor = held.enter_context(locked(path, patience=patience))
        except BlockingIOError:
            raise GitError(
                "Another git is still making or removing a worktree. Try again in a moment."
            ) from None
        held.callback(_shared_locks.reset, _shared_locks.set((descriptor,)))
        yield


def joined(paths: Iterable[str]) -> bytes:
    """For `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def fields(output: bytes) -> list[str]:
    """The fields of `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def printable(text: str) -> str:
    """A file or branch name that is not UTF-8 still has to be shown."""
    return os.fsencode(text).decode(errors="replace")


def first_few(paths: Sequence[str], count: int = PATHS_NAMED, total: int | None = None) -> str:
    """For a sentence. `total` is for a list that was cut already."""
    more = (total or len(paths)) - len(paths[:count])
    return ", ".join(map(printable, paths[:count])) + (f" and {more:,} more" if more else "")
