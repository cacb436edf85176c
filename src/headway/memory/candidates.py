"""The passages that may answer a query. The full-text index finds them, and `ranking.py` weighs each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from headway.context.entries import ERASED, PEOPLES_WORDS, USER, ExchangeStatus
from headway.history import passages, terms
from headway.history.full_text import FullTextQuery
from headway.history.intake import IN_A_FILE
from headway.history.passages import SAID, Passage
from headway.history.scope import EVERYTHING, Scope
from headway.history.sql import Db, in_batches, marks, run
from headway.memory import ranking
from headway.memory.access import Source
from headway.memory.ranking import TALK, Weights

MOST_TERMS = 30
READ_FOR_A_TERM, READ_IN_FILES = 1500, 100  # Passages, the newest first.
CANDIDATES, EXCHANGES = 100, 30
AROUND = 10
WEIGHED_SHARE = 0.5  # Of a history's passages, when those of files count for as little as they do here.
POSTING = "conversation, position, key, exchange, kind, speaker, size"
Spot = tuple[str, int]  # A conversation, and a position in it.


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


def candidates_for(sources: Sequence[Source], query: str, most: int) -> tuple[list[Candidate], Weights]:
    """From about `most` passages of each source. A term has one weight in all of them."""
    words = terms.of_query(query)
    wanted = list(dict.fromkeys(term for word in words for term in (word.whole, *word.parts) if term))
    postings = [source.run(_postings, wanted[:MOST_TERMS]) for source in sources]
    having = sum((each.having for each in postings), Counter[str]())
    total = sum(each.size for each in postings)
    weights = {term: ranking.idf(having[term], total) for term in wanted if having[term]}
    candidates = [
        candidate
        for source, found in zip(sources, postings, strict=True)
        for candidate in source.run(_candidates, source, found, words, weights, most)
    ]
    return candidates, weights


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
        worth += ranking.OF_EXCHANGE * of_exchange.get(exchange, 0)
        return worth * ranking.voice(kind, speaker), key

    best = nlargest(most, found.about, key=roughly)
    keys = [found.about[spot][0] for spot in best]
    rows = passages.by_key(db, keys, ending="")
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
