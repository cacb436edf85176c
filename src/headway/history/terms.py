"""Text as search terms. Both databases index these and nothing else, so both find the same messages.

A term has only letters and digits, so nothing that a person types can be a database's syntax.
"""

import re
import unicodedata
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from Stemmer import Stemmer

# Scripts in which a space does not end each word. With each, the longest run that is taken for one word.
UNSPACED = {
    "\u3005\u3400-\u9fff\U00020000-\U0003ffff": 4,  # Chinese characters
    "\u3041-\u309f": 4,  # Hiragana
    "\u30a1-\u30fa\u30fc": 20,  # Katakana
    "\uac00-\ud7af": 20,  # Korean
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff": 12,  # Thai, Lao, Burmese and Khmer
}
# Splitting bytes is several times as fast as any pattern. What is not ASCII is looked at more closely later.
SEPARATORS = bytes(each if each > 127 or chr(each).isalnum() or each in b"_.-" else 32 for each in range(256))
WORD_BREAK = re.compile(r"_|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d+(?:_|$))")
HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
SHORT_HASH = 7
LONGEST_TERM = 48
KNOWN_TOKENS = 60_000
# With marks that writers may leave out.
ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200c\u200d\ufe0f]")
STROKED = str.maketrans("øØłŁđĐı", "oOlLdDi")  # Unicode does not take these apart.
COLOUR = re.compile(r"\x1b\[[\d;]*m")

STOP_LIST = """
a about after all also am an and any are as at be been before being both but by can could d did didn do does
doesn doing don during each for from had has have having he her hers him his how i if in into is isn it its
just ll m many me might much my of on or our ours re s shall she should so some such t than that the their
theirs them then there these they this those to too us ve very was wasn we were what when where which while
who whom whose why will with would you your yours
"""
# English forms that no stemmer can guess. Each group begins with the plain form.
IRREGULAR_LIST = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
get got gotten, give gave given, go went gone goes, grow grew grown, hang hung, hear heard, hide hid hidden,
hold held, keep kept, know knew known, lead led, lose lost, make made, mean meant, meet met, pay paid,
run ran, say said, see saw seen, sell sold, send sent, show shown, sing sang sung, sleep slept,
speak spoke spoken, spend spent, take took taken, teach taught, tell told, think thought,
throw threw thrown, understand understood, wear wore worn, win won, write wrote written
"""
STOP_WORDS = frozenset(STOP_LIST.split())
IRREGULAR = {form: plain for plain, *forms in map(str.split, IRREGULAR_LIST.split(",")) for form in forms}

_stem = Stemmer("english", 0).stemWord  # Without its own cache, which threads cannot share.


class Word(NamedTuple):
    """Of a query. A text has it if it has the `whole` term, or `needed` of the `parts`."""

    whole: str | None
    parts: tuple[str, ...] = ()
    needed: int = 0

    def is_in(self, terms: set[str]) -> bool:
        return self.whole in terms or 0 < self.needed <= len(terms.intersection(self.parts))


def of_text(text: str) -> set[str]:
    return set().union(*map(_known.__getitem__, set(_tokens(text))))


def occurrences(text: str, wanted: Set[str]) -> list[str]:
    """Each wanted term, as often as the text has it."""
    return list(filter(wanted.__contains__, chain.from_iterable(map(_known.__getitem__, _tokens(text)))))


def of_query(query: str) -> list[Word]:
    """In the order given. Words such as "the" count only in a query that has no others."""
    pieces = [piece for token in _tokens(query) for piece in _pieces(token)]
    telling = [each for each in pieces if each[0].lower() not in STOP_WORDS]
    return list(dict.fromkeys(word for each in telling or pieces if (word := _as_word(*each))))


def folded(text: str) -> str:
    """For comparing texts without regard to case, accents, colours or spacing."""
    return " ".join(_unaccented(_uncoloured(text)).casefold().split())


def holds(wanted: str, text: str) -> bool:
    """`wanted` is folded. Most texts are ruled out without the cost of folding them."""
    is_plain = text.isascii() and "\x1b" not in text
    return not (is_plain and max(wanted.split(), key=len) not in text.lower()) and wanted in folded(text)


def has_words(text: str, wanted: str) -> bool:
    """In any order, and as parts of words too."""
    text = folded(text)
    return all(word in text for word in folded(wanted).split())


def is_named(wanted: str, name: str, key: str) -> bool:
    """People do not see a conversation's id, so it counts only for what is written like one."""
    return has_words(f"{name} {key}" if ":" in wanted else name, wanted)


def _tokens(text: str) -> list[bytes]:
    return _uncoloured(text).replace("→", " ").encode(errors="replace").translate(SEPARATORS).split()


class KnownTokens(dict[bytes, tuple[str, ...]]):
    """Indexing looks up millions of tokens, and a dict is quicker at that than `lru_cache`."""

    def __missing__(self, token: bytes) -> tuple[str, ...]:
        if len(self) >= KNOWN_TOKENS:
            self.clear()
        return self.setdefault(token, _of_token(token))


_known = KnownTokens()


def _of_token(token: bytes) -> tuple[str, ...]:
    if token.isdigit() or (token.isalpha() and token[1:].islower()):  # Most are.
        return (_term(token.decode()),)
    found = ((*piece, *_pairs(piece)) if longest else _of_name(piece) for piece, longest in _pieces(token))
    return tuple(term for each in found for term in each)


def _pieces(token: bytes) -> Iterator[tuple[str, int]]:
    """Its names, each with 0, and its runs of an unspaced script, each with that script's longest word."""
    text = _unaccented(token.decode())
    for longest, characters in [((0, ""), text)] if text.isascii() else groupby(text, _script):
        if longest and longest[0]:
            yield "".join(characters), longest[0]
        elif longest:
            yield from ((name, 0) for each in "".join(characters).split("..") if (name := each.strip(".-")))


@lru_cache(maxsize=5000)
def _script(character: str) -> tuple[int, str] | None:
    """None between words. In many scripts a vowel is a mark, and no letter, but it is part of its word."""
    if character not in "_.-" and unicodedata.category(character)[0] not in "LMN":
        return None
    unspaced = ((size, each) for each, size in UNSPACED.items() if re.match(f"[{each}]", character))
    return next(unspaced, (0, ""))


def _of_name(name: str) -> tuple[str, ...]:
    """`vendorBlob.tar` gives vendorblobtar, vendorblob, vendor, blob and tar."""
    words = [name]
    for part in name.replace("-", ".").split("."):
        words += [part, part[:SHORT_HASH]] if HASH.fullmatch(part) else [part, *WORD_BREAK.split(part)]
    return tuple(dict.fromkeys(filter(None, map(_term, dict.fromkeys(words)))))


def _as_word(piece: str, longest: int) -> Word | None:
    if longest:  # A longer run is a sentence, of which a text need only share some.
        pairs = tuple(dict.fromkeys(_pairs(piece)))
        needed = len(pairs) if len(piece) <= longest else max(1, min(len(pairs), longest) // 3)
        return Word(None, pairs, needed) if pairs else Word(piece)
    whole, *parts = _of_name(piece) or [""]
    if HASH.fullmatch(piece):
        return Word(whole, tuple(parts), len(parts))
    smallest = {_term(each) for part in re.split("[.-]", piece) for each in WORD_BREAK.split(part)} - {
        "",
        whole,
    }
    return Word(whole, tuple(each for each in parts if each in smallest), len(smallest)) if whole else None


@lru_cache(maxsize=10_000)
def _term(word: str) -> str:
    plain = word.replace("_", "").replace(".", "").replace("-", "").casefold()[:LONGEST_TERM]
    return str(_stem(IRREGULAR.get(plain, plain)))


def _pairs(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]


def _uncoloured(text: str) -> str:
    return COLOUR.sub("", text) if "\x1b" in text else text


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    bare = ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).translate(STROKED)
