"""The store, on both databases."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from headway.context.meter import Meter
from headway.history.sql import REVISIONS, run
from headway.store import conversations, files, inbox, outbox, retention, transcripts
from headway.store.copying import back_up, copy
from headway.store.database import Store, StoreError
from headway.store.records import (
    Address,
    Conversation,
    ConversationState,
    InboxMessage,
    Mark,
    MessageKind,
    Outgoing,
    Session,
    Status,
)
from headway.store.schema import migrate, open_store
from headway.store.tables import metadata
from tests.memory.test_search import add, texts

HERE = Address(agent="coder", platform="slack", channel="C1")
AWKWARD = "nul \0, quote ', percent %, café 😀"


def message(key, **fields):
    return InboxMessage(
        key=key, conversation="c", kind=MessageKind.PROMPT, address=HERE, text=AWKWARD, author="U1", **fields
    )


def reply(key, **fields):
    return Outgoing(key=key, conversation="c", address=HERE, reply={"markdown": AWKWARD}, **fields)


def fill(db, at):
    conversations.ensure(db, Conversation(id="c", address=HERE, session_id="current", pins=[AWKWARD]))
    for key in ("current", "ended"):
        session = Session(id=key, conversation="c", meter=Meter(tokens=122_003, active_at=at))
        conversations.save_session(db, session.to_json())
        transcripts.append(db, key, "", [{"uuid": "1"}, {"uuid": "2", "text": AWKWARD}])
    conversations.add_mark(db, "c", Mark(kind="call", at=at, tokens=122_003))
    for key, status in (("z", Status.DONE), ("y", Status.QUEUED), ("x", Status.QUEUED)):
        inbox.add(db, message(key, status=status, received_at=at))
        outbox.add(db, reply(key, created_at=at))
    outbox.record(db, "z", 1, "sent", "1.1")
    files.put(db, "file", b"\0\xff")


def check_whole(store):
    conversation, session = store.run_here(conversations.load, "c")
    assert (conversation.pins, session.meter.tokens) == ([AWKWARD], 122_003)
    assert store.run_here(inbox.add, message("w"))
    assert [(each.key, each.text) for each in store.run_here(inbox.open_messages, "c")] == [
        (key, AWKWARD) for key in "yxw"
    ]
    assert store.run_here(outbox.next_pending, "c").key == "y"
    assert store.run_here(files.get, "file") == b"\0\xff"
    assert store.run_here(transcripts.load, "current", "")[1]["text"] == AWKWARD


def test_a_message_is_stored_once_and_claimed_once(store):
    assert [store.run_here(inbox.add, message("a")) for _ in range(2)] == [True, False]
    assert [store.run_here(inbox.claim, "a", by) for by in ("one", "two", "one")] == [True, False, True]


def test_urgent_replies_go_first_and_none_is_doubled(store):
    for each in (reply("a"), reply("b"), reply("a"), reply("c", urgent=True)):
        store.run_here(outbox.add, each)
    sent = []
    while pending := store.run_here(outbox.next_pending, "c"):
        sent.append(pending.key)
        store.run_here(outbox.record, pending.key, 1, "sent", None)
    assert sent == ["c", "a", "b"]


def test_the_most_urgent_come_first_and_a_filter_is_only_text(store):
    live = time.time() + 60
    for key, fields in {
        "expired": {"fullness": 0.99, "expires_at": 1},
        "half": {"fullness": 0.5, "expires_at": live, "title": f"100% {AWKWARD}"},
        "full": {"fullness": 0.9, "expires_at": live},
        "asking": {"state": ConversationState.WAITING},
    }.items():
        store.run_here(conversations.ensure, Conversation(id=key, address=HERE, **fields))
    assert [each[0].id for each in store.run_here(conversations.most_urgent)] == [
        "asking",
        "full",
        "half",
        "expired",
    ]
    assert [each[0].id for each in store.run_here(conversations.most_urgent, 9, "%")] == ["half"]


def test_a_superseded_owner_is_refused(store):
    store.run_here(fill, 1)
    store.run_here(conversations.take_over, "c", "new")
    store.run_here(conversations.check_owner, "c", "new")
    with pytest.raises(conversations.Superseded):
        store.run_here(conversations.check_owner, "c", "old")


async def test_retention_keeps_what_is_current_or_unfinished(store):
    store.run_here(fill, 100)
    assert await retention.delete_copies(store, 50) + await retention.delete_history(store, 50) == 0
    assert await retention.delete_copies(store, time.time() + 1) == 2
    assert len(store.run_here(conversations.sessions_of, "c")) == 2
    assert await retention.delete_history(store, time.time() + 1) == 4
    assert [each.id for each in store.run_here(conversations.sessions_of, "c")] == ["current"]
    check_whole(store)


def test_a_backup_is_whole_and_can_be_copied_back(location, store, tmp_path):
    store.run_here(fill, 100)
    add(store, "The vendorBlob 数据库")
    back_up(store, backup := tmp_path / "backups/b.db")
    assert backup.stat().st_mode & 0o777 == 0o600
    with pytest.raises(StoreError, match="exists"):
        back_up(store, backup)
    with closing(open_store(backup)) as saved:
        assert texts(saved, "blob") == ["The vendorBlob 数据库"]
        with pytest.raises(StoreError, match="already holds"):
            copy(saved, store)
        store.run_here(lambda db: [db.execute(table.delete()) for table in metadata.sorted_tables])
        copy(saved, store)
    check_whole(store)
    assert texts(store, "数据", conversations=["c"]) == ["The vendorBlob 数据库"]


def test_the_migrations_give_the_schema(location):
    with closing(Store(location)) as empty:
        empty.run_here(migrate)
        # The full-text index is made by each database's own statements.
        declared = {"include_name": lambda name, *_: not (name or "").startswith("full_text")}
        assert not empty.run_here(
            lambda db: compare_metadata(MigrationContext.configure(db, opts=declared), metadata)
        )


def test_a_first_schema_gains_an_index_that_works(location):
    with closing(Store(location)) as old:
        old.run_here(migrate, "0001")
        old.run_here(run, "ALTER TABLE conversations ADD title_entry TEXT")  # Only so that `fill` can write.
        old.run_here(fill, 100)
        old.run_here(run, "ALTER TABLE conversations DROP title_entry")
        earlier = message("v", status=Status.DONE).to_json() | {
            "history_wanted": 10,
            "history": [[5, "U2", "Hi"]],
        }
        old.run_here(inbox.add, message("v", status=Status.DONE))
        old.run_here(inbox.add, message("c/!done idle/1", status=Status.INTERRUPTED))
        rows = metadata.tables["inbox"]
        old.run_here(lambda db: db.execute(rows.update().where(rows.c.key == "v").values(body=earlier)))
    with closing(open_store(location, verify=True)) as store:
        check_whole(store)
        migrated = InboxMessage(
            **store.run_here(lambda db: db.scalar(select(rows.c.body).filter_by(key="v")))
        )
        assert store.run_here(inbox.status_of, "c/!done idle/1") is Status.DONE
        assert (migrated.look_back.limit, migrated.quoted.quotes[0].text) == (10, "Hi")
        add(store, "A walrus")
        assert texts(store, "walrus") == ["A walrus"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_database_of_each_schema_version_opens_whole(revision, tmp_path):
    dump = Path(__file__).with_name("versions") / f"{revision}.sql"
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as db:
        db.executescript(dump.read_text(encoding="utf-8"))
    with closing(open_store(path, verify=True)) as store:
        check_whole(store)
        add(store, "A walrus")
        assert len(texts(store, "walrus")) == (1 if revision == "0001" else 2)
        assert (
            store.run_here(lambda db: db.scalar(select(func.count()).select_from(metadata.tables["marks"])))
            == 1
        )


def test_a_role_that_may_not_make_tables_is_told_and_a_schema_of_its_own_works(postgres):
    url = postgres.new_database()
    with closing(Store(url)) as owner:
        owner.run_here(
            lambda db: db.exec_driver_sql("CREATE ROLE guest LOGIN; CREATE SCHEMA own AUTHORIZATION guest")
        )
    guest = url.replace("//headway:", "//guest:")
    with pytest.raises(StoreError, match="OWNER TO"):
        open_store(guest)
    with closing(open_store(f"{guest}?options=-csearch_path%3Down")) as store:
        assert store.run_here(inbox.add, message("a"))
