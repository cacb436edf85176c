"""Searching the history. The full-text index gives the candidates, and `ranking.py` what each is worth."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from typing import NamedTuple

from headway.context.entries import ERASED, PEOPLES_WORDS, USER, ExchangeStatus, HistoryEntry, Kind
from headway.history import passages, terms
from headway.history.full_text import FullTextQuery
from headway.history.intake import IN_A_FILE
from headway.history.passages import SAID, Passage, Surroundings
from headway.history.scope import EVERYTHING, Scope
from headway.history.sql import Db, in_batches, marks, run, storable
from headway.memory import ranking
from headway.memory.access import Source
from headway.memory.exchanges import RELEVANT, Exchange, essentials, exchanges
from headway.memory.ranking import TALK, Weights

MOST_TERMS = 30
READ_FOR_A_TERM, READ_IN_FILES = 1500, 100  # Passages, the newest first.
CANDIDATES, EXCHANGES = 100, 30
AROUND = 10
WEIGHED_SHARE = 0.5  # Of a history's passages, when those of files count for as little as they do here.
MOST_HITS = 1000
SAME_MATTER = 0.6  # The share of the best hit's words that a newer message must have, to be sure of a place.
AROUND_A_WORD = "?!.,;:'\"`()"
POSTING = "conversation, position, key, exchange, kind, speaker, size"
Spot = tuple[str, int]  # A conversation, and a position in it.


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


class Postings(NamedTuple):
    """What one source's index has of a query's terms."""

    terms_at: dict[Spot, set[str]]
    about: dict[Spot, tuple[int, str | None, str, str, int]]  # The rest of POSTING.
    having: Counter[str]  # For each term, about how many passages have it.
    size: float


class Candidate(NamedTuple):
    score: float
    passage: Passage
    source: Source
    terms: frozenset[str]
    is_match: bool  # It has one of the query's words in full.
    is_exact: bool  # It has each of the query's words and names as they were written.
    is_rewound: bool
    window: range

    @property
    def is_of_a_file(self) -> bool:
        return passages.is_of_a_file(self.passage.entry.kind, self.passage.entry.speaker)


def search(
    sources: Sequence[Source],
    query: str,
    limit: int = 10,
    is_known: Callable[[Passage], bool] = lambda _: False,
) -> list[Hit]:
    """The best first. What was rewound comes last, and so does what `is_known` to the searcher already."""
    query, limit = storable(query), min(limit, MOST_HITS)
    words = terms.of_query(query)
    wanted = list(dict.fromkeys(term for word in words for term in (word.whole, *word.parts) if term))
    postings = [source.run(_postings, wanted[:MOST_TERMS]) for source in sources]
    having, total = (
        sum((each.having for each in postings), Counter[str]()),
        sum(each.size for each in postings),
    )
    weights = {term: ranking.idf(having[term], total) for term in wanted if having[term]}
    candidates = [
        candidate
        for source, found in zip(sources, postings, strict=True)
        for candidate in source.run(_candidates, source, found, words, weights, max(CANDIDATES, 2 * limit))
    ]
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


def _postings(db: Db, scope: Scope, wanted: list[str]) -> Postings:
    finder = FullTextQuery(db, scope)
    found = Postings(defaultdict(set), {}, Counter(), finder.size * WEIGHED_SHARE)

    def read(group: list[str], prefix: str, limit: int) -> float:
        """Returns about how many passages there are. A common term is as common further back."""
        rows = finder.find(POSTING, limit, [prefix + term for term in group])
        for row in rows:
            found.terms_at[spot := row[:2]].update(group)
            found.about[spot] = row[2:]
        if len(rows) < limit:
            return len(rows)
        return limit * (finder.newest - finder.oldest + 1) / max(finder.newest - rows[-1][2], limit)

    for prefix, limit, share in (("", READ_FOR_A_TERM, 1), (IN_A_FILE, READ_IN_FILES, ranking.OF_FILES)):
        counts = {term: count for term in wanted if (count := read([term], prefix, limit))}
        found.having.update({term: count * share for term, count in counts.items()})
        # Only a common term's newest passages were read. Older ones count where they have rarer terms too.
        together: list[str] = []
        for term in sorted(counts, key=counts.__getitem__):
            if not together or (counts[term] >= limit and read([*together, term], prefix, limit)):
                together.append(term)
    return found


def _candidates(
    db: Db,
    scope: Scope,
    source: Source,
    found: Postings,
    words: list[terms.Word],
    weights: Weights,
    most: int,
) -> list[Candidate]:
    of_exchange = _exchange_scores(db, found, weights)

    def roughly(spot: Spot) -> tuple[float, int]:
        key, exchange, kind, speaker, _ = found.about[spot]
        worth = sum(map(weights.__getitem__, found.terms_at[spot]))
        return (worth + ranking.OF_EXCHANGE * of_exchange.get(exchange, 0)) * ranking.voice(
            kind, speaker
        ), key

    best = nlargest(most, found.about, key=roughly)
    keys = [found.about[spot][0] for spot in best]
    rows = [
        each
        for some in in_batches(keys)
        for each in passages.select(db, EVERYTHING, f"key IN {marks(some)}", *some, ending="")
    ]
    rows += _around_the_best(
        db, scope, best, nlargest(10, of_exchange, key=of_exchange.__getitem__), set(keys)
    )
    statuses = statuses_of(db, {each.entry.exchange for each in rows})
    candidates, has_a_name = [], any(word.whole and word.parts for word in words)
    for row in rows:
        entry, status = row.entry, statuses.get((row.conversation, row.entry.exchange))
        if status == ExchangeStatus.BLOCKED or entry.text == ERASED:
            continue
        context = Counter[str]()  # What its neighbours and its speaker's name add to each of its windows.
        for distance in ranking.OF_NEIGHBOURS:
            if about := found.about.get(spot := (row.conversation, row.position - distance)):
                context.update(
                    dict.fromkeys(found.terms_at[spot], ranking.as_neighbour(about[2], about[4], distance))
                )
        name = (
            weights.keys() & terms.of_text(entry.speaker)
            if entry.kind in PEOPLES_WORDS and entry.speaker != USER
            else set()
        )
        is_rewound = status == ExchangeStatus.REWOUND
        factor = ranking.voice(entry.kind, entry.speaker) * (ranking.REWOUND if is_rewound else 1)
        factor *= ranking.NAMED_SPEAKER if name else 1
        for start, end, counts in ranking.windows(entry.text, weights.keys()):
            counts.update(name)
            worth = ranking.bm25(counts + context, weights, (end - start) / ranking.USUAL_PASSAGE)
            worth *= ranking.AFTER_THE_OPENING if start or row.start else 1
            worth += ranking.OF_EXCHANGE * of_exchange.get(entry.exchange, 0)
            has = set(counts)
            is_match = any(word.is_in(has) for word in words)
            is_exact = has_a_name and all(word.whole in has for word in words)
            candidates.append(
                Candidate(
                    worth * factor,
                    row,
                    source,
                    frozenset(has),
                    is_match,
                    is_exact,
                    is_rewound,
                    range(start, end),
                )
            )
    return candidates


def _exchange_scores(db: Db, found: Postings, weights: Weights) -> dict[str | None, float]:
    counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for spot, (_, exchange, kind, _, _) in found.about.items():
        if exchange and kind in TALK:
            for term in found.terms_at[spot]:
                counts[exchange][term] += 1
    best = nlargest(4 * EXCHANGES, counts, key=lambda each: sum(map(weights.__getitem__, counts[each])))
    query = f"""SELECT exchange, sum(size) FROM passages
        WHERE exchange IN {marks(best)} AND kind IN {marks(TALK)} GROUP BY exchange"""
    sizes = run(db, query, *best, *map(str, TALK))
    return {
        key: ranking.bm25(counts[key], weights, int(size) / ranking.USUAL_EXCHANGE) for key, size in sizes
    }


def _around_the_best(
    db: Db, scope: Scope, spots: list[Spot], requests: list[str | None], known: set[int]
) -> list[Passage]:
    """The best exchanges' requests, and the replies to the best passages. They may have none of the terms."""
    near: defaultdict[str, set[int]] = defaultdict(set)
    for conversation, position in spots[:AROUND]:
        near[conversation].update(position + step for step in (1, -1, 2))
    allowed, values = scope.where()
    keys = {
        key
        for (key,) in run(
            db, f"SELECT key FROM passages WHERE id IN {marks(requests)} AND start = 0", *requests
        )
    }
    for conversation, positions in near.items():
        query = f"SELECT key FROM passages WHERE conversation = ? AND position IN {marks(positions)}"
        keys.update(key for (key,) in run(db, query, conversation, *positions))
    # As a filter, the scope would tempt a scan by time.
    query = (
        f"SELECT {passages.COLUMNS}, {allowed} FROM passages WHERE key IN {marks(keys - known)} AND {SAID}"
    )
    return [Passage.of(row) for row in run(db, query, *values, *(keys - known)) if row[-1]]


def statuses_of(db: Db, wanted: set[str | None]) -> dict[tuple[str, str | None], str]:
    statuses: dict[tuple[str, str | None], str] = {}
    for some in in_batches(wanted):
        for each in passages.select(db, EVERYTHING, f"exchange IN {marks(some)} AND kind = 'fate'", *some):
            if statuses.get(key := (each.conversation, each.entry.exchange)) != ExchangeStatus.BLOCKED:
                statuses[key] = each.entry.text
    return statuses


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
