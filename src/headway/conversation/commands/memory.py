"""Commands for what must not be forgotten: pins and the brief."""

from headway.conversation import briefing
from headway.conversation.commands.call import Call
from headway.conversation.reply import Code, Line, Reply, Section, mono, say
from headway.errors import HeadwayError
from headway.project.pins import project_pins, with_pin, without_pin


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
    conversation = call.conversation
    text = await briefing.preview(conversation.workspace, conversation.record, conversation.session)
    return say("This is what the agent gets after a compaction or a handoff:", code=Code(text=text))
