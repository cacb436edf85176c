"""The history's tables. Only making and migrating them needs this module, and with it SQLAlchemy."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    event,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import UserDefinedType

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")


class Terms(UserDefinedType[str]):
    """Search terms with spaces between them. Each database reads the other's form, so copies just work."""

    cache_ok = True


@compiles(Terms)
def _terms_type(_: Terms, compiler: Any, **__: Any) -> str:
    return "TSVECTOR" if compiler.dialect.name == "postgresql" else "TEXT"


# Every entry of every session. A long one takes several rows, which join to its exact text.
passages = Table(
    "passages",
    metadata,
    Column("key", Serial, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("position", Integer, nullable=False),  # Counts up in each conversation.
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("id", Text, nullable=False),  # The entry's.
    Column("start", Integer, nullable=False),  # In characters, from the start of the entry.
    Column("size", Integer, nullable=False),
    Column("exchange", Text),
    Column("place", Text, nullable=False),
    Column("branch", Text),
    Column("session", Text, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("speaker_id", Text),
    Column("link", Text),
    Column("text", Text, nullable=False),
    Column("terms", Terms, nullable=False),
    UniqueConstraint("id", "conversation", "kind", "start", name="uq_passages"),
    Index("ix_passages_position", "conversation", "position"),
    Index("ix_passages_time", "conversation", "at", "position", "kind", "start"),
    Index("ix_passages_exchange", "exchange", "kind", "size", "conversation"),
    Index("ix_passages_kind", "kind", "at"),
)

# The ids of messages that were erased, so that no transcript brings them back.
erased = Table("erased", metadata, Column("id", Text, primary_key=True))

# How far each transcript has been indexed.
bookmarks = Table(
    "bookmarks",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("session", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Column("size", BigInteger, nullable=False, server_default="0"),  # As much as has been read.
)

HISTORY = [passages, erased, bookmarks]

# Each database keeps its full-text index in step with `passages` by itself. Terms are never updated.
FULL_TEXT = {
    "sqlite": [
        """CREATE VIRTUAL TABLE full_text USING fts5(
            terms, content=passages, content_rowid=key, tokenize=ascii, detail=none, columnsize=0)""",
        """CREATE TRIGGER full_text_add AFTER INSERT ON passages BEGIN
            INSERT INTO full_text(rowid, terms) VALUES (new.key, new.terms); END""",
        """CREATE TRIGGER full_text_remove AFTER DELETE ON passages BEGIN
            INSERT INTO full_text(full_text, rowid, terms) VALUES ('delete', old.key, old.terms); END""",
    ],
    # Every search reads through the entries that are pending, so few may be.
    "postgresql": ["CREATE INDEX full_text ON passages USING gin (terms) WITH (gin_pending_list_limit=256)"],
}


@event.listens_for(passages, "after_create")
def create_full_text(_: Table, db: Connection, **__: Any) -> None:
    for statement in FULL_TEXT[db.dialect.name]:
        db.exec_driver_sql(statement)
