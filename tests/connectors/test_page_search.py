"""The page's search, in a real Chromium."""

import asyncio
import re
import subprocess
import time
from datetime import UTC, datetime

from playwright.async_api import expect

from headway.context.entries import HistoryEntry, Kind
from headway.demo.model import Step
from headway.history import intake
from tests.support.history import Transcript, add_colleague_s, lines_about
from tests.support.page import button, fits_a_phone
from tests.support.people import OnSlack
from tests.support.shell import CLAUDE, headway_async
from tests.support.steps import bash, write
from tests.support.world import WEB_TOKEN

TUSKS = "tusks = count_the_tusks_of_every_animal_in_the_enclosure()"


async def claude(world, prompt):
    command = [CLAUDE, "--print", prompt, "--model=claude-sonnet-4-6", "--permission-mode=acceptEdits"]
    await asyncio.to_thread(subprocess.run, command, cwd=world.repo, env=world.env, input=b"", check=True)


async def test_a_hit_opens_its_line_and_its_turn_can_be_undone_and_back_is_as_it_was(world, page):
    lines = [
        "a quokka was seen" if number == 271 else f"line {number} of the log" for number in range(1, 301)
    ]
    (world.repo / "long.log").write_text("\n".join(lines))
    world.model.plan(
        bash("cat long.log"), write(world.repo / "walrus.py", f"{TUSKS}\n"), Step("It has **two**.")
    )
    await OnSlack(world.slack).ask("Add the animal", "two")
    later = [
        HistoryEntry(f"m{number}", "s", time.time(), "user", Kind.PROMPT, "Filler") for number in range(150)
    ]
    await world.store.run(intake.add, "coder:slack:C1", later, str)
    box, exchange = page.get_by_role("searchbox"), page.locator(".exchange")
    await box.fill("walrus.py:1")
    await expect(exchange).to_contain_text(re.compile("asked: Add the animal.*It has.*not committed", re.S))
    await fits_a_phone(page)
    await box.fill("walrus.py")
    await button(page, "Ask why walrus.py").click()
    await expect(page.get_by_role("heading", name="Why walrus.py", exact=True)).to_be_visible()
    await box.fill("walrus.py:9")
    await expect(page.get_by_text("walrus.py has the lines 1 to 1.")).to_be_visible()
    await box.fill("")
    await page.get_by_label("File or folder").fill("walrus.py")
    await expect(page.locator(".session")).to_contain_text(["Add the animal"])
    await box.fill("quokka")
    await expect(exchange.locator("mark")).to_have_text("quokka")
    await expect(exchange).to_contain_text(re.compile("main · Answered.*Asked: Add the animal", re.S))
    await fits_a_phone(page)
    await page.locator(".hit").click()
    line, log = page.locator(".found :focus"), page.locator(".history .log")
    await expect(line).to_have_text("a quokka was seen")
    await expect(line.locator("mark")).to_be_in_viewport()
    top = await log.evaluate("log => log.scrollTop")
    await page.keyboard.press("ArrowUp")
    await expect(log).not_to_have_js_property("scrollTop", top)
    await expect(page.locator(".history")).to_contain_text(
        re.compile("2 tool calls: Bash, Write.*Cost: .*walrus.py.*1 of 2", re.S)
    )
    await button(page, "Undo").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"+{TUSKS}")
    await button(page, "Undo it").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Undone.")
    assert not (world.repo / "walrus.py").exists()
    await expect(page.locator(".outcome").first).to_have_text("Its file changes were undone")
    await page.go_back()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(page.locator(".hit")).to_be_focused()
    await page.reload()
    await expect(box).to_have_value("quokka")
    await expect(exchange.locator(".outcome")).to_have_text("Its file changes were undone")
    await page.get_by_label("File or folder").fill("app.py")
    await expect(page.get_by_text("but something does without them")).to_be_visible()
    await button(page, "Clear the filters").click()
    await expect(exchange.locator("mark")).to_have_text("quokka")
    await expect(page.get_by_label("File or folder")).to_have_value("")
    await box.fill("why walrus.py")  # The file is gone, and its edit is still known.
    await expect(exchange).to_contain_text("asked: Add the animal")
    await page.locator(".hit").click()
    await expect(page.locator(".found")).to_contain_text(TUSKS)


async def test_an_open_search_is_filtered_goes_on_and_stays_current(world, page):
    person, late = (
        OnSlack(world.slack),
        datetime(2024, 3, 1, 20, tzinfo=UTC).timestamp(),
    )  # 2 March, in Tokyo.
    await person.ask("!pin Begin", "Pinned")
    said = [
        HistoryEntry(
            f"m{day}", "s", late + day * 86400, "Ann" if day < 3 else "Bo", Kind.PROMPT, f"otter {day}"
        )
        for day in range(25)
    ]
    await world.store.run(intake.add, "coder:slack:C1", said, str)
    box, hits = page.get_by_role("searchbox"), page.locator(".hit")
    await box.fill("otter")
    await expect(hits).to_have_count(20)
    await button(page, "Show more messages").click()
    await expect(hits).to_have_count(25)
    await page.get_by_label("Person").fill("ann")
    await expect(hits).to_have_count(3)
    await page.get_by_label("After").fill("2024-03-03")
    await page.get_by_label("Before").fill("2024-03-04")
    await expect(hits.locator("div")).to_have_text(["otter 1"])
    await page.get_by_label("After").fill("2024-02-30")
    await expect(page.get_by_text("Write a time as")).to_be_visible()
    for name in ("Person", "After", "Before"):
        await page.get_by_label(name, exact=True).fill("")
    await box.fill("zebra7quokka9")
    await expect(page.get_by_text("No message matches.")).to_be_visible()
    await person.ask("The password is zebra7quokka9")
    await expect(hits).to_have_count(1)
    await person.ask("!forget zebra7quokka9", "!confirm")
    await person.say("!confirm")
    await expect(hits).to_have_count(0)


async def test_with_no_config_and_no_key_the_history_comes_first_and_is_read_in_pages(
    world, blank, monkeypatch
):
    page, env = blank, {name: each for name, each in world.env.items() if not name.startswith("ANTHROPIC_")}
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.home / ".claude"))
    session = Transcript(world.repo).ask("What does a puffin eat?")
    for number in range(120):
        session.answer("Herring, twice a day." if number == 110 else f"Looking at shelf {number}.")
    session.write_file("puffin.py", lines_about("puffin")).answer("It is written down.")
    world.root = world.repo
    gateway = await world.spawn("start", "--web-port", "0", env=env)
    await page.goto(re.search(r"Open (\S+)", gateway.output)[1] + f"#token={WEB_TOKEN}")
    await expect(page.locator(".session")).to_contain_text(
        re.compile("What does a puffin eat.*1 request · In no commit here.*Unfinished: its code never landed")
    )
    await fits_a_phone(page)
    await page.locator(".session").click()
    await expect(page.locator(".found")).to_contain_text("What does a puffin eat?")
    await page.get_by_role("link", name="Back to the list").click()
    await expect(page.locator(".session")).to_be_focused()
    await page.get_by_role("searchbox").fill("herring")
    await page.locator(".hit").click()
    await expect(page.locator(".found :focus mark")).to_have_text("Herring")
    await expect(page.locator("h1")).to_contain_text("What does a puffin eat?")
    await expect(page.locator(".pager")).to_contain_text("2 of 2")
    await fits_a_phone(page)
    await button(page, "Asked: What does a puffin eat?").click()
    await expect(page.locator(".found")).to_contain_text("What does a puffin eat?")
    await expect(page.locator(".history")).to_contain_text(re.compile("In no commit here.*1 of 2", re.S))


async def test_a_colleague_s_session_is_marked_and_stays_text(world, page):
    hostile = "<img/src=x/onerror=window.owned=1>\x1b[2J\x07\u202e"
    add_colleague_s(world.repo, f"Author{hostile}", f"Count the otters {hostile}", branch=hostile)
    await page.get_by_role("link", name="History").first.click()
    await expect(page.locator(".session .badge")).to_have_text("Colleague")
    await page.locator(".session").click()
    await expect(page.locator(".about-session")).to_contain_text(re.compile("Author<img.*Colleague"))
    await expect(page.locator(".found")).to_contain_text("Count the otters <img")
    await fits_a_phone(page)
    await expect(page.locator("main img, .log a")).to_have_count(0)
    assert not re.search("[\x1b\x07]", await page.locator("main").text_content())
    name, mark = [
        await page.locator(f".about-session {each}").first.bounding_box() for each in ("bdi", ".badge")
    ]
    assert mark["x"] > name["x"]  # The name's last character would turn what follows it round.


async def test_a_session_with_the_plugin_has_its_gauge_and_is_read_only(world, page):
    await headway_async("install", cwd=world.repo, env=world.env)
    world.model.plan(write(world.repo / "walrus.py", "1"), Step("Done.", tokens=122_003))
    await claude(world, "Feed the walrus")
    assert "Feed the walrus" in (await headway_async("status", "--all", cwd=world.root, env=world.env)).stdout
    await page.get_by_role("searchbox").fill("feed")
    await expect(page.locator(".row")).to_contain_text("39% remaining")
    await page.locator(".hit", has_text="Feed").click()
    await expect(page.locator(".chart .dot")).to_have_count(2)
    await expect(page.locator(".kept")).to_contain_text("Feed the walrus")
    await expect(page.locator(".of-session")).to_contain_text("1 request")
    await fits_a_phone(page)
    await expect(page.locator(".turn button")).to_have_text(["Diff"])
