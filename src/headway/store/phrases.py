"""Some text that is to be forgotten, and taking it out of stored JSON."""

import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from headway.context.entries import ERASED
from headway.history import terms

Matches = Callable[[str], bool]

IN_A_WORD = rf"[^\W_{''.join(terms.UNSPACED)}]"
QUOTED_CHARACTERS = 400  # A notice quotes no more of a message.
LEAD = 16  # So much of a message's text tells a quote of it from any other text.
# In a record, an item of one of these is of no use without its text.
COLLECTIONS = ("pins", "pinned_by", "known_pins", "agent_news", "confirmations")


class Phrase:
    """It matches whole words, whatever their case, accents and spacing."""

    def __init__(self, folded: str) -> None:
        self.folded = folded
        # In quoted text, a word can also begin right after `\n`.
        start = rf"(?:(?<!{IN_A_WORD})|(?<=\\[nt]))" if re.match(IN_A_WORD, folded[0]) else ""
        end = rf"(?!{IN_A_WORD})" if re.match(IN_A_WORD, folded[-1]) else ""
        self._pattern = re.compile(start + re.escape(folded) + end)
        self._cuts: set[str] = set()

    def is_whole_in(self, text: str) -> bool:
        return terms.holds(self.folded, text) and self._pattern.search(terms.folded(text)) is not None

    def is_in(self, text: str) -> bool:
        """Also where a title or a notice quotes one of its messages, and was cut in the middle of it."""
        if self.is_whole_in(text):
            return True
        return any(terms.folded(each).endswith(tuple(self._cuts)) for each in text.split("…")[:-1])

    def was_said_in(self, message: str) -> None:
        folded = terms.folded(message)
        for found in self._pattern.finditer(folded[:QUOTED_CHARACTERS]):
            cuts = (
                folded[max(found.start() - LEAD, 0) : end] for end in range(found.start() + 1, found.end())
            )
            self._cuts.update(each.rstrip() for each in cuts if len(each) >= LEAD)

    def is_in_name(self, name: str) -> bool:
        """A branch or a folder has dashes for whatever stood between the words."""
        wanted, words = (re.findall(r"[^\W_]+", each) for each in (self.folded, name))
        return bool(wanted) and f"-{'-'.join(wanted)}-" in f"-{'-'.join(words)}-"


class Copy(NamedTuple):
    """A place that holds the phrase."""

    description: str
    erase: Callable[[], object] | None = None  # None if Headway cannot.
    is_notable: bool = True  # If not, it only repeats a message, and a preview need not list it.
    text: str = ""  # For a preview. The reply after the erasure must not repeat it.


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
    """Without the pins, notices and titles that hold a text that matches."""

    def is_clean(*parts: Any) -> bool:
        return bool(blanked(list(parts), matches) == list(parts))

    kept = dict(record)
    for key, each in record.items():
        if key in COLLECTIONS and isinstance(each, list):
            kept[key] = [item for item in each if is_clean(item)]
        elif key in COLLECTIONS and isinstance(each, dict):
            kept[key] = {name: item for name, item in each.items() if is_clean(name, item)}
        elif key == "title" and not is_clean(each):
            kept[key] = None
        elif isinstance(each, dict):
            kept[key] = pruned(each, matches)
    return kept


def merged(saved: Any, stored: Any, own: Any) -> Any:
    """`own`, with the changes that turned `saved` into `stored`. A forget only removes and replaces."""
    if saved == stored:
        return own
    if all(isinstance(each, dict) for each in (saved, stored, own)):
        kept = (key for key in own if key in stored or key not in saved)
        return {key: merged(saved.get(key), stored.get(key), own[key]) for key in kept}
    if all(isinstance(each, list) for each in (saved, stored, own)):
        return [each for each in own if each in stored or each not in saved]
    return stored if own == saved else own
