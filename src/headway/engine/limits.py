"""What every kind of turn is held to: who may use the agent, the budgets, and the size of the context."""

import time
from functools import partial

from headway import budgets
from headway.agent.events import Cause, Failure
from headway.budgets import OverBudget, Standing
from headway.chat.senders import is_still_permitted
from headway.engine.live import LiveConversation
from headway.history.sql import storable
from headway.project.checkpoints import triggers
from headway.replies.reply import say
from headway.status import notices
from headway.store import spending
from headway.store.records import Address, InboxMessage


async def refusal(live: LiveConversation, asked: InboxMessage) -> Failure | None:
    """The gate before a turn. Access is checked again, since a reload may have changed it."""
    if not is_still_permitted(live.agent, asked):
        return Failure(
            Cause.REFUSED, f"{notices.quoted(asked)} was not run: its author may no longer use this agent."
        )
    return await over_budget(live)


async def over_budget(live: LiveConversation, is_under_way: bool = True) -> Failure | None:
    """Why no further model call may be made. It also warns of budgets that are low."""
    agent, turn = live.agent, live.turn
    if not agent.budget.model_fields_set:
        return None
    await live.steps.call(live.work.hurry)
    standings = await live.work.query(budgets.standings, agent, turn.turn.origin.message, time.time())
    if is_under_way:
        standings += budgets.of_turn(agent, turn.id, turn.cost)
        if used_up := next((each for each in standings if each.is_used_up), None):
            return OverBudget(Cause.BUDGET, str(used_up), standing=used_up)
    if low := [each for each in standings if each.is_low]:
        await live.steps.call(partial(_warn, live, low, turn.turn.origin.address))
    return None


def count_spending(live: LiveConversation, totals: dict[str, float]) -> None:
    added, turn = live.process.added_costs(totals), live.latest_turn
    if turn is None:
        return
    asker, day = turn.turn.origin.message, spending.day_of(time.time())
    who = (
        live.agent.name,
        live.record.id,
        budgets.person_of(asker),
        storable(asker.author_name or asker.author),
    )
    for model, cost in added.items():
        turn.costs[day, model] += cost
        live.work.stage_soon(
            spending.record, spending.SpendingRow(turn.id, day, model, *who, turn.costs[day, model])
        )


def review_context(live: LiveConversation, place: Address, is_mid_turn: bool = False) -> None:
    """Act on each threshold once for each crossing. Falling back below one arms it again."""
    session, usage = live.session, live.writer.usage
    if session is None or usage is None:
        return
    # Claude Code then compacts before its next call, so a warning would come too late.
    is_compacting = is_mid_turn and usage.compacts_at and usage.tokens >= usage.compacts_at
    if is_warning_due(live) and not is_compacting:
        live.work.post(notices.warning(usage), place)
    if usage.is_low and not session.is_low:
        live.note_action()
        live.aside(partial(live.checkpoint, triggers.LOW_CONTEXT, place))
    live.writer.note_warning(usage)


def is_warning_due(live: LiveConversation) -> bool:
    session, usage = live.session, live.writer.usage
    return bool(session and usage and usage.level.starts_at > session.warned.starts_at)


def is_handoff_due(live: LiveConversation) -> bool:
    session, usage, percent = live.session, live.writer.usage, live.agent.handoff.at_percent
    return bool(percent and session and usage and session.hands_off_by_itself and usage.has_reached(percent))


def _warn(live: LiveConversation, low: list[Standing], place: Address) -> None:
    for each in low:
        key = f"budget/{place.channel_id}/{each.key}/{each.limit}/{each.period}"
        live.work.post(say(f"💸 {each}"), place, key)
