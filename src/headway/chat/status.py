"""Commands that show how things stand, and the one that lifts a budget."""

import asyncio
import re
import time
from functools import partial

from sqlalchemy import Connection

from headway import budgets
from headway.chat.call import Call
from headway.chat.senders import how_to_be_named
from headway.chat.sessions import all_sessions, find_session
from headway.chat.threads import threads
from headway.config.settings import Agent
from headway.context.entries import LOCAL_PLATFORMS
from headway.context.events import Spend
from headway.context.usage import breakdown, read
from headway.errors import HeadwayError
from headway.project.checkpoints.access import Access
from headway.replies import words
from headway.replies.reply import Code, Line, Moment, Reply, Section, mono, say, say_lines
from headway.status.report import ConnectionStatus, StatusReport
from headway.status.view import short_status, status_reply
from headway.store import spending
from headway.store.records import InboxMessage
from headway.types import Json

LIFT = re.compile(r"\+?\$?([0-9]{1,6}(?:\.[0-9]{1,2})?)(?:\s+|$)(\S*)")
LIFTS_SHOWN = 10


async def status(call: Call) -> Reply:
    conversation, message = call.conversation, call.message
    if message.lacks_thread and call.argument.lower() in ("", "short"):
        return await threads(call)
    asked_at = time.time()
    is_short = call.argument.lower() == "short"
    other = await find_session(call, call.argument) if call.argument and not is_short else None
    (snapshot, project), _ = await asyncio.gather(
        conversation.workspace.look(access=Access(message.conversation)), conversation.prepare_status()
    )
    facts = StatusReport(
        conversation.agent.name,
        other or conversation.session,
        conversation.record,
        conversation.agent,
        ConnectionStatus(True, message.bot_name, message.connected_since),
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


async def commands(call: Call) -> Reply:
    if not (found := await call.conversation.repository_commands()):
        return say(
            "The repository has no commands or skills. Claude Code looks for them under ",
            mono(".claude/"),
            ".",
        )
    lines: list[Line] = [
        [mono(f"!run {each.name} {each.arguments}".strip()), f" {words.one_line(each.description, 120)}"]
        for each in found
    ]
    return Reply(title="The repository's commands and skills", sections=[Section(lines=lines)])


async def usage(call: Call) -> Reply:
    conversation = call.conversation
    spends = [each.meter.spend for each in await all_sessions(call) if each.meter.spend]
    sections = []
    if conversation.session and conversation.session.meter.spend:
        sections.append(Section(title="This session", lines=_spend_lines([conversation.session.meter.spend])))
    if len(spends) > len(sections):
        title = f"This conversation ({words.plural(len(spends), 'session')})"
        sections.append(Section(title=title, lines=_spend_lines(spends)))
    sections.append(
        Section(
            title="All of this agent's conversations",
            lines=await conversation.query(_agent_lines, conversation.agent, call.message),
        )
    )
    if conversation.session and conversation.session.rate_limit:
        sections.append(Section(title="Rate limit", lines=_rate_limit_lines(conversation.session.rate_limit)))
    return Reply(
        icon="🧾", title=f"{conversation.agent.name} Usage", sections=sections, footer=spending.ESTIMATE
    )


async def lift(call: Call) -> Reply:
    agent, message, now = call.conversation.agent, call.message, time.time()
    approvers = agent.approvers_on(message.address.platform)
    if message.address.platform not in LOCAL_PLATFORMS and message.author not in (approvers or []):
        raise HeadwayError(f"Only an approver can lift a budget. {how_to_be_named(agent, message)}")
    if not (given := LIFT.fullmatch(call.argument)) or not (usd := float(given[1])):
        raise HeadwayError("Say how many dollars to add for today, such as !lift 5 or !lift 2.50.")
    whose = budgets.RUNS if given[2].lower() == budgets.RUNS else given[2]
    if (standing := await call.conversation.query(budgets.daily, agent, whose, now)) is None:
        raise HeadwayError("No such daily budget is in use. A refusal gives the command that lifts its own.")
    if message.is_click and not standing.is_used_up:  # Another approver was quicker, or the day is over.
        raise HeadwayError(f"Nothing was added, because there is room again. {standing}")
    asker = budgets.Asker(budgets.person_of(message), message.author_name or message.author, message.key)
    call.write(budgets.lift, agent, standing, usd, asker, now)
    after = standing._replace(limit=standing.limit + usd)
    month = await call.conversation.query(budgets.monthly, agent, now)
    if still := next((each for each in (month, after) if each and each.is_used_up), None):
        sequel = f"That is not enough. {still}"
    else:
        sequel = "Waiting runs go on, and !retry runs a message that was refused."
    return say_lines(
        [f"💸 {asker.name} added {words.dollars(usd)} for today."],
        [f"{standing.title} is now {words.dollars(after.limit)}. {sequel}"],
    )


def _agent_lines(db: Connection, agent: Agent, asker: InboxMessage) -> list[Line]:
    now, budget, person = time.time(), agent.budget, budgets.person_of(asker)
    day, month = spending.day_of(now), spending.month_of(now)
    total, lifts = partial(spending.total, db, agent.name), budgets.lifts(db, agent, month)

    def line(title: str, spent: float, limit: float | None, whose: str | None = None) -> Line:
        added = sum(each.usd for each in lifts if (each.whose, spending.day_of(each.at)) == (whose, day))
        return [f"{title}: {words.dollars(spent)}" + (f" of {words.dollars(limit + added)}" if limit else "")]

    if budget.unattended_daily_usd:
        lines = [
            line("People today", total(day, of_runs=False), budget.daily_usd, budgets.EVERYONE),
            line("Runs today", total(day, of_runs=True), budget.unattended_daily_usd, budgets.RUNS),
        ]
    else:
        lines = [line("Today", total(day), budget.daily_usd, budgets.EVERYONE)]
    lines.append(line("Yours today", total(day, person=person), budget.per_person_daily_usd, person))
    lines.append(line("This month", total(month), budget.monthly_usd))
    for each in lifts[-LIFTS_SHOWN:]:
        lines.append([f"{each.title}: {each.by_name} added {words.dollars(each.usd)}, ", Moment(at=each.at)])
    return lines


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
