"""Metrics, and episodes that share their random numbers."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "metric_names",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
    )
    op.add_column("batches", sa.Column("scenario", sa.BigInteger))
    op.add_column("episodes", sa.Column("scenario", sa.BigInteger))
    for table in ("episodes", "steps"):
        op.add_column(table, sa.Column("metrics", sa.JSON().with_variant(JSONB(), "postgresql")))
