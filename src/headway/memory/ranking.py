"""How well a passage answers a query. No I/O.

The measure is BM25, taken twice: of a short window of a message, and of all that people and the agent said
in its exchange. The databases' own rankings differ, and PostgreSQL's ignores how rare a word is.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from itertools import chain

from headway.context.entries import PEOPLES_WORDS, Kind
from headway.history import terms
from headway.history.passages import is_of_a_file

Weights = Mapping[str, float]  # For each term of a query, how rare it is.

TALK = frozenset({*PEOPLES_WORDS, Kind.AGENT})
SATURATION, LENGTH_BIAS = 0.9, 0.6  # BM25's k1 and b.
USUAL_PASSAGE, USUAL_EXCHANGE, SHORT_MESSAGE = 800, 1200, 300  # Characters.
OF_EXCHANGE = 0.5
NAMED_SPEAKER = 1.3
# People seldom repeat their subject. A term in what was said so many places earlier counts as this much.
OF_NEIGHBOURS = {1: 0.5, 2: 0.3, -1: 0.2, -2: 0.2}
OF_FILES = 0.1  # The weight of file passages in a term's document frequency.
REWOUND = 0.5
WINDOW, STEPS = 1000, 4  # Characters. Windows overlap: one begins at each quarter of the last.
STEP = re.compile(rf"\s*.{{1,{WINDOW // STEPS}}}(?:(?<=\s)|\Z)|.{{1,{WINDOW // STEPS}}}", re.DOTALL)
HITS_OF_A_SESSION, OF_A_FURTHER_HIT = 8, 0.7
OF_A_FURTHER_WINDOW = 0.9  # For each that its message has among the hits already.
AFTER_THE_OPENING = 0.8  # A text most often makes its point at its start, and reads best from there.
NEVER_LANDED = 0.9
QUESTION = re.compile(
    r".*[?？]\W*$|\W*(?:who|whose|what|when|where|which|why|how)\b", re.DOTALL | re.IGNORECASE
)
WORD = re.compile(r"\S+")


def idf(having: float, total: float) -> float:
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))


def bm25(counts: Mapping[str, float], weights: Weights, length: float) -> float:
    """`length` is relative to the usual."""
    damping = SATURATION * (1 - LENGTH_BIAS + LENGTH_BIAS * length)
    return sum(weights[term] * count * (SATURATION + 1) / (count + damping) for term, count in counts.items())


@lru_cache(maxsize=1000)
def voice(kind: str, speaker: str) -> float:
    """What people said outweighs the agent and the output of its commands, and those outweigh the rest."""
    if kind in PEOPLES_WORDS:
        return 1.3
    return (
        1 if kind in (Kind.AGENT, Kind.TOOL_OUTPUT, Kind.SHELL) and not is_of_a_file(kind, speaker) else 0.55
    )


def as_neighbour(kind: str, size: int, distance: int) -> float:
    """A long text has many terms that say nothing of what stands beside it."""
    return OF_NEIGHBOURS[distance] * min(1, SHORT_MESSAGE / size) if kind in TALK else 0


def for_its_session(hits: int) -> float:
    """A factor for a session that has so many hits already, so that none fills the list."""
    return OF_A_FURTHER_HIT if hits >= HITS_OF_A_SESSION else 1


def windows(text: str, wanted: Set[str]) -> Iterator[tuple[int, int, Counter[str]]]:
    """Where each begins and ends, and how often it has each of the terms."""
    steps = [(0, len(text))] if len(text) <= WINDOW else [each.span() for each in STEP.finditer(text)]
    found = [terms.occurrences(text[start:end], wanted) for start, end in steps]
    for first in range(max(len(steps) - STEPS, 0) + 1):
        counts = Counter(chain.from_iterable(found[first : first + STEPS]))
        if counts or not first:
            yield steps[first][0], steps[first : first + STEPS][-1][1], counts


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
        return bm25(counts, weights, 1) * (AFTER_THE_OPENING if start else 1)

    starts = (min(max(at - size // 5, 0), len(text) - size) for at, _, _ in found)
    return max(dict.fromkeys([0, *starts]), key=score)
