"""Commands for what must not be forgotten: pins and the brief."""

from headway.conversation.commands.call import Call
from headway.conversation.engine import prompts
from headway.conversation.reply import Code, Line, Reply, Section, mono, say
from headway.errors import HeadwayError
from headway.project.pins import project_pins, with_pin, without_pin
from headway.store.records import Inheritance


async def pin(call: Call) -> Reply:
    record = call.ledger.record
    record.pins = with_pin(record.pins, call.argument)
    return say(f"📌 Pinned as {len(record.pins)}. The agent gets it with the next message.")


async def unpin(call: Call) -> Reply:
    if not (call.argument.isdecimal() and len(call.argument) < 6):
        raise HeadwayError("Say which pin, by its number in !pins.")
    record, number = call.ledger.record, int(call.argument)
    before, record.pins = record.pins, without_pin(record.pins, number)
    return say(f"Unpinned: {before[number - 1]}")


async def pins(call: Call) -> Reply:
    own: list[Line] = [[f"{number}. {text}"] for number, text in enumerate(call.ledger.record.pins, 1)]
    shared: list[Line] = [[f"• {text}"] for text in project_pins(call.parts.site.folder)]
    groups = {"This conversation": own, "The whole project (headway pin)": shared}
    if not (own or shared):
        return say("Nothing is pinned. ", mono("!pin TEXT"), " pins a rule that survives every compaction.")
    return Reply(
        icon="📌",
        title="Pins",
        sections=[Section(title=title, lines=lines) for title, lines in groups.items() if lines],
    )


async def brief(call: Call) -> Reply:
    ledger, site = call.ledger, call.parts.site
    owed = prompts.inheritance_of(ledger.session) if ledger.session else ledger.record.inheritance
    text = await prompts.brief(site, prompts.all_pins(ledger, site), owed or Inheritance())
    return say("This is what the agent gets after a compaction or a handoff:", code=Code(text=text))
