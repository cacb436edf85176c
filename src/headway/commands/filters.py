"""The filters that `recall` and `log` share, however a front takes them."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from headway.errors import HeadwayError, NotUnderstood
from headway.memory.access import Source, View
from headway.memory.code.targets import repository_path

Seen = TypeVar("Seen", View, Source)

DAY = 86400
AGO = re.compile(r"(\d{1,4}) ?([hdw])")
SECONDS = {"h": 3600, "d": DAY, "w": 7 * DAY}
OPTION = re.compile(
    r"""(?:^|\s)--(after|before|branch|person|file|limit|read)[ =]\s*(?:"([^"]*)"|'([^']*)'|(\S+))"""
)
MOST = 1000


class Filters(NamedTuple):
    after: str | None = None
    before: str | None = None
    branch: str | None = None
    person: str | None = None
    file: str | None = None  # Or a folder.
    limit: int | None = None

    @property
    def narrows(self) -> bool:
        return any(self[:-1])

    def applied(self, seen: Seen, folder: Path) -> Seen:
        return seen.narrowed(
            since=parse_time(self.after) or 0,
            until=parse_time(self.before),
            branch=self.branch,
            person=self.person,
            paths=[repository_path(self.file.removeprefix("@"), folder)] if self.file else None,
        )


NO_FILTERS = Filters()


def parse(text: str) -> tuple[str, Filters, str | None]:
    """For a front that has one line of text: its words, its filters, and what `--read` names."""
    given = {found[1]: found[2] or found[3] or found[4] for found in OPTION.finditer(text)}
    limit, read = given.pop("limit", None), given.pop("read", None)
    if limit and not (limit.isdecimal() and len(limit) < 5 and 1 <= int(limit) <= MOST):
        raise NotUnderstood(f"--limit takes a number from 1 to {MOST:,}.")
    return OPTION.sub("", text).strip(), Filters(**given, limit=int(limit) if limit else None), read


def parse_time(text: str | None) -> float | None:
    """A day begins in UTC, like the times that are shown."""
    if not (text := (text or "").strip()):
        return None
    if text.lower() in ("today", "yesterday"):
        return time.time() // DAY * DAY - (DAY if text.lower() == "yesterday" else 0)
    if ago := AGO.fullmatch(text.lower()):
        return time.time() - int(ago[1]) * SECONDS[ago[2]]
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise HeadwayError("Write a time as 2026-03-02, 2026-03-02T10:00, yesterday, today, 12h, 7d or 2w.")
