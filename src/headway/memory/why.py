"""Which exchange wrote a line, found by its text. So it outlives commits, squashes, moves and renames."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from headway.context.entries import ERASED, ExchangeStatus, HistoryEntry, Kind, fingerprint
from headway.errors import HeadwayError
from headway.history import passages
from headway.history.full_text import FullTextQuery
from headway.history.passages import COLUMNS, NEWEST_FIRST, OF_AN_EDIT, Passage, Scope
from headway.history.sql import Db
from headway.memory import showing
from headway.memory.access import Source
from headway.memory.exchanges import Outcome, chooses, only_assents
from headway.memory.search import Hit, as_hits, fates_of, search
from headway.project import location

TARGET = re.compile(r"(.+?)(?::(\d{1,9})(?:[-,–](\d{1,9})|:\d{1,9})?:?)?")  # A compiler adds a column.
MOST_LINES, MOST_BYTES = 500, 20 << 20
REACH = 6  # So many lines on each side are a line's neighbours.
TELLING = 40  # A line with this many letters and digits tells as much as any line can.
LEAST_EVIDENCE, LEAST_IN_ANOTHER_FILE = 1.0, 2.5  # In lines that tell that much.
MOST_EDITS = 2000
ANSWERS = 5
REQUESTS_BACK = 20
SHOWN = 1000
UNKNOWN = (
    "No edit in this history is known to have written that. It may be by a person, a shell command or a "
    "session that is not here, or too short to tell."
)


class Target(NamedTuple):
    path: str  # From the top of the repository.
    lines: list[str]
    wanted: range | None  # None for the whole file.


class Reason(NamedTuple):
    edit: Hit
    request: HistoryEntry | None  # The one that says what to do.
    explanation: str | None

    def to_json(self) -> dict[str, Any]:
        about = showing.to_json(self.edit)
        return {key: about[key] for key in about if key not in ("kind", "text")} | {
            "speaker": self.request and self.request.speaker,
            "request": self.request and self.request.text[: 4 * SHOWN],
            "explanation": self.explanation,
            "file": self.edit.entry.text,
        }

    def lines(self) -> list[str]:
        asked = self.request and f"{self.request.speaker} asked: {self.request.text}"
        parts = [asked, self.explanation and f"The agent said: {self.explanation}"]
        return [showing.as_text(showing.excerpt(each, "", SHOWN), str) for each in parts if each]


def target_of(given: str, folder: Path, only_inside: bool = True) -> Target:
    """`given` is FILE, FILE:LINE or FILE:FIRST-LAST."""
    if not (match := TARGET.fullmatch(given.strip().strip("`"))) or "\0" in given:
        raise HeadwayError("Say which line: FILE:LINE, FILE:FIRST-LAST, or only FILE.")
    name, path = match[1], Path(os.path.realpath(folder / match[1]))
    if only_inside and not path.is_relative_to(os.path.realpath(folder)):
        raise HeadwayError(f"{name} is outside the working directory.")
    relative = repository_path(str(path), folder)
    if match[2] is None:
        return Target(relative, [], None)
    if not path.is_file():
        raise HeadwayError(
            f"There is no file {name} here. For one that is gone or on another branch, leave the line out."
        )
    if path.stat().st_size > MOST_BYTES:
        raise HeadwayError(f"{name} is over the limit of {MOST_BYTES >> 20} MiB.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    first, last = int(match[2]), int(match[3] or match[2])
    if not 1 <= first <= min(last, len(lines)):
        raise HeadwayError(
            f"{name} has the lines 1 to {len(lines):,}. Give one of them, or a range in rising order."
        )
    if last - first >= MOST_LINES:
        raise HeadwayError(f"A range may have {MOST_LINES} lines.")
    return Target(relative, lines, range(first - 1, min(last, len(lines))))


def repository_path(path: str, folder: Path) -> str:
    found = location.repository_of(str(folder))
    return os.path.relpath(os.path.join(folder, path), found.top if found else folder)


def why(sources: Sequence[Source], target: Target) -> list[Reason]:
    """The likeliest first. For a whole file, each exchange that changed it, the newest first."""
    edits = edits_of(sources, target.path) if target.wanted is None else _likeliest(sources, target)
    first_of_each = {edit.entry.exchange: (source, edit) for source, edit in reversed(edits)}
    kept = [each for each in edits if first_of_each[each[1].entry.exchange][1] is each[1]]
    hits = as_hits(
        [(source, edit._replace(entry=edit.entry._replace(text=_path(edit)))) for source, edit in kept],
        sources,
    )
    if target.wanted is not None:  # What was taken back did not leave this line, if anything else could have.
        hits = sorted(hits, key=lambda hit: hit.exchange.outcome in (Outcome.UNDONE, Outcome.REWOUND))[
            :ANSWERS
        ]
    return [Reason(hit, *hit.source.run(_explained, hit)) for hit in hits]


def edits_of(sources: Sequence[Source], path: str) -> list[tuple[Source, Passage]]:
    """The newest first."""
    found = [
        (source, edit)
        for source in sources
        for edit in source.run(_edits, [passages.file_term(path)], MOST_EDITS)
    ]
    return sorted(
        (each for each in found if _is_same_file(_path(each[1]), path)), key=lambda each: -each[1].entry.at
    )


def search_changes(sources: Sequence[Source], query: str, path: str | None, limit: int) -> list[Hit]:
    """A search among the exchanges that changed `path`, if one is given. With no query, their requests."""
    if not path:
        return search(sources, query, limit)
    if query:
        changing = {str(edit.entry.exchange) for _, edit in edits_of(sources, path)}
        return search([each.narrowed(exchanges=changing) for each in sources], query, limit)
    edits = (reason.edit for reason in why(sources, Target(path, [], None))[:limit])
    return [edit._replace(entry=edit.exchange.request or edit.entry) for edit in edits]


def _likeliest(sources: Sequence[Source], target: Target) -> list[tuple[Source, Passage]]:
    """Each line has one vote, for the edit that wrote most of the lines around it."""
    assert target.wanted
    prints = {index: mark for index, line in enumerate(target.lines) if (mark := fingerprint(line))}
    order = list(prints)
    wanted = [at for at, index in enumerate(order) if index in target.wanted]
    wanted = wanted or [at for at, index in enumerate(order) if index > target.wanted[0]][:1]  # A blank line.
    worth = [min(len(re.findall(r"\w", target.lines[index])) / TELLING, 1) for index in order]
    # The line itself may be only a brace, so the edits are looked up by its neighbours too.
    near = {each for at in wanted for each in _near(at, len(order))}
    edits: dict[str, tuple[Source, Passage, set[str]]] = {}
    telling = list({OF_AN_EDIT + prints[order[at]] for at in near if worth[at] > 0.25})
    for source in sources:
        for edit in source.run(_edits, telling, MOST_EDITS):
            edits.setdefault(edit.entry.id, (source, edit, set(edit.entry.text.partition("\n")[2].split())))
    votes: defaultdict[str, float] = defaultdict(float)
    for at in wanted:
        scores = {}
        for key, (_, edit, added) in edits.items():
            if prints[order[at]] in added:
                lines = {prints[order[each]]: worth[each] for each in _near(at, len(order))}
                evidence = sum(weight for mark, weight in lines.items() if mark in added)
                is_here = _is_same_file(_path(edit), target.path)
                is_all_of_it = is_here and added <= set(prints.values()) and worth[at] > 0.25
                if evidence >= (LEAST_EVIDENCE if is_here else LEAST_IN_ANOTHER_FILE) or is_all_of_it:
                    scores[key] = (is_here, round(evidence, 1), edit.entry.at)
        if scores:
            votes[max(scores, key=scores.__getitem__)] += 1
    return [edits[key][:2] for key in sorted(votes, key=votes.__getitem__, reverse=True)]


def _near(at: int, count: int) -> range:
    return range(max(at - REACH, 0), min(at + REACH + 1, count))


def _edits(db: Db, scope: Scope, wanted: list[str], limit: int) -> list[Passage]:
    return list(
        map(Passage.of, FullTextQuery(db, scope).find(COLUMNS, limit, any_of=wanted) if wanted else ())
    )


def _path(edit: Passage) -> str:
    return edit.entry.text.partition("\n")[0]


def _is_same_file(edited: str, path: str) -> bool:
    """An edit has the path on its own machine, in its own worktree, or from its own folder."""
    if not os.path.isabs(edited):
        return f"/{path}".endswith(f"/{os.path.normpath(edited)}")
    top = edited.removesuffix(f"/{path}")
    found = location.repository_of(top) if top != edited and os.path.isdir(top) else None
    return top != edited and (found is None or found.top == os.path.realpath(top))


def _explained(db: Db, scope: Scope, hit: Hit) -> tuple[HistoryEntry | None, str | None]:
    def before(kinds: Sequence[Kind], limit: int) -> Iterator[HistoryEntry]:
        own = scope._replace(kinds=kinds, until=hit.entry.at + 0.001)
        found = passages.passages(
            db,
            own,
            "conversation = ? AND start = 0",
            hit.conversation,
            ending=f"{NEWEST_FIRST} LIMIT {limit}",
        )
        return iter(passages.whole(db, found, 4 * SHOWN))

    asked = hit.exchange.request
    earlier = [each for each in before([Kind.PROMPT, Kind.PLAN], REQUESTS_BACK) if each.text != ERASED]
    fates = fates_of(db, {each.exchange for each in earlier} - {hit.entry.exchange})
    standing = [
        each
        for each in earlier
        if fates.get((hit.conversation, each.exchange), ExchangeStatus.RESUMED) == ExchangeStatus.RESUMED
    ]
    standing.sort(key=lambda each: not (asked and each.id == asked.id))  # Its own request goes before a plan.
    telling = (each for each in standing if not (only_assents(each.text) or chooses(each.text)))
    said = next((each for each in before([Kind.AGENT], 1) if each.exchange == hit.entry.exchange), None)
    texts = dict.fromkeys(each.text for each in (said, hit.exchange.answer) if each and each.text != ERASED)
    return next(telling, asked), "\n\n".join(text[:SHOWN] for text in texts) or None
