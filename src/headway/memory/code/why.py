"""The requests behind some lines, a file or a change, each with what the agent said about it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from headway.context.edits import paths_in
from headway.context.entries import ERASED, ExchangeStatus, HistoryEntry, Kind
from headway.history import passages
from headway.history.passages import NEWEST_FIRST
from headway.history.scope import Scope
from headway.history.sql import Db
from headway.memory.access import Source
from headway.memory.brief_words import SHORT_REPLY
from headway.memory.code import authorship, explanations
from headway.memory.code.authorship import Authored
from headway.memory.code.targets import Change, Files, Lines, Target
from headway.memory.exchanges import says_something
from headway.memory.search import Hit, as_hits, statuses_of

ANSWERS_FOR_LINES = 5
BY_CHANCE, MOST_BY_CHANCE = 0.01, 2
REQUESTS_BACK = 20
CHARACTERS, OF_A_CALL = 4000, 600


class Share(NamedTuple):
    """One exchange's part in the target."""

    edit: Hit  # The one that wrote the most of it.
    files: list[str]
    lines: int | None = None  # It wrote this many of the lines in question.
    removed: int = 0
    commit: str | None = None  # The one that brought those lines.
    text: str = ""  # Those lines.


class Reason(NamedTuple):
    share: Share
    request: HistoryEntry | None  # The exchange's own.
    earlier: HistoryEntry | None  # For a short request, the last one before it that says something,
    replies_to: str | None  # and the end of what the agent had written.
    plan: str | None  # One that was approved on the way.
    explanation: str | None

    @property
    def telling_request(self) -> HistoryEntry | None:
        """The one that says what to do."""
        return (
            self.request
            if self.request and says_something(self.request.text)
            else self.earlier or self.request
        )


class Answer(NamedTuple):
    shares: list[Share]
    unknown: Counter[str]  # For each file, the lines that no known request wrote.
    their_commits: list[str]  # By `git blame`, the commonest first.


def answer(sources: Sequence[Source], target: Target) -> Answer:
    """The largest share first. For a file or a folder, each exchange that changed it, the newest first."""
    if isinstance(target, Files):
        return Answer(_of_files(sources, target.path), Counter(), [])
    stretches = [target.stretch] if isinstance(target, Lines) else target.stretches
    found = authorship.authors(sources, stretches, target if isinstance(target, Change) else None)
    blamed = target.blame() if isinstance(target, Lines) else {}
    by_exchange: defaultdict[str | None, list[Authored]] = defaultdict(list)
    for each in found:
        by_exchange[each.edit.entry.exchange or each.edit.entry.id].append(each)
    groups = [each for each in by_exchange.values() if not _is_by_chance(each, target)]
    found = [line for each in groups for line in each]
    commit = target.commit if isinstance(target, Change) else None
    shares = sorted(
        (_share(each, blamed, commit) for each in groups),
        key=lambda each: (-(each.lines or 0), -each.removed),
    )
    unknown = Counter({each.path: len(each.wanted) for each in stretches if not each.is_removed})
    unknown.subtract(each.stretch.path for each in found if not each.stretch.is_removed)
    known = {each.line for each in found}
    commits = Counter(key for line, key in blamed.items() if line not in known)
    return Answer(
        shares[:ANSWERS_FOR_LINES] if isinstance(target, Lines) else shares,
        +unknown,
        [key for key, _ in commits.most_common()],
    )


def explained(share: Share) -> Reason:
    return share.edit.source.run(_explained, share)


def _is_by_chance(lines: list[Authored], target: Target) -> bool:
    """A large change repeats a line or two of some older edit."""
    if not isinstance(target, Change):
        return False
    is_few = len(lines) <= min(sum(len(each.wanted) for each in target.stretches) * BY_CHANCE, MOST_BY_CHANCE)
    return is_few and lines[0].edit.entry.at <= target.base.at


def _share(lines: list[Authored], blamed: dict[int, str], commit: str | None) -> Share:
    largest = Counter(each.edit.entry.id for each in lines).most_common(1)[0][0]
    files = [path for path, _ in Counter(each.stretch.path for each in lines).most_common()]
    commits = Counter(blamed.get(each.line, commit) for each in lines)
    texts = {
        id(each.stretch): each.stretch.text.split("\n")
        for each in {id(each.stretch): each for each in lines}.values()
    }
    text = "\n".join(texts[id(each.stretch)][each.line - each.stretch.wanted.start] for each in lines[:500])
    removed = sum(each.stretch.is_removed for each in lines)
    edit = next(each.edit for each in lines if each.edit.entry.id == largest)
    return Share(edit, files, len(lines) - removed, removed, commits.most_common(1)[0][0], text)


def _of_files(sources: Sequence[Source], path: str) -> list[Share]:
    latest = {
        each.entry.exchange: (source, each) for source, each in reversed(authorship.edits_of(sources, path))
    }
    hits = as_hits(sorted(latest.values(), key=lambda each: -each[1].entry.at))
    return [
        Share(
            hit,
            [
                each
                for each in hit.exchange.files or paths_in(hit.entry.text)
                if path in (".", each) or each.startswith(f"{path}/")
            ],
        )
        for hit in hits
    ]


def _explained(db: Db, scope: Scope, share: Share) -> Reason:
    hit, reach = share.edit, scope.unfiltered()._replace(conversation=share.edit.conversation)
    exchange, at = hit.exchange, hit.entry.at

    def entries(
        kinds: Sequence[Kind], condition: str, *values: object, ending: str = passages.IN_ORDER
    ) -> list[HistoryEntry]:
        found = passages.select(
            db, reach._replace(kinds=kinds), f"start = 0 AND {condition}", *values, ending=ending
        )
        return [each for each in passages.whole(db, found, 3 * CHARACTERS) if each.text != ERASED]

    calls = entries([Kind.TOOL_CALL], "id = ?", hit.entry.id)
    is_a_subagent_s = any(each.speaker == "subagent" for each in calls)
    said = entries(
        [Kind.AGENT, Kind.SUBAGENT] if is_a_subagent_s else [Kind.AGENT], "exchange = ?", exchange.id
    )
    called_at = calls[0].at if calls else at
    change = "\n".join(
        [
            *share.files,
            share.text
            if len(share.text) > OF_A_CALL
            else "\n".join(
                [
                    share.text,
                    *(
                        each.text[:CHARACTERS].partition("old_string")[2] or each.text[:OF_A_CALL]
                        for each in calls
                    ),
                ]
            ),
        ]
    )
    before, after = (
        [each.text for each in said if (each.at <= called_at and each != exchange.answer) is flag]
        for flag in (True, False)
    )
    explanation = explanations.explanation(before, after, change)
    asked, earlier, replies_to = exchange.request, None, None
    plans = (
        each.entry.text
        for each in reversed(exchange.words[1:])
        if each.entry.kind is Kind.PLAN and each.entry.at <= at
    )
    if asked and len(asked.text) <= SHORT_REPLY:  # It may well make no sense alone.
        ending = f"{NEWEST_FIRST} LIMIT {REQUESTS_BACK}"
        past = entries(
            [Kind.PROMPT, Kind.PLAN], "at <= ? AND exchange != ?", asked.at, exchange.id, ending=ending
        )
        statuses = statuses_of(db, {each.exchange for each in past})
        standing = [
            each
            for each in past
            if statuses.get((hit.conversation, each.exchange)) in (None, ExchangeStatus.RESUMED)
        ]
        earlier = next((each for each in standing if says_something(each.text)), None)
        if last := next(iter(standing), None):
            answers = entries([Kind.AGENT], "exchange = ?", last.exchange, ending=f"{NEWEST_FIRST} LIMIT 1")
            replies_to = explanations.what_is_answered(answers[0].text, asked.text) if answers else None
    return Reason(share, asked, earlier, replies_to, next(plans, None), explanation)
