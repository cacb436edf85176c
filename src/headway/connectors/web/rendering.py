"""Replies and history as data for the page. Markdown becomes a tree of tags, so no HTML is sent."""

from collections import defaultdict
from typing import NamedTuple

from aiohttp import web
from markdown_it.tree import SyntaxTreeNode

from headway.commands.headings import NAME_CHARACTERS
from headway.connectors.markup.markdown import SAFE_LINK, parse, plain
from headway.connectors.web.sources import number
from headway.context.entries import TEAM, ExchangeStatus, HistoryEntry, Kind
from headway.history.passages import Passage
from headway.memory import showing
from headway.memory.access import Source
from headway.memory.candidates import statuses_of
from headway.memory.code.checkout import Checker
from headway.memory.code.states import Code
from headway.memory.exchanges import Outcome
from headway.memory.search import as_hits
from headway.replies.reply import Reply
from headway.replies.text import without_controls
from headway.store.records import InboxMessage
from headway.types import Json

Node = str | Json

CUT, CUT_OF_HIT = 4000, 400_000  # Characters.
QUERY_CHARACTERS = 1000
BLOCKED = "blocked by a hook, so the agent never got it"


class Wanted(NamedTuple):
    """The message that somebody opened, and the search that found it."""

    id: str | None
    query: str
    start: int  # Where in its text the hit was.

    @classmethod
    def of(cls, request: web.Request) -> "Wanted":
        query = request.query.get("q", "")[:QUERY_CHARACTERS]
        return cls(request.query.get("at"), query, number(request, "start") or 0)


def render(reply: Reply) -> Json:
    return {**reply.to_json(), "markdown": markdown(reply.markdown)}


def markdown(text: str) -> list[Node]:
    return _children(parse(text)) if text else []


def render_message(message: InboxMessage) -> Json:
    return {
        "key": message.key,
        "at": message.received_at,
        "text": message.as_typed,
        "files": [each.name for each in message.attachments],
    }


def spans(text: str, query: str) -> list[Node]:
    """With the query's words marked."""
    found = filter(None, showing.marked(text, query))
    return [each if isinstance(each, str) else {"tag": "mark", "children": [each.mono]} for each in found]


def entries(
    source: Source, conversation: str, said: list[HistoryEntry], wanted: Wanted, tree: Checker
) -> list[Json]:
    """The first of each exchange tells an unusual outcome, and what became of any code that it wrote."""
    first = {each.exchange: each for each in reversed(said) if each.exchange}
    hits = as_hits([(source, Passage(each, conversation, 0, 0, 0)) for each in first.values()])
    statuses, about = source.database.run_here(statuses_of, {*first}), defaultdict[HistoryEntry, Json](dict)
    for hit in hits:
        if statuses.get((conversation, hit.entry.exchange)) == ExchangeStatus.BLOCKED:
            about[hit.entry]["outcome"] = BLOCKED
        elif hit.exchange.outcome not in (Outcome.ANSWERED, Outcome.OPEN):
            about[hit.entry]["outcome"] = showing.one_line(hit.exchange.outcome_in_words)
        code = tree.of_exchange(source, conversation, hit.exchange) if hit.exchange.edits else None
        if code and code.of == "exchange":
            about[hit.entry] |= code_json(code)
    return [_entry(each, wanted) | about[each] for each in said]


def code_json(code: Code | None) -> Json:
    return {"code": code and code.to_json(), "code_in_words": code and showing.one_line(code.in_words())}


def name_of(entry: HistoryEntry) -> str:
    return showing.one_line(entry.speaker)[:NAME_CHARACTERS]


def _entry(entry: HistoryEntry, wanted: Wanted) -> Json:
    is_wanted = entry.id == wanted.id
    cut = CUT_OF_HIT if is_wanted else CUT
    begin = max(wanted.start - cut // 2, 0) if is_wanted and len(entry.text) > cut else 0
    text = without_controls(entry.text[begin : begin + cut])
    tree, marked = markdown(text) if entry.kind is Kind.AGENT else None, None
    if is_wanted and wanted.query and tree:
        tree = _with_marks(tree, wanted.query)
    elif is_wanted and wanted.query:
        marked = _with_best_line(text, wanted.query, wanted.start - begin)
    return entry._asdict() | {
        "speaker": name_of(entry),
        "link": None if entry.place == TEAM else entry.link,  # A colleague's could lead anywhere.
        "text": text,
        "markdown": tree,
        "marked": marked,
        "is_cut": len(entry.text) > cut,
    }


def _with_marks(tree: list[Node], query: str) -> list[Node]:
    marked: list[Node] = []
    for node in tree:
        if isinstance(node, str):
            marked += spans(node, query)
        else:
            marked.append(node | {"children": _with_marks(node["children"], query)})
    return marked


def _with_best_line(text: str, query: str, start: int) -> list[Node]:
    """The line with the most of the query's words is `is_best`. Of equals, the first from `start` on."""
    words: dict[int, set[str]] = {}  # By where their line begins.
    at = line = 0
    for span in showing.marked(text, query):
        piece = span if isinstance(span, str) else span.mono
        if piece is not span:
            words.setdefault(line, set()).add(piece.casefold())
        elif "\n" in piece:
            line = at + piece.rindex("\n") + 1
        at += len(piece)
    if not words:
        return [text]
    hit_line = text.rfind("\n", 0, max(start, 0)) + 1
    begin = max(words, key=lambda each: (len(words[each]), each >= hit_line))
    end = begin + len(text[begin:].partition("\n")[0])
    before, best, after = (_with_marks([each], query) for each in (text[:begin], text[begin:end], text[end:]))
    return [*before, {"tag": "span", "is_best": True, "children": best}, *after]


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [each for node in parent.children for each in _nodes(node)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    match node.type:
        case "text" | "text_special":
            return [node.content]
        case "address":
            return [_link(node.content, node.content)]
        case "inline":
            return _children(node)
        case "softbreak" | "hardbreak":
            return [{"tag": "br", "children": []}]
        case "code_inline":
            return [{"tag": "code", "children": [node.content]}]
        case "fence" | "code_block":
            return [{"tag": "pre", "children": [node.content.removesuffix("\n")]}]
        case "link" | "image":  # An image is a link too: loading it would tell its host what the agent saw.
            target, label = str(node.attrs.get("href") or node.attrs.get("src") or ""), plain(node)
            if SAFE_LINK.fullmatch(target):
                return [_link(target, label or target)]
            return [label + (f" ({target})" if target else "")]
    return [{"tag": node.tag, "start": node.attrs.get("start"), "children": _children(node)}]


def _link(target: str, label: str) -> Node:
    return {"tag": "a", "href": target, "children": [label]}
