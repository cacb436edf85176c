"""What became of an exchange's code."""

import time

import pytest

from headway.commands import log, recall
from headway.context.reader import AFTER_THE_PLAN, PLAN_OPENING
from headway.memory.code import checkout, commits
from headway.replies.text import render
from tests.memory.support import Talk, code_of, commit, shell
from tests.support.shell import git

CODE = code_of("limit")


def state(repo, query="limiter"):
    code = recall.recall(shell(repo), query).data[0]["code"]
    return code and (code["state"], code["commit"], code["branch"])


def words(repo):
    return render(recall.recall(shell(repo), "limiter")).partition("\n")[0].rpartition(" · ")[2]


@pytest.fixture
def talk(repo):
    return Talk(repo).ask("Add the limiter").write("limits.py", CODE).say("Done! All tests pass.")


def test_it_follows_the_code_from_the_working_tree_to_its_removal(repo, talk):
    assert (state(repo), words(repo)) == (("present", None, None), "in the code, not committed")
    brought = commit(repo)
    assert (state(repo), words(repo)) == (("present", brought, None), f"in the code since {brought[:7]}")
    (repo / "limits.py").write_text("\n".join(CODE.splitlines()[:4]))
    commit(repo)
    assert state(repo)[0] == "partly"
    (repo / "limits.py").unlink()
    assert (state(repo), words(repo)) == (("removed", None, None), "removed, not committed")
    removed = commit(repo)
    assert (state(repo), words(repo)) == (("removed", removed, None), f"removed in {removed[:7]}")


def test_it_survives_a_branch_a_squash_a_formatter_and_a_rename(repo, talk):
    git(repo, "switch", "--quiet", "-c", "feature")
    on_the_branch = commit(repo)
    git(repo, "switch", "--quiet", "main")
    assert (state(repo), words(repo)) == (("elsewhere", on_the_branch, "feature"), "only on feature")
    git(repo, "merge", "--squash", "feature")
    squashed = commit(repo, "Squashed")
    git(repo, "branch", "-D", "feature")
    formatted = (
        CODE.replace('"', "'")
        .replace("(", "(\n        ")
        .replace(", ", ",\n        ")
        .replace(")\n", ",\n    )\n")
    )
    (repo / "limits.py").write_text(formatted)
    assert state(repo) == ("present", squashed, None)
    commit(repo, "Format")
    (repo / "limits.py").rename(repo / "rates.py")
    assert state(repo) == ("present", squashed, None)
    commit(repo, "Rename")
    assert state(repo) == ("present", squashed, None)


def test_what_no_ref_reaches_is_absent_and_a_shallow_clone_cannot_know(repo, talk):
    git(repo, "switch", "--quiet", "-c", "attempt")
    commit(repo)
    git(repo, "switch", "--quiet", "main")
    assert state(repo)[0] == "elsewhere"
    git(repo, "branch", "-D", "attempt")
    assert (state(repo), words(repo)) == (("absent", None, None), "in no commit here")
    commit(repo)
    git(repo.parent, "clone", "--quiet", "--depth=1", f"file://{repo}", "shallow")
    assert state(repo.with_name("shallow")) is None
    git(repo.with_name("shallow"), "fetch", "--quiet", "--unshallow")
    assert state(repo.with_name("shallow"))[0] == "absent"


def test_nothing_is_absent_while_commits_are_unread(repo, talk, monkeypatch):
    (repo / "limits.py").unlink()
    started = []
    with monkeypatch.context() as patch:
        patch.setattr(checkout, "READING_SECONDS", 0)
        patch.setattr(commits, "start_detached", lambda *given: started.append(given))
        assert state(repo) is None and started == [("headway.memory.code", str(repo))]
        assert "still being read" in render(log.log(shell(repo)))
    assert "still being read" not in render(log.log(shell(repo)))
    assert state(repo)[0] == "absent"
    (repo / ".git/headway" / commits.FILE).write_text("A damaged cache is made again. " * 100)
    assert state(repo)[0] == "absent"


def test_uncommitted_work_in_another_worktree_is_elsewhere_and_present_from_there(repo):
    git(repo, "worktree", "add", "--quiet", "-b", "side", tree := repo.with_name("side"))
    Talk(tree).ask("Add the limiter").write("limits.py", CODE)
    assert (state(repo), state(tree)) == (("elsewhere", None, "side"), ("present", None, None))


def test_talk_takes_its_session_s_state_and_too_little_code_has_none(repo):
    talk = (
        Talk(repo)
        .ask("Plan the walrus")
        .say("A plan.")
        .ask("Add the limiter")
        .write("limits.py", CODE, is_kept=False)
    )
    talk.ask("Fix the typo").write("app.py", "print('hello, whole world')\n", is_kept=False)
    found = recall.recall(shell(repo), "walrus")
    assert found.data[0]["code"] == {"state": "absent", "commit": None, "branch": None, "of": "session"}
    assert "its session's code: in no commit here" in render(found) and state(repo, "typo") is None
    assert "its code never landed" in render(log.log(shell(repo)))


def test_a_plan_takes_the_state_of_the_session_that_carried_it_out(repo):
    planner = Talk(repo).ask("Plan the walrus").say("A plan.")
    opening = f"{PLAN_OPENING}\n\nLimit it.\n\n{AFTER_THE_PLAN}"
    Talk(repo).ask(f"{opening}, read the full transcript at: {planner.path}").write("limits.py", CODE)
    assert state(repo, "walrus")[0] == "present"


def test_lines_that_the_exchange_replaced_itself_or_that_git_ignores_do_not_count(repo):
    (repo / ".gitignore").write_text("local.py\n")
    Talk(repo).ask("Add the limiter").write("limits.py", code_of("first", 30)).write("limits.py", CODE)
    Talk(repo).ask("Set the walrus up").write("local.py", code_of("local"))
    assert state(repo)[0] == "present" and state(repo, "walrus") is None


def test_of_two_like_hits_the_one_that_landed_comes_first(repo):
    Talk(repo).ask("Add the limiter, with a bucket").write("limits.py", CODE)
    later = Talk(repo, at="2026-04-01T10:00:00+00:00")
    later.ask("Add the limiter, with a window").write("window.py", code_of("window"), is_kept=False)
    assert [each["code"]["state"] for each in recall.recall(shell(repo), "limiter").data[:2]] == [
        "present",
        "absent",
    ]


def test_a_copy_of_an_older_file_did_not_land_with_that_file(repo):
    (repo / "original.py").write_text(CODE)
    commit(repo)
    Talk(repo, at="2099-01-01T10:00:00+00:00").ask("Add the limiter").write("limits.py", CODE, is_kept=False)
    assert state(repo)[0] == "absent"


def test_a_long_scratch_file_does_not_make_a_session_abandoned(repo, talk):
    talk.ask("Review it").write("review.md", code_of("finding", 60), is_kept=False)
    commit(repo)
    (session,) = log.log(shell(repo)).data
    assert (session["code"]["state"], session["unfinished"]) == ("partly", [])


def test_an_answer_is_kept_only_until_a_file_or_a_branch_s_name_changes(repo, talk, monkeypatch):
    git(repo, "switch", "--quiet", "-c", "feature")
    commit(repo)
    git(repo, "switch", "--quiet", "main")
    assert words(repo) == "only on feature"
    with monkeypatch.context() as patch:
        patch.delattr(checkout.Checkout, "_judge")
        assert words(repo) == "only on feature"
    git(repo, "branch", "-m", "feature", "limits")
    assert words(repo) == "only on limits"
    (repo / "renamed.py").write_text(CODE)
    assert words(repo) == "in the code, not committed"
    (repo / "renamed.py").write_text(CODE.replace("limit", "other"))
    assert words(repo) == "only on limits"


def test_a_new_commit_is_read_even_where_listing_them_all_takes_long(repo, talk, monkeypatch):
    listed = commits.Commits._listed
    monkeypatch.setattr(
        commits.Commits, "_listed", lambda *given: time.sleep(checkout.READING_SECONDS) or listed(*given)
    )
    brought = commit(repo)
    assert state(repo) == ("present", brought, None)
