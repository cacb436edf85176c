"""Commands that show how things stand."""

import asyncio
import time

from headway.context.events import Spend
from headway.context.reading import breakdown, read
from headway.conversation import words
from headway.conversation.commands.call import Call
from headway.conversation.commands.sessions import all_sessions, find_session
from headway.conversation.commands.table import GROUPS, Command
from headway.conversation.reply import Code, Line, Moment, Reply, Section, mono, say_lines
from headway.conversation.status.facts import Facts, Link
from headway.conversation.status.view import short_status, status_reply
from headway.errors import HeadwayError
from headway.store.records import Json


async def show_help(_: Call) -> Reply:
    return help_reply()


def help_reply() -> Reply:
    def line(command: Command) -> Line:
        return [mono(command.usage), f" {command.summary}"]

    sections = [Section(title=title, lines=list(map(line, group))) for title, group in GROUPS.items()]
    return Reply(title="Headway commands", sections=sections)


async def status(call: Call) -> Reply:
    conversation, message = call.conversation, call.message
    asked_at = time.time()
    is_short = call.argument.lower() == "short"
    other = await find_session(call, call.argument) if call.argument and not is_short else None
    (snapshot, project), _ = await asyncio.gather(
        conversation.workspace.look(), conversation.prepare_status()
    )
    facts = Facts(
        conversation.agent.name,
        other or conversation.session,
        conversation.record,
        conversation.agent,
        Link(True, message.bot_name, message.connected_since),
        snapshot,
        project,
        len(conversation.waiting),
        asked_at,
        not conversation.is_warm,
    )
    conversation.status_was_shown()
    return short_status(facts) if is_short else status_reply(facts)


async def context(call: Call) -> Reply:
    await call.conversation.measure()
    session = call.conversation.record.live_session(call.conversation.session)
    if not (reading := read(session.meter)) or not session.categories:
        raise HeadwayError("Nothing has been measured in this session yet.")
    rows = breakdown(session.categories, reading)
    width = max(len(name) for name, _ in rows)
    table = "\n".join(
        f"{name:<{width}}  {tokens:>9,}  {tokens / reading.window:>4.0%}" for name, tokens in rows
    )
    footer = "The total is measured. Its split into categories is Claude Code's estimate."
    return say_lines(
        [words.gauge_line(reading)], code=Code(text=table), footer=None if reading.estimated else footer
    )


async def usage(call: Call) -> Reply:
    conversation = call.conversation
    spends = [each.meter.spend for each in await all_sessions(call) if each.meter.spend]
    if not spends:
        raise HeadwayError("Nothing has been used in this conversation yet.")
    sections = []
    if conversation.session and conversation.session.meter.spend:
        sections.append(Section(title="This session", lines=_spend_lines([conversation.session.meter.spend])))
    if len(spends) > 1 or not sections:
        title = f"This conversation ({words.plural(len(spends), 'session')})"
        sections.append(Section(title=title, lines=_spend_lines(spends)))
    if conversation.session and conversation.session.rate_limit:
        sections.append(Section(title="Rate limit", lines=_rate_limit_lines(conversation.session.rate_limit)))
    footer = "Claude Code's own figures for finished turns, at list prices."
    return Reply(icon="🧾", title=f"{conversation.agent.name} Usage", sections=sections, footer=footer)


def _spend_lines(spends: list[Spend]) -> list[Line]:
    total = Spend._make(map(sum, zip(*spends, strict=True)))
    return [
        [f"Cost: {words.dollars(total.cost)}"],
        [f"Input: {total.input:,} tokens"],
        [f"Cache: {total.cache_read:,} tokens read, {total.cache_write:,} written"],
        [f"Output: {total.output:,} tokens"],
    ]


def _rate_limit_lines(state: Json) -> list[Line]:
    kind = str(state.get("rateLimitType") or "").replace("_", " ")
    lines: list[Line] = [[f"State: {str(state.get('status')).replace('_', ' ')}" + (kind and f" ({kind})")]]
    if isinstance(used := state.get("utilization"), int | float):
        lines.append([f"Used: {used:.0%}"])
    if isinstance(resets := state.get("resetsAt"), int | float):
        lines.append(["Resets: " if resets > time.time() else "Was reset: ", Moment(at=resets)])
    return lines
