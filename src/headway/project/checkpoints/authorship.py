"""Whether a change was a turn's own, going by what its tools named and by when the file last changed."""

import math
import os
import re
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property

from headway.project.checkpoints.turn_log import ToolCall
from headway.project.paths import is_under

SECOND = 10**9
# Where a tool's end was not seen, what changed this soon after its start is still taken as its work.
GRACE = 3 * SECOND
CLOCK_TICK = SECOND // 100  # The kernel stamps files with a clock that lags by up to this much.
COARSE_TIME = 2 * SECOND  # Some disks keep a file's time to two seconds.


class Author(Enum):
    TURN = auto()
    UNKNOWN = auto()  # It changed while the turn's commands ran, but none of them named it.
    BOTH = auto()  # The turn wrote it, and it changed again after the turn's last activity.
    OTHER = auto()


class Span:
    """One tool call, from its start until the next time that a tool ended.

    A failed call may have no end in the log. So its folders and globs count only until the next call begins.
    """

    def __init__(self, call: ToolCall, end: float, next_at: float) -> None:
        self.call, self.end, self._next_at = call, end, next_at
        self._paths, self._mentioned = {*call.targets, *call.named}, set(call.mentioned)
        self._moved = set(call.targets) - {"."}

    def names(self, path: str, changed_at: int) -> bool:
        if changed_at > self.end:
            return False
        if changed_at < self.call.at - CLOCK_TICK - rounding_of(changed_at):
            # Moving a folder leaves the times of the files in it as they were.
            return bool(self._moved) and is_under(path, self._moved)
        if path in self._mentioned or path in self._paths:
            return True
        if changed_at > self._next_at:
            return False
        parts = path.split("/")
        return is_under(path, self._paths) or any(
            fnmatchcase("/".join(parts[: each.count("/") + 1]), each)
            or ("**" in each and fnmatchcase(path, each.replace("**/", "*")))
            for each in self._globs
        )

    @cached_property
    def _globs(self) -> list[str]:
        return [each for each in self.call.named if re.search(r"[*?[]", each)]


class Activity:
    """What a turn's tools did. If it `was_cut`, it ended with the last of them."""

    def __init__(self, root: str, calls: list[ToolCall], was_cut: bool = False, since: int = 0) -> None:
        self._root, self._spans = root, [each for each in _spans(calls) if each.end >= since]
        last = calls[-1] if calls else ToolCall(0, is_end=True)
        self.ended_at = last.at + (0 if last.is_end else GRACE) if was_cut else math.inf
        self.has_run_commands = any(each.call.is_command for each in self._spans)
        self._was_in_a_command = last.is_command
        self._targets = {path for each in self._spans for path in each.call.targets}
        # An edit whose end was never seen may have been refused.
        self._written = self._targets - (set() if last.is_command else set(last.targets))
        self._written.update(path for each in self._spans[:-1] for path in each.call.targets)

    def names(self, path: str) -> bool:
        changed_at = self.changed_at(path)
        return path in self._targets or any(each.names(path, changed_at) for each in self._spans)

    def author_of(self, path: str, is_deleted: bool, is_alone: bool) -> Author:
        """`is_alone` is for a worktree of Headway's own, in which nobody else is expected to write."""
        if self.changed_at(path) > self.ended_at:
            if is_deleted:  # Its folder's time is all that is known, and that may be of a later change.
                is_target = is_under(path, self._targets)
                return Author.TURN if is_target else Author.UNKNOWN if self.has_run_commands else Author.OTHER
            if self._was_in_a_command:  # Nobody knows how long that went on.
                return Author.UNKNOWN
            return Author.BOTH if path in self._written else Author.OTHER
        if self.names(path):
            return Author.TURN
        if not self.has_run_commands:
            return Author.OTHER
        return Author.TURN if is_deleted or is_alone else Author.UNKNOWN

    def changed_at(self, path: str) -> int:
        """For a file that is gone, the time of the nearest folder above it."""
        place = os.path.join(self._root, path.rstrip("/"))
        while True:
            try:
                return os.lstat(place).st_ctime_ns
            except OSError:
                place = os.path.dirname(place)


def rounding_of(file_time: int) -> int:
    """How far the disk may have rounded a file's time down."""
    return 0 if file_time % SECOND else COARSE_TIME


def _spans(calls: list[ToolCall]) -> list[Span]:
    spans, end, next_at = [], math.inf, math.inf
    for call in reversed(calls):
        if call.is_end:
            end = call.at
        else:
            spans.append(Span(call, end, next_at))
        next_at = call.at
    return spans[::-1]
