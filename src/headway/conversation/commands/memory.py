"""Commands for what must not be forgotten, and for what must: pins, the brief and recall."""

import re

from headway.conversation import briefing, words
from headway.conversation.commands.call import Call
from headway.conversation.connector import short_tag
from headway.conversation.reply import Code, Line, Link, Moment, Reply, Section, mono, say, say_lines
from headway.errors import HeadwayError
from headway.project.pins import project_pins, with_pin, without_pin
from headway.recall import showing
from headway.store import erasing, messages
from headway.store.messages import Scope
from headway.store.search import Hit, search

BRIEF_CHARACTERS = 8000
HITS_SHOWN = 6
EXCERPT_CHARACTERS = 240
CONFIRMED = re.compile(r"(.+) --yes ([0-9a-f]{8})", re.DOTALL)


async def pin(call: Call) -> Reply:
    call.change(pins=(pinned := with_pin(call.conversation.record.pins, call.argument)))
    return say(f"📌 Pinned as {len(pinned)}. The agent gets it with the next message.")


async def unpin(call: Call) -> Reply:
    if not (call.argument.isdecimal() and len(call.argument) < 6):
        raise HeadwayError("Say which pin, by its number in !pins.")
    before, number = call.conversation.record.pins, int(call.argument)
    call.change(pins=without_pin(before, number))
    return say(f"Unpinned: {before[number - 1]}")


async def pins(call: Call) -> Reply:
    own: list[Line] = [[f"{number}. {text}"] for number, text in enumerate(call.conversation.record.pins, 1)]
    shared: list[Line] = [[f"• {text}"] for text in project_pins(call.conversation.workspace.folder)]
    groups = {"This conversation": own, "The whole project (headway pin)": shared}
    if not (own or shared):
        return say("Nothing is pinned. ", mono("!pin TEXT"), " pins a rule that survives every compaction.")
    return Reply(
        icon="📌",
        title="Pins",
        sections=[Section(title=title, lines=lines) for title, lines in groups.items() if lines],
    )


async def brief(call: Call) -> Reply:
    conversation, record = call.conversation, call.conversation.record
    memory = await conversation.recall(messages.recollection, Scope([record.id], record.remembers_since))
    text = await briefing.preview(
        conversation.agent, conversation.workspace, record, conversation.session, memory
    )
    opening = "what the agent gets after a compaction or a handoff"
    if len(text) > BRIEF_CHARACTERS:
        return say(f"The attached file is {opening}.", file=call.attach("brief.txt", text))
    return say(f"This is {opening}:", code=Code(text=text))


async def recall(call: Call) -> Reply:
    if not call.argument:
        raise HeadwayError("Say what to look for: !recall TEXT.")
    hits = await call.conversation.recall(
        search, call.argument, Scope([call.message.conversation]), HITS_SHOWN
    )
    if not hits:
        return say("Nothing in this conversation matches.")
    return Reply(icon="🔎", title="Recall", sections=[_shown(each, call.argument) for each in hits])


async def forget(call: Call) -> Reply:
    """The preview names the messages by a fingerprint, so that `!confirm` erases those or none."""
    conversation, confirmed = call.conversation, CONFIRMED.fullmatch(call.argument)
    text, scope = confirmed[1] if confirmed else call.argument, Scope([call.message.conversation])
    if not (hits := await conversation.recall(erasing.find, text, scope)):
        return say("No message in this conversation holds that text.")
    ids, count = [each.message.id for each in hits], words.plural(len(hits), "message")
    if not (confirmed and confirmed[2] == short_tag(" ".join(ids))):
        lines: list[Line] = [
            [
                f"This would erase {count} from recall and from later briefs. Send ",
                mono("!confirm"),
                " to go on.",
            ]
        ]
        button = call.ask_to_confirm("Forget", f"!forget {text} --yes {short_tag(' '.join(ids))}")
        return Reply(
            sections=[*(_shown(each, text) for each in hits[:HITS_SHOWN]), Section(lines=lines)],
            buttons=[button],
        )
    await conversation.query(erasing.erase, ids)
    await conversation.query(erasing.purge)
    sessions = ", ".join(dict.fromkeys(each.message.session[:8] for each in hits))
    return say_lines(
        [f"🧽 Erased {count} from recall and from later briefs."],
        [
            "Claude Code's own transcript still holds the text (",
            mono(sessions),
            "), and a session that has read it still knows it: ",
            mono("!reset"),
            " starts one that does not.",
        ],
        ["This chat, and Headway's record of it and its backups, also keep their copies."],
    )


def _shown(hit: Hit, query: str) -> Section:
    message = hit.message
    heading: Line = [f"{message.speaker} · {message.kind.replace('_', ' ')} · ", Moment(at=message.at)]
    link: Line = [" · ", Link(url=message.link, label="open")] if message.link else []
    return Section(lines=[[*heading, *link], [showing.excerpt(message.text, query, EXCERPT_CHARACTERS)]])
