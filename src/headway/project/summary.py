"""A project at a glance, and the tips that follow from it."""

import os
import time
from typing import NamedTuple

from headway.context.usage import LOW_PERCENT_REMAINING
from headway.project.alerts import alerts
from headway.project.checkpoints import repair
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.folder import Folder, ProjectError
from headway.project.state import fields
from headway.project.state.recovery import NO_NEXT_STEP, read_recovery
from headway.project.state.state_file import Warn
from headway.types import Json

LONG_SESSION_SECONDS = 2 * 3600
IDLE_SECONDS = 24 * 3600


class Tip(NamedTuple):
    text: str
    command: str
    chat_command: str | None = None


class Summary(NamedTuple):
    name: str | None = None
    phase: int | None = None
    phase_name: str | None = None
    chunk: str | None = None
    last_chunk: str | None = None
    completed_chunks: int = 0
    errors: int | None = None
    blocked: bool = False
    checklist_complete: bool = False
    next_step: str | None = None
    last_checkpoint: Checkpoint | None = None
    active_at: float | None = None
    problem: str | None = None
    mode: str | None = None
    scores: dict[str, float] = {}

    @property
    def phase_title(self) -> str | None:
        return f"{self.phase_name} ({self.phase}/{len(fields.PHASES)})" if self.phase else None

    @property
    def chosen_mode(self) -> str | None:
        """None for the first mode, which every new state has and which therefore says nothing."""
        return None if self.mode == fields.MODES[0] else self.mode

    @property
    def error_count(self) -> str | None:
        return None if self.errors is None else f"{self.errors} active{' (blocking)' if self.blocked else ''}"

    @property
    def score_line(self) -> str:
        return ", ".join(f"{name} {score:g}" for name, score in self.scores.items())

    def to_json(self) -> Json:
        return {**self._asdict(), "last_checkpoint": self.last_checkpoint and self.last_checkpoint.to_json()}


def summarise(folder: Folder, warn: Warn, access: Access | None = None) -> Summary | None:
    """None where there is neither a state nor a checkpoint. With no `access`, anybody may read it."""
    if not (folder.exists() or folder.store.exists()):
        return None
    try:
        repairs: list[str] = []
        state = repair.load_state(folder, repairs.append)
        checkpoint, recovery = Catalog(folder, access or Access()).latest(), read_recovery(folder)
    except ProjectError as error:
        return Summary(problem=str(error))
    for remark in repairs:
        warn(remark)
    problem = " ".join([*repairs, *alerts(folder)]) or None
    if state is None:
        known = Summary(last_checkpoint=checkpoint, active_at=recovery and recovery.at, problem=problem)
        return known if checkpoint or problem else None
    completed, items = fields.completed_chunks(state), fields.checklist(state)
    instructions = recovery.instructions if recovery and recovery.instructions != NO_NEXT_STEP else None
    name = fields.dig(state, "project", "name")
    return Summary(
        name=name if isinstance(name, str) else None,
        phase=fields.phase_number(state),
        phase_name=fields.phase_name(state),
        chunk=fields.current_chunk(state),
        last_chunk=completed[-1] if completed else None,
        completed_chunks=len(completed),
        errors=fields.active_errors(state) if "errors" in state else None,
        blocked=fields.is_blocked(state),
        checklist_complete=bool(items) and all(item.get("done") for item in items),
        next_step=fields.next_step(state) or instructions,
        problem=problem,
        mode=state["mode"] if isinstance(state.get("mode"), str) else None,
        scores=fields.scores(state),
        last_checkpoint=checkpoint,
        active_at=(recovery and recovery.at) or os.path.getmtime(folder.path(fields.FILE)),
    )


def tips(
    summary: Summary | None, percent_remaining: int | None, session_started_at: float | None
) -> list[Tip]:
    now, project, found = time.time(), summary or Summary(), []
    if percent_remaining is not None and percent_remaining < LOW_PERCENT_REMAINING:
        low = f"Under {LOW_PERCENT_REMAINING}% of the context is left"
        advice = f", so finish the chunk {project.chunk}" if project.chunk else ""
        found.append(Tip(low + advice, "headway checkpoint create", "!handoff"))
    if project.errors:
        found.append(Tip(f"Errors are waiting ({project.error_count})", "headway error list"))
    if project.checklist_complete and project.phase != len(fields.PHASES):
        found.append(Tip("This phase's checklist is complete", "headway phase next"))
    if session_started_at and now - session_started_at > LONG_SESSION_SECONDS:
        found.append(Tip("This session is over 2 hours old", "headway checkpoint create", "!checkpoint"))
    if project.active_at and now - project.active_at > IDLE_SECONDS:
        found.append(Tip("The project has been idle for over 24 hours", "headway resume"))
    return found
