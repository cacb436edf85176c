"""Text as search terms. Both databases index these and nothing else, so both find the same messages.

A term has only letters and digits, so nothing that a person types can be a database's syntax.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import chain

from Stemmer import Stemmer

# Thai, Japanese, Chinese and Korean: scripts in which a space does not end each word.
UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
NAME = re.compile(r"\w+(?:[.-]\w+)*")
WORD_BREAK = re.compile(r"_|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d+(?:_|$))")
HASH = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
SHORT_HASH = 7
LONGEST_TERM = 48
ACCENT = re.compile("[\u0300-\u036f]")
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


def of_text(text: str) -> set[str]:
    text = _unaccented(COLOUR.sub("", text))
    terms: set[str] = set()
    if not text.isascii():
        for run in UNSPACED_RUN.findall(text):
            terms.update(run, _pairs(run))
        text = UNSPACED_RUN.sub(" ", text)
    return terms.union(*map(_of_name, set(NAME.findall(text))))


def of_query(query: str) -> list[str]:
    """In the order given. Words such as "the" count only in a query that has no others."""
    query = _unaccented(query)
    names, runs = NAME.findall(UNSPACED_RUN.sub(" ", query)), UNSPACED_RUN.findall(query)
    telling = [name for name in names if name.lower() not in STOP_WORDS]
    # An ideograph can be a word by itself. A syllable seldom is.
    alone = (each for run in runs for each in run if len(run) == 1 or "\u3400" <= each <= "\u9fff")
    return list(dict.fromkeys(chain(*map(_of_name, telling or names), *map(_pairs, runs), alone)))


def folded(text: str) -> str:
    """For comparing texts without regard to case, accents, colours or spacing."""
    return " ".join(_unaccented(COLOUR.sub("", text)).casefold().split())


def has_words(text: str, wanted: str) -> bool:
    """In any order, and as parts of words too."""
    text = folded(text)
    return all(word in text for word in folded(wanted).split())


@lru_cache(maxsize=20_000)
def _of_name(name: str) -> tuple[str, ...]:
    """`vendorBlob.tar` gives vendorblobtar, vendorblob, vendor, blob and tar."""
    words = [name]
    for part in re.split("[.-]", name):
        words += [part, part[:SHORT_HASH]] if HASH.fullmatch(part) else [part, *WORD_BREAK.split(part)]
    plain = (re.sub("[_.-]", "", word).casefold()[:LONGEST_TERM] for word in dict.fromkeys(words))
    return tuple(_stem(IRREGULAR.get(word, word)) for word in plain if word)


def _pairs(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text))).translate(
        STROKED
    )
