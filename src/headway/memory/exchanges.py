"""Entries, grouped into exchanges: a person's request, and all that followed it until the next one."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from headway.context.edits import paths_in
from headway.context.entries import (
    DECISION,
    ERASED,
    GOAL,
    NEXT_STEP,
    PEOPLES_WORDS,
    ExchangeStatus,
    HistoryEntry,
    Kind,
)
from headway.context.task_list import open_tasks

PROGRESS = (Kind.AGENT, Kind.TOOL_CALL, Kind.INTERRUPTION)  # The last of these tells how an exchange ended.
RELEVANT = frozenset(
    {
        *PEOPLES_WORDS,
        *PROGRESS,
        Kind.NOTIFICATION,
        Kind.NOTE,
        Kind.HANDOFF,
        Kind.STATUS,
        Kind.OUTCOME,
        Kind.EDIT,
        Kind.TASKS,
    }
)
SENT_TOGETHER_SECONDS = 1  # Claude Code sends the prompts that waited in its queue as one.
NO_ANSWER, CANCELLED = "It ended with no answer.", "It was cancelled."
ASSENT = """
ok okay k yes yep yeah y sure fine good great nice cool perfect right alright lgtm thanks thank you thx
please go on ahead for continue proceed carry keep going next do it that this so sounds looks got let lets
s and then now
"""
ASSENT_WORDS = frozenset(ASSENT.split())
CHOICE = re.compile(
    r"\W*(?:[a-e]|\d\d?|no|nope|both|neither|either|all|none)\b(?! \w+ \w+ \w)"
    r"|.*\b(?:first|second|third|fourth|last|former|latter|other|option|(?:that|this) one)\b",
    re.IGNORECASE,
)
CHOICE_CHARACTERS = 80
BARE_COMMAND = re.compile(r"/\S+|(?i:hi|hey|hello)\W*")


class Outcome(StrEnum):
    ANSWERED = "answered"
    OPEN = "open"
    INTERRUPTED = "interrupted"
    REWOUND = "rewound"
    UNDONE = "undone"


class Words(NamedTuple):
    entry: HistoryEntry
    replies_to: str | None  # What the agent wrote last, unless a person has spoken since.


class Exchange:
    def __init__(self, key: str | None, at: float) -> None:
        self.id = key
        self.at = at
        self.words: list[Words] = []  # The request, and what people added while it was worked on.
        self.answer: HistoryEntry | None = None  # The agent's last text.
        self.last_text: str | None = None  # The same, unless a person has spoken since.
        self.notes: list[HistoryEntry] = []
        self.edits: list[HistoryEntry] = []
        self.task_changes: list[HistoryEntry] = []
        self.cause: str | None = None  # Of an interruption.
        self.is_answered = self.has_begun = self.is_sent_again = False
        self.is_rewound = self.is_blocked = self.is_undone = False

    @property
    def request(self) -> HistoryEntry | None:
        return next((each.entry for each in self.words if each.entry.kind is not Kind.COMMAND), None)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for each in self.edits for path in paths_in(each.text)))

    @property
    def is_live(self) -> bool:
        """Whether it is still part of its conversation."""
        return not (self.is_rewound or self.is_blocked)

    @property
    def outcome(self) -> Outcome:
        if self.is_rewound and self.has_begun:
            return Outcome.REWOUND
        if self.is_undone:
            return Outcome.UNDONE
        return Outcome.INTERRUPTED if self.cause else Outcome.ANSWERED if self.is_answered else Outcome.OPEN

    @property
    def outcome_in_words(self) -> str:
        cut = f"cut short{', and sent again' if self.is_sent_again else ''}: {self.cause}".rstrip(".")
        return {
            Outcome.ANSWERED: "answered",
            Outcome.OPEN: "still open",
            Outcome.INTERRUPTED: cut,
            Outcome.REWOUND: "rewound, so it no longer holds",
            Outcome.UNDONE: f"{cut}; its file changes were undone"
            if self.cause
            else "its file changes were undone",
        }[self.outcome]


class Notes(NamedTuple):
    goal: str | None = None
    decisions: Sequence[str] = ()
    next_step: str | None = None
    handoff_note: str | None = None


def exchanges(entries: Iterable[HistoryEntry], undos: Iterable[tuple[float, bool]] = ()) -> list[Exchange]:
    """`undos` has, oldest first, the time of each turn that people undid or redid, and which of the two."""
    found: dict[str | None, Exchange] = {}
    current, is_over, outcomes = None, False, {}
    for entry in entries:
        if entry.kind is Kind.OUTCOME:
            outcomes[entry.exchange] = entry.text
            continue
        if entry.kind is Kind.STATUS:
            if exchange := found.get(entry.exchange):
                _apply(exchange, entry.text)
            continue
        if current is None or entry.is_request:
            current = found.setdefault(key := entry.exchange or entry.id, Exchange(key, entry.at))
            is_over = False
        if entry.kind is Kind.COMMAND:  # It asks nothing of the agent, so it leaves the outcome as it is.
            current.words.append(Words(entry, None))
        elif entry.kind in PEOPLES_WORDS:
            current.words.append(Words(entry, current.last_text))
            current.is_answered, current.cause, current.last_text, is_over = False, None, None, False
        elif entry.kind is Kind.NOTIFICATION:  # What the agent does about that has no bearing on the outcome.
            is_over = is_over or current.is_answered or bool(current.cause)
        elif entry.kind in (Kind.NOTE, Kind.HANDOFF):
            current.notes.append(entry)
        elif entry.kind is Kind.EDIT:
            current.edits.append(entry)
        elif entry.kind is Kind.TASKS:
            current.task_changes.append(entry)
        elif entry.kind in PROGRESS:
            if entry.kind is Kind.AGENT:
                current.answer, current.last_text = entry, entry.text
            if not is_over:
                current.has_begun, current.is_answered = True, entry.kind is Kind.AGENT
                current.cause = entry.text if entry.kind is Kind.INTERRUPTION else None
    every, before = list(found.values()), None
    for exchange in every:  # A request follows the last exchange that is still part of the conversation.
        if before and exchange.words:
            exchange.words[0] = Words(exchange.words[0].entry, before.last_text)
        before = exchange if exchange.is_live else before
    for exchange, following in reversed(list(zip(every, [*every[1:], None], strict=False))):
        _settle(exchange, following, outcomes.get(exchange.id))
    for turn_at, is_undone in undos:
        if exchange := next((each for each in reversed(every) if each.at <= turn_at), None):
            exchange.is_undone = is_undone
    return [each for each in every if not each.is_blocked]


def notes_of(live: Iterable[Exchange]) -> Notes:
    topics: dict[str, list[str]] = {GOAL: [], DECISION: [], NEXT_STEP: []}
    handoff_note = None
    for note in (note for exchange in live for note in exchange.notes):
        if note.kind is Kind.HANDOFF:
            handoff_note = None if note.text == ERASED else note.text
        else:
            for topic, _, text in (line.partition(": ") for line in note.text.splitlines()):
                topics.setdefault(topic, []).append(text)
    goal, next_step = (next(reversed(topics[each]), None) for each in (GOAL, NEXT_STEP))
    return Notes(goal, list(dict.fromkeys(topics[DECISION])), next_step, handoff_note)


def open_tasks_of(live: Sequence[Exchange]) -> list[str]:
    """Of the latest session that was asked something. No other session could ever tick them off."""
    session = next((each.request.session for each in reversed(live) if each.request), None)
    return open_tasks(entry for each in live for entry in each.task_changes if entry.session == session)


def essentials(kinds: Sequence[str]) -> list[int]:
    """Which of a conversation's entries `exchanges` needs, by index. Most of the agent's it does not."""
    needed, has_progress, has_text = [], False, False
    for index in reversed(range(len(kinds))):
        kind = kinds[index]
        if (kind in PEOPLES_WORDS and kind != Kind.COMMAND) or kind == Kind.NOTIFICATION:
            has_progress = has_text = False
        elif kind in PROGRESS:
            if has_progress and (has_text or kind != Kind.AGENT):
                continue
            has_progress, has_text = True, has_text or kind == Kind.AGENT
        if kind in RELEVANT:
            needed.append(index)
    return needed[::-1]


def only_assents(text: str) -> bool:
    """Such as "ok", "yes, go on" or a thumb."""
    return len(text) <= CHOICE_CHARACTERS and ASSENT_WORDS.issuperset(re.findall(r"\w+", text.lower()))


def chooses(text: str) -> bool:
    """Such as "B" or "the second"."""
    return len(text) <= CHOICE_CHARACTERS and CHOICE.match(text) is not None


def says_something(text: str) -> bool:
    """Unlike "ok", "the second" or a command with no text."""
    return not (only_assents(text) or chooses(text) or text == ERASED or BARE_COMMAND.fullmatch(text))


def _apply(exchange: Exchange, status: str) -> None:
    if status == ExchangeStatus.BLOCKED:
        exchange.is_blocked = True
    elif status in (ExchangeStatus.REWOUND, ExchangeStatus.RESUMED):
        exchange.is_rewound = status == ExchangeStatus.REWOUND


def _settle(exchange: Exchange, following: Exchange | None, shared_outcome: str | None) -> None:
    if shared_outcome:
        outcome, _, cause = shared_outcome.partition("\n")
        exchange.cause, exchange.is_undone = cause or None, outcome == Outcome.UNDONE
        exchange.is_answered = not cause and outcome != Outcome.OPEN
    elif exchange.is_rewound and not exchange.has_begun:
        exchange.cause = CANCELLED
    elif following and not (exchange.is_answered or exchange.cause):
        if not exchange.has_begun and following.at - exchange.at <= SENT_TOGETHER_SECONDS:
            exchange.is_answered, exchange.cause = following.is_answered, following.cause
        else:
            exchange.cause = NO_ANSWER
    if exchange.cause and exchange.request and following and following.request:
        # A retry repeats each message of the turn as a paragraph.
        exchange.is_sent_again = f"{exchange.request.text}\n\n" in f"{following.request.text}\n\n"
