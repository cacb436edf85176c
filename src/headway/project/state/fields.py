"""What `state.json` means, in both the nested layout and the older flat one. No I/O."""

from collections.abc import Callable
from typing import Any

from headway import redaction
from headway.project.folder import ProjectError, timestamp
from headway.types import Json

FILE = "state.json"
PHASES = ("Discovery", "Strategy", "Design", "Development", "Quality", "Launch", "Growth")
SCORES = ("discovery", "strategy", "conception", "development", "quality", "launch", "growth")
MODES = ("COMPLET", "FEATURE", "QUICK")


def new_state(name: str, kind: str, stack: list[str]) -> Json:
    now = timestamp()
    return {
        "version": "1.0.0",
        "project": {"name": name, "type": kind, "stack": stack, "created_at": now},
        "phase": {"current": 1, "name": PHASES[0], "started_at": now},
        "scores": dict.fromkeys(SCORES, 0),
        "mode": "COMPLET",
        "currentChunk": None,
        "completedChunks": [],
        "errors": {"active": 0, "blocking": False},
        "session": {"tokensEstimated": 0, "contextRemaining": "100%"},
    }


def merged(state: Json, updates: Json) -> Json:
    """Maps merge recursively, and anything else replaces."""
    result = dict(state)
    for key, value in updates.items():
        both_maps = isinstance(value, dict) and isinstance(state.get(key), dict)
        result[key] = merged(state[key], value) if both_maps else value
    return result


def updated(state: Json, updates: Json) -> Json:
    """Merged, and with what follows from a change of phase: its name, and the end of the old next step."""
    result = merged(state, updates)
    if (number := phase_number(result)) is None or number == phase_number(state):
        return result
    if dig(updates, "phase", "current") and not dig(updates, "phase", "name"):
        result["phase"] = result["phase"] | {"name": PHASES[number - 1]}
    if "currentPhase" in updates and "phaseName" not in updates and "phaseName" in result:
        result["phaseName"] = PHASES[number - 1]
    if result.get("nextStep") and "nextStep" not in updates and phase_number(state):
        result["nextStep"] = None
    return result


def check_updates(updates: object) -> None:
    if not isinstance(updates, dict):
        raise ProjectError("The updates must be a JSON object. Nothing was written.")
    wrong = []
    for path, (expected, fits) in _RULES.items():
        *parents, key = path.split(".")
        holder = dig(updates, *parents)
        if isinstance(holder, dict) and key in holder and not fits(holder[key]):
            wrong.append(f"`{path}` must be {expected}")
    if wrong:
        raise ProjectError(f"{'; '.join(wrong)}. Nothing was written.")


def without_secrets(data: Any, hide: Callable[[str], str] = redaction.hide) -> Any:
    """The same JSON, with each secret in it hidden. A key such as `password` marks its value as one."""
    if isinstance(data, list):
        return [without_secrets(each, hide) for each in data]
    if not isinstance(data, dict):
        return hide(data) if isinstance(data, str) else data
    hidden = {hide(key): without_secrets(each, hide) for key, each in data.items()}
    for key, each in hidden.items():
        if isinstance(each, str) and hide(f'{key}: "{each}"') == f'{key}: "{redaction.HIDDEN}"':
            hidden[key] = redaction.HIDDEN
    return hidden


def dig(data: object, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def progress(state: Json) -> Json:
    """Without the block that only follows the meter."""
    return {key: value for key, value in state.items() if key != "session"}


def phase_number(state: Json) -> int | None:
    number = str(dig(state, "phase", "current") or state.get("currentPhase")).removesuffix(".0")
    return int(number) if number.isdecimal() and 1 <= int(number) <= len(PHASES) else None


def phase_name(state: Json) -> str | None:
    """The stored name, which may be in another language, unless it was left behind by a bare update."""
    if (number := phase_number(state)) is None:
        return None
    stored = dig(state, "phase", "name") if dig(state, "phase", "current") else state.get("phaseName")
    return stored if isinstance(stored, str) and stored not in PHASES else PHASES[number - 1]


def entering_phase(state: Json, number: int) -> Json:
    """The updates that move to a phase, in the layout that the state already has."""
    updates: Json = {}
    if "currentPhase" in state:
        updates = {"currentPhase": number, "phaseName": PHASES[number - 1]}
    if "phase" in state or not updates:
        updates["phase"] = {"current": number, "name": PHASES[number - 1], "started_at": timestamp()}
    return updates


def current_chunk(state: Json) -> str | None:
    return _chunk_name(state.get("currentChunk"))


def completed_chunks(state: Json) -> list[str]:
    return [name for chunk in listed(state.get("completedChunks")) if (name := _chunk_name(chunk))]


def active_errors(state: Json) -> int:
    count = dig(state, "errors", "active")
    digits = str(count).removesuffix(".0")
    return int(digits) if digits.isdecimal() else len(listed(count))


def is_blocked(state: Json) -> bool:
    return bool(dig(state, "errors", "blocking"))


def checklist(state: Json) -> list[Json]:
    items = dig(state, "checklists", str(phase_number(state)))
    typed = ({"text": item, "done": False} if isinstance(item, str) else item for item in listed(items))
    return [item for item in typed if _is_item(item)]


def scores(state: Json) -> dict[str, float]:
    """Those that were set. A new state has 0 for each."""
    stored = state.get("scores")
    return (
        {name: each for name, each in stored.items() if each and type(each) in (int, float)}
        if isinstance(stored, dict)
        else {}
    )


def percent_remaining(state: Json) -> float | None:
    try:
        return float(str(dig(state, "session", "contextRemaining")).strip().removesuffix("%"))
    except ValueError:
        return None


def next_step(state: Json) -> str | None:
    stated = state.get("nextStep") if isinstance(state.get("nextStep"), str) else None
    if is_blocked(state):
        return "Fix the blocking error (`headway error list`)" + (f". Then: {stated}" if stated else "")
    if stated:
        return str(stated)
    if chunk := current_chunk(state):
        return f"Finish the chunk {chunk}"
    items = checklist(state)
    if item := next((item for item in items if not item.get("done")), None):
        return str(item["text"])
    return "Move to the next phase (`headway phase next`)" if items else None


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _chunk_name(chunk: object) -> str | None:
    name = dig(chunk, "method") or dig(chunk, "name") or dig(chunk, "file") or chunk
    return name if isinstance(name, str) else None


def _is_item(item: object) -> bool:
    return isinstance(dig(item, "text"), str)


def _is_checklists(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(items, list) and all(map(_is_item, items)) for items in value.values()
    )


_Rule = tuple[str, Any]
_MAP: _Rule = ("an object", lambda value: isinstance(value, dict))
_TEXT: _Rule = ("a string", lambda value: isinstance(value, str))
_OPTIONAL_TEXT: _Rule = ("a string or null", lambda value: isinstance(value, str | None))
_COUNT: _Rule = ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0)
_PHASE: _Rule = ("a whole number from 1 to 7", lambda value: type(value) is int and 1 <= value <= 7)
_SCORE: _Rule = ("a number from 0 to 100", lambda value: type(value) in (int, float) and 0 <= value <= 100)
_NAMES: _Rule = (
    "a list of strings",
    lambda value: isinstance(value, list) and all(isinstance(each, str) for each in value),
)
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("project", "phase", "scores", "errors", "session"), _MAP),
    **dict.fromkeys(("version", "project.name", "project.type", "project.created_at"), _TEXT),
    **dict.fromkeys(("phase.name", "phase.started_at", "phaseName", "session.contextRemaining"), _TEXT),
    **dict.fromkeys(("currentChunk.file", "currentChunk.method", "currentChunk.status"), _OPTIONAL_TEXT),
    **dict.fromkeys(("phase.current", "currentPhase"), _PHASE),
    **dict.fromkeys(("errors.active", "session.tokensEstimated"), _COUNT),
    **dict.fromkeys(("project.stack", "completedChunks"), _NAMES),
    **{f"scores.{name}": _SCORE for name in SCORES},
    "nextStep": _OPTIONAL_TEXT,
    "mode": (f"one of {', '.join(MODES)}", lambda value: value in MODES),
    "currentChunk": ("an object or null", lambda value: isinstance(value, dict | None)),
    "errors.blocking": ("true or false", lambda value: isinstance(value, bool)),
    "checklists": ('a map from phase number to a list of {"text", "done"}', _is_checklists),
}
