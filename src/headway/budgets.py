"""An agent's budgets, where spending stands against each, and what approvers have added for a day."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from headway.agent.events import Failure
from headway.config.settings import Agent
from headway.replies import words
from headway.store import key_value, spending
from headway.store.record import Record
from headway.store.records import InboxMessage

WARNING_SHARE = 0.8
OFFERED_SHARE = 0.25  # Of the limit. A refusal offers to add this much room.
EVERYONE, RUNS = "", "runs"  # Whose a daily budget is, if not one person's.


class Standing(NamedTuple):
    key: str  # In the config, under `budget`.
    title: str
    spent: float
    limit: float  # With what was added for today.
    period: str  # A warning is posted once in each period.
    renews_at: float | None = None  # None for a turn's.
    whose: str | None = None  # Only a daily budget has this, and can be lifted.

    @property
    def is_used_up(self) -> bool:
        return self.spent >= self.limit

    @property
    def is_low(self) -> bool:
        return self.spent >= self.limit * WARNING_SHARE

    @property
    def renews(self) -> str:
        if self.renews_at is None:
            return "with the next message"
        return f"on {spending.day_of(self.renews_at)} at 00:00 UTC"

    @property
    def offer(self) -> float:
        """A round sum to lift it by. The call that crossed the limit may have gone well past it."""
        usd = self.spent - self.limit + self.limit * OFFERED_SHARE
        return math.ceil(usd) if usd >= 1 else math.ceil(usd * 100) / 100

    def __str__(self) -> str:
        state = "is used up" if self.is_used_up else f"is {int(100 * self.spent / self.limit)}% used"
        amounts = f"{words.dollars(self.spent)} of {words.dollars(self.limit)}"
        return f"{self.title} (budget.{self.key}) {state}: {amounts}. It renews {self.renews}."


@dataclass(frozen=True, kw_only=True)
class OverBudget(Failure):
    standing: Standing


class Lift(Record):
    whose: str
    title: str  # Of the budget.
    usd: float
    by: str
    by_name: str
    at: float


class Asker(NamedTuple):
    id: str
    name: str
    occasion: str  # Such as a message's key. A lift counts once for each.


def person_of(message: InboxMessage) -> str:
    return f"{message.address.platform}:{message.author}" if message.has_person else message.author


def waiting_until(renews_at: float) -> str:
    return f"waiting for the budget until {spending.day_of(renews_at)} 00:00 UTC"


def of_turn(agent: Agent, turn: str, spent: float) -> list[Standing]:
    limit = agent.budget.per_turn_usd
    return [Standing("per_turn_usd", "This turn's budget", spent, limit, turn)] if limit else []


def standings(db: Connection, agent: Agent, asker: InboxMessage | None, now: float) -> list[Standing]:
    """The budgets that apply to a message, or without one to a run. The last to renew comes first."""
    if asker and asker.has_person:
        found = [daily(db, agent, whose, now) for whose in (EVERYONE, person_of(asker))]
    else:
        found = [daily(db, agent, RUNS, now)]
    return list(filter(None, [monthly(db, agent, now), *found]))


def used_up(db: Connection, agent: Agent, asker: InboxMessage | None, now: float) -> Standing | None:
    return next((each for each in standings(db, agent, asker, now) if each.is_used_up), None)


def monthly(db: Connection, agent: Agent, now: float) -> Standing | None:
    if not (limit := agent.budget.monthly_usd):
        return None
    month = spending.month_of(now)
    renews = (_midnight(now).replace(day=1) + timedelta(days=32)).replace(day=1)
    spent = spending.total(db, agent.name, month)
    return Standing("monthly_usd", "The monthly budget", spent, limit, month, renews.timestamp())


def daily(db: Connection, agent: Agent, whose: str, now: float) -> Standing | None:
    """Runs share the budget of EVERYONE, unless they have an allowance of their own."""
    budget, day = agent.budget, spending.day_of(now)
    if whose == RUNS and (limit := budget.unattended_daily_usd):
        key, title = "unattended_daily_usd", "The daily budget for runs"
        spent = spending.total(db, agent.name, day, of_runs=True)
    elif whose in (EVERYONE, RUNS) and (limit := budget.daily_usd):
        key, title, whose = "daily_usd", "The daily budget", EVERYONE
        spent = spending.total(db, agent.name, day, of_runs=False if budget.unattended_daily_usd else None)
    elif whose not in (EVERYONE, RUNS) and (limit := budget.per_person_daily_usd):
        people = spending.totals(db, "person", day)
        own = next((each for each in people if (each.agent, each.key) == (agent.name, whose)), None)
        if own is None:
            return None
        key, title, spent = "per_person_daily_usd", f"The daily budget of {own.name}", own.usd
    else:
        return None
    limit += sum(each.usd for each in lifts(db, agent, day) if each.whose == whose)
    renews = _midnight(now) + timedelta(days=1)
    return Standing(key, title, spent, limit, f"{day}/{whose}".rstrip("/"), renews.timestamp(), whose)


def lift(db: Connection, agent: Agent, standing: Standing, usd: float, asker: Asker, now: float) -> None:
    assert standing.whose is not None
    added = Lift(whose=standing.whose, title=standing.title, usd=usd, by=asker.id, by_name=asker.name, at=now)
    key_value.put(db, f"lift/{agent.name}/{spending.day_of(now)}/{asker.occasion}", added.to_json())


def lifts(db: Connection, agent: Agent, day_or_month: str) -> list[Lift]:
    found = key_value.under(db, f"lift/{agent.name}/{day_or_month}")
    return sorted(map(Lift.model_validate, found), key=lambda each: each.at)


def _midnight(now: float) -> datetime:
    return datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
