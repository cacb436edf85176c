"""Which exchanges wrote some lines, a file or a change, and how much of it each did."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from headway.context.edits import paths_in
from headway.memory.access import Source
from headway.memory.code import authorship
from headway.memory.code.authorship import Authored
from headway.memory.code.targets import Change, Files, Lines, Target
from headway.memory.search import Hit, as_hits

ANSWERS_FOR_LINES = 5
BY_CHANCE, MOST_BY_CHANCE = 0.01, 2
LINES_QUOTED = 500


class Share(NamedTuple):
    """One exchange's part in the target."""

    edit: Hit  # The one that wrote the most of it.
    files: list[str]
    lines: int | None = None  # It wrote this many of the lines in question.
    removed: int = 0
    commit: str | None = None  # The one that brought those lines.
    text: str = ""  # Those lines.


class Answer(NamedTuple):
    shares: list[Share]
    unknown: Counter[str]  # For each file, the lines that no known request wrote.
    their_commits: list[str]  # By `git blame`, the commonest first.


def answer_for(sources: Sequence[Source], target: Target) -> Answer:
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
    split = cache(lambda text: text.split("\n"))
    text = "\n".join(
        split(stretch.text)[at - stretch.wanted.start] for stretch, at, _ in lines[:LINES_QUOTED]
    )
    removed = sum(each.stretch.is_removed for each in lines)
    edit = next(each.edit for each in lines if each.edit.entry.id == largest)
    return Share(edit, files, len(lines) - removed, removed, commits.most_common(1)[0][0], text)


def _of_files(sources: Sequence[Source], path: str) -> list[Share]:
    latest = {
        each.entry.exchange: (source, each) for source, each in reversed(authorship.edits_of(sources, path))
    }
    hits = as_hits(sorted(latest.values(), key=lambda each: -each[1].entry.at))

    def files_of(hit: Hit) -> list[str]:
        changed = hit.exchange.files or paths_in(hit.entry.text)
        return [each for each in changed if path in (".", each) or each.startswith(f"{path}/")]

    return [Share(hit, files_of(hit)) for hit in hits]
