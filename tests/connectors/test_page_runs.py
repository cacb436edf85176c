"""Schedules, runs and budgets on the page, in a real Chromium."""

import asyncio
import re
import time

import pytest
from playwright.async_api import expect

from headway.commands import run_control
from headway.demo.model import Step
from headway.store import schedules, spending
from headway.unattended import scheduler
from tests.support.page import answered, button, fits_a_phone, panel, say, start
from tests.support.steps import bash, write
from tests.support.waiting import until

NAME = "nightly_" + "check" * 10
YEARLY = {"type": "cron", "cron": "0 0 29 2 *", "prompt": "Check the prices"}
NINE = r"\w+ \d+, \d{4}, 9:00.AM"  # When budgets renew, in the reader's zone.
# Found and read in one step, because an update replaces the list, and the old one reads 0.
RUNS_SCROLL = "document.querySelector('[data-key=runs]').scrollTop"


@pytest.fixture(autouse=True)
def quick_scheduler(monkeypatch):
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.1)


async def test_a_run_is_started_stopped_retried_and_written_to(world, blank):
    await start(
        world,
        page := blank,
        schedules={NAME: YEARLY},
        isolation="worktree",
    )
    await page.get_by_role("link", name="Runs and spend").click()
    row = panel(page, "Schedules and wake-ups").locator("li", has_text=NAME)
    await button(page, f"Pause: {NAME}").click()
    await expect(button(page, f"Resume: {NAME}")).to_be_focused()
    await expect(row).to_contain_text("Paused")
    await page.keyboard.press("Enter")
    await expect(row).to_contain_text("next Feb 29")

    world.model.plan(Step("Looking", hold=asyncio.Event()))
    await button(page, f"Run now: {NAME}").dblclick()
    await expect(row).to_contain_text(re.compile("Last run.*Running"))
    await row.get_by_role("link", name=NAME).click()
    await expect(panel(page, f"Runs of {NAME}").locator("li")).to_have_count(1)
    await fits_a_phone(page)
    await panel(page, f"Runs of {NAME}").get_by_role("link", name=NAME).click()
    run = panel(page, "This run")
    await until(lambda: world.model.calls)
    await run.get_by_role("button", name="Stop").click()
    await expect(run).to_contain_text("Cancelled")

    world.model.plan(Step(error=(400, "the shop is closed"), times=9))
    await run.get_by_role("button", name="Retry").click()
    await expect(run).to_contain_text(re.compile("Failed.*the shop is closed.*Check the prices", re.S))
    world.model.planned.clear()
    world.model.plan(bash("git tag v1"), Step("I could not tag it."))
    await run.get_by_role("button", name="Retry").click()
    await expect(run).to_contain_text(re.compile("Completed, with a tool denied.*Denied: Bash", re.S))
    await expect(page.locator(".summary .branch")).to_contain_text(re.compile(r"^work-\w+deleted$"))
    await expect(page.get_by_role("log")).to_contain_text("I could not tag it.")
    await expect(run).not_to_contain_text(re.compile("headway/|Its work"))
    await fits_a_phone(page)

    await say(page, "Why not?")
    await answered(page)
    assert "I could not tag it." in world.sent()

    world.model.plan(write("prices.txt", "Cheap"), Step("Written."))
    await run.get_by_role("button", name="Run again").click()
    left = re.compile(r"retried .* in all.*Its work: 1 uncommitted file, not yet on headway/\S+, in /", re.S)
    await expect(run).to_contain_text(left)
    await say(page, "!done")
    await page.get_by_role("link", name="Runs and spend").click()
    await expect(panel(page, "Runs")).to_contain_text("Its work: uncommitted changes in checkpoint")

    await page.route("**/pause?*", lambda route: route.abort(), times=1)
    async with page.expect_event("requestfailed"):
        await button(page, f"Pause: {NAME}").click()
    await button(page, f"Run now: {NAME}").focus()
    await expect(page.get_by_text("Headway cannot be reached.")).to_be_hidden()
    await page.evaluate("document.documentElement.style.fontSize = '200%'")
    await fits_a_phone(page)


async def test_a_spent_budget_is_said_in_words_and_the_runs_keep_their_place(world, blank):
    page, budget = blank, {"daily_usd": 5, "unattended_daily_usd": 1}
    await start(world, page, schedules={"prices": YEARLY}, budget=budget)
    spent = spending.SpendingRow("t", spending.day_of(time.time()), "m", "coder", "c", "run:x", NAME, 1.5)
    await world.store.run(spending.record, spent)
    agent = world.gateway.config.agents["coder"]
    for number in range(20):
        await world.store.run(run_control.run_now, agent, "prices", f"Check shop {number}")
    await page.reload()
    await expect(page.locator(".used-up")).to_contain_text(
        re.compile(rf"The daily budget for runs is used up: \$1.50 of \$1.00. It renews {NINE}")
    )
    await page.get_by_role("link", name="Runs and spend").click()
    for title in ("Schedules and wake-ups", "Runs"):
        await expect(panel(page, title)).to_contain_text(re.compile(f"Waiting for the budget until {NINE}"))
    await expect(page.locator(".parts").first).to_contain_text(
        "People today$0.00 of $5.00Runs today$1.50 of $1.00This monthNo budget$1.50"
    )
    await fits_a_phone(page)
    runs = panel(page, "Runs").locator("ul")
    await runs.get_by_role("button", name="Stop").last.click()
    top = await page.evaluate(RUNS_SCROLL)
    await expect(runs).to_contain_text("Cancelled")
    assert await page.evaluate(RUNS_SCROLL) > top / 2 > 0

    await world.store.run(schedules.turn_off, True)  # As `--no-schedules` does.
    await world.request(
        "POST", "/api/conversations/coder:web:main/messages", json={"text": "!lift 0.25 runs"}
    )
    await expect(page.locator(".used-up")).to_contain_text("$1.50 of $1.25")
    await expect(page.locator(".parts").first).to_contain_text("Runs today$1.50 of $1.25")
    await expect(panel(page, "Schedules and wake-ups")).to_contain_text("Off (--no-schedules)")
    await expect(panel(page, "Schedules and wake-ups")).not_to_contain_text("next")

    world.model.plan(Step("Looking", hold=asyncio.Event()))
    await page.get_by_role("button", name="Add $0.57 today").dblclick()
    await expect(page.locator(".parts").first).to_contain_text("Runs today$1.50 of $1.82")
    await expect(runs.locator("li").nth(0)).to_contain_text(re.compile(r"Waiting for job-\S+ to end"))
