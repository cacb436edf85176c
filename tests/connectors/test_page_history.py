"""The history through the page's routes: its sessions, its hits, `why`, and each one's pages."""

import asyncio
import json
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from headway.commands import why
from headway.demo import sandbox
from headway.demo.model import Step
from headway.memory import sessions
from headway.memory.access import Viewer
from headway.memory.local.identity import Repository
from headway.project.folder import Folder
from tests.memory.support import forget
from tests.support.history import Transcript, add_colleague_s, lines_about
from tests.support.people import OnWeb
from tests.support.shell import git
from tests.support.steps import write
from tests.support.waiting import until

CHAT = "coder:web:main"


@pytest.fixture
async def person(world):
    return await world.start("web")


async def get(world, path, status=200, **query):
    response = await world.request("GET", f"/api/{path}", params=query)
    assert response.status == status, await response.text()
    return await response.json()


async def history(world, conversation, status=200, **query):
    return await get(world, f"conversations/{quote(conversation, safe='')}/history", status, **query)


def commit(folder, name, content, subject):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content)
    git(folder, "add", name)
    git(folder, "commit", "--message", subject)
    return git(folder, "rev-parse", "HEAD")[:7]


def lines_of(found):
    return [line for part in found["why"] for each in part["answers"] for line in each["lines"]]


async def test_every_kind_of_session_is_listed_filtered_and_opened(world, person):
    old = Transcript(world.repo, days_ago=10, branch="birds").ask("Add the puffin")
    old.write_file("birds/puffin.py", lines_about("puffin")).answer("Added.")
    plugged_in = Transcript(world.repo, days_ago=3).ask("Plan the feeding").with_the_plugin()
    plugged_in.use("TodoWrite", {"todos": [{"content": "Buy herring", "status": "pending"}]}).answer(
        "Planned."
    )
    add_colleague_s(world.repo, "Author", "Count the otters")
    await person.ask("Greet the walrus")

    listed = (await get(world, "search"))["sessions"]
    assert [(each["title"], each["has_details"], each["is_a_colleague_s"]) for each in listed] == [
        ("Greet the walrus", True, False),
        ("Count the otters", False, True),
        ("Plan the feeding", True, False),
        ("Add the puffin", False, False),
    ]
    unfinished = [[], [], ["it left the task “Buy herring” open"], ["its code never landed here"]]
    assert [each["unfinished"] for each in listed] == unfinished
    for each in listed:
        page = await history(world, each["conversation"], at=each["id"])
        assert (page["entries"][0]["text"], page["is_gone"]) == (each["title"], False)
    for filters, titles in (
        ({"after": "yesterday"}, ["Greet the walrus", "Count the otters"]),
        ({"after": "7d", "before": "yesterday"}, ["Plan the feeding"]),
        ({"person": "auth"}, ["Count the otters"]),
        ({"branch": "birds"}, ["Add the puffin"]),
        ({"file": "birds"}, ["Add the puffin"]),
        ({"limit": 1}, ["Greet the walrus"]),
    ):
        found = await get(world, "search", **filters)
        assert ([each["title"] for each in found["sessions"]], found["filtered"]) == (titles, None)
        assert found["has_more"] is ("limit" in filters)
    for query, is_hidden in (("", True), ("puffin", True), ("narwhal", False)):
        assert bool((await get(world, "search", q=query, person="nobody"))["filtered"]) is is_hidden
    assert "Write a time as" in (await get(world, "search", 400, after="soon"))["error"]
    assert "no such session" in (await history(world, "team/machine/none", 404))["error"]


async def test_a_colleague_s_session_never_opens_as_one_of_this_machine_s(world, person):
    own = Transcript(world.repo).ask("Plan the feeding").answer("Planned.").with_the_plugin()
    conversation = add_colleague_s(world.repo, "Author", "Count the otters", session=own.id)
    [found] = (await get(world, "search", q="otters"))["exchanges"]
    assert (found["conversation"], found["has_details"], found["person"]) == (conversation, False, "Author")
    entries = (await history(world, conversation))["entries"]
    assert [(each["text"], each["link"]) for each in entries] == [("Count the otters", None), ("Nine.", None)]


async def test_work_is_compared_with_its_own_repository(world):
    other, code = sandbox.repository(world.root / "other", "main", {"other.py": "1\n"}), lines_about("puffin")
    agents = [{"name": "second", "working_directory": "other"}]
    person = await world.start("web", others=agents)
    plain = sandbox.repository(world.root / "plain", "main", {"plain.py": "1\n"})
    Transcript(plain).ask("Add a plain puffin").write_file("puffin.py", code).answer(
        "Added."
    ).with_the_plugin()
    world.model.plan(write(world.repo / "puffin.py", code))
    await person.ask("Add the first puffin")
    first = commit(world.repo, "puffin.py", code, "Add it")
    world.model.plan(write(other / "puffin.py", code))
    await world.request(
        "POST", "/api/conversations/second:web:main/messages", json={"text": "Add the second puffin"}
    )

    async def states(**query):
        found = await get(world, "search", **query)
        headings = found.get("sessions") or found["exchanges"]
        return {each["repository"]: each["code_in_words"] for each in headings}

    expected = {
        "repo": f"in the code since {first}",
        "other": "in the code, not committed",
        "plain": "in no commit here",
    }

    async def has_all():
        return await states() == expected

    await until(has_all)
    assert await states(q="puffin") == expected
    parts = (await get(world, "search", q="puffin.py:2"))["why"]
    assert [(part["where"], [each["title"] for each in part["answers"]]) for part in parts] == [
        ("repo · main", ["Add the first puffin"]),
        ("other · main", ["Add the second puffin"]),
    ]

    # An agent that has left the config keeps its history, and one history's fault hides no other.
    await world.stop()
    await world.start("web")
    damaged = Path(Repository(plain).home.path("history.db"))
    damaged.unlink()
    damaged.mkdir()
    assert await states(q="puffin") == {"repo": expected["repo"], None: None}
    assert "The history of plain was left out." in (await get(world, "search"))["remark"]


async def test_why_takes_every_form_and_a_word_that_names_code_is_still_searched_for(world, person):
    code = "def feed():\n" + "".join(f"    {line}\n" for line in lines_about("puffin").splitlines())
    session = (
        Transcript(world.repo).ask("How should the main birds be fed?").answer("By diet. Shall I write it?")
    )
    session.ask("yes").write_file("birds/puffin.py", code).answer("It looks each puffin's diet up first.")
    key = commit(world.repo, "birds/puffin.py", code, "Feed the birds")
    for query in ("birds/puffin.py:3", "birds/puffin.py:feed", "why birds", "Why main", key, "HEAD~1..HEAD"):
        found = await get(world, "search", q=query)
        [answer] = found["why"][0]["answers"]
        assert answer["code_in_words"] == f"in the code since {key}"
        said = "\n".join(answer["lines"])
        assert re.search("Before that.*birds be fed.*Shall I write it.*asked: yes.*diet up first", said, re.S)
    assert f"The line is in commit {key}." in lines_of(await get(world, "search", q="birds/puffin.py:3"))
    page = await history(world, answer["conversation"], at=answer["id"])
    assert (page["is_gone"], page["request"]["text"]) == (False, "yes")
    [by_a_person] = (await get(world, "search", q="app.py:1"))["why"]
    assert by_a_person["rest"][0] == why.UNKNOWN and by_a_person["rest"][1].endswith(": Start")

    assert (await get(world, "search", q="--uncommitted"))["why"][0]["rest"] == [
        "It changes no line of text."
    ]
    session.ask("Now add the otter, please").write_file("otter.py", lines_about("otter"))
    (world.repo / "otter.py").write_text(lines_about("otter"))
    found = await get(world, "search", q="--uncommitted", person="nobody")
    assert "4 lines written, in otter.py" in lines_of(found) and "do not apply" in found["remark"]

    for query, offer in (
        ("main", "why main"),
        ("birds", "why birds"),
        ("why are birds fed", None),
        ("diet", None),
    ):
        found = await get(world, "search", q=query)
        assert (bool(found["exchanges"]), found["why_offer"]) == (True, offer)
    (world.root / "outside.py").write_text("1\n")
    for query in ("localhost:8080", "../outside.py:1", "why narwhal", "deadbeef", "...", "a\0b"):
        found = await get(world, "search", q=query)
        assert "why" not in found and not found["why_offer"]
    for query, problem in (
        ("app.py:9", "lines 1 to 1"),
        ("app.py:feed", "defines no"),
        ("why gone.py:1", "no file"),
    ):
        assert problem in (await get(world, "search", 400, q=query))["error"]


async def test_why_reads_the_copy_in_a_conversation_s_worktree(world):
    by_hand = lines_about("person")
    commit(world.repo, "calc.py", f"{by_hand}total = the_last_line_that_a_person_wrote()\n", "Add the sums")
    person = await world.start("web", isolation="worktree")
    await person.ask("Begin")
    copy = Path(world.stored(CHAT)[0].worktree.path, "calc.py")
    assert len((await get(world, "search", q="calc.py:5"))["why"]) == 1  # The two copies are the same.
    world.model.plan(
        Step(tools=[("Read", {"file_path": str(copy)})]), write(copy, by_hand + lines_about("agent"))
    )
    await person.ask("Add the agent's own sums to the calculator")
    own, checkout = (await get(world, "search", q="calc.py:5"))["why"]
    assert own["where"].startswith("repo · headway/") and own["text"].startswith("agent_size")
    assert re.fullmatch("only on headway/.*, not committed", own["answers"][0]["code_in_words"])
    assert (checkout["where"], [each[-12:] for each in checkout["rest"]]) == ("repo · main", ["Add the sums"])
    for query in ("calc.py:8", "--uncommitted"):  # The checkout's copy is shorter, and has no changes.
        [part] = (await get(world, "search", q=query))["why"]
        assert (part["where"], len(part["answers"])) == (own["where"], 1)


async def test_people_s_words_come_before_repeated_tool_calls(world, person):
    session = Transcript(world.repo).ask("Tidy up")
    for number in range(7):
        todos = [{"content": f"Migrate the walrus ledger, step {number}", "status": "pending"}]
        session.use("TodoWrite", {"todos": todos})
    padding = " ".join(f"remark{number}" for number in range(40))
    session.answer("Tidied.").ask(f"{padding} and keep the walrus as it is").answer("Kept.")
    said, of_calls = (await get(world, "search", q="migrate walrus ledger"))["exchanges"]
    assert [(each["title"], each["hits"][0]["kind"]) for each in (said, of_calls)] == [
        ("Tidy up", "prompt"),
        ("Tidy up", "tool_call"),
    ]
    assert [each["kind"] for each in of_calls["hits"]].count("tool_call") == 1 and len(
        of_calls["repeats"]
    ) == 6
    assert of_calls["asked"] == ["Tidy up"]


async def test_a_reset_has_a_row_and_takes_the_summary_away(world, person):
    await person.ask("Count the walruses")
    await person.ask("!compact", "compacted")

    async def summary():
        return (await get(world, f"conversations/{CHAT}/project"))["summary"]["value"]

    assert "A scripted summary" in (await until(summary))["text"]
    for _ in range(2):  # The second finds no session.
        await person.ask("!reset", "Session reset")
        assert await summary() is None
    await person.ask("Count the otters")
    assert await summary() is None
    entries = (await history(world, CHAT))["entries"]
    rows = [each.get("label") or each["text"] for each in entries if each["kind"] in ("prompt", "reset")]
    assert rows == ["Count the walruses", "a reset", "a reset", "Count the otters"]


async def test_a_killed_turn_s_files_stand_before_the_next_message(world):
    async def chat():
        return json.dumps((await get(world, f"conversations/{CHAT}/messages"))["messages"])

    async def has_said(text):
        return text in await chat()

    world.configure("web")
    gateway = await world.spawn("start")
    world.url = re.search(r"Open (http://\S+)", gateway.output)[1]
    person = await OnWeb(world).listen()
    world.model.plan(write(world.repo / "a.py", "1"), Step("Half a thought", hold=asyncio.Event()))
    await person.ask("Think", "Half a thought", in_draft=True)
    await gateway.kill()
    with Folder.find(world.repo).store.lock("history"):  # Its files cannot be compared before the next turn.
        person = await world.start("web")
        await until(lambda: has_said("interrupted"))
        await person.say("Go on")
        await until(lambda: "Go on" in world.sent())

    async def rows():
        entries = (await history(world, CHAT))["entries"]
        found = [
            each.get("text") or len(each["changes"]) for each in entries if each["kind"] in ("prompt", "turn")
        ]
        return len(found) == 4 and found

    assert await until(rows) == ["Think", 1, "Go on", 0]
    assert re.search("!diff.*Go on", await chat())


async def test_the_overview_chooses_a_title_once_and_keeps_none_that_was_forgotten(
    world, person, monkeypatch
):
    session = Transcript(world.repo).ask("The code is zebra7quokka9").answer("Noted.").with_the_plugin()
    session.ask("Now feed the walrus").answer("Fed.")
    reads, read = [], sessions.read
    monkeypatch.setattr(sessions, "read", lambda *given: reads.append(given) or read(*given))

    async def title():
        return (await get(world, "conversations", all=1))["conversations"][0]["title"]

    assert [await title(), await title(), len(reads)] == [*["The code is zebra7quokka9"] * 2, 1]
    await asyncio.to_thread(forget, Viewer(world.repo), "zebra7quokka9")
    assert await title() == "Now feed the walrus"
    session.name("Walrus care")
    assert await title() == "Walrus care"


async def test_a_session_can_be_read_when_its_folder_is_gone(world, person):
    (folder := world.root / "scratch").mkdir()
    Transcript(folder).ask("Sketch a walrus").answer("Sketched.").with_the_plugin()
    [listed] = (await get(world, "conversations", all=1))["conversations"]
    shutil.rmtree(folder)
    assert [each["text"] for each in (await history(world, listed["id"]))["entries"]] == [
        "Sketch a walrus",
        "Sketched.",
    ]
