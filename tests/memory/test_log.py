"""Listing the sessions, and reading one."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from headway.commands import log, recall
from headway.commands.caller import Caller, Front
from headway.commands.filters import Filters, parse
from headway.commands.tools import memory_tools
from headway.errors import HeadwayError
from headway.memory.access import in_plain_session
from headway.replies.text import render
from tests.memory.support import Talk, code_of, commit, shell
from tests.support.shell import HEADWAY, git, headway
from tests.support.transcripts import boundary, prompt

TASKS = {"todos": [{"content": "Test the reset", "status": "pending"}]}


@pytest.fixture
def talks(repo):
    git(repo, "config", "user.name", "Maintainer")
    old = Talk(repo, "aa11", gitBranch="limits").ask("hi").say("Hello.").ask("Limit the logins")
    old.write("src/limits.py", code_of("limit")).say("# Limited\n\n```\nan open fence")
    commit(repo)
    new = Talk(repo, "aa22", at=(datetime.now(UTC) - timedelta(hours=2)).isoformat()).ask(
        "Plan the reset of logins"
    )
    new.use("TodoWrite", TASKS).use("mcp__headway__note", {"next_step": "Ask about mail"}).ask(
        "[Request interrupted by user]"
    )
    with new.path.open("a") as file:
        file.write(json.dumps({"type": "ai-title", "aiTitle": "Password reset", "sessionId": new.id}) + "\n")
    return old, new


def test_it_lists_the_newest_first_and_marks_what_is_unfinished(repo, talks):
    new, old = json.loads(headway("log", "--json", cwd=repo).stdout)
    assert old == {
        "session": "aa11",
        "title": "Limit the logins",
        "person": "Maintainer",
        "branch": "limits",
        "started": "2026-03-02T10:01:00.000Z",
        "ended": "2026-03-02T10:06:00.000Z",
        "exchanges": 2,
        "code": {
            "state": "present",
            "commit": git(repo, "rev-parse", "HEAD").strip(),
            "branch": None,
            "of": "session",
        },
        "unfinished": [],
    }
    assert (new["title"], new["code"]) == ("Password reset", None)
    assert new["unfinished"] == [
        "it left the task “Test the reset” open",
        "its last turn was cut short",
        "the next step is “Ask about mail”",
    ]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("--after yesterday", ["aa22"]),
        ("--before 7d", ["aa11"]),
        ("--branch limits", ["aa11"]),
        ("--file src", ["aa11"]),
        ("--file sr", []),
        ("--person maint", ["aa22", "aa11"]),
        ("--person 'some body'", []),
    ],
)
def test_log_and_recall_take_the_same_filters(repo, talks, options, found):
    _, filters, _ = parse(options)
    assert [each["session"] for each in log.log(shell(repo), filters).data] == found
    searched = recall.typed(shell(repo), f"logins {options}")
    assert {each["session"] for each in searched.data} == set(found)
    assert found or "Nothing matches" in render(searched)


def test_one_session_is_read_as_markdown_with_its_tool_calls_on_request(repo, talks):
    shown = headway("log", "aa1", cwd=repo).stdout
    assert shown.startswith("# Limit the logins\n") and "\n> # Limited\n" in shown and "Write" not in shown
    assert "Files: `src/limits.py`" in shown and "Outcome: answered · in the code since " in shown
    assert "- `Write file_path: " in render(log.read(shell(repo), "aa1", with_tools=True))
    *_, last = log.read(shell(repo), "aa11").data["exchanges"]
    assert last.keys() == {"id", "at", "speaker", "request", "answer", "outcome", "files", "code"}
    assert last["id"] == talks[0].rows[2]["uuid"] and len(log.log(shell(repo), Filters(limit=1)).data) == 1
    for start, problem in (("aa", "Several sessions"), ("b", "no session")):
        with pytest.raises(HeadwayError, match=problem):
            log.read(shell(repo), start)
    assert "no session nonesuch" in headway("status", "--session", "nonesuch", cwd=repo, status=1).stderr


def test_on_a_terminal_it_goes_through_git_s_pager(repo, talks):
    screen, terminal = pty.openpty()
    subprocess.run(
        [*HEADWAY, "log", "aa1"],
        cwd=repo,
        stdout=terminal,
        env=os.environ | {"GIT_PAGER": "sed s/^/paged:/"},
        check=True,
    )
    assert os.read(screen, 100).startswith(b"paged:# Limit the logins")
    os.close(screen), os.close(terminal)


async def test_the_agent_lists_reads_and_gets_what_it_has_at_hand_last(repo, talks):
    async def use(name, **given):
        async def caller():
            return Caller(Front.TOOL, in_plain_session(repo, own.id), own.id)

        return await next(each for each in memory_tools(caller) if each.name == name).run(given)

    own = Talk(repo).ask("Are the logins limited, and is the limit on logins low?")
    assert "Password reset" in await use("recall")
    found = await use("recall", query="limit logins")
    assert found.index("Limit the logins") < found.index("Are the logins") and "«" not in found
    own.add(boundary(), prompt("A summary", isCompactSummary=True))
    assert "Are the logins" in (await use("recall", query="logins limited low", limit=1))
    request = talks[0].rows[2]["uuid"]
    exchange, session = [await use("recall_read", id=request, what=each) for each in ("exchange", "session")]
    assert "an open fence" in exchange and "Hello." not in exchange and "Hello." in session


def test_recall_s_own_output_does_not_come_back_as_hits(repo, talks):
    printed = headway("recall", "limit", cwd=repo).stdout
    talk = (
        Talk(repo).ask("Look").use("Bash", {"command": 'for q in a b; do headway recall "$q"; done'}, "limit")
    )
    talk.use("Bash", {"command": "./look.sh"}, printed)
    assert talk.id not in {each["session"] for each in recall.recall(shell(repo), "limit").data}
