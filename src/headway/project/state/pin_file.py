"""Pinned rules, which every brief repeats word for word."""

import time
from collections.abc import Callable

from headway.project.folder import HAD_PINS, Folder, ProjectError
from headway.redaction import hide
from headway.types import Json

FILE = "pins.json"  # The checkpoint store has a copy, which holds while the project's own is gone.
# For the project's pins, and as much again for each conversation's. Both fit in the brief, whole.
BUDGET_BYTES = 3000
MARKUP_BYTES = len("- \n")


def with_pin(stored: Json, text: str, by: str | None = None) -> Json:
    """`stored` has `pins`, a list of texts, and `pinned_by`, with who pinned each and when."""
    pins = stored.get("pins", [])
    text = hide(text.strip())
    if not text:
        raise ProjectError("A pin needs some text.")
    if text in pins:
        raise ProjectError(f"That is already pin {pins.index(text) + 1}.")
    room = BUDGET_BYTES - sum(size(pin) + MARKUP_BYTES for pin in pins) - MARKUP_BYTES
    if size(text) > room:
        raise ProjectError(
            f"That pin does not fit: it takes {size(text):,} bytes, and {max(room, 0):,} of {BUDGET_BYTES:,} "
            "are free. Pins are never cut, so shorten it or remove another."
        )
    return {"pins": [*pins, text], "pinned_by": {**stored.get("pinned_by", {}), text: (by, time.time())}}


def without_pin(stored: Json, number: int) -> Json:
    pins = stored.get("pins", [])
    if not 1 <= number <= len(pins):
        raise ProjectError(f"There is no pin {number}. The list has {len(pins) or 'none'}.")
    return without_pins(stored, lambda text: text == pins[number - 1])


def without_pins(stored: Json, matches: Callable[[str], bool]) -> Json:
    kept = [text for text in stored.get("pins", []) if not matches(text)]
    return {
        "pins": kept,
        "pinned_by": {text: each for text, each in stored.get("pinned_by", {}).items() if text in kept},
    }


def stored(folder: Folder) -> Json:
    found = folder.read_strictly(FILE) if folder.has(FILE) else folder.store.read_or_empty(FILE)
    pins = found.get("pins", [])
    if not (isinstance(pins, list) and all(isinstance(pin, str) for pin in pins)):
        raise ProjectError(f"In {folder.path(FILE)}, `pins` must be a list of strings.")
    return found


def project_pins(folder: Folder) -> list[str]:
    return list(stored(folder).get("pins", []))


def pin(folder: Folder, text: str, by: str | None = None) -> list[str]:
    return list(change(folder, lambda pins: with_pin(pins, text, by))[1]["pins"])


def change(folder: Folder, changed: Callable[[Json], Json]) -> tuple[Json, Json]:
    """Returns the pins before and after."""
    with folder.lock("state"):
        save(folder, after := changed(before := stored(folder)))
    return before, after


def keep_copy(folder: Folder, stored: Json) -> None:
    if folder.has(FILE) and stored != folder.store.read_or_empty(FILE):
        folder.store.write(FILE, stored)
        folder.store.mark(HAD_PINS)


def save(folder: Folder, stored: Json) -> None:
    folder.write(FILE, stored)
    keep_copy(folder, stored)


def size(text: str) -> int:
    """In bytes, which follow token counts across languages better than characters do."""
    return len(text.encode(errors="replace"))
