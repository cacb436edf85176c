"""`why`, for lines, functions, folders and changes."""

import json

import pytest

from headway.commands.why import why
from headway.errors import NotUnderstood
from headway.memory.code.definitions import lines_defining
from headway.memory.code.explanations import explanation
from headway.replies.text import render
from tests.memory.support import Talk, code_of, commit, shell
from tests.support.shell import git, headway

LIMIT, RESET = code_of("limit"), code_of("reset", 2)
BY_HAND = "written_by_a_person = 'in an editor, with no agent'\n"


def requests(repo, target):
    return [each["request"] for each in why(shell(repo), target).data]


def test_a_change_gives_its_requests_by_their_share_and_lists_the_rest(repo):
    Talk(repo).ask("Reset passwords").write("src/reset.py", RESET).say("The reset now prepares two steps.")
    Talk(repo).ask("Limit logins").write("src/limits.py", LIMIT).say("The limit prepares each step in turn.")
    (repo / "hand.py").write_text(BY_HAND)
    before = json.loads(headway("why", "--uncommitted", "--json", cwd=repo).stdout)
    key = commit(repo, "Harden the login")
    for target in (key[:7], "HEAD", "HEAD~1..HEAD", "HEAD~1.."):
        found = why(shell(repo), target)
        assert [(each["request"], each["files"], each["lines"]) for each in found.data] == [
            ("Limit logins", ["src/limits.py"], 7),
            ("Reset passwords", ["src/reset.py"], 3),
        ]
        assert "Not written by a known request: 1 line, in hand.py (1)." in render(found)
    assert [each["lines"] for each in before] == [7, 3] and found.data[0]["code"]["commit"] == key
    assert "- The agent said: The limit prepares each step in turn." in render(found)
    assert sorted(requests(repo, "src")) == ["Limit logins", "Reset passwords"]
    git(repo, "branch", "hand.py")
    assert requests(repo, "hand.py") == []


def test_a_removal_has_its_request_and_a_later_edit_did_not_write_an_earlier_commit(repo):
    (repo / "limits.py").write_text(LIMIT + RESET)
    commit(repo)
    Talk(repo).ask("Drop the reset").write("limits.py", LIMIT)
    commit(repo)
    Talk(repo, at="2099-01-01T00:00:00+00:00").ask("Copy it").write("copy.py", LIMIT + RESET, is_kept=False)
    assert (requests(repo, "HEAD"), requests(repo, "HEAD~1")) == (["Drop the reset"], [])


def test_a_rewrite_is_credited_only_with_its_new_lines_and_blame_names_a_person_s(repo):
    Talk(repo).ask("Limit logins").write("limits.py", LIMIT)
    first = commit(repo)
    (repo / "limits.py").write_text(LIMIT + BY_HAND)
    by_hand = commit(repo, "Note the editor")
    Talk(repo, at="2026-04-01T10:00:00+00:00").ask("Reset passwords").write(
        "limits.py", LIMIT + BY_HAND + RESET
    )
    assert [requests(repo, f"limits.py:{each}") for each in (2, 8, 10, "limit", "reset")] == [
        ["Limit logins"],
        [],
        ["Reset passwords"],
        ["Limit logins"],
        ["Reset passwords"],
    ]
    assert [why(shell(repo), f"limits.py:{each}").data[0]["commit"] for each in (2, 10)] == [first, None]
    assert f"git blame names {by_hand[:7]}: Note the editor" in render(why(shell(repo), "limits.py:8"))


def test_a_formatter_hides_no_line(repo):
    Talk(repo).ask("Limit logins").write("limits.py", LIMIT)
    (repo / "limits.py").write_text(
        LIMIT.replace('"', "'").replace("e(", "e(\n\t\t").replace(", ", ",\n\t\t").replace("g)", "g,\n\t)")
    )
    assert {tuple(requests(repo, f"limits.py:{line}")) for line in range(1, 12)} == {("Limit logins",)}


def test_each_here_document_of_a_command_counts(repo):
    files = {"limits.py": LIMIT, "Makefile": RESET}
    command = "".join(f"cat > {name} <<'END'\n{text}END\n" for name, text in files.items())
    Talk(repo).ask("Write both").use("Bash", {"command": command})
    for name, text in files.items():
        (repo / name).write_text(text)
        assert requests(repo, f"{name}:2") == ["Write both"]


def test_a_goal_is_its_own_request_and_is_in_the_brief(repo):
    goal = "<command-name>/goal</command-name><command-args>{}</command-args>"
    talk = (
        Talk(repo)
        .ask("What is a limiter?")
        .say("It counts.")
        .ask(goal.format("limit every login"))
        .write("limits.py", LIMIT)
    )
    assert requests(repo, "limits.py:2") == ["/goal limit every login"]
    assert "Goal: limit every login" in headway("brief", "--session", talk.id[:8], cwd=repo).stdout


def test_a_short_request_comes_with_what_it_answers_and_the_request_before(repo):
    options = "\n".join(
        ["1. Lock the account", "2. Limit each address", *["Some more words."] * 60, "Which?"]
    )
    talk = Talk(repo).ask("How could we harden the login?").say(options).ask("yeah 2 and 3")
    talk.say("Now let me write it.").write("limits.py", LIMIT).say(
        "The limit counts attempts.\n\nAll tests pass."
    )
    found = why(shell(repo), "limits.py:2")
    assert all(
        each in render(found)
        for each in ("harden the login?", "2. Limit each address", "Which?", "yeah 2 and 3")
    )
    assert (
        "Lock the account" not in render(found)
        and found.data[0]["explanation"] == "The limit counts attempts."
    )


def test_the_explanation_is_about_this_change():
    said = [
        "I renamed the cart's total.\n\nThe limiter counts by address, because a lock shuts people out.\n\n"
        + "Other work. " * 40
    ]
    assert explanation(["Let me look."], said, "limiter address").startswith("The limiter counts")
    looking = "I see the issue. The limiter is off by one. Let me check the limiter, since it is new:"
    assert explanation([looking], [], "limiter") == "The limiter is off by one."


@pytest.mark.parametrize("target", ["nonesuch", "app.py:nonesuch", "main..nonesuch", "--all", ""])
def test_what_is_not_understood_is_a_usage_error(repo, target):
    with pytest.raises(NotUnderstood):
        why(shell(repo), target)


@pytest.mark.parametrize(
    ("source", "name", "lines"),
    [
        (
            "run()\nclass A:\n    def run(\n        self,\n    ):\n        pass\n\n    def stop(self): ...",
            "run",
            (2, 6),
        ),
        ("class A:\n  def run(s): ...\nclass B:\n  def run(s): ...", "B.run", (3, 4)),
        ("func runAll() {\n}\nfunc (s *S) run() {\n\tgo()\n}\nfunc b() {}", "run", (2, 5)),
        ("export const run = () => {\n  go();\n};\nrun();", "run", (0, 3)),
        ("class A {\n  int x = run();\n  public int run(int a) {\n    return a;\n  }\n}", "run", (2, 5)),
        ("static int\nrun(void)\n{\n  return 0;\n}\nint b;", "run", (1, 5)),
    ],
)
def test_a_definition_is_found_in_the_usual_languages(source, name, lines):
    assert lines_defining(source.split("\n"), name) == range(*lines)


def test_a_commit_that_repeats_some_lines_of_an_edit_that_had_landed_is_not_put_down_to_it(repo):
    Talk(repo).ask("Add the limiter").write("limits.py", first := code_of("limit", 11))
    commit(repo)
    copied = "".join(first.splitlines(keepends=True)[1:7])
    (repo / "limits.py").write_text(f"{first}\ndef copied_by_a_person():\n{copied}")
    assert why(shell(repo), "--uncommitted").data == why(shell(repo), commit(repo)).data == []
    assert [each["request"] for each in why(shell(repo), "HEAD^").data] == ["Add the limiter"]


def test_a_line_that_landed_is_not_said_to_be_in_no_commit(repo):
    Talk(repo).ask("Add the limiter").write("limits.py", code := code_of("limit", 30))
    (repo / "limits.py").write_text("".join(code.splitlines(keepends=True)[:4]))
    commit(repo)
    assert "otherwise in no commit here" in render(why(shell(repo), "limits.py:2"))
