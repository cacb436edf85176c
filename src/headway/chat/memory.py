"""Commands for the history: the brief, a recap, recall, `why`, and forgetting."""

import re
from collections.abc import Sequence

from headway.chat.call import Call
from headway.chat.pins import pin_line, pins_here
from headway.chat.senders import may_change_the_project
from headway.context.entries import ARROW, ERASED, LOCAL_PLATFORMS, Kind
from headway.errors import HeadwayError
from headway.memory import forget as forgetting
from headway.memory import showing, stored
from headway.memory import why as reasons
from headway.memory.access import View
from headway.memory.brief import Material
from headway.memory.brief_words import Said, said_in
from headway.memory.exchanges import Outcome
from headway.memory.search import Hit, by_exchange, search
from headway.replies import words
from headway.replies.reply import Button, Code, Line, Link, Moment, Reply, Section, mono, say, say_lines
from headway.store.record import short_tag

BRIEF_CHARACTERS = 8000
HITS_SHOWN = 6
RECAP_LINES = 8
EXCERPT_CHARACTERS = 240
CONFIRMED = re.compile(r"(.+) --yes ([0-9a-f]{8})", re.DOTALL)


async def brief(call: Call) -> Reply:
    conversation = call.conversation
    owed, percent = (
        stored.owed_now(conversation.record, conversation.session),
        conversation.agent.brief.max_percent,
    )
    text = str(
        await conversation.with_material(lambda folder, found: stored.brief(folder, found, owed, percent))
    )
    opening = "what the agent gets after a compaction or a handoff"
    if len(text) > BRIEF_CHARACTERS:
        return say(f"The attached file is {opening}.", file=call.attach("brief.txt", text))
    return say(f"This is {opening}:", code=Code(text=text))


async def recap(call: Call) -> Reply:
    found = await call.conversation.with_material(lambda _, found: found)
    if not (said := [each for each in said_in(found.exchanges) if each.entry.text != ERASED]):
        return say("Nothing has been said to the agent here yet.")
    groups = _recap(found, said, is_waiting=bool(call.conversation.record.open_request))
    sections = [
        Section(
            title=f"{title} (the last {RECAP_LINES} of {len(lines):,})"
            if len(lines) > RECAP_LINES
            else title,
            lines=[[f"• {words.one_line(each, EXCERPT_CHARACTERS)}"] for each in lines[-RECAP_LINES:]],
        )
        for title, lines in groups.items()
        if lines
    ]
    footer = (
        "These are extracts from the record, so a decision can be missing. !recall TEXT searches all of it."
    )
    return Reply(icon="🧭", title="Recap", sections=sections, footer=footer)


async def recall(call: Call) -> Reply:
    if not (query := call.argument):
        raise HeadwayError("Say what to look for: !recall TEXT.")

    def look(seen: View) -> tuple[list[Hit], str | None]:
        hits = search(seen.sources, query, HITS_SHOWN)
        absent = showing.about_absent(seen.sources, query) if hits else None
        return hits, " ".join(filter(None, [absent, seen.remark])) or None

    hits, remark = await call.conversation.look(call.message, look)
    pinned: list[Line] = [["📌 ", *pin_line(pin)] for pin in showing.pins_about(query, await pins_here(call))]
    if not (hits or pinned):
        return say(f"Nothing in {_reach(call)} matches.", footer=remark)
    sections = [*([Section(lines=pinned)] if pinned else []), *_grouped(call, hits, query)]
    return Reply(icon="🔎", title="Recall", sections=sections, footer=remark)


async def why(call: Call) -> Reply:
    def look(seen: View) -> tuple[list[reasons.Reason], str | None]:
        return reasons.why(
            seen.sources, reasons.target_of(call.argument, call.conversation.workspace.path)
        ), seen.remark

    found, remark = await call.conversation.look(call.message, look)
    if not found:
        return say(reasons.UNKNOWN, footer=remark)
    sections = [
        Section(lines=[_heading(call, each.edit), *_bulleted(each.lines())]) for each in found[:HITS_SHOWN]
    ]
    more = f"and {len(found) - HITS_SHOWN:,} earlier" if len(found) > HITS_SHOWN else None
    return Reply(
        icon="🔎", title=f"Why {words.one_line(call.argument, 100)}", sections=sections, footer=more or remark
    )


async def forget(call: Call) -> Reply:
    """The preview names what it found by a fingerprint, so that `!confirm` erases that or nothing."""
    confirmed, folder = CONFIRMED.fullmatch(call.argument), call.conversation.workspace.path
    text = confirmed[1] if confirmed else call.argument

    def prepare(seen: View) -> tuple[forgetting.Forgetting, str, bool]:
        found = forgetting.prepare(
            seen.sources, folder, text, may_change_the_project(call.conversation.agent, call.message)
        )
        fingerprint = short_tag(" ".join([*(each.entry.id for each in found.hits), *found.notable]))
        if is_confirmed := bool(confirmed and confirmed[2] == fingerprint):
            found.carry_out()
        return found, fingerprint, is_confirmed

    found, fingerprint, is_done = await call.conversation.look(call.message, prepare, is_thorough=True)
    if not found.finds_anything:
        return say(f"No message in {_reach(call)} holds that text.")
    count, others = words.plural(len(found.hits), "message"), _bulleted(found.notable)
    ending = ", and these:" if others else "."
    if not is_done:
        lines: list[Line] = [
            [f"This would erase {count} from recall and from later briefs{ending}"],
            *others,
        ]
        more: list[Line] = (
            [[f"and {len(found.hits) - HITS_SHOWN:,} more"]] if len(found.hits) > HITS_SHOWN else []
        )
        return Reply(
            sections=[
                *_grouped(call, found.hits[:HITS_SHOWN], text),
                Section(lines=[*more, *lines, ["Send ", mono("!confirm"), " to go on."]]),
            ],
            buttons=[call.ask_to_confirm("Forget", f"!forget {text} --yes {fingerprint}")],
        )
    return say_lines(
        [f"🧽 Erased {count} from recall, from later briefs and from Headway's other records{ending}"],
        *others,
        ["Headway cannot erase these copies:"],
        *_bulleted(found.out_of_reach),
        [mono("!reset"), " starts a session that has not read it."],
        buttons=[Button(label="Reset", command="!reset ask", danger=True)],
    )


def _recap(found: Material, said: list[Said], is_waiting: bool) -> dict[str, list[str]]:
    first, *later = said
    goal, decided = (
        found.notes.goal,
        [each for each in later if each.chooses or each.entry.kind in (Kind.ANSWER, Kind.DENIAL, Kind.PLAN)],
    )
    latest = found.exchanges[-RECAP_LINES:]
    unfinished = [
        each
        for each in latest
        if each.outcome in (Outcome.OPEN, Outcome.INTERRUPTED) and not each.is_sent_again
    ]
    answer = found.last_answer
    return {
        "Goal" if goal else "First request": [goal or _in_short(first)],
        "Decisions": [
            *(f"Pinned: {pin.text}" for pin in found.pins),
            *found.notes.decisions,
            *map(_in_short, decided),
        ],
        "What people asked for": [
            _in_short(each)
            for each in (said if goal else later)
            if each not in decided and not each.only_assents
        ],
        "Files changed": list(found.files),
        "The agent's last answer": [answer.text] if answer and answer.text != ERASED else [],
        "Open": [
            *(
                f"{words.one_line(each.request.text, 120)} ({each.outcome_in_words})"
                for each in unfinished
                if each.request
            ),
            *found.tasks,
            *(["The agent waits for an answer."] if is_waiting else []),
            *([f"Next step: {found.notes.next_step}"] if found.notes.next_step else []),
        ],
    }


def _in_short(said: Said) -> str:
    entry, exchange = said.entry, said.exchange
    text = words.one_line(entry.text.replace(ARROW, " → "), 150)
    text = f"approved a plan: {text}" if entry.kind is Kind.PLAN else text
    question = (
        f", to “…{' '.join(said.replies_to.split())[-70:]}”" if said.chooses and said.replies_to else ""
    )
    remark = (
        "" if exchange.outcome in (Outcome.ANSWERED, Outcome.OPEN) else f"({exchange.outcome_in_words[:70]}) "
    )
    return f"{remark}{entry.speaker}: {text}{question}"


def _bulleted(texts: Sequence[str]) -> list[Line]:
    return [[f"• {text}"] for text in texts]


def _reach(call: Call) -> str:
    if call.conversation.agent.recall.scope != "all":
        return "this conversation"
    return (
        "this repository's local sessions"
        if call.message.address.platform in LOCAL_PLATFORMS
        else "this channel"
    )


def _grouped(call: Call, hits: Sequence[Hit], query: str) -> list[Section]:
    def marked(spans: list[showing.Span]) -> Line:
        return [mono(text) if is_match else text for text, is_match in spans]

    sections = []
    for group in by_exchange(hits):
        lines = [_heading(call, group[0])]
        if asked := showing.request_line(group, query):
            lines.append(["Asked: ", *marked(asked)])
        for entry in (hit.entry for hit in group):
            voice = (
                entry.speaker
                if entry.kind in (Kind.PROMPT, Kind.AGENT)
                else showing.voice(entry).replace("_", " ")
            )
            lines.append([f"{voice}: ", *marked(showing.excerpt(entry.text, query, EXCERPT_CHARACTERS))])
        sections.append(Section(lines=lines))
    return sections


def _heading(call: Call, hit: Hit) -> Line:
    first, is_here = hit.exchange.request or hit.entry, hit.conversation == call.message.conversation
    place = (
        "this conversation" if is_here else "another thread" if first.link else showing.place_in_words(hit)
    )
    branch: Line = [" · ", mono(hit.branch)] if hit.branch else []
    where = Link(url=first.link, label=place) if first.link else place
    return [
        Moment(at=first.at),
        f" · {first.speaker} · ",
        where,
        *branch,
        f" · {hit.exchange.outcome_in_words}",
    ]
