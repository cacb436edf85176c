"""Commands for the history: the brief, a recap, recall, `why`, and forgetting."""

from headway.chat import adapter
from headway.chat.call import Call
from headway.chat.pins import pins_here
from headway.chat.senders import may_change_the_project
from headway.commands import forget as forgetting
from headway.commands import recall as searching
from headway.commands import why as explaining
from headway.context.entries import ARROW, ERASED, Kind
from headway.memory import stored
from headway.memory.brief import Material
from headway.memory.brief_words import Said, said_in
from headway.memory.exchanges import Outcome
from headway.replies import words
from headway.replies.reply import Code, Reply, Section, say

BRIEF_CHARACTERS = 8000
RECAP_LINES = 8
EXCERPT_CHARACTERS = 240


async def brief(call: Call) -> Reply:
    conversation = call.conversation
    owed = stored.owed_now(conversation.record, conversation.session)
    percent = conversation.agent.brief.max_percent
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
    pinned = await pins_here(call)
    reply = await adapter.run(call, lambda caller: searching.typed(caller, call.argument, pinned))
    if len(reply.markdown) > BRIEF_CHARACTERS:
        return say("The attached file has that session.", file=call.attach("session.md", reply.markdown))
    return reply


async def why(call: Call) -> Reply:
    return await adapter.run(call, lambda caller: explaining.why(caller, call.argument))


async def forget(call: Call) -> Reply:
    is_named = may_change_the_project(call.conversation.agent, call.message)
    return await adapter.run(call, lambda caller: forgetting.forget(caller, call.argument, is_named))


def _recap(found: Material, said: list[Said], is_waiting: bool) -> dict[str, list[str]]:
    first, *later = said
    goal = found.notes.goal
    decided = [
        each for each in later if each.chooses or each.entry.kind in (Kind.ANSWER, Kind.DENIAL, Kind.PLAN)
    ]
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
