"""What became of some lines, given where they are now and which commits changed them. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from enum import StrEnum, auto
from typing import NamedTuple

from headway.context.fingerprints import Line
from headway.memory.code.commits import Commit, LineChange
from headway.types import Json

Written = Mapping[str, list[Line]]  # For each file, the lines that were written into it.
Key = tuple[str, Line]

FEWEST_LINES = 3
NEARLY_ALL, SOME, MOST = 0.8, 0.3, 0.5
MOVED = 0.25  # A file that got this share of another's lines may be their new home.
MOST_HOMES = 6
CLOCKS_DIFFER = 300  # Seconds.
SHORT_ID = 7


class State(StrEnum):
    PRESENT = auto()
    PARTLY = auto()
    REMOVED = auto()
    ELSEWHERE = auto()
    ABSENT = auto()


class Code(NamedTuple):
    state: State
    commit: str | None = None
    branch: str | None = None
    of: str = "exchange"  # Or "session".
    is_uncommitted: bool = False  # That is known, which a missing `commit` alone does not say.
    is_of_the_rest: bool = False  # It is shown beside a few of the lines, which did land.

    @property
    def has_landed(self) -> bool:
        return self.state not in (State.ELSEWHERE, State.ABSENT)

    def to_json(self) -> Json:
        return {"state": self.state, "commit": self.commit, "branch": self.branch, "of": self.of}

    def in_words(self) -> str:
        """It claims no more than this clone can know."""
        commit, uncommitted = (self.commit or "")[:SHORT_ID], ", not committed" if self.is_uncommitted else ""
        words = {
            State.PRESENT: f"in the code since {commit}" if commit else f"in the code{uncommitted}",
            State.PARTLY: "partly in the code",
            State.REMOVED: f"removed in {commit}" if commit else f"removed{uncommitted}",
            State.ELSEWHERE: f"only on {self.branch}{uncommitted}",
            State.ABSENT: "otherwise in no commit here" if self.is_of_the_rest else "in no commit here",
        }[self.state]
        return words if self.of == "exchange" else f"its session's code: {words}"


class Trace:
    """Some written lines, and what the commits did to them in their files, or in those that they moved to."""

    def __init__(self, written: Written, changes: Iterable[LineChange], at: float) -> None:
        self._written, self._at = written, at
        self._size = sum(map(len, written.values()))
        of_line: defaultdict[int, list[LineChange]] = defaultdict(list)
        for change in changes:
            of_line[change.line].append(change)
        self.homes: dict[str, list[str]] = {}
        self._changes: dict[Key, set[tuple[Commit, str, int]]] = {}
        for path, lines in written.items():
            found = {line: {each[1:] for form in line for each in of_line.get(form, ())} for line in lines}
            homes = self.homes[path] = _homes(path, list(found.values()), at)
            self._changes |= {
                (path, line): {each for each in found[line] if each[1] in homes} for line in lines
            }

    def in_files(self, lines_of: Callable[[str], Set[int]], others: Iterable[str] = ()) -> set[Key]:
        """The lines that a working tree has. `others` are files that they may have been moved to since."""
        found: set[Key] = set()
        for path, lines in self._written.items():
            for home in dict.fromkeys([*self.homes[path], *others]):
                there = lines_of(home)
                here = {(path, line) for line in lines if not there.isdisjoint(line)}
                found |= (
                    here
                    if home in self.homes[path] or len(here) >= max(FEWEST_LINES, MOVED * len(lines))
                    else set()
                )
        return found

    def share(self, lines: Set[Key]) -> float:
        return len(lines) / self._size

    def added(self, is_here: bool) -> set[Key]:
        """The lines that this branch's commits added, or those that any commit did."""
        return {
            key
            for key, each in self._changes.items()
            if any(sign > 0 and commit.is_here >= is_here for commit, _, sign in each)
        }

    def committed(self) -> set[Key]:
        """The lines that this branch's commits added, and did not remove again."""
        return {
            key
            for key, each in self._changes.items()
            if sum(sign for commit, _, sign in each if commit.is_here) > 0
        }

    def bringer(self, lines: Set[Key], is_here: bool = True) -> str | None:
        """The commit that first added most of them, once they had been written."""

        def first(key: Key) -> Commit | None:
            adding = [
                commit for commit, _, sign in self._changes[key] if sign > 0 and commit.is_here == is_here
            ]
            return min(adding, key=lambda each: (each.at < self._at - 1, each.at, -each.order), default=None)

        return _most_common(map(first, lines))

    def remover(self, lines: Set[Key]) -> str | None:
        """The commit that last removed most of them."""
        removing = (
            [commit for commit, _, sign in self._changes[key] if sign < 0 and commit.is_here] for key in lines
        )
        return _most_common(
            max(each, key=lambda commit: (commit.at, -commit.order), default=None) for each in removing
        )


def _homes(path: str, changes: list[set[tuple[Commit, str, int]]], written_at: float) -> list[str]:
    """The file, and those that its lines moved to. `changes` has what the commits did to each line."""

    def files_that_got_them(since: float) -> list[str]:
        got = Counter(
            home
            for each in changes
            for home in {home for commit, home, sign in each if sign > 0 and commit.at >= since}
        )
        return [
            home
            for home, count in got.most_common(MOST_HOMES)
            if count >= max(FEWEST_LINES, MOVED * len(changes))
        ]

    every = files_that_got_them(0)
    # If their own file never got them, one that had them first is only what they were copied from.
    return [path, *(every if path in every else files_that_got_them(written_at - CLOCKS_DIFFER))]


def _most_common(commits: Iterable[Commit | None]) -> str | None:
    counts = Counter(filter(None, commits))
    return max(counts, key=lambda each: (counts[each], -each.at, each.id)).id if counts else None
