"""Forgetting erases what holds the words, all of it, and nothing else."""

import json
import zlib

import pytest

from headway.commands import forget as command
from headway.history.terms import folded
from headway.memory.access import Viewer
from headway.project import Project
from headway.project.state import pin_file
from headway.replies.text import render
from headway.store import forgotten_phrases
from headway.store.phrases import Phrase, merged
from tests.memory.support import Talk, forget, shell
from tests.memory.test_commands import indexed
from tests.plugin.in_process import Hooked, headway


@pytest.mark.parametrize(
    ("phrase", "holding", "others"),
    [
        ("pin", ["The PIN.", "my_pin", "a\\npin"], ["shipping", "keeping", "pins"]),
        ("password123", ["pw=password123;"], ["All tests must pass… no exceptions", "password1234"]),
        ("--force", ["git push--force"], ["--forced"]),
        ("数据库", ["我们使用数据库迁移"], ["数据湖"]),
    ],
)
def test_it_matches_whole_words(phrase, holding, others):
    assert list(filter(Phrase(folded(phrase)).is_in, holding + others)) == holding


def test_a_quote_that_was_cut_in_the_phrase_counts_only_for_a_message_that_held_it():
    (phrase := Phrase("password123")).was_said_in("The staging login is password123 for now")
    assert phrase.is_in("“The staging login is passw…” was not run") and not phrase.is_in("Tests must passw…")


def test_the_preview_shows_each_thing_and_an_error_s_record_goes_too(repo):
    (project := Project(repo)).init("shop")
    Talk(repo).ask("The code is quokka7").say("We are keeping quokka77.")
    pin_file.pin(project.folder, "Never print quokka7")
    project.checkpoint("before quokka7")
    headway("chunk", "start", "login", cwd=repo)
    headway("chunk", "done", "--test", "echo quokka$((3 + 4)) failed; false", cwd=repo, status=1)
    assert "quokka7 failed" in headway("brief", cwd=repo).stdout
    preview = render(command.forget(shell(repo), "quokka7").reply)
    assert all(
        each in preview
        for each in ("The code is", "Never print", "before quokka7", "error's record", "longer word in 1")
    )
    assert "quokka7" not in render(forget(Viewer(repo), "quokka7"))
    assert "quokka7 " not in headway("brief", cwd=repo).stdout and "We are keeping quokka77." in indexed(repo)
    assert [each for each in repo.rglob("*.json") if "quokka7" in each.read_text()] == []


@pytest.mark.parametrize(
    "next_start", [lambda repo: Hooked(repo).start(), lambda repo: headway("log", cwd=repo)]
)
def test_the_next_start_finishes_a_forget_that_was_cut(repo, home, monkeypatch, next_start):
    def die(*_):
        raise KeyboardInterrupt

    Talk(repo).ask("The code is quokka7")
    pin_file.pin(Project(repo).folder, "Never print quokka7")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pin_file, "change", die)
        forget(Viewer(repo), "quokka7")
    next_start(repo)
    kept = [*(home / ".local").rglob("*"), *repo.rglob("*.json")]
    assert [each for each in kept if each.is_file() and b"quokka7" in each.read_bytes()] == []


def test_what_stays_of_a_forgotten_code_tells_nothing_without_this_machine_s_key(home):
    known = forgotten_phrases.known("739104")
    assert str(zlib.crc32(b"739104")) not in json.dumps(known)
    holds = [forgotten_phrases.is_any_in([known], text, 0) for text in ("It is 739104.", "It is 739105.")]
    assert holds == [True, False] and not forgotten_phrases.is_any_in([known], "739104", known.at + 1)
    next(home.rglob(forgotten_phrases.KEY_FILE)).unlink()
    assert forgotten_phrases.known("739104").signature != known.signature
    assert forgotten_phrases.is_any_in([known], "Any older text, since it cannot be checked", 0)


def test_a_conversation_s_own_changes_are_kept_beside_an_erasure():
    saved = {"title": "secret", "pins": ["a", "secret"], "by": {"a": 1, "secret": 2}, "state": "idle"}
    stored = {"title": None, "pins": ["a"], "by": {"a": 1}, "state": "idle"}
    own = saved | {"pins": ["a", "secret", "b"], "state": "working"}
    assert merged(saved, stored, own) == stored | {"pins": ["a", "b"], "state": "working"}
