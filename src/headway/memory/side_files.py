"""The upgrade of plain sessions from a file for each topic to one record."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from headway.redaction import hide
from headway.types import Json


def convert(folder: str, records: str, digests: Path) -> None:
    """The records appear all at once, and the old files go only then. So this can be killed."""
    if os.path.isdir(records):
        return
    old, sessions = list(Path(folder).glob("*.*.json")), defaultdict[str, dict[str, Any]](dict)
    for path in old:
        session, topic, _ = path.name.split(".", 2)
        with suppress(ValueError):
            sessions[session][topic] = json.loads(path.read_bytes())
    (unfinished := Path(f"{records}.new")).mkdir(exist_ok=True)
    if models := sessions.pop("models", {}).get("window"):
        Path(folder, "models.json").write_text(json.dumps(models))
    for session, topics in sessions.items():
        (unfinished / f"{session}.json").write_text(json.dumps(_record(topics)))
        if digest := topics.get("digest") or {}:
            digest = {"messages": digest.get("messages"), "activity": digest.get("activity")}
        if digest := digest | ({"continues": each["sessions"]} if (each := topics.get("inherited")) else {}):
            digests.mkdir(exist_ok=True)
            (digests / f"{session}.json").write_text(json.dumps(digest))
    unfinished.rename(records)
    for path in old:
        path.unlink()


def _record(topics: dict[str, Any]) -> Json:
    turn, late, handoff = (topics.get(each) or {} for each in ("turn", "late-pins", "handoff"))
    fields = {
        "root": turn.get("root"),
        "transcript": turn.get("transcript"),
        "active_at": turn.get("at"),
        "turn_at": turn.get("at"),
        "is_working": turn.get("running"),
        "prompt_id": turn.get("prompt"),
        "command": turn.get("command"),
        "request": turn.get("running") and hide(topics.get("request") or ""),
        "request_offset": turn.get("size"),
        "has_ended": turn.get("ended"),
        "was_cleared": turn.get("cleared"),
        "folders": topics.get("folders"),
        "pins": topics.get("pins"),
        "late_pins": late.get("pins"),
        "rewinds": late.get("rewinds"),
        "restores_told_at": topics.get("restores"),
        "is_low": topics.get("low"),
        "is_owed_a_brief": topics.get("picked-up"),
        "handoff": handoff and ("plan" if handoff.get("isPlan") else "note"),
        "taken_by": handoff.get("takenBy"),
        "window": topics.get("window"),
    }
    return {name: each for name, each in fields.items() if each}
