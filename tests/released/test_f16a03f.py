"""The history, the store and the sessions that f16a03f wrote open, whole. `write_f16a03f.py` wrote them."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest
from sqlalchemy import MetaData

from headway.context.edits import edits_in
from headway.history.scope import Scope
from headway.memory import session_record
from headway.memory.access import Source
from headway.memory.local.upgrading import old_index_of
from headway.memory.search import search
from headway.store import conversations, erasing
from headway.store.database import Store
from headway.store.schema import migrate, open_store
from tests.plugin.in_process import headway
from tests.released.test_f16a03f_files import unpack
from tests.support.people import OnSlack


@pytest.fixture
def released(world):
    return unpack(world)


def ask(released, *arguments):
    return json.loads(headway(*arguments, "--json", cwd=released.repo).stdout)


def test_its_index_and_its_digests_are_taken_over_with_no_transcript(released):
    titles = {each["title"] for each in ask(released, "log")}
    assert {"Limit the logins of the narwhal", "Now count the lemurs", "Only between us: the heron"} < titles
    assert [each["text"] for each in ask(released, "recall", "ibex")] == [
        "Release the ibex with [hidden] and client_secret=[hidden]"
    ]
    assert ask(released, "recall", "tapir")[0]["request"] == "Only the digest has the tapir"
    assert (
        ask(released, "recall", "pelican")[0]["outcome"] == "undone"
        and ask(released, "recall", "quokka7391") == []
    )
    assert ask(released, "why", "limits.py:1")[0]["request"] == "Limit the logins of the narwhal"
    brief = headway("brief", cwd=released.repo).stdout
    assert [
        each for each in ("narwhal", "tapir", "Brush the walrus", "A project pin") if each not in brief
    ] == []
    assert all(each.window["window"] == 200_000 for each in session_record.every())

    kept = [each for each in (*released.home.rglob("*"), *released.root.glob(".headway/*")) if each.is_file()]
    assert [each for each in kept if b"a1b2a1b2" in each.read_bytes().lower()] == []
    (history,) = released.home.rglob("history.db")
    with closing(sqlite3.connect(history)) as db:
        made = [
            edit
            for (text,) in db.execute("SELECT text FROM passages WHERE kind = 'edit'")
            for edit in edits_in(text)
        ]
    assert [len(each.added) for each in made if each.path == "settings.py"] == [
        1
    ]  # The other line has a password.
    assert not old_index_of(str(released.repo)).exists()


async def test_its_conversation_goes_on_with_its_tasks_its_title_and_what_was_forgotten(released):
    person = await released.start()
    brief = await person.ask("!brief", "<headway-brief>")
    assert all(each in brief for each in ("Brush the walrus", "walrus.txt", "Feed the walrus with [hidden]"))
    await person.ask("!recall heron", "Nothing in this channel")
    await OnSlack(released.slack, "D1").ask("!recall heron", "Only between us")
    await person.ask("!why walrus.txt", "Write it down")
    record, _ = released.stored("coder:web:main")
    assert record.title == "Name the page's chat after the gannet" and record.title_entry
    holds = await released.store.run(erasing.was_forgotten, "coder:slack:C1")
    assert (holds("It is 739104", 0), holds("It is 739105", 0)) == (True, False)
    assert str(zlib.crc32(b"739104")).encode() not in released.store.location.read_bytes()


def test_its_rows_are_migrated_on_postgresql_too(released, postgres):
    def copy(writing, reading):
        old, new = MetaData(), MetaData()
        old.reflect(
            reading, only=["conversations", "sessions", "passages", "erased", "bookmarks", "inbox", "notes"]
        )
        new.reflect(writing)
        for name, table in old.tables.items():
            rows = [dict(row) for row in reading.execute(table.select()).mappings()]
            writing.execute(
                new.tables[name].insert(),
                [{key: row[key] for key in row if (name, key) != ("passages", "key")} for row in rows],
            )

    with (
        closing(Store(url := postgres.new_database())) as target,
        closing(Store(released.root / ".headway/headway.db")) as source,
    ):
        target.run_here(migrate, "0003")
        source.run_here(lambda reading: target.run_here(copy, reading))
    with closing(open_store(url)) as store:
        channel = [Source(store, Scope([], places=["coder:slack:C1"]))]
        assert search(channel, "feed walrus")[0].entry.text == "Feed the walrus with [hidden]"
        assert search(channel, "heron") == search(channel, "739104") == []
        assert "gannet" in store.run_here(conversations.load, "coder:web:main")[0].title
