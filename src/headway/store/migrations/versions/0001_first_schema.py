"""The first schema. A new store is made from `tables.py`, and a test holds the two equal."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "conversations",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(agent=sa.Text, platform=sa.Text),
        sa.Column("title", sa.Text),
        sa.Column("session_id", sa.Text),
        *_required(state=sa.Text, fullness=sa.Double, expires_at=sa.Double, updated_at=sa.Double),
        sa.Column("owner", sa.Text),
        *_required(body=sa.JSON),
    )
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(conversation=sa.Text, updated_at=sa.Double, body=sa.JSON),
        sa.Index("ix_sessions_conversation", "conversation"),
    )
    op.create_table(
        "marks",
        *_required(conversation=sa.Text, at=sa.Double, kind=sa.Text, body=sa.JSON),
        sa.PrimaryKeyConstraint("conversation", "at", "kind"),
    )
    op.create_table(
        "inbox",
        sa.Column("id", serial, primary_key=True),
        *_required(key=sa.Text, conversation=sa.Text, kind=sa.Text),
        sa.Column("thread", sa.Text),
        *_required(status=sa.Text),
        sa.Column("claimed_by", sa.Text),
        *_required(received_at=sa.Double, body=sa.JSON),
        sa.UniqueConstraint("key"),
        sa.Index("ix_inbox_status", "status", "conversation"),
        sa.Index("ix_inbox_conversation", "conversation", "received_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox",
        sa.Column("id", serial, primary_key=True),
        *_required(key=sa.Text, conversation=sa.Text, urgent=sa.Boolean, status=sa.Text),
        *_required(pieces_sent=sa.Integer, created_at=sa.Double, body=sa.JSON),
        sa.Column("reference", sa.Text),
        sa.UniqueConstraint("key"),
        sa.Index("ix_outbox_status", "status", "conversation"),
        sa.Index("ix_outbox_conversation", "conversation", "created_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "files",
        sa.Column("key", sa.Text, primary_key=True),
        *_required(created_at=sa.Double, content=sa.LargeBinary),
    )
    op.create_table("notes", sa.Column("name", sa.Text, primary_key=True), *_required(body=sa.JSON))
    op.create_table(
        "transcripts",
        sa.Column("id", serial, primary_key=True),
        *_required(session_id=sa.Text, subpath=sa.Text, key=sa.Text, body=sa.JSON),
        sa.UniqueConstraint("key"),
        sa.Index("ix_transcripts_session_id", "session_id"),
    )


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]
