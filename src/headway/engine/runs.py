"""An unattended run, followed through its turn and its subagents' reports to its outcome."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from headway.agent.events import Cause, Failure
from headway.budgets import OverBudget
from headway.config.secrets import scrub_json
from headway.engine.approvals import Asking
from headway.engine.state import State
from headway.project.folder import parse_object
from headway.project.git import git_status
from headway.status import notices
from headway.status.runs import work_in
from headway.status.workspace import Workspace
from headway.store.git_records import GitSnapshot, Worktree
from headway.store.records import Conversation
from headway.store.run_records import JobOutcome, JobStatus
from headway.types import Json

METADATA_BYTES = 1 << 20
STATUSES = {Cause.STOPPED: JobStatus.CANCELLED, Cause.TIMEOUT: JobStatus.TIMEOUT}


@dataclass
class ActiveRun:
    job: str
    metadata_name: str
    started_at: float = field(default_factory=time.time)
    failure: Failure | None = None
    output: str = ""
    cost: float | None = None
    denied: list[str] = field(default_factory=list)  # The tools that nobody could be asked about.
    asked: list[Asking] = field(default_factory=list)
    folder: Path | None = None  # Once the agent has been prompted there.
    metadata_before: object = None
    work: str | None = None  # What it has changed and where, in words.
    is_untouched: bool = False  # Its worktree, which is then removed with its branch.
    put_back: str | None = None  # The key of its message, if the budget was gone before it could begin.

    def begin_in(self, folder: Path) -> None:
        """A metadata file that stays the same is not this run's. It may be the user's, so it is kept."""
        self.folder, self.metadata_before = folder, _signature(folder / self.metadata_name)

    async def look_at_work(self, workspace: Workspace, own: Worktree) -> GitSnapshot:
        seen = await workspace.snapshot(None)
        has_changes = seen.changes != 0
        if seen.changes == 1:
            has_changes = not await asyncio.to_thread(_is_only_change, workspace.path, self.metadata_name)
        self.is_untouched = not (has_changes or seen.ahead)
        self.work = None if self.is_untouched else work_in(own, seen)
        return seen

    def fail(self, failure: Failure | None) -> None:
        self.failure = self.failure or failure

    def goes_on_in(self, state: State) -> bool:
        """A command in the background, such as a server, does not hold a run open."""
        origins = [task.origin for task in (*state.tasks, *state.reports_due) if task.is_subagent]
        messages = [*(each.message for each in origins), *state.queue]
        if state.turn:
            messages += [state.turn.origin.message, *state.turn.steering]
        return any(each.job == self.job for each in messages)

    def outcome(self, folder: Path, record: Conversation, scrub: Callable[[str], str]) -> JobOutcome:
        metadata, remarks, failure = None, [notices.denied_unasked(self.denied)], self.failure
        try:
            metadata = self._metadata(folder, scrub)
        except (OSError, ValueError, RuntimeError) as error:
            remarks.append(f"⚠️ Hooks were not given {self.metadata_name}: {error}.")
        refused = [each.request.tool for each in self.asked if each.verdict and each.verdict.refusal]
        return JobOutcome(
            status=STATUSES.get(failure.cause, JobStatus.FAILED) if failure else JobStatus.COMPLETED,
            output=scrub("\n\n".join(filter(None, [self.output, *remarks]))),
            error=scrub(notices.failure_in_words(failure)) if failure else None,
            metadata=metadata,
            cost_usd=self.cost,
            session_id=record.session_id,
            branch=record.worktree.branch if record.worktree and not self.is_untouched else None,
            work=self.work,
            denied=list(dict.fromkeys([*self.denied, *refused])),
            met_budget=must_wait(failure),
        )

    def _metadata(self, folder: Path, scrub: Callable[[str], str]) -> Json | None:
        if self.folder is None or _signature(folder / self.metadata_name) in (None, self.metadata_before):
            return None
        path = (folder / self.metadata_name).resolve()
        if not (path.is_relative_to(folder) and path.is_file()):
            raise ValueError("it is not a file in the working directory")
        if path.stat().st_size > METADATA_BYTES:
            raise ValueError(f"it is larger than {METADATA_BYTES >> 20} MiB")
        return dict(scrub_json(parse_object(path.read_bytes()), scrub))


def must_wait(failure: Failure | None) -> bool:
    """Whether a budget is used up that only time, or a person, can renew."""
    return isinstance(failure, OverBudget) and failure.standing.renews_at is not None


def _is_only_change(folder: Path, name: str) -> bool:
    status, path = git_status.inspect(folder), os.path.normpath(git_status.prefix(folder) + name)
    return bool(status and status.changed == status.untracked == [path])


def _signature(path: Path) -> object:
    try:
        return (facts := path.stat()).st_ino, facts.st_ctime_ns, facts.st_size
    except (OSError, ValueError):
        return None
