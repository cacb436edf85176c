"""What db8d11e stored opens, whole. The archive was written by that commit, with `write_db8d11e.py`."""

import json
import os
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData

from headway.context.locating import folder_name
from headway.history.scope import Scope
from headway.memory import session_record
from headway.memory.access import Source
from headway.memory.local.upgrading import old_index_of
from headway.memory.search import search
from headway.store.database import Store
from headway.store.schema import migrate, open_store
from tests.plugin.in_process import Hooked
from tests.support.people import OnSlack
from tests.support.shell import headway
from tests.support.transcripts import prompt, write

WRITTEN_IN = "/tmp/headway-released"


@pytest.fixture
def released(world):
    """As if it had been written in this folder, and today."""
    shutil.rmtree(world.repo)
    with tarfile.open(Path(__file__).with_name("db8d11e.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        archive.extractall(world.root)
    for path in world.root.rglob("*"):
        shutil.chown(path, world.root.stat().st_uid)
        if path.suffix == ".db":
            relocate(path, world.root)
        elif path.is_file() and (path.suffix == ".json" or path.name in (".git", "gitdir")):
            path.write_text(path.read_text().replace(WRITTEN_IN, str(world.root)))
            os.utime(path)
    os.environ.update(world.env)
    (index,) = world.home.glob(".local/share/headway/recall/*.db")
    index.rename(old_index_of(str(world.repo)))
    return world


def relocate(path, root):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE conversations SET body = replace(body, ?, ?)", (WRITTEN_IN, str(root)))
        db.execute("UPDATE sessions SET body = replace(body, ?, ?)", (WRITTEN_IN, str(root)))
        for old, new in (
            (WRITTEN_IN, str(root)),
            (folder_name(f"{WRITTEN_IN}/repo"), folder_name(root / "repo")),
        ):
            db.execute("UPDATE bookmarks SET source = replace(source, ?, ?)", (old, new))
        (age,) = db.execute("SELECT ? - max(at) FROM passages", (time.time(),)).fetchone()
        db.execute("UPDATE passages SET at = at + ?", (age if age > 30 * 86400 else 0,))


def test_its_index_keeps_what_was_said_and_what_was_forgotten_with_no_transcript(released):
    def ask(*arguments):
        return json.loads(headway(*arguments, "--json", cwd=released.repo).stdout)

    assert [each["request"] for each in ask("recall", "narwhal")] == ["Limit the logins of the narwhal"]
    assert ask("recall", "quokka7391") == ask("recall", "ocelot42") == []
    assert ask("why", "limits.py:1")[0]["request"] == "Limit the logins of the narwhal"
    assert "Write the pelican file" in headway("brief", cwd=released.repo).stdout
    headway("redo", "--yes", cwd=released.repo)
    assert (released.repo / "undone.txt").read_text() == "A mistake" and "by hand" in released.labels()


async def test_its_conversation_goes_on_in_its_worktree_behind_its_walls(released):
    person = await released.start()
    pins = await person.ask("!pins", "A chat pin")
    assert "A channel pin" in pins and "A project pin" in pins
    await person.ask("Go on")
    assert "Feed the walrus" in released.sent() and "ocelot42" not in released.sent()
    assert Path(released.stored()[0].worktree.path, "walrus.txt").read_text() == "Not committed"
    await person.ask("!recall heron", "Nothing in this channel")
    await OnSlack(released.slack, "D1").ask("!recall heron", "Only between us")
    await person.ask("!undo", "walrus.txt")


def test_its_rows_are_migrated_on_postgresql_too(released, postgres):
    def copy(writing, reading):
        old, new = MetaData(), MetaData()
        old.reflect(reading, only=["conversations", "passages", "erased", "bookmarks", "inbox"])
        new.reflect(writing)
        for name, table in old.tables.items():
            writing.execute(
                new.tables[name].insert(), [dict(row) for row in reading.execute(table.select()).mappings()]
            )

    with (
        closing(Store(url := postgres.new_database())) as target,
        closing(Store(released.root / ".headway/headway.db")) as source,
    ):
        target.run_here(migrate, "0002")
        source.run_here(lambda reading: target.run_here(copy, reading))
    with closing(open_store(url)) as store:
        channel = [Source(store, Scope([], places=["coder:slack:C1"]))]
        assert search(channel, "feed walrus")[0].exchange.request.text == "Feed the walrus"
        assert search(channel, "heron") == search(channel, "ocelot42") == []


def test_its_plugin_is_brought_up_to_date_and_its_session_can_be_picked_up(released):
    (digest,) = (released.home / ".claude/headway-sessions").glob("*.digest.json")
    ids = [each[0] for each in json.loads(digest.read_text())["messages"] if "prompt" in each]
    session, commands = Hooked(released.repo), released.home / ".claude/skills/headway/commands"
    assert "brought up to date" in session.start("resume")
    assert (commands / "undo.md").exists() and "--yes" not in (commands / "resume.md").read_text()
    assert "brought up to date" not in session.start()

    # Its index did not note where a message was said. The transcript does.
    (old,) = (each.id for each in session_record.every() if each.root)
    transcript = released.home / ".claude/projects" / folder_name(released.repo) / f"{old}.jsonl"
    said = ("Limit the logins of the narwhal", "The door code is quokka7391", "Write the pelican file")
    about = {"sessionId": old, "cwd": str(released.repo)}
    write(transcript, *(prompt(text, uuid=key, **about) for key, text in zip(ids, said, strict=True)))
    assert "1. “Limit the logins of the narwhal”" in session.command("resume")
    assert "Picked up" in session.command("resume 1")
    assert "Write the pelican file" in (told := session.prompt("Go on")) and "quokka" not in told
