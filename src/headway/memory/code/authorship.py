"""Which edit wrote each line. It goes by the line's text and its neighbours', and not by its number."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from heapq import nsmallest
from itertools import chain
from typing import NamedTuple

from headway.context.edits import edits_in
from headway.context.entries import Kind
from headway.context.fingerprints import Line, length_of
from headway.history import intake, passages
from headway.history.full_text import FullTextQuery
from headway.history.passages import Passage
from headway.history.scope import Scope, changes_any_of
from headway.history.sql import Db, in_batches
from headway.memory.access import Source
from headway.memory.code.states import CLOCKS_DIFFER
from headway.memory.code.targets import Change, Stretch
from headway.memory.exchanges import Outcome
from headway.memory.search import Hit, as_hits

REACH = 6  # So many lines on each side are a line's neighbours.
TELLING = 40  # A line of this length tells as much as any line can.
LEAST_EVIDENCE, LEAST_IN_ANOTHER_FILE = 1.0, 2.5  # In lines that tell that much.
LEAST_OF_A_WHOLE_EDIT = 0.2
LEAST_SHARE, NEARLY_ALL = 0.4, 0.8
MOST_EDITS, LOOKED_UP, TERMS_AT_ONCE = 2000, 3000, 100


class Authored(NamedTuple):
    stretch: Stretch
    line: int  # Its index there.
    edit: Hit


@dataclass(eq=False)
class _Edit:
    """What one call added to one file, or removed from it."""

    source: Source
    passage: Passage
    path: str
    lines: list[Line]
    forms: set[int]  # All the fingerprints of those lines.

    def share_in(self, forms: Set[int]) -> float:
        """By the lines' lengths."""
        sizes = [(length_of(line[0]), not forms.isdisjoint(line)) for line in self.lines]
        return sum(size for size, is_there in sizes if is_there) / sum(size for size, _ in sizes)


Having = dict[tuple[int, bool], list[_Edit]]  # For a fingerprint, and whether it was removed.


def authors(
    sources: Sequence[Source], stretches: Sequence[Stretch], change: Change | None = None
) -> list[Authored]:
    """For each wanted line that an edit is known to have written."""
    near = {form for each in stretches for line in _with_neighbours(each) for form in line}
    wanted = nsmallest(LOOKED_UP, (each for each in near if length_of(each) >= intake.SHORTEST_INDEXED_LINE))
    having: Having = defaultdict(list)
    for source in sources:
        for passage in source.run(_edits_with, wanted):
            if change and passage.entry.at > change.at + CLOCKS_DIFFER:
                continue
            for made in edits_in(passage.entry.text):
                for lines, is_removed in ((made.added, False), (made.removed, True)):
                    edit = _Edit(source, passage, made.path, lines, set(chain.from_iterable(lines)))
                    for form in edit.forms & near:
                        having[form, is_removed].append(edit)
    choices = [(each, *choice) for each in stretches for choice in _likeliest(each, having, change)]
    distinct = list({edit for _, _, found in choices for edit in found})
    hits = dict(zip(distinct, as_hits((each.source, each.passage) for each in distinct), strict=True))

    def was_taken_back(hit: Hit) -> bool:
        return hit.exchange.outcome in (Outcome.UNDONE, Outcome.REWOUND)

    return [
        Authored(each, at, min(map(hits.__getitem__, found), key=was_taken_back))
        for each, at, found in choices
    ]


def edits_of(sources: Sequence[Source], path: str) -> list[tuple[Source, Passage]]:
    """Of a file, or of all files in a folder. The newest first."""
    condition, values = changes_any_of([path])
    ending = f"{passages.NEWEST_FIRST} LIMIT {MOST_EDITS}"
    found = [
        (source, edit)
        for source in sources
        for edit in source.database.run_here(
            passages.select, source.scope._replace(kinds=[Kind.EDIT]), condition, *values, ending=ending
        )
    ]
    return sorted(found, key=lambda each: -each[1].entry.at)


def _likeliest(stretch: Stretch, having: Having, change: Change | None) -> Iterator[tuple[int, list[_Edit]]]:
    """Each wanted line with the edits that wrote most of the lines around it, the likeliest first."""
    order = [at for at, line in enumerate(stretch.lines) if line[0]]  # Blank lines are nobody's neighbours.
    everything = {form for line in stretch.lines for form in line}

    @cache
    def share_here(edit: _Edit) -> float:
        return edit.share_in(everything)

    @cache
    def is_only_repeated(edit: _Edit, is_here: bool) -> bool:
        """By a change that has little of it, or came after it had landed. Tests and boilerplate do that."""
        if not change or share_here(edit) >= NEARLY_ALL:
            return False
        if not is_here or share_here(edit) < LEAST_SHARE:
            return True
        had = change.base.lines_of(stretch.path, edit.passage.entry.at)
        return not stretch.is_removed and edit.share_in(had) > share_here(edit)

    def is_credible(edit: _Edit, evidence: float, is_here: bool) -> bool:
        is_all_of_it = is_here and evidence >= LEAST_OF_A_WHOLE_EDIT and share_here(edit) == 1
        is_enough = is_all_of_it or evidence >= (LEAST_EVIDENCE if is_here else LEAST_IN_ANOTHER_FILE)
        return is_enough and not is_only_repeated(edit, is_here)

    for index, at in enumerate(order):
        if not (mine := _stands_for(stretch, order, index)):
            continue
        near, scores = {stretch.lines[each] for each in order[max(index - REACH, 0) : index + REACH + 1]}, {}
        for edit in {
            each for form in stretch.lines[at] for each in having.get((form, stretch.is_removed), ())
        }:
            evidence = sum(_worth(each) for each in near if not edit.forms.isdisjoint(each))
            is_here = edit.path == stretch.path or edit.path.endswith(f"/{stretch.path}")
            if is_credible(edit, evidence, is_here):
                scores[is_here, round(evidence, 1), edit.passage.entry.at, edit.passage.key] = edit
        if scores:
            yield from ((each, [scores[key] for key in sorted(scores, reverse=True)[:3]]) for each in mine)


def _stands_for(stretch: Stretch, order: list[int], index: int) -> range:
    """The wanted lines that go with this one: itself, and the blank ones before it or at the end."""
    start = order[index - 1] + 1 if index else 0
    end = order[index] + 1 if index + 1 < len(order) else len(stretch.lines)
    return range(max(start, stretch.wanted.start), min(end, stretch.wanted.stop))


def _worth(line: Line) -> float:
    return min(length_of(line[0]) / TELLING, 1)


def _with_neighbours(stretch: Stretch) -> list[Line]:
    """The line itself may be only a brace, so edits are looked up by its neighbours too."""
    return stretch.lines[max(stretch.wanted.start - 3 * REACH, 0) : stretch.wanted.stop + 3 * REACH]


def _edits_with(db: Db, scope: Scope, lines: list[int]) -> list[Passage]:
    query = FullTextQuery(db, scope)
    keys = {
        key
        for some in in_batches(lines, TERMS_AT_ONCE)
        for (key,) in query.find("key", MOST_EDITS, any_of=list(map(intake.term_of_a_line, some)))
    }
    return passages.by_key(db, sorted(keys)[-MOST_EDITS:])
