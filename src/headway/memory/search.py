"""Searching the history: which of the candidates become hits, and reading around one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from headway.context.entries import HistoryEntry, Kind
from headway.history import passages, terms
from headway.history.full_text import FullTextQuery
from headway.history.intake import IN_A_FILE
from headway.history.passages import Passage, Surroundings
from headway.history.scope import Scope
from headway.history.sql import Db, run, storable
from headway.memory import ranking
from headway.memory.access import Source
from headway.memory.candidates import CANDIDATES, MOST_TERMS, Candidate, candidates_for
from headway.memory.exchanges import RELEVANT, Exchange, essentials, exchanges
from headway.memory.ranking import TALK, Weights

MOST_HITS = 1000
SAME_MATTER = 0.6  # The share of the best hit's words that a newer message must have, to be sure of a place.
AROUND_A_WORD = "?!.,;:'\"`()"


class Hit(NamedTuple):
    entry: HistoryEntry  # Of a long one, the text begins where it matches best, and ends with that passage.
    conversation: str
    start: int  # Where in the entry that text begins.
    exchange: Exchange
    source: Source
    score: float = 0
    rank: tuple[bool, ...] = ()  # What orders hits before their scores do.

    @property
    def branch(self) -> str | None:
        return self.entry.branch or (self.exchange.request.branch if self.exchange.request else None)


def search(
    sources: Sequence[Source],
    query: str,
    limit: int = 10,
    is_known: Callable[[Passage], bool] = lambda _: False,
) -> list[Hit]:
    """The best first. What was rewound comes last, and so does what `is_known` to the searcher already."""
    query, limit = storable(query), min(limit, MOST_HITS)
    candidates, weights = candidates_for(sources, query, max(CANDIDATES, 2 * limit))
    if not any(each.is_match for each in candidates):
        return []
    is_question = ranking.QUESTION.match(query)  # Only that is answered by words that it does not have.
    candidates = [each for each in candidates if each.is_match or (is_question and not each.is_of_a_file)]
    known, new = ([each for each in candidates if is_known(each.passage) is flag] for flag in (True, False))
    best = _with_the_newest(_best(new, limit), new, weights, limit)
    best += _best(known, limit - len(best))
    hits = as_hits((each.source, _from_its_window(each)) for each in best)
    return [
        hit._replace(score=each.score, rank=(each.is_exact, each.is_rewound, is_known(each.passage)))
        for hit, each in zip(hits, best, strict=True)
    ]


def _from_its_window(candidate: Candidate) -> Passage:
    passage, start = candidate.passage, candidate.window.start
    # A secret is known by what stands before it, so it is hidden before the text is cut.
    text = passages.shown(passage.entry).text
    start = start if text == passage.entry.text else max(text.find(passage.entry.text[start : start + 20]), 0)
    return passage._replace(entry=passage.entry._replace(text=text[start:]), start=passage.start + start)


def absent_words(sources: Sequence[Source], query: str) -> list[str]:
    """The query's words, as they were typed, that no passage has."""
    query = storable(query)
    typed = {each: terms.of_query(each) for each in query.split()[:MOST_TERMS]}
    telling = set(terms.of_query(query)).intersection(word for words in typed.values() for word in words)
    wanted = {term for word in telling for term in (word.whole, *word.parts) if term}
    present = set[str]()
    for source in sources:
        present |= source.run(_present, wanted - present)
    return [
        each.strip(AROUND_A_WORD)
        for each, words in typed.items()
        if telling.intersection(words) and not any(word.is_in(present) for word in words)
    ]


def as_hits(found: Iterable[tuple[Source, Passage]]) -> list[Hit]:
    hits, described = [], dict[tuple[str, str | None], Exchange]()
    for source, passage in found:
        if (key := (passage.conversation, passage.entry.exchange)) not in described:
            described[key] = source.database.run_here(
                _exchange_of, passage, source.undos(passage.conversation)
            )
        hits.append(Hit(passage.entry, passage.conversation, passage.start, described[key], source))
    return hits


def read(
    sources: Sequence[Source], key: str, each_side: int, cut: int = 0
) -> tuple[Hit, Surroundings] | None:
    """An entry in full, with the start of each of its neighbours."""
    for source in sources:
        if found := source.database.run_here(passages.around, key, source.scope, each_side, cut):
            return as_hits([(source, Passage(found.entries[0], found.conversation, 0, 0, 0))])[0], found
    return None


def by_exchange(hits: Iterable[Hit]) -> list[list[Hit]]:
    """In the order of each exchange's best hit, and within one in the order of time."""
    groups: defaultdict[object, list[Hit]] = defaultdict(list)
    for hit in hits:
        groups[hit.entry.exchange or hit.conversation].append(hit)
    return [sorted(each, key=lambda hit: hit.entry.at) for each in groups.values()]


def _present(db: Db, scope: Scope, wanted: set[str]) -> set[str]:
    finder = FullTextQuery(db, scope)
    return {term for term in wanted if finder.find("key", 1, any_of=[term, IN_A_FILE + term])}


def _best(candidates: list[Candidate], limit: int) -> list[Candidate]:
    """With the rewound ones last. Each text is given once, and no one session fills the list."""
    chosen: list[Candidate] = []
    of_session, of_entry = Counter[str](), Counter[str]()

    def worth(each: Candidate) -> tuple[bool, float, float]:
        entry = each.passage.entry
        factor = (
            ranking.for_its_session(of_session[entry.session])
            * ranking.OF_A_FURTHER_WINDOW ** of_entry[entry.id]
        )
        return each.is_exact, each.score * factor, entry.at

    live = {each.passage.entry.text for each in candidates if not each.is_rewound}
    left = [each for each in candidates if not (each.is_rewound and each.passage.entry.text in live)]
    while left and len(chosen) < limit:
        chosen.append(best := max(left, key=worth))
        of_session[best.passage.entry.session] += 1
        of_entry[best.passage.entry.id] += 1
        left = [each for each in left if not _repeats(each, best)]
    return sorted(chosen, key=lambda each: each.is_rewound)


def _repeats(one: Candidate, other: Candidate) -> bool:
    """A forked session has the same rows again, and a file may have been read many times."""
    first, second = one.passage, other.passage
    is_same = first.entry.text == second.entry.text and (
        first.entry.id == second.entry.id or len(first.entry.text) > 40
    )
    overlap = min(one.window.stop, other.window.stop) - max(one.window.start, other.window.start)
    return is_same and (one.window == other.window or overlap > ranking.WINDOW // ranking.STEPS)


def _with_the_newest(
    best: list[Candidate], candidates: list[Candidate], weights: Weights, limit: int
) -> list[Candidate]:
    """A decision may have been reversed since, so a later message in much the same words gets a place."""
    if not best:
        return best
    top, live = best[0].passage.entry, [each for each in candidates if each.is_match and not each.is_rewound]
    later = [
        each
        for each in live
        if (entry := each.passage.entry).kind in TALK
        and entry.at > top.at
        and entry.exchange != top.exchange
        and each.is_exact >= best[0].is_exact
    ]

    def newest(share: float) -> Candidate | None:
        needed = share * sum(map(weights.__getitem__, best[0].terms)) - 1e-9
        alike = (
            each for each in later if sum(map(weights.__getitem__, each.terms & best[0].terms)) >= needed
        )
        return max(alike, key=lambda each: (each.passage.entry.at, each.score), default=None)

    def others(one: Candidate) -> list[Candidate]:
        entry = one.passage.entry
        return [
            each
            for each in best
            if each.passage.entry.id != entry.id and each.passage.entry.text != entry.text
        ]

    if best[0].terms and (first := newest(1)):
        return [first, *others(first)][:limit]
    if best[0].terms and limit > 1 and (last := newest(SAME_MATTER)) and len(others(last)) == len(best):
        return [*best[: limit - 1], last]
    return best


def _exchange_of(db: Db, passage: Passage, undos: list[tuple[float, bool]]) -> Exchange:
    key, conversation = passage.entry.exchange, passage.conversation
    query = f"""SELECT at, position, key, kind, conversation FROM passages
        WHERE exchange = ? AND start = 0 AND {passages.NO_SUBAGENT_S_CALL}"""
    outline = sorted(row for row in run(db, query, key) if row[4] == conversation and row[3] in RELEVANT)
    keys = [outline[index][2] for index in essentials([row[3] for row in outline])]
    # The next request tells whether this one is still open, and where its time ends.
    query = """SELECT key FROM passages WHERE conversation = ? AND position > ?
        AND id = exchange AND start = 0 ORDER BY position LIMIT 1"""
    first = min((row[1] for row in outline if row[3] != Kind.STATUS), default=passage.position)
    keys += [row[0] for row in run(db, query, conversation, first)]
    found = exchanges(passages.with_keys(db, keys), undos)
    return next((each for each in found if each.id == key), Exchange(key, passage.entry.at))
