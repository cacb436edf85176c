"""`headway recall`, `headway why` and `headway forget`."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

from headway.context.entries import ERASED
from headway.history import passages
from headway.history.scope import Scope
from headway.memory.local.forgotten import forgotten_ids
from headway.memory.local.history import LocalHistory
from headway.project.location import data_home
from headway.store import conversations
from headway.store.records import Address, Conversation
from headway.store.schema import open_store
from tests.memory.support import result, says, transcript_path, uses
from tests.memory.test_search import add
from tests.support.shell import git, headway
from tests.support.transcripts import SESSION, prompt, write


def recall(folder, *arguments):
    return json.loads(headway("recall", *arguments, "--json", cwd=folder).stdout)


def indexed(folder):
    with closing(LocalHistory(folder)) as index:
        index.refresh()
        return sorted(each.text for each in index.run_here(passages.in_order, Scope(), 10_000))


def test_it_needs_no_setup_and_keeps_its_index_private(repo, home):
    assert recall(repo, "anything") == []
    write(
        transcript_path(repo),
        asked := prompt("Never use --force \x1b]0;here", gitBranch="main"),
        says("Okay."),
    )
    expected = {"id": asked["uuid"], "session": SESSION, "at": "2026-03-02T10:00:00.000Z", "speaker": "user"}
    expected |= dict.fromkeys(("text", "request"), asked["message"]["content"]) | {
        "kind": "prompt",
        "branch": "main",
    }
    expected |= {
        "outcome": "answered",
        "cause": None,
        "exchange": asked["uuid"],
        "place": "session 619f808e",
        "code": None,
    }
    assert recall(repo, "--force") == [expected]
    assert headway("recall", "never", "use", cwd=repo).stdout == (
        "2026-03-02 10:00 UTC · user · session 619f808e · main · answered\n"
        f"user · prompt · id {asked['uuid']}\n  «Never» «use» --force ]0;here\n"
    )
    headway("recall", cwd=repo, status=2)
    kept = home.joinpath(data_home())
    assert {each.stat().st_mode & 0o077 for each in (kept, *kept.rglob("*"))} == {0}
    assert git(repo, "status", "--porcelain", "--ignored") == ""


def test_it_covers_the_repository_and_no_folder_with_a_like_name(repo):
    git(repo, "worktree", "add", tree := repo.with_name("tree"))
    git(repo, "init", nested := repo / "vendor")
    (inside := repo / "src").mkdir()
    for name, folder in {
        "a": repo,
        "b": inside,
        "c": tree,
        "d": nested,
        "e": repo.with_name("repo-src"),
    }.items():
        write(transcript_path(folder, name), prompt(name, cwd=str(folder)))
    assert indexed(repo) == indexed(inside) == indexed(tree) == ["a", "b", "c"]
    assert indexed(nested) == ["d"]


def test_variables_that_look_secret_are_hidden(repo):
    os.environ.update(MY_API_KEY="swordfish", CACHE="redis://me:hunter22@host", GIT_AUTHOR_NAME="Lovelace")
    write(transcript_path(repo), prompt("swordfish hunter22 Lovelace"))
    assert indexed(repo) == ["[hidden] [hidden] Lovelace"]


def test_several_processes_may_index_at_once(repo):
    write(transcript_path(repo), *(prompt(f"Number {number}") for number in range(2500)))
    command = [sys.executable, "-m", "headway.memory.local"]
    runs = [subprocess.Popen(command, cwd=repo, stdout=subprocess.PIPE) for _ in range(3)]
    assert [(each.communicate()[0], each.returncode) for each in runs] == [(b"", 0)] * 3
    assert len(indexed(repo)) == 2500


def test_forget_previews_and_then_erases_for_good(repo, home):
    path = write(transcript_path(repo), secret := prompt("The code is quokkaz9"), says("Noted."))
    preview = headway("forget", "QUOKKAZ9", cwd=repo).stdout
    assert "The code is" in preview and "Nothing was erased" in preview and len(indexed(repo)) == 2
    typed = write(path.parents[2] / "history.jsonl", {"display": "The code is quokkaz9"})
    remaining = headway("forget", "quokkaz9", "--yes", cwd=repo).stdout
    assert str(path) in remaining and str(typed) in remaining and "any later session" in remaining
    assert forgotten_ids() == {secret["uuid"]}
    (index,) = home.joinpath(data_home()).rglob("*.db")
    assert b"kaz9" not in index.read_bytes()
    index.unlink()
    assert indexed(repo) == ["Noted.", ERASED] and recall(repo, "erased") == []


def test_a_gateways_conversation(repo):
    (repo / ".headway").mkdir()
    with closing(open_store(repo / ".headway/headway.db")) as store:
        for key in ("one", "two"):
            address = Address(agent="coder", platform="slack", channel=key)
            store.run_here(conversations.ensure, Conversation(id=key, address=address))
            add(store, f"walrus {key}", conversation=key)
    assert (
        "Erased 1 message" in headway("forget", "walrus", "--conversation=one", input="y\n", cwd=repo).stdout
    )
    assert recall(repo, "walrus", "--conversation=one") == []
    assert [hit["text"] for hit in recall(repo, "walrus", "--conversation=two")] == ["walrus two"]
    assert "no conversation" in headway("recall", "a", "--conversation=three", cwd=repo, status=1).stderr


def edits(path, new, old="", key="toolu_1", failed=False, **fields):
    given = {"file_path": str(path), "old_string": old, "new_string": new}
    return uses("Edit", given, key, **fields), result("Done", key, is_error=failed, **fields)


def on(day):
    return {"timestamp": f"2026-03-{day:02}T10:00:00Z"}


def test_filters_and_reading_a_hit(repo):
    first = [
        prompt("Add the walrus", **on(1)),
        *edits(repo / "app.py", "tusks = 2", **on(1)),
        says("The walrus is in.", **on(1)),
    ]
    write(transcript_path(repo), *first, prompt("Is the walrus fed?", **on(3)), says("Yes.", **on(3)))

    def requests(*arguments):
        return {each["request"] for each in recall(repo, *arguments)}

    assert requests("walrus", "--after=2026-03-02") == {"Is the walrus fed?"}
    assert (
        requests("walrus", "--before=2026-03-02") == requests("walrus", "--file=app.py") == {"Add the walrus"}
    )
    assert requests("--file=app.py") == {"Add the walrus"} and requests("walrus", "--file=p.py") == set()
    shown = headway("recall", "--read", first[-1]["uuid"], cwd=repo).stdout
    assert (
        shown.index("Add the walrus")
        < shown.index("▶")
        < shown.index("The walrus is in.")
        < shown.index("fed?")
    )
    assert "no message" in headway("recall", "--read=none", cwd=repo, status=1).stderr
    assert "Write a time" in headway("recall", "a", "--after=Tuesday", cwd=repo, status=1).stderr
    assert "no agent is known to have edited p.py" in headway("recall", "--file=p.py", cwd=repo).stdout


def test_a_pin_that_matches_comes_first_and_a_word_that_nobody_said_is_named(repo):
    write(transcript_path(repo), prompt("Use Redis for the queues"), says("Okay."))
    for rule in ("One queue a shop", "No tabs"):
        headway("pin", rule, cwd=repo)
    shown = headway("recall", "Why is the queue on Kafka?", cwd=repo).stdout
    assert shown.startswith("Pinned: One queue a shop\n\n2026") and "Use Redis" in shown
    assert shown.endswith("Nothing that was searched has “Kafka”.\n")
    assert "Nothing" not in headway("recall", "redis queue", cwd=repo).stdout


def test_with_no_time_left_the_newest_is_read_and_the_rest_is_counted(repo):
    for age, name in enumerate(("new", "old", "older")):
        os.utime(write(transcript_path(repo, name), prompt(name)), (0, time.time() - age * 60))
    with closing(LocalHistory(repo)) as index:
        assert index.refresh(patience=1e-9) >= 2
        assert index.run_here(passages.in_order, Scope(["new"]), 1)
    assert indexed(repo) == ["new", "old", "older"]


def test_why_names_the_request_behind_a_line_wherever_the_line_has_gone(repo):
    code = [
        "def limit_logins(tries_a_minute=5):",
        "    # An account is never locked, or anybody could lock it.",
        "    return Limiter(tries_a_minute, locks_the_account=False)",
        "    pass",
    ]
    unused = "raise NotImplementedError('This edit was refused, so it is not there')"
    write(
        transcript_path(repo),
        prompt("Limit the logins, and never lock an account", **on(1)),
        says("Shall I use a sliding window?", **on(1)),
        prompt("yes, go on", **on(2)),
        says("A lock would let anybody shut a user out.", **on(2)),
        *edits(repo / "old_name.py", "\n".join(code), **on(2)),
        *edits(repo / "limits.py", unused, key="refused", failed=True, **on(2)),
        prompt("Have a subagent log it", **on(3)),
    )
    logging = "log.warning('Too many logins from %s in one minute', address)"
    write(
        transcript_path(repo).with_suffix("") / "subagents/agent-1.jsonl",
        *edits(repo / "limits.py", logging, isSidechain=True, **on(4)),
    )
    (repo / "limits.py").write_text(
        "\r\n".join(["import by_hand", *(f"\t{each}" for each in code), logging, unused])
    )

    def why(location):
        return json.loads(headway("why", location, "--json", cwd=repo).stdout)

    (found,) = why("limits.py:5")
    assert (found["request"], found["session"], found["speaker"]) == (
        "Limit the logins, and never lock an account",
        SESSION,
        "user",
    )
    assert found["explanation"] == "A lock would let anybody shut a user out." and found["at"].startswith(
        "2026-03-02"
    )
    assert [each["request"][:10] for each in why("limits.py:2-6")] == ["Limit the ", "Have a sub"]
    assert [each["request"] for each in why("limits.py")] == ["Have a subagent log it"]
    assert why("limits.py:1") == why("limits.py:7") == why("app.py") == []
    assert "no file, folder or commit" in headway("why", "missing.py", cwd=repo, status=2).stderr
    assert "No edit in this history" in headway("why", "limits.py:1", cwd=repo).stdout
    assert "lines 1 to 7" in headway("why", "limits.py:8", cwd=repo, status=1).stderr
