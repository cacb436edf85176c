"""The page, in a real Chromium."""

import asyncio
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from headway.demo.model import Step
from tests.support.people import OnSlack
from tests.support.shell import git
from tests.support.world import WEB_TOKEN

HOSTILE = "<img/src=x/onerror=window.owned=1><script>window.owned=1</script>"
expect.set_options(timeout=20_000)


@pytest.fixture
async def page(world, chromium):
    await world.start("slack", "web")
    async with async_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = await playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        page, errors = await browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        await page.goto(f"{world.url}#token={WEB_TOKEN}")
        yield page
        await browser.close()
    assert not errors


async def say(page, text):
    if "#/c/" not in page.url:
        await page.get_by_role("button", name="New chat").press("Enter")
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")
    await expect(page.locator(".said").last).to_contain_text(text)


async def test_chat_streams_takes_files_and_survives_a_reload(world, page):
    await expect(page.get_by_text("No conversations yet")).to_be_visible()
    assert WEB_TOKEN not in page.url
    sending = [("mcp__headway__send_file", {"path": "app.py"})]
    world.model.plan(Step("Some **bold** words", hold=(hold := asyncio.Event())), Step(tools=sending))
    await say(page, "Hello")
    await expect(page.locator(".draft strong")).to_have_text("bold")
    hold.set()
    await expect(page.locator(".draft")).to_have_count(0)
    await page.locator("[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"}
    )
    await say(page, "A file")
    await expect(page.get_by_text("Okay.")).to_be_visible()
    assert "1-a.txt" in world.sent()
    await page.reload()
    await expect(page.locator("article")).to_contain_text(
        ["Hello", "Some bold words", "A file", "app.py", "Okay."]
    )
    async with page.expect_download() as download:
        await page.get_by_role("button", name="app.py").click()
    assert (await (await download.value).path()).read_text() == "print('hello')\n"


async def test_the_gauge_is_live_and_the_most_urgent_is_first(world, page):
    world.model.plan(
        Step("Okay.", tokens=160_000), Step("Okay.", tokens=30_000), Step("Okay.", tokens=122_003)
    )
    await OnSlack(world.slack, "C2").ask("Go")
    await OnSlack(world.slack).ask("Go")
    await expect(page.locator(".row")).to_contain_text(["Critical", "85% remaining"])
    await page.locator(".row").last.click()
    await OnSlack(world.slack).ask("Go")
    await expect(page.get_by_role("meter")).to_have_attribute("aria-valuenow", "61")
    await expect(page.locator(".chart .dot")).to_have_count(2)


async def test_an_approval_at_phone_width(world, page):
    await page.set_viewport_size({"width": 360, "height": 700})
    world.model.plan(Step(tools=[("Bash", {"command": "git tag " + "long" * 40})]))
    await say(page, "Tag it")
    await expect(page.get_by_text("Waiting for approval")).to_be_visible()
    assert await page.evaluate(
        "[...document.querySelectorAll('html, main, .log')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    await page.get_by_role("button", name="Allow", exact=True).click()
    await expect(page.get_by_text("Okay.")).to_be_visible()
    assert git(world.repo, "tag")


async def test_a_restore_shows_its_diff_first(world, page):
    await say(page, "!checkpoint clean")
    await expect(page.get_by_text("saved, with")).to_be_visible()
    (world.repo / "app.py").write_text("broken\n")
    await page.get_by_role("button", name="Compare clean").click()
    await expect(page.get_by_role("dialog")).to_contain_text("+broken")
    await page.get_by_role("button", name="Restore").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Restored.")
    assert (world.repo / "app.py").read_text() == "print('hello')\n"


async def test_a_lost_connection_is_shown_and_an_unsent_message_is_kept(world, page):
    await say(page, "One")
    await expect(page.get_by_text("Okay.")).to_be_visible()
    await world.stop()
    await expect(page.get_by_text("connection to Headway is lost")).to_be_visible()
    await page.get_by_role("textbox", name="Message").fill("Two")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Not sent.")).to_be_visible()
    await world.start("slack", "web", fleet={"web": {"port": urlsplit(world.url).port}})
    await expect(page.get_by_text("connection to Headway is lost")).to_be_hidden()
    await page.keyboard.press("Enter")
    await expect(page.locator("article")).to_have_text(["One", "Okay.", "Two", "Okay."])


async def test_hostile_text_stays_text(world, page):
    git(world.repo, "checkout", "--quiet", "-b", HOSTILE)
    world.model.plan(Step(f"{HOSTILE} [a](javascript:owned=1) ![b](https://tracker.invalid/b.png)"))
    await say(page, HOSTILE)
    await expect(page.locator(".markdown")).to_contain_text(HOSTILE)
    await say(page, f"!pin {HOSTILE}")
    await say(page, f"!checkpoint {HOSTILE}")
    await expect(page.locator(".listing").first).to_contain_text(HOSTILE)
    await expect(page.locator(".summary code")).to_have_text(HOSTILE)
    await expect(page.locator("main img, main script, [href^=javascript]")).to_have_count(0)
    assert await page.evaluate("window.owned") is None


async def test_a_wrong_token_gets_a_way_forward(world, page):
    await page.goto(f"{world.url}#token=wrong")
    await page.get_by_label("paste the token").fill(WEB_TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No conversations yet")).to_be_visible()


async def test_a_store_that_fails_is_shown_and_no_empty_state_is(world, page):
    await say(page, "!pin A rule")
    await expect(page.get_by_text("Pinned as 1")).to_be_visible()
    await world.store.run(lambda db: db.exec_driver_sql("ALTER TABLE marks RENAME TO away"))
    await page.reload()
    await expect(page.locator("#store")).to_contain_text("Cannot use")
    await expect(page.get_by_text("Nothing is pinned")).to_have_count(0)
    await world.store.run(lambda db: db.exec_driver_sql("ALTER TABLE away RENAME TO marks"))
    await expect(page.locator(".pins").first).to_have_text("A rule")
    await expect(page.locator("#store")).to_be_hidden()
