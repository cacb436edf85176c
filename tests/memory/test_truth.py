"""What did not happen is not remembered as fact."""

import json
import os
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway.memory import access, session_record
from headway.memory.search import search
from headway.plugin.briefs import own_brief
from headway.project.folder import Folder
from tests.memory.support import forget, result, says, transcript_path, uses
from tests.support.shell import headway
from tests.support.transcripts import boundary, prompt, row, write


class Session:
    """Writes a transcript as Claude Code does: a tree, to which it only adds."""

    def __init__(self, folder):
        self.id, self.rows, self.head = str(uuid.uuid4()), [], None
        self.path, self.live = transcript_path(folder, self.id), []

    def add(self, *rows):
        for each in rows:
            at = datetime.fromtimestamp(1_772_000_000 + 60 * len(self.rows), UTC).isoformat()
            self.rows.append({"parentUuid": self.head, **each, "sessionId": self.id, "timestamp": at})
            self.head = each["uuid"]
        write(self.path, *self.rows)

    def ask(self, word):
        self.live.append((word, self.head))
        note = uses("mcp__headway__note", {"decisions": [f"Noted {word}"]}, word)
        self.add(prompt(f"Use {word}"), note, result("Noted.", word), says(f"Using {word}"), row("system"))

    def rewind(self, turns=1):
        self.head, self.live = self.live[-turns][1], self.live[:-turns]

    def command(self, subtype):
        """One that takes no model turn."""
        self.add(row("system", subtype=subtype))

    def cancel(self, word):
        head = self.head
        self.add(prompt(f"Use {word}"), row("attachment"))
        self.head = head

    def block(self, word):
        self.add(prompt(f"Use {word}"), prompt(f"Operation stopped by hook: no {word}"))

    def compact(self):
        self.add(
            boundary() | {"parentUuid": None, "logicalParentUuid": self.head},
            prompt("A summary", isCompactSummary=True),
        )

    def brief(self, folder):
        return str(own_brief(Folder(folder), session_record.load(self.id), str(self.path)))


def test_recall_marks_each_outcome_and_puts_the_rewound_last(repo):
    session = Session(repo)
    session.ask("walrus zero")
    session.ask("walrus walrus one")
    session.rewind()
    session.cancel("walrus two")
    session.block("walrus three")
    session.add(prompt("Use walrus four"), says("Half"), prompt("[Request interrupted by user]"))
    session.add(prompt("Use walrus five"), says("API Error: 529", isApiErrorMessage=True))
    session.add(prompt("Use walrus six"))
    hits = [
        each
        for each in json.loads(headway("recall", "walrus", "--json", "--limit=50", cwd=repo).stdout)
        if each["kind"] == "prompt"
    ]
    assert {each["text"].split()[-1]: (each["outcome"], each["cause"]) for each in hits} == {
        "zero": ("answered", None),
        "one": ("rewound", None),
        "two": ("interrupted", "It was cancelled."),
        "four": ("interrupted", "A person stopped it."),
        "five": ("interrupted", "API Error: 529"),
        "six": ("open", None),
    }
    assert {each["text"].split()[-1] for each in hits[-2:]} == {"one", "two"}


def test_parallel_tool_calls_are_no_rewind_and_an_abandoned_branch_can_be_taken_up_again(repo):
    session = Session(repo)
    session.ask("first")
    session.add(prompt("Use both"), one := uses("Read", {}, "a"), uses("Read", {}, "b"), result("B", "b"))
    session.add(result("A", "a") | {"parentUuid": one["uuid"]}, says("Read them"))
    left = session.head
    session.rewind()
    session.ask("other")
    assert re.findall(r"Use (\w+)", session.brief(repo)) == ["other"]
    session.head = left
    session.ask("again")
    assert re.findall(r"Use (\w+)", session.brief(repo)) == ["first", "both", "again"]


def test_the_brief_lists_no_file_that_only_a_rewound_exchange_changed(repo):
    session = Session(repo)
    for word, names in (("SQLite", ["both.py"]), ("MongoDB", ["mongo.py", "both.py"])):
        session.ask(word)
        for name in names:
            session.add(uses("Write", {"file_path": name, "content": word}, name), result("Written", name))
        assert names[0] in session.brief(repo)
    session.rewind()
    session.ask("Redis")
    assert "both.py" in (brief := session.brief(repo)) and "mongo.py" not in brief


@pytest.mark.parametrize("subtype", ["informational", "local_command"])
def test_a_rewind_is_seen_when_only_a_command_follows_it(repo, subtype):
    session = Session(repo)
    session.ask("SQLite")
    session.ask("MongoDB")
    session.rewind()
    session.command(subtype)
    with access.view(access.Viewer(repo)) as seen:
        assert {hit.exchange.outcome for hit in search(seen.sources, "MongoDB")} == {"rewound"}
    session.ask("Redis")
    assert re.findall(r"Use (\w+)", session.brief(repo)) == ["SQLite", "Redis"]


def test_an_empty_history_and_a_missing_file_are_named(repo):
    assert "no session of Claude Code" in headway("recall", "walrus", cwd=repo).stdout
    assert "There is no file gone.py" in headway("why", "gone.py:1", cwd=repo, status=1).stderr


STEPS = st.sampled_from(
    ["ask", "ask", "ask", "rewind", "cancel", "block", "compact", "undo", "forget", "look"]
)


@settings(max_examples=40)
@given(st.lists(st.tuples(STEPS, st.integers(0, 3)), min_size=4, max_size=16))
def test_the_brief_holds_every_live_message_and_no_dead_or_forgotten_one(steps):
    with TemporaryDirectory() as name:
        os.environ["HOME"] = str(folder := Path(name).resolve())
        session, forgotten, undone = Session(folder), set(), {}
        for number, (step, choice) in enumerate([*steps, ("ask", 0)]):
            target = session.live[-1 - choice % len(session.live)][0] if session.live else None
            if step in ("ask", "cancel", "block"):
                getattr(session, step)(f"word{number}x")
            elif target and step == "rewind":
                session.rewind(1 + choice % len(session.live))
            elif target and step == "compact":
                session.compact()
            elif step == "look":  # So that the rest is read from where this stopped.
                session.brief(folder)
            elif target and step == "forget":
                forget(access.Viewer(folder), target)
                forgotten.add(target)
            elif target and step == "undo":
                asked = next(each for each in session.rows if f"Use {target}" in json.dumps(each))
                undone[target] = datetime.fromisoformat(asked["timestamp"]).timestamp() + 1
                turns = [(session.id, at, True, 0) for at in undone.values()]
                Folder(folder).store.write("undone.json", {"turns": turns})
        brief, live = session.brief(folder), [word for word, _ in session.live if word not in forgotten]
        assert re.findall(r"\nUse (\w+)", brief) == live and set(re.findall(r"word\d+x", brief)) == set(live)
        assert set(re.findall(r"were undone\]\n(?:.*\n)?Use (\w+)", brief)) == undone.keys() & live
        with access.view(access.Viewer(folder)) as seen:
            assert [word for word in forgotten if search(seen.sources, word)] == []
