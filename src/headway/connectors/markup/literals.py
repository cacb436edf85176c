"""Rules for the Markdown parser, which keep addresses, sums and names from being read as emphasis."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis

SCHEME = re.compile(r"https?\Z", re.IGNORECASE)
AFTER_SCHEME = re.compile(r"://(?:\\[*_~]|[^\s<>`|\"\\\x00-\x1f“”«»…—、。，：；！？（）「」])+")
ADDRESS = re.compile(f"(https?{AFTER_SCHEME.pattern})", re.IGNORECASE)
BRACKETS = {")": "(", "]": "[", "}": "{"}
INNER_STARS = re.compile(r"(?<=[A-Za-z0-9)\]/])\*+(?=[A-Za-z0-9(/.])")
PRODUCT = re.compile(r"(?<=\d)\*+\d")
SPECIAL_NAME = re.compile(r"__[a-z][a-z0-9_]{0,40}?__(?!\w)")  # Such as `__init__`.
UNSAFE_IN_A_LINK = re.compile(r"[\s<>`|\"\x00-\x1f]")


class Parser(MarkdownIt):
    def __init__(self, options: dict[str, object]) -> None:
        super().__init__("commonmark", options)
        self.inline.ruler.before("emphasis", "address", _address)
        self.inline.ruler.before("emphasis", "inner_stars", _inner_stars)
        self.inline.ruler.before("emphasis", "special_name", _special_name)

    def normalizeLink(self, url: str) -> str:
        return UNSAFE_IN_A_LINK.sub(lambda found: "".join(f"%{each:02X}" for each in found[0].encode()), url)

    def normalizeLinkText(self, link: str) -> str:
        return link


def without_punctuation(address: str) -> str:
    """Without what ends the sentence or the brackets around it."""
    surplus = {end: address.count(end) - address.count(start) for end, start in BRACKETS.items()}
    length = len(address)
    while (last := address[length - 1]) in ".,:;!?'" or surplus.get(last, 0) > 0:
        surplus[last] = surplus.get(last, 0) - 1
        length -= 1
    return address[:length]


def _address(state: StateInline, silent: bool) -> bool:
    """The parser stops at the colon, when the scheme is already in its pending text."""
    if silent or not (rest := AFTER_SCHEME.match(state.src, state.pos, state.posMax)):
        return False
    if not (scheme := SCHEME.search(state.pending[-5:])):
        return False
    written = without_punctuation(_before_closers(rest[0], state))
    state.pending = state.pending[: -len(scheme[0])]
    state.push("address", "", 0).content = scheme[0] + written.replace("\\", "")
    state.pos += len(written)
    return True


def _before_closers(written: str, state: StateInline) -> str:
    """In `**https://example.invalid**`, the last stars are the emphasis's own."""
    for marker in set("*_~") & set(written):
        runs = (each for each in state.delimiters if each.marker == ord(marker))
        if (count := sum(each.open - each.close for each in runs)) > 0:
            closer = re.escape(marker * (count * 2 if marker == "~" else count))
            if found := re.search(rf"(?<!\\){closer}(?=[^A-Za-z0-9/]*\Z)", written):
                written = written[: found.start()]
    return written


def _inner_stars(state: StateInline, silent: bool) -> bool:
    """Stars inside a word, a sum or a path begin no emphasis. Between digits they end none either."""
    if silent or not INNER_STARS.match(state.src, state.pos, state.posMax):
        return False
    is_product, first = PRODUCT.match(state.src, state.pos), len(state.delimiters)
    emphasis.tokenize(state, silent)
    for each in state.delimiters[first:]:
        each.open, each.close = False, each.close and not is_product
    return True


def _special_name(state: StateInline, silent: bool) -> bool:
    if silent or not (name := SPECIAL_NAME.match(state.src, state.pos, state.posMax)):
        return False
    state.pending += name[0]
    state.pos = name.end()
    return True
