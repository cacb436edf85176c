"""Using the page as a person does, in a real Chromium."""

import os
import subprocess
import threading
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

from playwright.async_api import async_playwright, expect

from tests.support.world import WEB_TOKEN

expect.set_options(timeout=20_000)

ZONE = "Asia/Tokyo"  # Midnight in UTC is 9:00 there, all year.
# What scrolls sideways, or is drawn past the window's edge.
SPILLED = """() => [...document.querySelectorAll("html, .top, main, .log, .details, .listing, .card, .body")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1 || box.getBoundingClientRect().right > innerWidth)
    .map((box) => `${box.tagName}.${box.className}`)"""

# The page rests for one to three seconds between refreshes. A new card's pause is shorter, and is left alone.
SHORT_RESTS = """const later = setTimeout;
    window.setTimeout = (work, delay) => later(work, delay >= 1000 && delay <= 3000 ? 300 : delay);"""
# Each would start a process for every test, to draw parts of a window that nobody sees.
UNSEEN = ("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess")


@contextmanager
def running(chromium, profile):
    """One browser for all the tests, since its start takes longer than most of them. Gives its address."""
    options = ["--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage", "--no-proxy-server"]
    options += ["--remote-debugging-port=0", f"--user-data-dir={profile}", "--no-startup-window"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-background-networking"]
    options += ["--disable-gpu", f"--disable-features={','.join(UNSEEN)}"]
    env = {"HOME": str(profile), "PATH": os.environ["PATH"]}
    with subprocess.Popen([chromium, *options], stderr=subprocess.PIPE, text=True, env=env) as browser:
        try:
            address = next(line.split()[-1] for line in browser.stderr if "DevTools listening" in line)
            threading.Thread(target=browser.stderr.read, daemon=True).start()
            yield address
        finally:
            browser.terminate()


@asynccontextmanager
async def browsing(address):
    """A tab that shares nothing with earlier ones."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(address, is_local=True)
        context, errors = await browser.new_context(timezone_id=ZONE, locale="en-US"), []
        context.on("weberror", lambda raised: errors.append(raised.error))
        context.on("console", lambda said: "Content Security" in said.text and errors.append(said.text))
        await context.add_init_script(SHORT_RESTS)
        yield await context.new_page()
        await context.close()
    assert not errors


async def start(world, page, **settings):
    await world.start("slack", "web", **settings)
    await page.goto(f"{world.url}#token={WEB_TOKEN}")


def same_port(world):
    return {"web": {"port": urlsplit(world.url).port}}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title, exact=True))


async def write_message(page, text):
    if "#/c/" not in page.url:
        await page.get_by_role("button", name="New chat").press("Enter")
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


async def say(page, text):
    await write_message(page, text)
    await expect(page.locator(".said").last).to_contain_text(text)


async def answered(page, times=1):
    await expect(page.locator(".reply:not(.draft)", has_text="Okay.")).to_have_count(times)


async def has_focus(page):
    return await page.evaluate("document.activeElement !== document.body")


async def fits_a_phone(page):
    """With each of a conversation's tabs."""
    size = page.viewport_size
    await page.set_viewport_size({"width": 320, "height": 700})
    assert not await page.evaluate(SPILLED)
    for tab in (
        [] if await page.get_by_role("dialog").count() else (await page.locator(".tabs button").all())[::-1]
    ):
        await tab.click()
        assert not await page.evaluate(SPILLED)
    await page.set_viewport_size(size)
