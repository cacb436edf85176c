"""The page's chat, figures and files, in a real Chromium."""

import asyncio
import re
from dataclasses import replace

from playwright.async_api import expect

from headway.demo.model import Step
from headway.store import spending
from tests.support.page import (
    answered,
    button,
    fits_a_phone,
    has_focus,
    panel,
    same_port,
    say,
    start,
    write_message,
)
from tests.support.people import OnSlack
from tests.support.shell import git
from tests.support.steps import bash, question, write
from tests.support.waiting import until
from tests.support.world import WEB_TOKEN

HOSTILE = "<img/src=x/onerror=window.owned=1><script>window.owned=1</script>"


async def test_chat_streams_takes_files_and_survives_a_reload(world, page):
    await expect(page.get_by_text("No conversations yet")).to_be_visible()
    await expect(page.locator(".empty")).to_contain_text("headway install")
    assert WEB_TOKEN not in page.url
    sending = [("mcp__headway__send_file", {"path": "app.py"})]
    world.model.plan(Step("Some **bold** words", hold=(hold := asyncio.Event())), Step(tools=sending))
    await say(page, "Hello")
    await expect(page.locator(".draft strong")).to_have_text("bold")
    await page.reload()
    await expect(page.locator(".draft strong")).to_have_text("bold")
    hold.set()
    await expect(page.locator(".draft")).to_have_count(0)
    (log := world.root / "a.txt").write_text("a")
    await page.locator("[type=file]").set_input_files(log)
    dropped = await page.evaluate_handle(
        "() => { const data = new DataTransfer(); data.items.add(new File(['b'], 'b.txt')); return data }"
    )
    await page.locator("textarea").dispatch_event("drop", {"dataTransfer": dropped})
    await page.get_by_role("link", name="Runs and spend").click()
    await expect(page.get_by_text("headway trigger")).to_be_visible()
    await page.go_back()
    log.write_text("a log that has grown")
    await say(page, "A file")
    await answered(page)
    assert "1-a.txt" in world.sent() and "2-b.txt" in world.sent()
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


async def test_an_approval_at_phone_width_and_a_second_click_allows_nothing_unread(world, page):
    await page.set_viewport_size({"width": 360, "height": 700})
    names = ["long" * 40, "next" * 40]
    world.model.plan(
        Step("line\n\n" * 30, tools=[("Bash", {"command": f"git tag {name}"}) for name in names])
    )
    await say(page, "Tag it")
    await expect(page.get_by_text("Waiting for approval")).to_be_visible()
    await fits_a_phone(page)
    # The second click comes as the next card appears, however slow the machine is.
    await page.evaluate("""() => new MutationObserver((_, observer) => {
        const cards = [...document.querySelectorAll("article")];
        const card = cards.find((each) => each.textContent.includes("nextnext"));
        card?.querySelector("button").click();
        if (card) observer.disconnect();
    }).observe(document.querySelector(".log"), { childList: true })""")
    await button(page, "Allow").click()
    second = page.locator("article", has_text=names[1])
    await expect(button(second, "Allow")).to_be_enabled()
    assert await has_focus(page)
    await button(second, "Deny").click()
    await answered(page)
    assert git(world.repo, "tag").split() == names[:1]


async def test_a_restore_shows_its_diff_first(world, page):
    await say(page, "!checkpoint clean")
    await expect(page.get_by_text("saved, with")).to_be_visible()
    (world.repo / "app.py").write_text("broken\n")
    await page.get_by_role("button", name="Compare clean").click()
    await expect(page.get_by_role("dialog")).to_contain_text("+broken")
    await page.get_by_role("button", name="Restore", exact=True).click()
    await expect(page.get_by_role("dialog")).to_contain_text("Restored.")
    assert (world.repo / "app.py").read_text() == "print('hello')\n"
    await page.keyboard.press("Escape")
    (world.repo / "app.py").write_text("broken again\n")
    await button(page, "Come back to it").click()
    await expect(button(page, "Restore")).to_be_enabled()
    await expect(button(page, "Come back to it")).to_be_disabled()
    await say(page, "!confirm")
    await expect(button(page, "Reverse this")).to_be_enabled()
    await expect(button(page, "Restore")).to_be_disabled()
    await expect(page.get_by_role("log")).not_to_contain_text(".json")


async def test_a_lost_connection_is_shown_and_unsent_messages_go_from_any_screen(world, page):
    await say(page, "One")
    await answered(page)
    await world.stop()
    await expect(page.get_by_text("connection to Headway is lost")).to_be_visible()
    await write_message(page, "Two")
    await expect(page.get_by_text("Not sent.")).to_be_visible()
    await fits_a_phone(page)
    await page.get_by_role("link", name="Headway").click()
    await expect(page.get_by_text("1 message not sent yet")).to_be_visible()
    await write_message(page, "!pin A new chat's first")
    await page.get_by_role("link", name="Headway").click()
    await expect(page.get_by_text("2 messages not sent yet")).to_be_visible()
    await page.get_by_role("searchbox").fill("web")
    await expect(page.get_by_text("Headway cannot be reached.")).to_be_visible()
    await world.start("slack", "web", fleet=same_port(world))
    await expect(page.get_by_text("connection to Headway is lost")).to_be_hidden()
    await expect(page.get_by_text("No message matches.")).to_be_visible()
    await expect(page.get_by_role("heading", name="Conversations")).to_have_count(0)  # Their ids have "web".
    await page.get_by_role("searchbox").fill("")
    await expect(page.locator(".row")).to_have_count(2)
    await expect(page.get_by_text("not sent yet")).to_have_count(0)
    await page.locator(".row", has_text="One").click()
    await expect(page.locator("article")).to_have_text(["One", "Okay.", "Two", "Okay."])
    await expect(page.get_by_text("Not sent.")).to_have_count(0)


async def test_a_message_whose_response_is_lost_is_never_sent_twice(world, page):
    async def lose_the_response(route):
        if route.request.method == "POST":
            await route.fetch()
        await route.abort()

    await say(page, "One")
    await answered(page)
    await page.route("**/messages", lose_the_response)
    await write_message(page, "Two")
    await button(page, "Edit").click()
    await page.unroute("**/messages")
    await write_message(page, "Two, edited")
    await expect(page.get_by_text("An earlier version of it had arrived after all.")).to_be_visible()
    await button(page, "Edit").click()
    await page.keyboard.press("Enter")
    await answered(page, 3)

    await page.route(
        "**/messages",
        lambda route: lose_the_response(route) if route.request.method == "POST" else route.continue_(),
    )
    await say(page, "Three")
    await answered(page, 4)
    await expect(page.get_by_text("Not sent.")).to_have_count(0)
    await expect(page.locator(".said")).to_have_text(["One", "Two", "Two, edited", "Three"])


async def test_what_was_typed_before_a_question_is_not_its_answer_and_a_reload_names_lost_files(world, page):
    world.model.plan(replace(question("Red", "Blue"), hold=(hold := asyncio.Event())))
    await say(page, "Paint it")
    await page.get_by_role("textbox", name="Message").fill("Also the door")
    await page.locator("input[type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"}
    )
    await page.reload()
    await expect(page.get_by_text("Attach them again: a.txt.")).to_be_visible()
    hold.set()
    await expect(button(page, "Red")).to_be_visible()
    await button(page, "Send").click()
    await expect(page.get_by_text("so it is not taken as the answer")).to_be_visible()
    await say(page, "2")
    await answered(page)
    assert '"Which colour?"="Blue"' in world.sent() and "Also the door" in world.sent()


async def test_as_many_tabs_as_a_browser_has_connections_all_stay_live(world, page):
    tabs = [page, *[await page.context.new_page() for _ in range(5)]]
    for tab in tabs[1:]:
        await tab.goto(world.url)
        await expect(tab.get_by_text("No conversations yet")).to_be_visible()
    await tabs.pop().close()  # The newest has the stream.
    await OnSlack(world.slack).say("!pin A rule")
    for tab in tabs:
        await expect(tab.locator(".row")).to_have_count(1)
        await expect(tab.locator("#link")).to_have_text("Live")


async def test_a_killed_turn_keeps_its_text_and_is_marked(world, blank):
    world.configure("web")
    gateway = await world.spawn("start")
    world.url = re.search(r"http://127\.0\.0\.1:\d+/", gateway.output.partition("Open ")[2])[0]
    await blank.goto(f"{world.url}#token={WEB_TOKEN}")
    world.model.plan(write(world.repo / "a.py", "1"), Step("Half a thought", hold=asyncio.Event()))
    await say(blank, "Think")
    await expect(blank.locator(".draft")).to_contain_text("Half a thought")
    await gateway.kill()
    await world.start("web", fleet=same_port(world))
    cut = blank.locator(".reply:not(.draft)", has_text="Half a thought")
    await expect(cut).to_contain_text("This answer was interrupted.")
    await blank.reload()
    await expect(cut).to_be_visible()
    await button(blank, "Retry").click()
    await answered(blank)
    await blank.reload()
    await expect(cut).to_be_visible()
    await blank.wait_for_timeout(1000)  # Past the pause that any new button has.
    await expect(button(blank, "Retry")).to_be_disabled()
    await button(blank, "History").click()
    await expect(blank.locator(".outcome")).to_have_text(
        "Cut short, and sent again: Headway was stopped during it"
    )
    await expect(blank.locator(".turn").first).to_contain_text("a.py")


async def test_diff_undo_and_redo_from_the_chat(world, page):
    name = "a_long_name" * 12 + ".py"
    (world.repo / "app.py").write_text("a changed line\n" * 500)
    world.model.plan(write(world.repo / name, "tusks = 2\n"))
    await say(page, "Add the animal")
    await answered(page)
    await say(page, "!diff")
    await expect(page.locator(".long .added").nth(500)).to_be_attached()
    dialog, log = page.get_by_role("dialog"), page.get_by_role("log")
    await button(log, "Diff").click()
    await expect(dialog).to_contain_text(re.compile(r"the turn “Add the animal”.*\+tusks = 2", re.S))
    await fits_a_phone(page)
    await page.keyboard.press("Escape")
    for verb, opposite in (("Undo", "Redo"), ("Redo", "Undo")):
        await button(log, verb).click()
        await button(dialog, f"{verb} it").click()
        await expect(dialog).to_contain_text(f"{verb}ne.")
        assert (world.repo / name).exists() == (verb == "Redo")
        await expect(button(log, opposite)).to_be_attached()
        await page.keyboard.press("Enter")
        await expect(button(log, opposite)).to_be_focused()
    await expect(log).to_contain_text("were undone, on this conversation's page.")
    await expect(log).not_to_contain_text("outside this conversation")
    await expect(panel(page, "Checkpoints")).to_contain_text(f"Before the turn “Add the animal” ({name})")
    await fits_a_phone(page)

    world.model.plan(write(world.repo / "other.py", "1"), Step("Okay.", hold=(hold := asyncio.Event())))
    await OnSlack(world.slack).say("Keep the folder busy")
    await until((world.repo / "other.py").exists)
    await button(log, "Undo").click()
    await button(dialog, "Undo it").click()
    await expect(dialog).to_contain_text("turn is running in this folder, for coder:slack:C1")
    hold.set()
    await page.keyboard.press("Escape")
    await say(page, "!checkpoint mine")
    marks = [
        "Checkpoint: mine",
        "before redoing the turn “Add",
        "before undoing the turn “Add",
        "Checkpoint: the turn “Add the animal”",
    ]
    await expect(page.locator(".mark.checkpoint title")).to_contain_text(marks)
    await expect(page.locator(".mark.checkpoint")).to_have_count(len(marks))
    await expect(panel(page, "Checkpoints")).not_to_contain_text("Keep the folder busy")


async def test_a_diff_has_every_file_and_an_undo_or_a_restore_takes_those_that_are_ticked(world, blank):
    await start(world, page := blank, allowed_tools=["Bash"])
    world.project.checkpoint("clean")
    lock = "seq -f 'a dependency with a long name, number %g' 6000 > package-lock.json"
    world.model.plan(bash(f"{lock}; mkdir src; echo 'let tusks' > src/app.js; touch $(echo by)product"))
    await say(page, "Add the animal")
    await answered(page)
    dialog, log = page.get_by_role("dialog"), page.get_by_role("log")
    await button(log, "Undo").click()
    await expect(dialog.locator("summary")).to_have_text(
        ["byproduct +0 −0", "package-lock.json +6,000 −0", "src/app.js +1 −0"]
    )
    await expect(dialog.get_by_text("+let tusks")).to_be_visible()
    await expect(dialog.get_by_label("byproduct")).not_to_be_checked()
    await dialog.locator("summary", has_text="package-lock.json").click()
    await expect(dialog).to_contain_text("number 6000")
    await fits_a_phone(page)

    async def confirm(label, leaving):
        await button(dialog, label).click()
        await expect(dialog.get_by_role("status")).to_contain_text(re.compile("Undone|Restored"))
        assert git(world.repo, "status", "--short", "-uall").replace("?? ", "").split() == leaving
        await page.keyboard.press("Escape")

    await dialog.get_by_label("src/app.js").uncheck()
    await expect(dialog).to_contain_text("Only the ticked files: package-lock.json")
    await confirm("Undo it", ["byproduct", "src/app.js"])
    await expect(button(log, "Redo")).to_be_visible()
    await expect(log).to_contain_text("Some changes of")
    await button(log, "Undo").click()
    await confirm("Undo it", ["byproduct"])
    await button(log, "Undo the others too").click()
    await confirm("Undo it", [])
    for name in ("a", "b"):
        (world.repo / name).touch()
    await button(page, "Compare clean").click()
    await dialog.get_by_label("a", exact=True).uncheck()
    await confirm("Restore", ["a"])


async def test_a_fork_links_both_ways_and_a_finished_worktree_shows_what_is_left(world, blank):
    await start(world, page := blank, isolation="worktree")
    world.project.checkpoint("of the checkout")
    world.model.plan(bash("touch one.txt"))
    await say(page, "Work on " + "averylongword" * 6)
    await answered(page)
    await say(page, "!fork")
    await page.get_by_role("log").get_by_role("link").click()
    await expect(page.locator("h1")).to_contain_text("Fork of")
    await say(page, "!checkpoint of the fork")
    await expect(panel(page, "Checkpoints").locator("li")).to_contain_text(["of the fork"])
    await fits_a_phone(page)
    await page.locator(".summary div", has_text="Forked from").last.get_by_role("link").click()
    await expect(page.locator(".summary").get_by_role("link", name="Fork of")).to_be_visible()
    await say(page, "!done")
    await expect(page.locator(".summary .branch")).to_contain_text(re.compile("work-on.*worktree removed"))
    await expect(panel(page, "Checkpoints").locator("li")).to_have_text(
        [re.compile("^end of headway/work-on"), re.compile("^Before the turn “Work on")]
    )
    await button(page, "Compare end of " + await page.locator(".summary code").get_attribute("title")).click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("was removed.*one.txt", re.S))
    await page.keyboard.press("Escape")
    git(world.repo, "branch", "--delete", await page.locator(".summary code").get_attribute("title"))
    await page.get_by_role("link", name="Headway").click()
    await expect(page.locator(".row", has=page.locator("s"))).to_contain_text(re.compile("work-on.*deleted"))
    await page.get_by_role("searchbox").fill("work")
    await expect(page.locator(".exchange").first).to_contain_text("user · coder · web · ")
    await fits_a_phone(page)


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
    await expect(page.locator(".pins .rule")).to_have_text("A rule")
    await expect(page.locator("#store")).to_be_hidden()


async def test_the_figures_agree_after_a_compaction_a_handoff_and_a_reset(world, page):
    world.model.plan(Step("Okay.", tokens=150_000))
    await say(page, "!footer off")
    await say(page, "Count the walruses")
    await expect(page).to_have_title("Count the walruses · coder · Headway")
    await say(page, "!compact")
    await expect(page.locator(".summary")).to_contain_text("estimate")
    size = re.search(r"~[\d,]+", await page.locator(".summary").inner_text())[0]
    await expect(page.locator(".chart")).to_have_attribute("aria-label", re.compile(f"now {size} tokens"))
    await expect(page.locator(".details")).to_contain_text(
        re.compile(f"All of this is an estimate.*{size} tokens", re.S)
    )
    await expect(page.locator(".kept pre")).to_contain_text(["A scripted summary", "Count the walruses"])
    await say(page, "!handoff")
    await expect(page.get_by_text("Handed off from")).to_be_visible()
    spent = await world.store.run(spending.total, "coder", "")
    await expect(page.locator(".summary")).to_contain_text(f"${spent:.2f}")
    await say(page, "!reset")
    await expect(page.locator(".chart")).to_have_attribute("aria-label", re.compile("now no active session"))
    await button(page, "History").click()
    await expect(page.locator(".session-end")).to_contain_text("Session ended by a reset")
    await page.get_by_role("link", name="Runs and spend").click()
    await expect(page.locator(".parts").first).to_contain_text(f"TodayNo budget${spent:.2f}")


async def test_states_are_named_the_log_stays_at_its_end_and_a_denial_has_its_reason(world, page):
    world.model.plan(
        Step("line\n\n" * 80, tools=bash("git tag v1").tools),
        question("Red", "Teal"),
        Step(error=(404, "no"), times=9),
    )
    await say(page, "Go")
    await expect(page).to_have_title(re.compile(r"^\(1\) Go"))
    for size in ({"width": 1280, "height": 720}, {"width": 360, "height": 700}):
        await page.set_viewport_size(size)
        await page.reload()
        await expect(page.get_by_text("Waiting for approval")).to_be_visible()
        await expect(page.get_by_role("button", name="Deny")).to_be_in_viewport(ratio=1)
    await page.get_by_label("Reason for denying").fill("Not on a Friday")
    await page.get_by_role("button", name="Deny").click()
    await expect(page.get_by_text("Waiting for an answer")).to_be_visible()
    await page.get_by_role("button", name="Teal").click()
    await expect(page.get_by_text("Last turn failed")).to_be_visible()
    await expect(page.locator(".said")).to_have_text(["Go"])
    assert "Not on a Friday" in world.sent()


async def test_nothing_is_lost_while_a_send_is_in_flight_and_a_large_file_is_refused_first(world, page):
    async def slowly(route):
        await (release.wait() if route.request.method == "POST" else asyncio.sleep(0))
        await route.continue_()

    release, field = asyncio.Event(), page.get_by_role("textbox", name="Message")
    await page.route("**/messages", slowly)
    await page.get_by_role("button", name="New chat").click()
    for text in ("One", "Two"):
        await field.press_sequentially(text + "\n")
    files = [world.root / "a.txt", world.root / "big"]
    for file, size in zip(files, (1, 11 << 20), strict=True):
        file.write_bytes(b"a" * size)
    await page.locator("[type=file]").set_input_files(files)
    await expect(page.get_by_text("Not attached: big. A message can have 5 files of 10 MiB")).to_be_visible()
    release.set()
    await expect(page.locator(".said")).to_have_text(["One", "Two"])
    await page.get_by_role("button", name="Remove a.txt").click()
    await expect(field).to_be_focused()


async def test_a_new_chat_shows_its_project_and_each_error_in_its_own_panel(world, page):
    world.project.checkpoint("by hand")
    for number in range(52):
        world.project.auto_checkpoint(f"kind{number}")
    (world.repo / ".epct/pins.json").write_text("{")
    await page.get_by_role("button", name="New chat").click()
    await expect(page.get_by_role("button", name="Compare by hand")).to_be_attached()
    await expect(page.locator(".panel", has=page.get_by_role("heading", name="Pins"))).to_contain_text(
        "is damaged"
    )
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator(".listing li")).to_have_count(53)
