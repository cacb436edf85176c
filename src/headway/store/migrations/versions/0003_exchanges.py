"""Each passage gets its exchange, its place and new search terms, and records lose their earlier shapes.

Transcripts that still exist are read again later, for their branches and rewinds. Here the stored text
must do, because a transcript may be gone.
"""

from collections.abc import Iterator

import sqlalchemy as sa
from alembic import op

from headway.context.entries import LOCAL, ExchangeStatus, HistoryEntry, Kind
from headway.history import intake
from headway.history.tables import Serial, Terms, create_full_text
from headway.store.migrations.bodies import rewrite_bodies
from headway.types import Json

revision = "0003"
down_revision = "0002"

BATCH = 500


def upgrade() -> None:
    db = op.get_bind()
    rewrite_bodies(db, "conversations", "id", _conversation)
    rewrite_bodies(db, "inbox", "id", _inbox_message)
    _rebuild_passages(db)
    op.add_column("bookmarks", sa.Column("size", sa.BigInteger, nullable=False, server_default="0"))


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
                intake.insert(db, rows)
                rows = []
        intake.insert(db, rows)
    op.drop_table("old_passages")


def _new_rows(db: sa.Connection, conversation: str, address: Json | None) -> Iterator[list[object]]:
    query = sa.text("SELECT * FROM old_passages WHERE conversation = :key ORDER BY at, position")
    exchange = None
    for old in db.execute(query, {"key": conversation}):
        kind, text = Kind(old.kind), old.text
        if kind is Kind.PROMPT and text.startswith("Operation stopped by hook:"):
            kind, text = Kind.STATUS, ExchangeStatus.BLOCKED.value
        elif kind is Kind.PROMPT:
            exchange = old.id
        place = _place(address, old.link)
        entry = HistoryEntry(
            old.id, old.session, old.at, old.speaker, kind, text, old.speaker_id, old.link, exchange, place
        )
        piece = intake.Piece(old.start, text, intake.terms_of(entry, conversation, text))
        yield intake.row_of(entry, conversation, old.position, piece)


def _place(address: Json | None, link: str | None) -> str:
    """Where it is not known who could read something, it gets the narrowest place."""
    if address is None:
        return ""
    if address["platform"] in ("web", "terminal"):
        return f"{address['agent']}:{LOCAL}"
    channel = ":".join([address["agent"], address["platform"], address["channel"]])
    if address["platform"] != "discord":
        return channel
    written_in = link.split("/")[-2] if link else address["thread"]  # Any of its threads may be private.
    return channel if written_in in (None, address["channel"]) else f"{channel}:{written_in}"
