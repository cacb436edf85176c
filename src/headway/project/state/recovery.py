"""The `session/` files: where the work stands, for whoever picks it up next.

Where `.epct/` is committed, what only follows the session goes under `local/`, so that the tree stays clean.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from headway.context.meter import CHARACTERS_PER_TOKEN
from headway.context.usage import STANDARD_WINDOW, ContextUsage
from headway.project.folder import LOCAL, Folder, parse_time, timestamp
from headway.project.state import fields, state_file
from headway.project.state.state_file import is_committed
from headway.redaction import hide
from headway.types import Json

RECOVERY = "session/recovery.json"
CURRENT = "session/current.json"
NO_NEXT_STEP = "Carry on from the last action"


class Recovery(NamedTuple):
    at: float | None
    last_action: str | None
    last_checkpoint: str | None
    instructions: str | None


def read_recovery(folder: Folder) -> Recovery | None:
    stored = read_newer(folder, RECOVERY)
    if stored.get("canRecover") is not True:
        return None
    # In the flat layout, `lastCheckpoint` is an object that describes one, and names no file.
    at = parse_time(stored.get("timestamp") or fields.dig(stored, "lastCheckpoint", "timestamp"))
    texts = (stored.get(key) for key in ("lastAction", "lastCheckpoint", "recoveryInstructions"))
    return Recovery(at, *(hide(text) if isinstance(text, str) else None for text in texts))


def read_newer(folder: Folder, name: str) -> Json:
    """One of the session files, from whichever of its two places was written last."""
    shared, own = folder.read_or_empty(name), folder.read_or_empty(f"{LOCAL}/{name}")
    shared_at, own_at = (
        parse_time(each.get("timestamp") or each.get("updatedAt")) or 0 for each in (shared, own)
    )
    return own if own and own_at >= shared_at else shared


def note_action(folder: Folder, action: str, checkpoint: str | None = None, incidental: bool = False) -> None:
    """The caller holds the state lock."""
    stored = read_newer(folder, RECOVERY)
    # Another tool's instructions stay until the state has a next step. Ours are always replaced.
    foreign = stored.get("recoveryInstructions") if stored.get("writtenBy") != "headway" else None
    step = fields.next_step(folder.read_or_empty(fields.FILE))
    stored.update(
        canRecover=True,
        lastCheckpoint=checkpoint or stored.get("lastCheckpoint"),
        lastAction=hide(action),
        recoveryInstructions=step or foreign or NO_NEXT_STEP,
        timestamp=timestamp(),
    )
    if step or not foreign:
        stored["writtenBy"] = "headway"
    _write(folder, RECOVERY, stored, incidental and is_committed(folder))


def estimate(characters: int) -> ContextUsage:
    """For a session that nothing has measured."""
    return ContextUsage(
        characters // CHARACTERS_PER_TOKEN, STANDARD_WINDOW, window_assumed=True, estimated=True
    )


def record_session(
    folder: Folder,
    session_id: str,
    reading: ContextUsage | None,
    *,
    started_at: float | None = None,
    action: str | None = None,
    active: bool = True,
) -> None:
    """Keep `current.json` and the state's `session` block up with the meter. Makes no `.epct/`."""
    if not folder.exists():
        return
    with folder.lock("state"):
        current, keeps_clean = read_newer(folder, CURRENT), is_committed(folder)
        if current.get("sessionId") != session_id:
            current.update(sessionId=session_id, startedAt=timestamp(), tokensUsed=None, estimated=False)
        if started_at:
            current["startedAt"] = datetime.fromtimestamp(started_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if reading:
            current.update(tokensUsed=reading.tokens, estimated=reading.estimated)
            _update_block(folder, reading, keeps_clean)
        _write(folder, CURRENT, {**current, "active": active, "updatedAt": timestamp()}, keeps_clean)
        if action:
            note_action(folder, action, incidental=True)


def _write(folder: Folder, name: str, data: Json, keeps_clean: bool) -> None:
    folder.write(f"{LOCAL}/{name}" if keeps_clean else name, data)
    if not keeps_clean and folder.has(f"{LOCAL}/{name}"):
        folder.remove(f"{LOCAL}/{name}")


def _update_block(folder: Folder, reading: ContextUsage, keeps_clean: bool) -> None:
    block: Json = {
        "tokensEstimated": reading.tokens,
        "contextRemaining": f"{reading.percent_remaining}%",
        "estimated": reading.estimated,
    }
    state = folder.read_or_empty(fields.FILE)
    if keeps_clean:
        folder.write(state_file.METER, block)
    elif state and (updated := fields.merged(state, {"session": block})) != state:
        state_file.save(folder, updated)
