"""Each passage gets its exchange, its place and new search terms, and records lose their earlier shapes.

Transcripts that still exist are read again later, for their branches, rewinds and edits. Here the stored text
must do, because a transcript may be gone.
"""

import re
from collections.abc import Callable, Iterator

import sqlalchemy as sa
from alembic import op

from headway.context.entries import LOCAL, ExchangeStatus, HistoryEntry, Kind, added_lines, edit_text
from headway.store import history
from headway.store.tables import Serial, Terms, create_full_text
from headway.types import Json

revision = "0003"
down_revision = "0002"

BATCH = 500
ARGUMENT = re.compile(r"^(file_path|old_string|new_string|content|replace_all): ", re.MULTILINE)


def upgrade() -> None:
    db = op.get_bind()
    _rewrite_bodies(db, "conversations", "id", _conversation)
    _rewrite_bodies(db, "inbox", "id", _inbox_message)
    _rebuild_passages(db)
    op.add_column("bookmarks", sa.Column("size", sa.BigInteger, nullable=False, server_default="0"))
    db.execute(sa.table("bookmarks", sa.column("body", sa.JSON)).update().values(body={"replaces": True}))


def _rewrite_bodies(db: sa.Connection, name: str, key: str, change: Callable[[Json], Json]) -> None:
    table = sa.table(name, sa.column(key), sa.column("body", sa.JSON))
    for row_key, body in db.execute(sa.select(table)).all():
        if (changed := change(dict(body))) != body:
            db.execute(table.update().where(table.c[key] == row_key).values(body=changed))


def _conversation(body: Json) -> Json:
    if "inheritance" in body:
        body["pending_brief"] = body.pop("inheritance")
    if open_one := body.pop("confirmation", None):
        body["confirmations"] = {open_one["author"]: open_one}
    return body


def _inbox_message(body: Json) -> Json:
    wanted, earlier = body.pop("history_wanted", 0), body.pop("history", [])
    if wanted:
        body["look_back"] = {"limit": wanted, "before": body.get("platform_id")}
        body["quoted"] = {"quotes": [{"at": at, "speaker": name, "text": text} for at, name, text in earlier]}
    return body


def _rebuild_passages(db: sa.Connection) -> None:
    op.execute("CREATE TABLE old_passages AS SELECT * FROM passages")
    op.execute("CREATE INDEX ix_old ON old_passages (conversation, at, position)")
    op.drop_table("passages")
    if db.dialect.name == "sqlite":
        op.drop_table("full_text")
    passages = op.create_table(
        "passages",
        sa.Column("key", Serial, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("exchange", sa.Text),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("branch", sa.Text),
        sa.Column("session", sa.Text, nullable=False),
        sa.Column("speaker", sa.Text, nullable=False),
        sa.Column("speaker_id", sa.Text),
        sa.Column("link", sa.Text),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("terms", Terms, nullable=False),
        sa.UniqueConstraint("id", "conversation", "kind", "start", name="uq_passages"),
        sa.Index("ix_passages_position", "conversation", "position"),
        sa.Index("ix_passages_time", "conversation", "at", "position", "kind", "start"),
        sa.Index("ix_passages_exchange", "exchange", "kind", "size", "conversation"),
    )
    create_full_text(passages, db)
    records = sa.table("conversations", sa.column("id"), sa.column("body", sa.JSON))
    addresses = {key: body["address"] for key, body in db.execute(sa.select(records))}
    for key in db.scalars(sa.text("SELECT conversation FROM old_passages GROUP BY 1 ORDER BY max(at)")).all():
        rows: list[list[object]] = []
        for row in _new_rows(db, key, addresses.get(key)):
            rows.append(row)
            if len(rows) == BATCH:
                history.insert(db, rows)
                rows = []
        history.insert(db, rows)
    op.drop_table("old_passages")


def _new_rows(db: sa.Connection, conversation: str, address: Json | None) -> Iterator[list[object]]:
    query = sa.text("SELECT * FROM old_passages WHERE conversation = :key ORDER BY at, position")
    exchange, call = None, None
    for old in db.execute(query, {"key": conversation}):
        kind, text = Kind(old.kind), old.text
        if kind is Kind.PROMPT and text.startswith("Operation stopped by hook:"):
            kind, text = Kind.FATE, ExchangeStatus.BLOCKED.value
        elif kind is Kind.PROMPT:
            exchange = old.id
        place = _place(address, old.link)
        entry = HistoryEntry(
            old.id, old.session, old.at, old.speaker, kind, text, old.speaker_id, old.link, exchange, place
        )
        if kind is Kind.TOOL_CALL:
            call = call._replace(text=call.text + text) if call and old.start else entry
        elif call and kind is Kind.TOOL_OUTPUT and not old.start and (edit := _edit(call.text, text)):
            yield history.row_of(call._replace(kind=Kind.EDIT), conversation, old.position, 0, edit)
        yield history.row_of(entry, conversation, old.position, old.start, text)


def _place(address: Json | None, link: str | None) -> str:
    """Where it is not known who could read something, it stays behind the narrowest wall."""
    if address is None:
        return ""
    if address["platform"] in ("web", "terminal"):
        return f"{address['agent']}:{LOCAL}"
    channel = ":".join([address["agent"], address["platform"], address["channel"]])
    if address["platform"] != "discord":
        return channel
    written_in = link.split("/")[-2] if link else address["thread"]  # Any of its threads may be private.
    return channel if written_in in (None, address["channel"]) else f"{channel}:{written_in}"


def _edit(call: str, output: str) -> str | None:
    tool, *parts = ARGUMENT.split(call)
    given = dict(zip(parts[::2], parts[1::2], strict=True))
    has_worked = output.startswith(("The file ", "File created"))
    if tool.strip() not in ("Edit", "Write") or "file_path" not in given or not has_worked:
        return None
    new = given.get("new_string") or given.get("content", "")
    return edit_text(given["file_path"].strip(), added_lines(given.get("old_string", ""), new))
