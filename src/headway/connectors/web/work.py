"""The routes for schedules, runs and spending."""

import time

from aiohttp import web
from sqlalchemy import Connection

from headway import budgets
from headway.budgets import EVERYONE, RUNS, Standing
from headway.commands import run_control
from headway.config.settings import Agent
from headway.connectors.web.sources import Sources, number
from headway.context.entries import OF_A_RUN
from headway.history.sql import storable
from headway.status.runs import job_json
from headway.status.schedules import entries
from headway.store import jobs, schedules, spending
from headway.store.records import JOB, SCHEDULE
from headway.store.run_records import Job
from headway.types import Json

RUNS_SHOWN = 30
DAYS = 31
BODY_CHARACTERS = 50_000


async def work(sources: Sources, request: web.Request) -> Json:
    agents, limit = list(sources.config.agents.values()), number(request, "runs") or RUNS_SHOWN
    only = {name: _given(request, name) for name in ("agent", "schedule")}

    def load(db: Connection) -> Json:
        runs = jobs.latest(db, limit + 1, **only)
        return {
            "schedules": _schedules(db, agents),
            "runs": [job_json(db, each, sources.config.agents.get(each.agent)) for each in runs[:limit]],
            "has_more_runs": len(runs) > limit,
            "spending": [_spending(db, each, time.time()) for each in agents],
            "used_up": _used_up(db, agents),
            "caveat": spending.ESTIMATE,
        }

    return await sources.read(load)


async def used_up(sources: Sources, _: web.Request) -> Json:
    agents = list(sources.config.agents.values())
    return {"used_up": await sources.read(_used_up, agents)}


async def lift(sources: Sources, request: web.Request) -> Json:
    """Adds the sum that the banner offers. A second click finds room, and adds nothing."""
    agent, now = _agent(sources, _given(request, "agent")), time.time()

    def add(db: Connection) -> None:
        if (standing := budgets.daily(db, agent, _given(request, "whose"), now)) and standing.is_used_up:
            offer, key = standing.offer, f"{standing.period}/{standing.limit}"
            budgets.lift(db, agent, standing, offer, budgets.Asker("web:web", "The web page", key), now)

    await sources.store.run(add)
    return {}


async def change_schedule(sources: Sources, request: web.Request) -> Json:
    agent, name = _agent(sources, _given(request, "agent")), _given(request, "name")
    if not name:
        raise web.HTTPBadRequest(text="Give the schedule's `name`.")
    if (action := request.match_info["action"]) == "run":
        return await _described(sources, await sources.store.run(run_control.run_now, agent, name))
    await sources.store.run(run_control.pause if action == "pause" else run_control.resume, agent, name)
    return {}


async def change_run(sources: Sources, request: web.Request) -> Json:
    if (job := await sources.store.run(jobs.get, storable(request.match_info["job"]))) is None:
        raise web.HTTPNotFound(text="There is no such run.")
    if request.match_info["action"] == "stop":
        return await _described(sources, await sources.store.run(run_control.stop, job.id))
    return await _described(
        sources, await sources.store.run(run_control.retry, _agent(sources, job.agent), job.id)
    )


def run_in(db: Connection, conversation: str, wanted: str, agents: dict[str, Agent]) -> Json | None:
    """Where a schedule's runs share a session, the `wanted` one, or else the latest."""
    agent, platform, name = conversation.split(":", 2)
    if platform == SCHEDULE and not wanted:
        job = next(iter(jobs.latest(db, 1, agent=agent, schedule=name)), None)
    else:
        job = jobs.get(db, name if platform == JOB else storable(wanted))
    if job is None or job.message.conversation != conversation:
        return None
    body = run_control.body_of(db, job) or ""
    return job_json(db, job, agents.get(agent)) | {
        "prompt": job.message.text,
        "body": body[:BODY_CHARACTERS],
        "body_is_cut": len(body) > BODY_CHARACTERS,
    }


def _given(request: web.Request, name: str) -> str:
    return storable(request.query.get(name, ""))


def _agent(sources: Sources, name: str) -> Agent:
    if name not in sources.config.agents:
        raise web.HTTPNotFound(text="The config has no such agent.")
    return sources.config.agents[name]


async def _described(sources: Sources, job: Job) -> Json:
    return await sources.read(job_json, job, sources.config.agents.get(job.agent))


def _schedules(db: Connection, agents: list[Agent]) -> list[Json]:
    states = schedules.configured(db) | {each.id: each for each in schedules.wake_ups(db)}
    disabled = {
        (each.name, name) for each in agents for name, its in each.schedules.items() if not its.enabled
    }
    listed = []
    for each in entries(db, agents):
        state = states.get(each.name if each.conversation else schedules.id_of(each.agent, each.name))
        listed.append(
            each.to_json()
            | {
                "is_paused": bool(state and state.is_paused),
                "is_disabled": (each.agent, each.name) in disabled,
                "failures": state.failures if state else 0,
            }
        )
    return listed


def _used_up(db: Connection, agents: list[Agent]) -> list[Json]:
    found, now = [], time.time()
    people = spending.totals(db, "person", spending.day_of(now))
    for agent in agents:
        own = [each.key for each in people if each.agent == agent.name and not each.key.startswith(OF_A_RUN)]
        daily = (budgets.daily(db, agent, whose, now) for whose in (EVERYONE, RUNS, *own))
        for each in dict.fromkeys([budgets.monthly(db, agent, now), *daily]):  # Runs may share everyone's.
            if each and each.is_used_up:
                found.append({**each._asdict(), "agent": agent.name, "offer": each.offer})
    return found


def _spending(db: Connection, agent: Agent, now: float) -> Json:
    today, month = spending.day_of(now), spending.month_of(now)

    def totals(by: spending.Grouping, since: str) -> list[spending.Total]:
        return [each for each in spending.totals(db, by, since) if each.agent == agent.name]

    def period(name: str, standing: Standing | None, since: str, of_runs: bool | None = None) -> Json:
        usd = spending.total(db, agent.name, since, of_runs)
        return {"name": name, "usd": usd, "limit": standing and standing.limit}

    def person(total: spending.Total) -> Json:
        is_run = total.key.startswith(OF_A_RUN)
        standing = None if is_run else budgets.daily(db, agent, total.key, now)
        return {
            "name": total.name,
            "is_run": is_run,
            "month": total.usd,
            "today": of_today.get(total.key, 0),
            "limit": standing.limit if standing else None if is_run else agent.budget.per_person_daily_usd,
        }

    of_today = {each.key: each.usd for each in totals("person", today)}
    everyone = budgets.daily(db, agent, EVERYONE, now)
    if agent.budget.unattended_daily_usd:
        periods = [
            period("People today", everyone, today, of_runs=False),
            period("Runs today", budgets.daily(db, agent, RUNS, now), today, of_runs=True),
        ]
    else:
        periods = [period("Today", everyone, today)]
    days = totals("day", spending.day_of(now - (DAYS - 1) * 86400))
    return {
        "agent": agent.name,
        "budget": agent.budget.model_dump(),
        "today": spending.total(db, agent.name, today),
        "month": spending.total(db, agent.name, month),
        "periods": [*periods, period("This month", budgets.monthly(db, agent, now), month)],
        "days": [{"day": each.key, "usd": each.usd} for each in reversed(days)],
        "people": list(map(person, totals("person", month))),
    }
