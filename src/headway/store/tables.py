"""The gateway's tables, beside the history's.

A column exists where a query needs it, and the rest of a record is JSON in `body`.
No query looks inside `body`: PostgreSQL's JSON operators fail on text that holds a NUL.

A change here needs a migration in `migrations/versions/` and a new entry in `sql.REVISIONS`.
"""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from headway.history.tables import Serial
from headway.history.tables import metadata as metadata

conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("platform", Text, nullable=False),
    Column("title", Text),
    Column("title_entry", Text),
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

# What each turn has cost, by Claude Code's estimate. These rows are never deleted.
spending = Table(
    "spending",
    metadata,
    Column("turn", Text, primary_key=True),
    Column("day", Text, primary_key=True),  # In UTC.
    Column("model", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("person_name", Text, nullable=False),
    Column("usd", Double, nullable=False),
    Index("ix_spending_day", "agent", "day"),
    Index("ix_spending_conversation", "conversation"),
)

# The threads under Headway's own posts that belong to a conversation of their own: forks, and runs' results.
threads = Table(
    "threads",
    metadata,
    Column("place", Text, primary_key=True),  # Agent, platform, channel and thread.
    Column("conversation", Text, nullable=False),
)

# The configured schedules' state, and the agents' wake-ups.
schedules = Table(
    "schedules",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, index=True),  # Only a wake-up has one.
    Column("due_at", Double, index=True),
    Column("body", JSON, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("cause", Text, nullable=False, unique=True),  # A due time or a delivery, which runs once.
    Column("agent", Text, nullable=False),
    Column("schedule", Text),
    Column("status", Text, nullable=False, index=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("body", JSON, nullable=False),
)
