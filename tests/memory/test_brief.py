import re
from contextlib import suppress
from tempfile import TemporaryDirectory

from hypothesis import given
from hypothesis import strategies as st

from headway.context.entries import HistoryEntry, Kind
from headway.memory.brief import BUDGET_BYTES, PART_BYTES, Material, build_brief, gather, most_parts
from headway.memory.exchanges import essentials, exchanges
from headway.memory.pins import Pin
from headway.project import ProjectError
from headway.project.folder import Folder
from headway.project.state.pin_file import with_pin
from tests.support.shell import git, headway

LONG = st.builds(str.__mul__, st.text(min_size=1, max_size=12), st.integers(1, 400))


def accepted(texts):
    pins = {"pins": []}
    for text in texts:
        with suppress(ProjectError):
            pins = with_pin(pins, text)
    return [Pin(each) for each in pins["pins"]]


def talk(*lines):
    """Each line is a prompt, or a kind and a text."""
    pairs = [(Kind.PROMPT, each) if isinstance(each, str) else each for each in lines]
    return [
        HistoryEntry(f"id{at}", "s", at * 60, "user", kind, text) for at, (kind, text) in enumerate(pairs)
    ]


def brief_of(folder, *lines, budget=BUDGET_BYTES):
    return str(build_brief(Folder(folder), gather(Folder(folder), talk(*lines), []), budget))


@given(st.lists(LONG), st.lists(LONG), st.lists(LONG), st.lists(LONG), st.sampled_from([8000, 9500, 40_000]))
def test_it_keeps_its_budget_and_cuts_no_pin(shared, own, requests, tasks, budget):
    pins = accepted(shared) + accepted(own)
    entries = talk(*requests, *((kind, each) for each in tasks for kind in (Kind.HANDOFF, Kind.AGENT)))
    with TemporaryDirectory() as root:
        brief = build_brief(
            Folder(root), gather(Folder(root), entries, [], pins)._replace(tasks=tasks, files=tasks), budget
        )
    parts = [len(each.encode()) for each in brief.in_parts()]
    assert sum(parts) <= budget and max(parts) <= PART_BYTES and len(parts) <= most_parts(budget)
    assert all(pin.text in str(brief) for pin in pins)


@given(st.lists(st.tuples(st.sampled_from(Kind), st.text("ab", min_size=1))))
def test_the_essential_messages_give_the_same_exchanges(lines):
    messages = talk("Go", *lines)
    needed = [messages[index] for index in essentials([each.kind for each in messages])]
    assert [vars(each) for each in exchanges(needed) if each.words] == [
        vars(each) for each in exchanges(messages) if each.words
    ]


def test_it_reads_as_history(repo):
    asked, tool = (Kind.AGENT, "Tabs or spaces?"), (Kind.TOOL_CALL, "Bash")
    brief = brief_of(
        repo,
        "Format it",
        asked,
        "the second",
        tool,
        (Kind.INTERRUPTION, "A person stopped it."),
        "Ship it",
        tool,
    )
    assert "answered]\nFormat it" in brief and "still open]\nShip it" in brief
    assert "cut short: A person stopped it]\n(You had written: “…Tabs or spaces?”)\nthe second" in brief


def test_a_retried_request_is_not_left_open(repo):
    brief = brief_of(repo, "One", (Kind.TOOL_CALL, "Bash"), "One\n\nTwo", (Kind.AGENT, "Done"))
    assert "sent again: It ended with no answer]\nOne" in brief


def test_the_project_s_pins_hold_through_a_clean(repo):
    for arguments in (["First"], ["Second"], ["--remove=1"]):
        headway("pin", *arguments, cwd=repo)
    git(repo, "clean", "-fdxq")
    assert headway("pin", "Third", cwd=repo).stdout == "1. Second\n2. Third\n"


def test_pastes_are_shortened_before_anything_is_dropped(repo):
    decisions = [f"Decision {number}." for number in range(12)]
    brief = brief_of(repo, *decisions[:6], "start " + "log line\n" * 9000 + "end", *decisions[6:])
    assert all(each in brief for each in [*decisions, "start log", "line\nend", "with the id id6"])
    brief = brief_of(repo, *(f"Message {number}." for number in range(1000)))
    kept = re.findall(r"Message (\d+)", brief)
    assert (kept[0], kept[-1]) == ("0", "999") and f"[{1000 - len(kept)} messages, from" in brief


def test_it_names_only_its_own_files_and_has_the_errors(repo):
    (repo / "somebody-elses.txt").touch()
    headway("state", "init", "--name", "shop", cwd=repo)
    headway("phase", "add", "Write the spec", cwd=repo)
    headway("chunk", "start", "login", "--file", "login.py", cwd=repo)
    headway("chunk", "done", "--test", "echo the walrus $((6 * 7)); false", cwd=repo, status=1)
    brief = str(build_brief(Folder(repo), Material(tasks=["Write tests"], files=[str(repo / "app.py")])))
    assert all(
        each in brief
        for each in ("- app.py", "- Write tests", "- Write the spec", "in login.py", "walrus 42")
    )
    assert "somebody-elses" not in brief


def test_the_room_goes_to_people_s_words(repo):
    rules = [f"Rule {number}: ".ljust(100, "x") for number in range(250)]
    echo = (Kind.AGENT, "Done. " * 80 + "Shall I go on?")
    lines = [each for rule in rules for each in (rule, (Kind.AGENT, f"{echo[1]} {rule[:8]}"), "ok", echo)]
    lines[400:400] = ["Pick a store", (Kind.AGENT, "1. MongoDB 2. SQLite. Which one?"), "the second", echo]
    brief = brief_of(repo, *lines, budget=40_000)
    assert [rule for rule in rules if rule not in brief] == [] and len(brief.encode()) <= 40_000
    assert "2. SQLite. Which one?”)\nthe second" in brief and "are left out" in brief


def test_headers_are_shortened_before_an_ok_is_dropped(repo):
    brief = brief_of(
        repo,
        *(
            each
            for n in range(100)
            for each in (f"Rule {n}", (Kind.AGENT, "Done"), "ok", (Kind.AGENT, str(n)))
        ),
        budget=12_000,
    )
    assert brief.count("\nok") == 100 and brief.count("· answered]") == 1


def test_it_has_the_last_answer_within_a_limit_and_phases_only_where_they_are_used(repo):
    headway("state", "init", "--name", "shop", cwd=repo)
    brief = brief_of(
        repo,
        "Plan it",
        (Kind.AGENT, "## Steps\nFirst the index. " + "Then more. " * 3000 + "Last the page."),
        budget=40_000,
    )
    assert (
        "First the index" in brief and "Last the page" in brief and len(brief) < 8000 and "Phase" not in brief
    )
    assert "## Your last answer\n> ## Steps\n> First" in brief
    headway("phase", "add", "Write the spec", cwd=repo)
    assert "Phase: Discovery" in brief_of(repo)


def test_project_pins(repo):
    headway("pin", "Never", "force-push", cwd=repo)
    assert "does not fit" in headway("pin", "x" * 3000, cwd=repo, status=1).stderr
    assert headway("pin", cwd=repo).stdout == "1. Never force-push\n"
    assert "Nothing is pinned" in headway("pin", "--remove", "1", cwd=repo).stdout
