"""Budgets. A call of 100,000 tokens costs about five cents on the scripted model."""

import json
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from headway import budgets
from headway.config.settings import Agent
from headway.demo.model import Step
from headway.store import retention, spending
from headway.store.records import Address, InboxMessage
from headway.store.schema import open_store
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.steps import wait_for_file
from tests.support.waiting import until

COSTLY = Step("Okay.", tokens=100_000)


async def usage(world, by):
    done = await headway_async("usage", "--by", by, "--json", cwd=world.root)
    return {each[by]: each["cost_usd"] for each in json.loads(done.stdout)}


async def test_a_turn_ends_after_the_call_that_crosses_its_budget_and_keeps_its_work(world):
    person = await world.start(budget={"per_turn_usd": 0.07}, allowed_tools=["Bash"])
    world.model.plan(Step(tools=[("Bash", {"command": "echo x >> log"})], tokens=100_000, times=2))
    assert "next message" in await person.ask("Go", "per_turn_usd) is used up")
    assert len(world.model.calls) == 2 and (world.repo / "log").read_text() == "x\nx\n"
    await person.ask("Go on")


async def test_one_gate_holds_people_and_the_agent_and_commands_go_on(world):
    first = await world.start("slack", "web", budget={"daily_usd": 0.17, "per_person_daily_usd": 0.09})
    second = OnSlack(world.slack, "C2", "U2")
    world.model.improvise = lambda _: COSTLY
    for _ in range(2):
        await first.ask("Go")
    await world.restart()
    await first.ask("Again", "no model still work")
    assert "daily budget of name-of-U1" in first.messages[-1] and "00:00 UTC" in first.messages[-1]
    for _ in range(2):
        await second.ask("Go")
    for text in ("Again", "!compact", "!handoff"):
        assert "budget.daily_usd" in await second.ask(text, "no model still work")
    assert len(world.model.calls) == 4 and second.text.count("% used") == 1
    assert "Compacting" not in second.text and "Handing off" not in second.text
    assert "Today: $0.19 of $0.17" in await first.ask("!usage", "Usage")
    await retention.delete_history(world.store, float("inf"))
    costs = await usage(world, "person")
    assert costs == {
        "slack:U1": pytest.approx(world.stored()[1].meter.spend.cost, abs=1e-5),
        "slack:U2": costs["slack:U1"],
    }
    assert 'person="slack:U2"} 0.09' in await (await world.request("GET", "/metrics")).text()


async def test_an_approver_lifts_one_person_s_limit_from_the_refusal(world):
    approver = await world.start(budget={"per_person_daily_usd": 0.04}, approvers=["U1"])
    person = OnSlack(world.slack, user="U2")
    world.model.plan(COSTLY)
    await person.ask("Go")
    assert "!lift 0.02 slack:U2" in await person.ask("Again", "no model still work")
    await person.ask("!lift 100 slack:U2", "Only an approver")
    for wrong in ("", "nan", "-5", "0", "1,50"):
        await approver.ask(f"!lift {wrong}", "how many dollars")
    await approver.ask("!lift 5", "No such daily budget")
    await approver.press("Add $0.02 today")
    await approver.sees("name-of-U2 is now $0.06")
    await person.ask("!retry")
    await approver.ask("!lift $1 slack:U2", "is now $1.06")
    await approver.press("Add $0.02 today")
    await approver.sees("Nothing was added")


async def test_with_no_approvers_nobody_in_a_channel_lifts_a_budget(world):
    await (await world.start(budget={"daily_usd": 1})).ask("!lift 5", "`approvers: [U1]`")


@pytest.mark.parametrize(
    ("allowance", "of_people", "of_runs"),
    [
        (None, {"monthly_usd": 7, "daily_usd": 7}, {"monthly_usd": 7, "daily_usd": 7}),
        (9, {"monthly_usd": 7, "daily_usd": 3}, {"monthly_usd": 7, "unattended_daily_usd": 4}),
    ],
)
def test_runs_with_an_allowance_share_only_the_month_and_a_lift_lasts_a_day(
    tmp_path, allowance, of_people, of_runs
):
    budget = {"daily_usd": 5, "monthly_usd": 50, "unattended_daily_usd": allowance}
    agent = Agent(name="a", working_directory=".", budget=budget)
    now = datetime(2026, 6, 1, 9, tzinfo=UTC).timestamp()
    place = Address(agent="a", platform="slack", channel="C1")
    asker = InboxMessage(key="k", conversation="c", kind="prompt", address=place, text="", author="U1")
    with closing(open_store(tmp_path / "store.db")) as store:
        for who, usd in (("slack:U1", 3), ("run:nightly", 4)):
            store.run_here(
                spending.record, spending.SpendingRow(who, "2026-06-01", "m", "a", "c", who, "P", usd)
            )
        for message, expected in ((asker, of_people), (None, of_runs)):
            assert {
                each.key: each.spent for each in store.run_here(budgets.standings, agent, message, now)
            } == expected
        daily = partial(store.run_here, budgets.daily, agent, budgets.EVERYONE)
        for _ in range(2):  # As when a commit is repeated.
            store.run_here(budgets.lift, agent, daily(now), 2, budgets.Asker("slack:U1", "P", "k"), now)
        assert (daily(now).limit, daily(now + 86400).limit) == (7, 5)


async def test_what_a_killed_turn_spent_is_counted_once(world):
    world.configure(allowed_tools=["Bash"])
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    world.model.plan(COSTLY)
    await person.ask("One")
    [one] = (await usage(world, "model")).values()
    await gateway.stop()
    gateway, step = await world.spawn("start"), wait_for_file("never")
    step.tokens = COSTLY.tokens
    world.model.plan(step)
    await person.say("Two")

    async def has_spent(times):
        return await usage(world, "model") == {"claude-sonnet-4-6": pytest.approx(one * times)}

    await until(lambda: has_spent(2))
    await gateway.kill()
    await world.spawn("start")
    world.model.plan(COSTLY)  # Only now, since Claude Code may call the model once more before it is ended.
    await person.ask("Three")
    assert await has_spent(3), await usage(world, "model")


def test_days_and_months_renew(tmp_path):
    store = open_store(tmp_path / "store.db")
    agent = Agent(name="a", working_directory=".", budget={"daily_usd": 5, "monthly_usd": 9})
    for day, usd in (("2026-11-30", 100), ("2026-12-01", 4), ("2026-12-31", 3)):
        store.run_here(spending.record, spending.SpendingRow("t", day, "m", "a", "c", "p", "P", usd))
    now = datetime(2026, 12, 31, 23, 59, tzinfo=UTC).timestamp()
    found = store.run_here(budgets.standings, agent, None, now)
    assert [(each.spent, each.renews) for each in found] == [
        (usd, "on 2027-01-01 at 00:00 UTC") for usd in (7, 3)
    ]
    store.close()
