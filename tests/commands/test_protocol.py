"""The one way to preview and confirm, and a reply as plain text."""

import click
import pytest
from click.testing import CliRunner

from headway.cli import adapter as shell
from headway.commands.caller import Caller, Front, Option, Preview, confirm
from headway.context.locating import folder_name
from headway.errors import HeadwayError, Outdated
from headway.memory.access import Viewer
from headway.plugin import adapter as plugin
from headway.project.folder import parse_time
from headway.replies.reply import Code, Link, Mono, Reply, Section, mono, say
from headway.replies.text import render
from tests.support.transcripts import prompt, write


class Shelf:
    """Its command throws away what is on it."""

    def __init__(self, *things):
        self.things, self.given = list(things), []

    def clear(self, text=""):
        def carry_out():
            self.given.append(text)
            self.things.clear()
            return say("Cleared", data={"left": 0})

        listed = ", ".join(self.things)
        return Preview(
            say(f"Will clear {listed}", data=listed), listed, carry_out, options={"all": Option("All", "all")}
        )


def test_a_command_is_carried_out_only_as_it_was_previewed():
    shelf = Shelf("a")
    shown = shelf.clear()
    shelf.things.append("b")
    again = confirm(shelf.clear, shown.fingerprint)
    assert render(again.reply) == f"{Outdated()}\n\nWill clear a, b" and shelf.things == ["a", "b"]
    assert render(confirm(shelf.clear, again.fingerprint)) == "Cleared" and shelf.things == []


def test_a_change_at_the_last_moment_gives_a_new_preview():
    def refuse():
        raise Outdated

    assert "Something has changed" in render(confirm(lambda: Preview(say("Will"), "1", refuse), "1").reply)


@pytest.mark.parametrize(
    ("options", "typed", "said", "left"),
    [
        ({}, "y\n", "Will clear a\nGo on? [y/N]: y\nCleared\n", []),
        ({}, "n\n", "Nothing was done", ["a"]),
        ({}, "", "Nothing was done", ["a"]),
        ({"yes": True}, "", "Cleared\n", []),
        ({"as_json": True}, "y\n", '"a"\n', ["a"]),
        ({"as_json": True, "yes": True}, "", '"left": 0', []),
    ],
)
def test_the_shell_asks_first(options, typed, said, left):
    shelf = Shelf("a")
    done = CliRunner().invoke(click.command()(lambda: shell.run(shelf.clear, **options)), input=typed)
    assert said in done.output and shelf.things == left and done.exit_code == ("Nothing" in said)


def test_the_plugin_remembers_the_text_and_the_fingerprint(repo):
    shelf, caller = Shelf("a"), plugin.caller(repo, "session")
    assert plugin.run(caller, "clear", "top", shelf.clear).endswith(
        "Will clear a\nTo go on: /headway:clear yes, or /headway:clear all yes"
    )
    shelf.things.append("b")
    with pytest.raises(HeadwayError, match=r"(?s)Something has changed.*Will clear a, b"):
        plugin.run(caller, "clear", "yes", shelf.clear)
    assert plugin.run(caller, "clear", "all Yes", shelf.clear).endswith("Cleared")
    plugin.run(caller, "clear", "yes", shelf.clear)
    assert shelf.given == ["top all", ""]


def test_each_front_spells_a_command_its_own_way(repo):
    def spelled(*words):
        return [
            Caller(front, Viewer(repo)).command(*words) for front in (Front.CHAT, Front.PLUGIN, Front.SHELL)
        ]

    assert spelled("undo", "a b") == ["!undo 'a b'", "/headway:undo 'a b'", "headway undo 'a b'"]
    assert spelled("restore") == ["!restore", "headway checkpoint restore", "headway checkpoint restore"]


def test_a_request_is_found_by_its_time(repo, home):
    times = {"First": "2026-03-02T10:00:00Z", "Second": "2026-03-02T11:00:00Z"}
    rows = (prompt(text, timestamp=at, sessionId="s", cwd=str(repo)) for text, at in times.items())
    write(home / ".claude/projects" / folder_name(repo) / "s.jsonl", *rows)
    caller, at = shell.caller(repo), parse_time(times["Second"])
    assert [caller.request_at("s", at + each) for each in (-4000, -1, 1)] == [None, "First", "Second"]
    assert caller.request_at("another", at) is None


def test_a_reply_as_plain_text_has_no_control_characters():
    line = ["a\x1b[2J ", mono("b\x07"), " ", Mono(mono="c", is_match=True), " ", Link(url="u", label="d")]
    reply = Reply(
        title="Title",
        sections=[Section(heading=["Heading"], lines=[line])],
        code=Code(text="+\tx\r\n"),
        footer="End\x9b",
    )
    assert render(reply, str.upper) == "TITLE\n\nHEADING\na[2J b «c» d (u)\n+\tx\n\nEnd"
