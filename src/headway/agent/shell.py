"""Running one of the operator's own commands, such as a worktree's setup or a hook."""

import asyncio
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from headway.agent.reaper import VARIABLE, reap
from headway.errors import HeadwayError

OUTPUT_BYTES = 1500


class CommandFailed(HeadwayError):
    def __init__(self, problem: str, output: str = "") -> None:
        super().__init__(problem)
        self.output = output  # Only the last part.


async def run(
    arguments: Sequence[str],
    folder: Path,
    seconds: float,
    given: bytes = b"",
    env: Mapping[str, str] | None = None,
) -> None:
    """If it runs too long or is cancelled, all that it started is ended."""
    tag, env = uuid.uuid4().hex, {**os.environ, **(env or {})}
    # The streams are files, because a child that is left running would hold a pipe open.
    with TemporaryFile() as source, TemporaryFile() as output:
        source.write(given)
        source.seek(0)
        try:
            child = await asyncio.create_subprocess_exec(
                *arguments,
                cwd=folder,
                env=env | {VARIABLE: f"{env.get(VARIABLE, '')} {tag}"},
                stdin=source,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise CommandFailed(f"it could not start ({error})") from error
        try:
            if not (status := await asyncio.wait_for(child.wait(), seconds)):
                return
            problem = f"it ended with status {status}"
        except TimeoutError:
            problem = f"it was stopped after {seconds:g} s"
        finally:
            if child.returncode is None:
                await asyncio.to_thread(reap, tag)
        output.seek(max(output.seek(0, os.SEEK_END) - OUTPUT_BYTES, 0))
        raise CommandFailed(problem, output.read().decode(errors="replace").strip())
