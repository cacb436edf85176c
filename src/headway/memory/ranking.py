"""How well a passage answers a query. No I/O.

The measure is BM25, taken twice: of the passage, and of all that people and the agent said in its exchange.
The databases' own rankings are not used. They differ, and PostgreSQL's ignores how rare a word is.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

from headway.context.entries import ASSISTANT, PEOPLES_WORDS, USER, HistoryEntry, Kind
from headway.history import terms
from headway.history.passages import is_of_a_file

Weights = Mapping[str, float]  # For each term of a query, how rare it is.

TALK = frozenset({*PEOPLES_WORDS, Kind.AGENT})
SATURATION, LENGTH_BIAS = 1.2, 0.6  # BM25's k1 and b.
USUAL_PASSAGE, USUAL_EXCHANGE, SHORT_MESSAGE = 800, 1200, 300  # Characters.
OF_EXCHANGE = 0.6
# People seldom repeat their subject. A term in what was said so many places earlier counts as this much.
OF_NEIGHBOURS = {1: 0.5, 2: 0.3, -1: 0.2, -2: 0.2}
OF_PAIRS, PAIR_REACH = 0.5, 3  # For two terms that are close together, in the query and in the text.
OF_FILES = 0.1  # Toward how common a term is.
WHOLE_QUERY = NAMED_SPEAKER = 1.5
REWOUND = 0.5
WINDOW = 1000
OPENING = 1.3  # A text most often makes its point at its start, and reads best from there.
QUESTION = re.compile(
    r".*[?？]\W*$|\W*(?:who|whose|what|when|where|which|why|how)\b", re.DOTALL | re.IGNORECASE
)
SIGNED = re.compile(r"(\w+(?: \w+)?): ")  # "Ada: …", as in a retry of several people's messages.
WORD = re.compile(r"\S+")


def idf(having: float, total: float) -> float:
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))


def bm25(counts: Mapping[str, float], weights: Weights, length: float) -> float:
    """`length` is relative to the usual."""
    damping = SATURATION * (1 - LENGTH_BIAS + LENGTH_BIAS * length)
    return sum(weights[term] * count * (SATURATION + 1) / (count + damping) for term, count in counts.items())


@lru_cache(maxsize=1000)
def voice(kind: str, speaker: str) -> float:
    """What people said outweighs the agent and the output of its commands, and those outweigh files."""
    if kind in PEOPLES_WORDS:
        return 1.3
    if is_of_a_file(kind, speaker):
        return 0.5
    return 1 if kind == Kind.AGENT else 1.1 if kind in (Kind.TOOL_OUTPUT, Kind.SHELL) else 0.7


def as_neighbour(kind: str, size: int, distance: int) -> float:
    """A long text has many terms that say nothing of what stands beside it."""
    return OF_NEIGHBOURS[distance] * min(1, SHORT_MESSAGE / size) if kind in TALK else 0


def read_closely(entry: HistoryEntry, query: str, weights: Weights) -> tuple[Counter[str], float, float]:
    """How often it has each term, what its pairs of terms add, and a factor for all else that it has."""
    found = terms.positions(entry.text, weights.keys())
    close = {
        frozenset((term, other))
        for index, (at, term) in enumerate(found)
        for other_at, other in found[index + 1 : index + 1 + PAIR_REACH]
        if 0 < other_at - at <= PAIR_REACH + 1
    }
    pairs = close.intersection(map(frozenset, pairwise(weights)))
    counts, factor = Counter(term for _, term in found), voice(entry.kind, entry.speaker)
    if len(counts) == len(weights) > 1 and terms.folded(query) in terms.folded(entry.text):
        factor *= WHOLE_QUERY
    if entry.kind in TALK:
        signed = SIGNED.match(entry.text)
        factor *= (
            NAMED_SPEAKER if weights.keys() & _name_terms(entry.speaker, signed[1] if signed else "") else 1
        )
    return counts, OF_PAIRS * sum(min(map(weights.__getitem__, each)) for each in pairs), factor


def matches(text: str, wanted: Iterable[str]) -> list[tuple[int, int, set[str]]]:
    """Where each word begins and ends that has some of the `wanted` terms, and which."""
    asked = set(wanted)
    has = {word: asked & terms.of_text(word) for word in set(text.split())}
    return [(*word.span(), has[word[0]]) for word in WORD.finditer(text) if has.get(word[0])]


def best_start(text: str, weights: Weights, size: int = WINDOW) -> int:
    """Where the stretch of `size` characters begins that matches best."""
    if len(text) <= size:
        return 0
    found = matches(text, weights)[:200]

    def score(start: int) -> float:
        counts = Counter(
            term for at, end, has in found if start <= at and end <= start + size for term in has
        )
        return bm25(counts, weights, 1) * (1 if start else OPENING)

    starts = (min(max(at - size // 5, 0), len(text) - size) for at, _, _ in found)
    return max(dict.fromkeys([0, *starts]), key=score)


@lru_cache(maxsize=1000)
def _name_terms(speaker: str, signature: str) -> set[str]:
    return terms.of_text(signature if speaker in (USER, ASSISTANT) else f"{speaker} {signature}")
