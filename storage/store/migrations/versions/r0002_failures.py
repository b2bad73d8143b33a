"""Episodes that failed, and what a run's owner is busy with."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "failures",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("episode", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("handling", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("seed", sa.BigInteger),
        sa.Column("step", sa.BigInteger),
    )
    op.add_column("owners", sa.Column("activity", sa.Text))
