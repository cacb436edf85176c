"""Ordering the passages that a search found.

A passage scores for each of the query's terms by how rare the term is. People seldom repeat their subject
in each message, so it also gets a share for the terms of the passages around it.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Row

from headway.context.messages import PEOPLES_WORDS, USER, Kind
from headway.store import terms

SHARE_BY_DISTANCE = {0: 1, 1: 0.5, 2: 0.4, -1: 0.25, -2: 0.25}  # For the passage that comes this much later.
SHARE_FOR_A_REPLY = 0.8  # For the passage after a question.
REACH = max(SHARE_BY_DISTANCE)
BY_NAMED_SPEAKER = 2
SPEAKERS_NAME = 0.25  # In a text, that name is mostly someone else addressing them.
ON_NAMED_DATE = 1.5
ONLY_ASKS = 0.8
TELLS_WHEN = 1.5
RARITY_EXPONENT = 1.3
LENGTH_EXPONENT = -0.15
READ_CLOSELY = 100

MONTH_LIST = "january february march april may june july august september october november december"
MONTHS = MONTH_LIST.split()
ASKS_WHEN = ("when ", "since when ", "how long ")
TIME_TERMS = terms.of_text(
    "yesterday today tonight tomorrow ago last next recently week weekend month year "
    "monday tuesday wednesday thursday friday saturday sunday"
)
QUESTION = re.compile(r".*\?\W*$|\W*(?:who|whose|what|when|where|which|why|how)\b", re.DOTALL)
LABEL = re.compile(r"(?:\[[^\]]*\] )?\W*(\w+(?: \w+)?)\W{0,2}[:\]]")  # "Ada: …", as in a pasted chat.
# Spelled as no ordinary word is: `E_4021`, `TS2345`, `vendorBlob`, `src/app.py`, `ECONNRESET`.
EXACT_NAME = re.compile(r"_|\w[./]\w\w|[a-z][A-Z]|[A-Za-z]-?\d|[A-Z]{6}")

Passage = Row[Any]


def rarity(having: float, total: float) -> float:
    """The inverse document frequency, as BM25 has it, with a little more weight on the rarest terms."""
    return math.pow(math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5)), RARITY_EXPONENT)


def ranked(query: str, weights: dict[str, float], passages: Sequence[Passage], wanted: int) -> list[Passage]:
    """Exact matches come first. Only a question is answered by a passage that has none of its terms."""
    phrase, asked = terms.folded(query), set(terms.of_query(query))
    is_question = QUESTION.match(phrase) is not None
    names = {each.speaker for each in passages if each.kind in PEOPLES_WORDS or each.kind == Kind.AGENT}
    named = asked & terms.of_text(" ".join(names - {USER}))
    weights = {term: weight * (SPEAKERS_NAME if term in named else 1) for term, weight in weights.items()}
    own = [weights.keys() & _terms_of(each) for each in passages]
    by_terms, by_date = _term_scores(passages, own, weights), _date_scores(passages, phrase)
    scored = [
        ((for_terms + for_date) * _prior(passage, phrase, asked), passage.at, passage.position, passage)
        for passage, has, for_terms, for_date in zip(passages, own, by_terms, by_date, strict=True)
        if has or is_question
    ]
    best = [each[-1] for each in sorted(scored, key=lambda each: each[:-1], reverse=True)]
    close = max(READ_CLOSELY, wanted)
    return _exact_first(query, best[:close]) + best[close:]


def _term_scores(passages: Sequence[Passage], own: list[set[str]], weights: dict[str, float]) -> list[float]:
    """The shares of one term add up as chances do, so that it never counts more than once."""
    places = [(each.conversation, each.session, each.position) for each in passages]
    missing: dict[tuple[str, str, int], dict[str, float]] = {place: {} for place in places}
    for passage, has, (conversation, session, position) in zip(passages, own, places, strict=True):
        shares = SHARE_BY_DISTANCE | {1: SHARE_FOR_A_REPLY} if _asks(passage) else SHARE_BY_DISTANCE
        for distance, share in shares.items() if has else ():
            if (lacks := missing.get((conversation, session, position + distance))) is not None:
                for term in has:
                    lacks[term] = lacks.get(term, 1) * (1 - share)
    return [
        math.fsum(weights[term] * (1 - lack) for term, lack in missing[place].items()) for place in places
    ]


def _date_scores(passages: Sequence[Passage], phrase: str) -> list[float]:
    """For a query that names a month, and perhaps its day and year."""
    words = set(re.findall(r"[a-z]+|[1-9]\d*", phrase))
    if words.isdisjoint(MONTHS):
        return [0] * len(passages)
    dates = (datetime.fromtimestamp(each.at, UTC) for each in passages)
    named = [words & {MONTHS[date.month - 1], str(date.day), str(date.year)} for date in dates]
    counts = Counter(word for each in named for word in each)
    return [ON_NAMED_DATE * math.fsum(rarity(counts[word], len(named)) for word in each) for each in named]


def _prior(passage: Passage, phrase: str, asked: set[str]) -> float:
    factor = math.pow(len(passage.text) + 100, LENGTH_EXPONENT)
    if passage.kind in PEOPLES_WORDS or passage.kind == Kind.AGENT:
        label = LABEL.match(passage.text)
        if not asked.isdisjoint(_name_terms(f"{passage.speaker} {label[1] if label else ''}")):
            factor *= BY_NAMED_SPEAKER
        if phrase.startswith(ASKS_WHEN) and not TIME_TERMS.isdisjoint(_terms_of(passage)):
            factor *= TELLS_WHEN
    return factor * (ONLY_ASKS if _asks(passage) else 1)


def _exact_first(query: str, passages: list[Passage]) -> list[Passage]:
    """Those with the whole query as it was typed, and then those with most of the names in it."""
    names = [word for word in query.split() if EXACT_NAME.search(word)][:10]
    wanted = [terms.folded(each).strip(".,;:!?'\"`()") for each in (query, *names)]
    whole, *parts = (re.compile(rf"(?<![a-z\d_]){re.escape(each)}(?![a-z\d_])") for each in wanted)

    def exactness(passage: Passage) -> tuple[bool, int]:
        text = terms.folded(passage.text)
        if not any(each in text for each in wanted):
            return False, 0
        return bool(whole.search(text)), sum(bool(part.search(text)) for part in parts)

    return sorted(passages, key=exactness, reverse=True)


def _terms_of(passage: Passage) -> list[str]:
    return str(passage.terms).replace("'", "").split()  # PostgreSQL quotes each.


def _asks(passage: Passage) -> bool:
    return bool(passage.text.rstrip().endswith(("?", "？")))


_name_terms = lru_cache(maxsize=1000)(terms.of_text)
