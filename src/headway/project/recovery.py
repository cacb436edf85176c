"""The `session/` files: where the work stands, for whoever picks it up next."""

from datetime import UTC, datetime
from typing import NamedTuple

from headway.context.meter import CHARACTERS_PER_TOKEN
from headway.context.reading import STANDARD_WINDOW, Reading
from headway.project import state as states
from headway.project.folder import Folder, Json, parse_time, timestamp

RECOVERY = "session/recovery.json"
CURRENT = "session/current.json"
NO_NEXT_STEP = "Carry on from the last action"


class Recovery(NamedTuple):
    at: float | None
    last_action: str | None
    last_checkpoint: str | None
    instructions: str | None


def read_recovery(folder: Folder) -> Recovery | None:
    stored = folder.read_or_empty(RECOVERY)
    if stored.get("canRecover") is not True:
        return None
    # In the flat layout, `lastCheckpoint` is an object that describes one, and names no file.
    at = parse_time(stored.get("timestamp") or states.dig(stored, "lastCheckpoint", "timestamp"))
    texts = (stored.get(key) for key in ("lastAction", "lastCheckpoint", "recoveryInstructions"))
    return Recovery(at, *(text if isinstance(text, str) else None for text in texts))


def note_action(folder: Folder, action: str, checkpoint: str | None = None) -> None:
    """The caller holds the state lock."""
    stored = folder.read_or_empty(RECOVERY)
    # Another tool's instructions stay until we know better. Our own go when they no longer hold.
    foreign = stored.get("recoveryInstructions") if stored.get("writtenBy") != "headway" else None
    step = states.next_step(folder.read_or_empty(states.FILE))
    stored.update(
        canRecover=True,
        lastCheckpoint=checkpoint or stored.get("lastCheckpoint"),
        lastAction=action,
        recoveryInstructions=step or foreign or NO_NEXT_STEP,
        timestamp=timestamp(),
    )
    if step or not foreign:
        stored["writtenBy"] = "headway"
    folder.write(RECOVERY, stored)


def estimate(characters: int) -> Reading:
    """For a session that nothing has measured."""
    return Reading(characters // CHARACTERS_PER_TOKEN, STANDARD_WINDOW, window_assumed=True, estimated=True)


def record_session(
    folder: Folder,
    session_id: str,
    reading: Reading | None,
    *,
    started_at: float | None = None,
    action: str | None = None,
    active: bool = True,
) -> None:
    """Keep `current.json` and the state's `session` block up with the meter. Makes no `.epct/`."""
    if not folder.exists():
        return
    with folder.lock("state"):
        current = folder.read_or_empty(CURRENT)
        if current.get("sessionId") != session_id:
            current.update(sessionId=session_id, startedAt=timestamp(), tokensUsed=None, estimated=False)
        if started_at:
            current["startedAt"] = datetime.fromtimestamp(started_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if reading:
            current.update(tokensUsed=reading.tokens, estimated=reading.estimated)
            _update_block(folder, reading)
        folder.write(CURRENT, {**current, "active": active, "updatedAt": timestamp()})
        if action:
            note_action(folder, action)


def _update_block(folder: Folder, reading: Reading) -> None:
    block: Json = {
        "tokensEstimated": reading.tokens,
        "contextRemaining": f"{reading.percent_remaining}%",
        "estimated": reading.estimated,
    }
    state = folder.read_or_empty(states.FILE)
    if state and (updated := states.merged(state, {"session": block})) != state:
        folder.write(states.FILE, updated)
