"""An agent's working directory, kept off the event loop: its project, and a bounded look at git."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from headway.config.settings import Agent
from headway.project.checkpoints.access import EVERYTHING, Access
from headway.project.folder import Folder, ProjectError
from headway.project.git import branches, git_status
from headway.project.project import Project
from headway.project.summary import Summary, summarise
from headway.store.git_records import GitSnapshot
from headway.store.records import Conversation
from headway.tasks import SerialThread

log = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE_SECONDS = 0.25  # A status must be out within half a second, whatever git does.


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.base: branches.Base | None = None  # Set for a conversation's own worktree.
        # Checkpoints take their turn on a thread of their own, where they cannot hold up a status.
        self._writer, self._git = SerialThread("project"), SerialThread("git")
        self._looking: Future[None] | None = None
        self._snapshot = GitSnapshot(path=str(path))
        self._git_seconds = 0.0

    @property
    def folder(self) -> Folder:
        return Folder.find(self.path)

    def project(self) -> Project:
        """This may run git, so it is for a thread."""
        return Project(git_status.working_folder(self.path), warn=log.warning)

    async def write(self, work: Callable[[Project], T]) -> T:
        return await asyncio.wrap_future(self._submit(work))

    def write_later(self, work: Callable[[Project], object]) -> None:
        self._submit(work).add_done_callback(_log_failure)

    async def look(
        self, patience: float | None = PATIENCE_SECONDS, access: Access = EVERYTHING
    ) -> tuple[GitSnapshot, Summary | None]:
        return await asyncio.gather(self.snapshot(patience), self._summary(patience, access))

    async def _summary(self, patience: float | None, access: Access) -> Summary | None:
        try:
            summarising = asyncio.to_thread(summarise, self.folder, log.warning, access)
            return await asyncio.wait_for(summarising, patience)
        except TimeoutError:
            return Summary(problem="The project's files are busy. Ask again in a moment.")

    async def snapshot(self, patience: float | None = PATIENCE_SECONDS) -> GitSnapshot:
        """Fresh if git answers in time. Otherwise the last known, and git goes on for the next asker."""
        looking = self.refresh()
        if patience is None or self._git_seconds < patience:
            await asyncio.wait([asyncio.wrap_future(looking)], timeout=patience)
        return self._snapshot

    def refresh(self) -> Future[None]:
        # A look that has begun may miss the latest change. One that still waits will not.
        if self._looking is None or self._looking.running() or self._looking.done():
            self._looking = self._git.submit(self._look)
        return self._looking

    def close(self) -> None:
        self._git.wait()
        self._writer.wait()

    def _submit(self, work: Callable[[Project], T]) -> Future[T]:
        return self._writer.submit(lambda: work(self.project()))

    def _look(self) -> None:
        snapshot = GitSnapshot(path=str(self.path), at=time.time())
        began = time.monotonic()
        try:
            if found := git_status.inspect(self.path):
                snapshot.branch = found.branch
                snapshot.commit = found.commit
                snapshot.changes = len(found.changed)
                snapshot.unfinished = git_status.operation_in(self.path)
                snapshot.conflicts = len(found.conflicted)
            if found and self.base:
                snapshot = _with_standing(snapshot, self.base)
        except ProjectError as error:
            snapshot.problem = str(error).partition("\n")[0]
        self._snapshot, self._git_seconds = snapshot, time.monotonic() - began


class Workspaces(dict[Path, Workspace]):
    def __missing__(self, path: Path) -> Workspace:
        return self.setdefault(path, Workspace(path))

    def of(self, agent: Agent, record: Conversation) -> Workspace:
        """Where a conversation's agent works now."""
        return (
            self[Path(record.folder)]
            if record.folder and os.path.isdir(record.folder)
            else self.home_of(agent, record)
        )

    def home_of(self, agent: Agent, record: Conversation) -> Workspace:
        """The conversation's own worktree, or else the agent's folder."""
        if not ((own := record.worktree) and own.exists and os.path.isdir(own.path)):
            return self[agent.folder]
        self[Path(own.path)].base = branches.Base(own.base, own.base_branch)
        return self[Path(own.path)]

    def release(self, path: Path) -> None:
        self.pop(path, None)

    def close(self) -> None:
        for workspace in self.values():
            workspace.close()


def look_at_branch(path: Path, base: branches.Base) -> GitSnapshot:
    """Quicker than a whole look, since it reads the working files only in a merge or a rebase."""
    (branch, commit), unfinished = git_status.head(path), git_status.operation_in(path)
    status = git_status.inspect(path) if unfinished else None
    conflicts = len(status.conflicted) if status else None
    snapshot = GitSnapshot(
        path=str(path), branch=branch, commit=commit, unfinished=unfinished, conflicts=conflicts
    )
    return _with_standing(snapshot, base)


def _with_standing(snapshot: GitSnapshot, base: branches.Base) -> GitSnapshot:
    path = Path(snapshot.path)
    how_far = branches.distance(path, base)
    standing = branches.standing(path, base, how_far)
    return snapshot.changed(base=how_far.base, ahead=how_far.ahead, behind=how_far.behind, standing=standing)


def _log_failure(future: Future[T]) -> None:
    if error := future.exception():
        log.warning("Could not update the project: %s", error)
