"""Tasks and titles move into the history, edits get new fingerprints, and secrets leave the store.

This may be the only copy of what was said, so only the unmistakable forms of secrets are taken out.
Transcripts that still exist are read again later, for the patches of their edits. The edits' files get
their names in the repository then too.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from headway import redaction
from headway.context import edits, task_list
from headway.context.entries import ERASED, LOCAL, LOCAL_PLATFORMS, USER, HistoryEntry, Kind
from headway.history import intake, passages
from headway.history.scope import EVERYTHING, Scope
from headway.history.sql import run
from headway.replies import words
from headway.store import forgotten_phrases
from headway.store.migrations.bodies import rewrite_bodies
from headway.types import Json

revision = "0004"
down_revision = "0003"

ARGUMENT = re.compile(r"^(\w+_path|\w+_string|content|new_source|command|description|replace_all): ", re.M)
WORKED = ("The file ", "File created")
TITLE_CHARACTERS = 60
CONVERSATIONS = sa.table(
    "conversations", *map(sa.column, ("id", "title", "title_entry")), sa.column("body", sa.JSON)
)
SESSIONS = sa.table("sessions", sa.column("body", sa.JSON))


def upgrade() -> None:
    db = op.get_bind()
    op.create_index("ix_passages_kind", "passages", ["kind", "at"])
    op.add_column("conversations", sa.Column("title_entry", sa.Text))
    records = {body["id"]: body for body in db.scalars(sa.select(CONVERSATIONS.c.body))}
    for record in records.values():
        _refer_to_title(db, record)
    _remake_edits(db)
    _clean_passages(db)
    for session in db.scalars(sa.select(SESSIONS)).all():
        if record := records.get(session["conversation"]):
            intake.add(db, record["id"], list(_kept_in_record(db, session, record)))
    rewrite_bodies(db, "sessions", "id", lambda body: _without(body, "activity", "latest_request"))
    rewrite_bodies(db, "notes", "name", _with_keyed_phrases)
    # Headway's own commands were once left as interrupted by a crash, where `!retry` would find them.
    is_own = "substr(key, 1, length(conversation) + 2) = conversation || '/!'"
    run(db, f"UPDATE inbox SET status = 'done' WHERE status = 'interrupted' AND {is_own}")
    for table, only in {"inbox": "status = 'done'", "outbox": "1 = 1", "jobs": "1 = 1"}.items():
        rewrite_bodies(db, table, "id", _cleaned, only)
    run(db, "DELETE FROM notes WHERE substr(name, 1, 7) = 'erased/'")  # They have checksums of erased texts.
    run(db, "DELETE FROM erased WHERE substr(id, 1, 7) = 'branch:'")  # So do these.
    _read_transcripts_again(db)
    if db.dialect.name == "sqlite":  # Until then, the index keeps the terms of what was deleted.
        run(db, "INSERT INTO full_text (full_text) VALUES ('optimize')")


def _refer_to_title(db: sa.Connection, record: Json) -> None:
    asked = passages.select(db, Scope([record["id"]], kinds=[Kind.PROMPT]), "start = 0")
    named = (
        each.entry.id
        for each in asked
        if words.one_line(each.entry.text, TITLE_CHARACTERS) == record["title"]
    )
    entry = next(named, None)
    title = None if entry else record["title"] and redaction.hide(record["title"])
    owed = record.get("pending_brief")
    body = record | {
        "title": title,
        "title_entry": entry,
        "pending_brief": owed and _without(owed, "tasks", "files"),
    }
    row = {"title": title and title.replace("\0", ""), "title_entry": entry, "body": body}
    db.execute(CONVERSATIONS.update().where(CONVERSATIONS.c.id == record["id"]).values(row))


def _remake_edits(db: sa.Connection) -> None:
    """From the calls' stored text. An earlier edit tells that its call worked, and else the output does."""
    worked = {row[0] for row in run(db, "SELECT id FROM passages WHERE kind = 'edit'")}
    run(db, "DELETE FROM passages WHERE kind = 'edit'")
    for (conversation,) in run(db, "SELECT DISTINCT conversation FROM passages WHERE kind = 'tool_call'"):
        scope = Scope([conversation], kinds=[Kind.TOOL_CALL, Kind.TOOL_OUTPUT])
        rows, made = passages.select(db, scope, "(start = 0 OR kind = 'tool_call')"), []
        entries = [passages.joined(list(group)) for _, group in groupby(rows, lambda each: each.entry[:5])]
        for call, following in zip(entries, [*entries[1:], None], strict=True):
            has_worked = call.id in worked or (following and following.text.startswith(WORKED))
            if call.kind is Kind.TOOL_CALL and has_worked and (edit := _edit_of(call)):
                made.append(edit)
        intake.add(db, conversation, made)


def _edit_of(call: HistoryEntry) -> HistoryEntry | None:
    tool, *parts = (each.removesuffix("\n") for each in ARGUMENT.split(call.text))
    given: dict[str, str] = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        given[name] = (
            f"{given[name]}\n{text}" if name in given and "_string" in name else given.get(name, text)
        )
    made = [edits.Edit.of(each, redaction.hide) for each in edits.changes_in(tool, given, "")]
    text = "\n".join(each.to_text() for each in made)
    return call._replace(kind=Kind.EDIT, speaker=tool, text=text) if made else None


def _clean_passages(db: sa.Connection) -> None:
    def run_here(work: Any, *arguments: Any, **options: Any) -> Any:
        return work(db, *arguments, **options)

    dirty = [
        (rows[0], entry._replace(text=cleaned))
        for rows in passages.every_entry(run_here, EVERYTHING)
        if (cleaned := redaction.hide_unmistakable((entry := passages.joined(rows)).text)) != entry.text
    ]
    for first, entry in dirty:
        run(
            db,
            f"DELETE FROM passages WHERE {intake.ONE_ENTRY}",
            entry.id,
            first.conversation,
            str(entry.kind),
        )
        pieces = intake.pieces_of(entry, first.conversation, entry.text)
        intake.insert(db, [intake.row_of(entry, first.conversation, first.position, each) for each in pieces])


def _kept_in_record(db: sa.Connection, session: Json, record: Json) -> Iterator[HistoryEntry]:
    """What a session's record held of its tasks and its latest request."""
    key, at, address = session["id"], session["meter"].get("active_at") or 0, record["address"]
    latest = passages.select(
        db, Scope([record["id"]]), "session = ?", key, ending=f"{passages.NEWEST_FIRST} LIMIT 1"
    )
    place = f"{address['agent']}:{LOCAL}" if address["platform"] in LOCAL_PLATFORMS else record["id"]
    last = latest[0].entry if latest else HistoryEntry("", key, at, USER, Kind.PROMPT, "", place=place)
    if (request := session.get("latest_request")) and not latest and request != ERASED:
        yield last._replace(id=f"{key}-request", text=request)
    if (activity := session.get("activity") or {}).get("tasks"):
        text, tool = task_list.from_activity(activity), task_list.REPLACES_THE_LIST
        yield last._replace(id=f"{key}-tasks", kind=Kind.TASKS, speaker=tool, text=text)


def _with_keyed_phrases(note: Json) -> Json:
    if "phrases" not in note:
        return note
    return {"phrases": [forgotten_phrases.keyed(*each) for each in note["phrases"]]}


def _read_transcripts_again(db: sa.Connection) -> None:
    marks = sa.table("bookmarks", sa.column("source", sa.Text), sa.column("size"), sa.column("body", sa.JSON))
    db.execute(marks.update().values(body={"revises": True}, size=0))
    renamed = sa.func.replace(marks.c.source, "indexed:", "edits:")
    db.execute(marks.update().where(marks.c.source.startswith("indexed:")).values(source=renamed))


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_cleaned, value))
    return redaction.hide_unmistakable(value) if isinstance(value, str) else value


def _without(body: Json, *keys: str) -> Json:
    return {key: each for key, each in body.items() if key not in keys}
