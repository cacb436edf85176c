"""Some text that is to be forgotten, and taking it out of stored JSON."""

import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from headway.context.entries import ERASED
from headway.history import terms

Matches = Callable[[str], bool]

SHORTEST_START, LONGEST_START = 4, 200
# In a record, an item of one of these is of no use without its text.
COLLECTIONS = ("pins", "pinned_by", "known_pins", "tasks", "agent_news", "confirmations")
SINGLE_TEXTS = ("title", "latest_request")


class Phrase(NamedTuple):
    folded: str

    def is_in(self, text: str) -> bool:
        """Also where a title or a notice was cut in the middle of it."""
        if terms.holds(self.folded, text):
            return True
        sizes = range(SHORTEST_START, min(len(self.folded), LONGEST_START))
        starts = (self.folded[:size].rstrip() for size in sizes)
        cut_texts = [terms.folded(each) for each in text.split("…")[:-1]]
        return bool(cut_texts) and any(each.endswith(start) for start in starts for each in cut_texts)

    def is_in_name(self, name: str) -> bool:
        """A branch or a folder has dashes for whatever stood between the words."""
        words = re.findall(r"[^\W_]+", self.folded)
        return bool(words) and "-".join(words) in name


class Copy(NamedTuple):
    """A place that holds the phrase."""

    description: str
    erase: Callable[[], object] | None = None  # None if Headway cannot.
    is_notable: bool = True  # If not, it only repeats a message, and a preview need not list it.


def blanked(
    stored: Any, matches: Matches, keys: Collection[str] | None = None, skip: Collection[str] = ()
) -> Any:
    """With ERASED for each text that matches. Only what is somewhere under one of `keys` counts as text."""
    match stored:
        case str():
            return ERASED if keys is None and matches(stored) else stored
        case list():
            return [blanked(each, matches, keys, skip) for each in stored]
        case dict():
            inner = {key: None if keys is None or key in keys else keys for key in stored}
            return stored | {
                key: blanked(each, matches, inner[key], skip)
                for key, each in stored.items()
                if key not in skip
            }
    return stored


def pruned(record: dict[str, Any], matches: Matches) -> dict[str, Any]:
    """Without the pins, tasks and titles that hold a text that matches."""

    def is_clean(*parts: Any) -> bool:
        return bool(blanked(list(parts), matches) == list(parts))

    kept = dict(record)
    for key, each in record.items():
        if key in COLLECTIONS and isinstance(each, list):
            kept[key] = [item for item in each if is_clean(item)]
        elif key in COLLECTIONS and isinstance(each, dict):
            kept[key] = {name: item for name, item in each.items() if is_clean(name, item)}
        elif key in SINGLE_TEXTS and not is_clean(each):
            kept[key] = None
        elif isinstance(each, dict):
            kept[key] = pruned(each, matches)
    return kept
