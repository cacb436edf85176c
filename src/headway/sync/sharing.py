"""What of a session is shared, and what is taken back from one that was. No I/O."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from headway.context.edits import edits_in
from headway.context.entries import ERASED, OF_A_RUN, SYSTEM, USER, HistoryEntry, Kind
from headway.context.locating import composed, folder_name
from headway.memory.exchanges import Exchange, exchanges
from headway.project.folder import timestamp
from headway.sync import format

MAY_REMAIN = (
    "The remote's host may keep unreferenced objects for a while, "
    "and others' sessions may have quoted the text."
)

Clean = Callable[[str], str]  # Takes secrets and this machine's paths out of a text.


class Share(NamedTuple):
    entries: Sequence[HistoryEntry] = ()
    dropped: Set[str] = frozenset()  # The exchanges that are not shared, even if they once were.


def share_of(entries: Sequence[HistoryEntry], undos: Iterable[tuple[float, bool]], person: str) -> Share:
    """`entries` are one session's, in order. Its tool calls only help to tell how each exchange ended."""
    found = exchanges((each for each in entries if each.kind is not Kind.TITLE), undos)
    live = {
        each.id: each
        for each in found
        if each.is_live
        and each.request
        and each.request.is_request
        and not (each.request.speaker_id or "").startswith(OF_A_RUN)
    }
    shared = [
        each._replace(speaker=person) if each.speaker == USER else each
        for each in entries
        if each.kind in format.KINDS and (each.kind is Kind.TITLE or each.exchange in live)
    ]
    dropped = {each.id for each in entries if each.is_request} - live.keys()
    return Share([*shared, *map(_outcome_of, live.values())], dropped)


def cleaned(entries: Iterable[HistoryEntry], clean: Clean) -> list[HistoryEntry]:
    """An edit keeps only the files that are in the repository."""
    kept = []
    for entry in entries:
        if entry.kind is Kind.EDIT:
            edits = (each for each in edits_in(entry.text) if format.is_in_the_repository(each.path))
            text = "\n".join(each.to_text() for each in edits if clean(each.path) == each.path)
        else:
            text = clean(entry.text)
        if text:
            kept.append(entry._replace(text=text, branch=entry.branch and clean(entry.branch)))
    return kept


def merged(sent: Sequence[HistoryEntry], own: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """What was sent stays, although the history may have lost it. What was erased there stays erased."""
    entries = {(each.id, each.kind): each for each in (*sent, *own)}
    entries |= {(each.id, each.kind): each for each in sent if each.text == ERASED}
    # To the millisecond, as a file has it, so that a second merge changes no order.
    return sorted(entries.values(), key=lambda each: timestamp(each.at))


def without(entries: Iterable[HistoryEntry], dropped: Set[str], forgotten: Set[str]) -> list[HistoryEntry]:
    """A forgotten message leaves a mark, as in the history. With no request left, nothing is."""
    kept = [
        each._replace(text=ERASED) if each.id in forgotten and each.kind is not Kind.OUTCOME else each
        for each in entries
        if (each.kind is Kind.TITLE or each.exchange not in dropped)
        and not (each.id in forgotten and each.kind is Kind.EDIT)
    ]
    return kept if any(each.is_request for each in kept) else []


def path_hider(checkouts: Iterable[str], others: Mapping[str, str]) -> Clean:
    """A path in a checkout becomes relative. `others` has what stands for each other folder."""
    names = {
        spelling: name
        for folder, name in (*others.items(), *((each, ".") for each in checkouts))
        for spelling in (folder.rstrip("/"), composed(folder).rstrip("/"))
        if spelling
    }
    # Claude Code names a project's folder after its path, with dashes.
    names |= {folder_name(each): f"-{name}" for each, name in names.items() if each.count("/") > 1}
    # A short one, such as /root, is also the end of many other paths.
    patterns = (
        (r"(?<![\w.-])" if each.count("/") == 1 else "") + re.escape(each) + (r"(?!-)" if "/" in each else "")
        for each in sorted(names, key=len, reverse=True)
    )
    pattern = re.compile(rf"({'|'.join(patterns)})(?!\.?\w)(/(?=[\w.]))?")

    def replacement(found: re.Match[str]) -> str:
        name, slash = names[found[1]], found[2] or ""
        return "" if name == "." and slash else name + slash

    return lambda text: pattern.sub(replacement, text) if any(each in text for each in names) else text


def _outcome_of(exchange: Exchange) -> HistoryEntry:
    request = exchange.request
    assert request
    text = "\n".join(filter(None, [exchange.outcome, exchange.cause]))
    key = f"{request.id}/outcome"
    return HistoryEntry(key, request.session, request.at, SYSTEM, Kind.OUTCOME, text, exchange=request.id)
