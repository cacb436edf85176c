"""New tables only. The index for recall starts empty, and is filled from the transcripts that remain."""

import sqlalchemy as sa
from alembic import op

from headway.history.tables import Serial, Terms, create_full_text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    passages = op.create_table(
        "passages",
        sa.Column("key", Serial, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("session", sa.Text, nullable=False),
        sa.Column("speaker", sa.Text, nullable=False),
        sa.Column("speaker_id", sa.Text),
        sa.Column("link", sa.Text),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("terms", Terms, nullable=False),
        sa.UniqueConstraint("id", "conversation", "kind", "start"),
        sa.Index("ix_passages_position", "conversation", "position"),
        sa.Index("ix_passages_time", "conversation", "at", "position", "kind"),
    )
    create_full_text(passages, op.get_bind())
    op.create_table("erased", sa.Column("id", sa.Text, primary_key=True))
    op.create_table(
        "bookmarks",
        sa.Column("conversation", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("session", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "spending",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("turn", "day", "model")),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("agent", "conversation", "person", "person_name")
        ),
        sa.Column("usd", sa.Double, nullable=False),
        sa.Index("ix_spending_day", "agent", "day"),
        sa.Index("ix_spending_conversation", "conversation"),
    )
    op.create_table(
        "threads",
        sa.Column("place", sa.Text, primary_key=True),
        sa.Column("conversation", sa.Text, nullable=False),
    )
    op.create_table(
        "schedules",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("conversation", sa.Text, index=True),
        sa.Column("due_at", sa.Double, index=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("cause", sa.Text, nullable=False, unique=True),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("schedule", sa.Text),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
