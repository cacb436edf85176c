"""Listing the sessions, and reading one from its start."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from textwrap import indent

from headway.commands import headings
from headway.commands.caller import Caller, Front
from headway.commands.filters import NO_FILTERS, Filters
from headway.context.entries import ARROW, HistoryEntry, Kind
from headway.errors import HeadwayError
from headway.history import passages
from headway.memory import search, sessions, showing
from headway.memory.access import View
from headway.memory.code import checkout
from headway.memory.code.states import Code, State
from headway.memory.exchanges import Exchange
from headway.memory.sessions import Session
from headway.project.folder import timestamp
from headway.project.git.process import first_few
from headway.replies.reply import Line, Link, Reply, Section, mono, say
from headway.replies.words import one_line, plural
from headway.sync import sent
from headway.types import Json

LISTED = {Front.CHAT: 10, Front.TOOL: 15}
USUALLY_LISTED = 20
CALL_CHARACTERS = 300
BRANCHES_NAMED, TASKS_NAMED = 3, 50
ADDED = {
    Kind.STEERING: "added",
    Kind.ANSWER: "answered",
    Kind.DENIAL: "refused",
    Kind.PLAN: "approved this plan",
    Kind.COMMAND: "ran",
}


def log(caller: Caller, filters: Filters = NO_FILTERS) -> Reply:
    limit = filters.limit or LISTED.get(caller.front, USUALLY_LISTED)
    with checkout.opened(caller.viewer.folder) as tree, caller.view() as seen:
        found = list(
            islice(sessions.newest_first(filters.applied(seen, caller.viewer.folder).sources), limit + 1)
        )
        if not found:
            return say(_why_nothing(seen, filters), footer=seen.remark, data=[])
        codes = [code_of(tree, each) for each in found[:limit]]
    more = (
        "There are older sessions. A larger limit or an earlier date shows them." if found[limit:] else None
    )
    how = {
        Front.SHELL: "`headway log ID` reads a session.",
        Front.TOOL: "`recall_read` reads a session, with its id.",
    }.get(caller.front, f"{caller.command('recall', '--read', 'ID')} reads a session.")
    return Reply(
        icon="🗂️",
        title="Sessions" if headings.is_chat(caller) else None,
        sections=[
            Section(heading=heading(caller, *each), lines=about(*each))
            for each in zip(found, codes, strict=False)
        ],
        footer=headings.sentences(more, how, seen.remark, tree.remark, _about_unsent(caller)),
        data=[to_json(*each) for each in zip(found, codes, strict=False)],
    )


def read(caller: Caller, start_of_id: str, with_tools: bool = False) -> Reply:
    """One session, as Markdown."""
    with checkout.opened(caller.viewer.folder) as tree, caller.view() as seen:
        session = sessions.find(seen.sources, start_of_id)
        document = _as_document(tree, session, session.exchanges, with_tools)
        return document.changed(footer=headings.sentences(seen.remark, tree.remark))


def read_around(caller: Caller, key: str, is_whole: bool, with_tools: bool = False) -> Reply:
    """The exchange of the entry with this id, or its whole session."""
    with checkout.opened(caller.viewer.folder) as tree, caller.view() as seen:
        found = search.read(seen.sources, key, 0)
        hit = found and found[0]
        if not (hit and (session := sessions.read(hit.source, hit.conversation, hit.entry.session))):
            raise HeadwayError("There is no message with that id within reach. Take one from `recall`.")
        chosen = [each for each in session.exchanges if is_whole or each.id == hit.entry.exchange]
        return _as_document(tree, session, chosen, with_tools)


def code_of(tree: checkout.Checkout, session: Session) -> Code | None:
    return tree.of_session(session.source, session.conversation, session.id)


def heading(caller: Caller, session: Session, code: Code | None) -> Line:
    """It begins with the time that the list is ordered by."""
    first, name = session.requests[0], f"session {session.id[:8]}"
    began, ended = (headings.in_utc(each)[:10] for each in (session.started, session.ended))
    branches = ", ".join(session.branches[-BRANCHES_NAMED:])
    return headings.joined(
        headings.when(caller, session.ended),
        f"begun {began}" if began != ended else None,
        headings.name(first),
        Link(url=first.link, label=name) if first.link and headings.is_chat(caller) else name,
        branches and mono(showing.one_line(branches)),
        plural(len(session.exchanges), "request"),
        code and showing.one_line(code._replace(of="exchange").in_words()),
    )


def about(session: Session, code: Code | None) -> list[Line]:
    marks = unfinished(session, code)
    return [[session.title], [f"Unfinished: {'; '.join(marks)}"]] if marks else [[session.title]]


def unfinished(session: Session, code: Code | None, tasks_named: int = 1) -> list[str]:
    """A task may have been done since, or without being ticked off."""
    tasks, step = session.open_tasks, session.next_step
    named = ", ".join(f"“{one_line(each, 60)}”" for each in tasks[:tasks_named])
    more = f" and {len(tasks) - tasks_named} more" if tasks[tasks_named:] else ""
    marks = [
        tasks and f"it left the {'tasks' if tasks[1:] else 'task'} {named}{more} open",
        session.was_cut and "its last turn was cut short",
        step and f"the next step is “{one_line(step, 100)}”",
        code
        and not code.has_landed
        and ("its code never landed here" if code.state is State.ABSENT else "its code is not merged"),
    ]
    return [each for each in marks if isinstance(each, str) and each]


def to_json(session: Session, code: Code | None) -> Json:
    return {
        "session": session.id,
        "title": session.title,
        "person": session.person,
        "branch": session.branch,
        "started": timestamp(session.started),
        "ended": timestamp(session.ended),
        "exchanges": len(session.exchanges),
        "code": code and code.to_json(),
        "unfinished": unfinished(session, code),
    }


def _why_nothing(seen: View, filters: Filters) -> str:
    if not filters.narrows:
        return "No session has been found here yet."
    like = sessions.branches_like(seen.sources, filters.branch) if filters.branch else []
    hint = f" Branches with that in their name: {showing.one_line(first_few(like))}." if like else ""
    return f"No session matches these filters.{hint}"


def _about_unsent(caller: Caller) -> str | None:
    """For the person at the machine, who alone can send them."""
    is_a_person_here = caller.front is Front.PLUGIN or caller.viewer.own is None
    if not (is_a_person_here and (count := sent.unsent(caller.viewer.folder))):
        return None
    return f"{plural(count, 'session')} {'is' if count == 1 else 'are'} not sent yet. Run `headway sync`."


def _as_document(
    tree: checkout.Checkout, session: Session, chosen: Sequence[Exchange], with_tools: bool
) -> Reply:
    code, listed = code_of(tree, session), []
    facts = [
        headings.name(session.requests[0]),
        f"session {session.id[:8]}",
        session.branch,
        code and code._replace(of="exchange").in_words(),
    ]
    blocks = [
        f"# {session.title}",
        showing.one_line(" · ".join(filter(None, [headings.in_utc(session.started), *facts]))),
    ]
    blocks += (
        [f"Unfinished: {'; '.join(marks)}."] if (marks := unfinished(session, code, TASKS_NAMED)) else []
    )
    for exchange in chosen:
        own = tree.of_exchange(session.source, session.conversation, exchange)
        calls = _calls(session, exchange) if with_tools else []
        blocks += _blocks(session.exchanges.index(exchange) + 1, exchange, own, calls)
        listed.append(
            _exchange_json(exchange, own)
            | ({"tool_calls": [each.text for each in calls]} if with_tools else {})
        )
    return Reply(markdown="\n\n".join(blocks), data=to_json(session, code) | {"exchanges": listed})


def _blocks(number: int, exchange: Exchange, code: Code | None, calls: list[HistoryEntry]) -> Iterator[str]:
    """What was said is quoted, so that its own headings and fences do not become the document's."""
    request = exchange.request
    assert request
    yield f"## {number}. {headings.name(request)}, {headings.in_utc(request.at)}"
    for entry, _ in exchange.words:
        if entry is not request:
            yield f"{headings.name(entry)} {ADDED.get(entry.kind, 'wrote')}:"
        yield _quoted(entry.text.replace(ARROW, "\n\n→ "))
    if calls:
        yield "Tool calls:\n\n" + "\n".join(
            f"- {_as_code(one_line(each.text, CALL_CHARACTERS))}" for each in calls
        )
    if exchange.answer:
        verb = "answered" if exchange.is_answered else "last wrote"
        yield f"The agent {verb}:\n\n{_quoted(exchange.answer.text)}"
    if exchange.files:
        yield f"Files: {', '.join(map(_as_code, exchange.files))}"
    is_own = code and code.of == "exchange"
    yield showing.one_line(
        f"Outcome: {exchange.outcome_in_words}{f' · {code.in_words()}' if code and is_own else ''}"
    )


def _exchange_json(exchange: Exchange, code: Code | None) -> Json:
    request = exchange.request
    assert request
    return {
        "id": request.id,
        "at": timestamp(request.at),
        "speaker": request.speaker,
        "request": request.text,
        "answer": exchange.answer and exchange.answer.text,
        "outcome": exchange.outcome,
        "files": exchange.files,
        "code": code and code.to_json(),
    }


def _calls(session: Session, exchange: Exchange) -> list[HistoryEntry]:
    scope = session.source.scope.unfiltered()._replace(
        conversation=session.conversation, kinds=[Kind.TOOL_CALL]
    )
    found = session.source.database.run_here(
        passages.select, scope, "exchange = ? AND start = 0", exchange.id
    )
    return [passages.shown(each.entry) for each in found]


def _quoted(text: str) -> str:
    return indent(text.strip(), "> ", lambda _: True)


def _as_code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{text}{fence}" if fence == "`" else f"{fence} {text} {fence}"
