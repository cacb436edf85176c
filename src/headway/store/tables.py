"""The schema. A column exists where a query needs it; the rest of a record is JSON in `body`.

No query looks inside `body`: PostgreSQL's JSON operators fail on text that holds a NUL.

A change here needs a migration in `migrations/versions/` and a new entry in `REVISIONS`.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISIONS = ("0001",)

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")

conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("platform", Text, nullable=False),
    Column("title", Text),
    Column("session_id", Text),
    Column("state", Text, nullable=False),
    Column("fullness", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("owner", Text),
    Column("body", JSON, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("updated_at", Double, nullable=False),
    Column("body", JSON, nullable=False),
)

marks = Table(
    "marks",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("body", JSON, nullable=False),
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("conversation", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("thread", Text),
    Column("status", Text, nullable=False),
    Column("claimed_by", Text),
    Column("received_at", Double, nullable=False),
    Column("body", JSON, nullable=False),
    Index("ix_inbox_status", "status", "conversation"),
    Index("ix_inbox_conversation", "conversation", "received_at"),
    sqlite_autoincrement=True,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("conversation", Text, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("pieces_sent", Integer, nullable=False),
    Column("reference", Text),  # The platform's id for the last piece that was sent.
    Column("created_at", Double, nullable=False),
    Column("body", JSON, nullable=False),
    Index("ix_outbox_status", "status", "conversation"),
    Index("ix_outbox_conversation", "conversation", "created_at"),
    sqlite_autoincrement=True,
)

files = Table(
    "files",
    metadata,
    Column("key", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# Small facts by name, such as how far a connection has listened, or which sessions were imported.
notes = Table(
    "notes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("body", JSON, nullable=False),
)

# Claude Code's own transcripts, mirrored so that another machine can resume a session.
transcripts = Table(
    "transcripts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("session_id", Text, nullable=False, index=True),
    Column("subpath", Text, nullable=False),
    Column("key", Text, nullable=False, unique=True),
    Column("body", JSON, nullable=False),
)
