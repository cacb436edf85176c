"""Which automatic checkpoints a change of state calls for."""

from headway.context.usage import LOW_PERCENT_REMAINING
from headway.project.state import fields
from headway.types import Json

USER_STATUS = "user-status"
LOW_CONTEXT = "low-context"
COMPACTION = "compaction"
HANDOFF = "handoff"
BEFORE_RESTORE = "before-restore"
BEFORE_INIT = "before-init"
END_OF_WORKTREE, DELETED_WORKTREE = "end of worktree", "deleted worktree"
TURN, BEFORE_UNDO, BEFORE_REDO = OF_TURNS = ("turn", "before-undo", "before-redo")
INCIDENTAL = (USER_STATUS, LOW_CONTEXT, COMPACTION, HANDOFF, *OF_TURNS)
# How a title says these labels. The last three go on to name what was restored.
OCCASIONS = {
    USER_STATUS: "when the status was asked for",
    LOW_CONTEXT: "when the context ran low",
    COMPACTION: "before a compaction",
    HANDOFF: "before a handoff",
    BEFORE_RESTORE: "before restoring",
    BEFORE_UNDO: "before undoing",
    BEFORE_REDO: "before redoing",
}


def is_fixed(label: str) -> bool:
    """Whether it is one of Headway's own labels, which hold nobody's words."""
    return label in (*OCCASIONS, TURN, BEFORE_INIT, END_OF_WORKTREE, DELETED_WORKTREE)


def triggered(before: Json, after: Json, newest_error: str | None) -> list[tuple[str, Json]]:
    """Each label, with the state that its checkpoint holds."""
    due = []
    phase = fields.phase_number(before)
    if phase is not None and phase != fields.phase_number(after):
        due.append((f"phase-{phase}-complete", before))
    old, new = fields.completed_chunks(before), fields.completed_chunks(after)
    added = new[len(old) :] if new[: len(old)] == old else [name for name in new if name not in old]
    due += [(f"chunk-{name}", after) for name in added]
    if fields.active_errors(after) > fields.active_errors(before):
        due.append((f"error-{newest_error or format(fields.active_errors(after), '03')}", after))
    if _is_low(after) and not _is_low(before):
        due.append((LOW_CONTEXT, after))
    return due


def _is_low(state: Json) -> bool:
    remaining = fields.percent_remaining(state)
    return remaining is not None and remaining < LOW_PERCENT_REMAINING
