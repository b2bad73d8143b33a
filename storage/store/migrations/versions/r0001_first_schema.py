"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

_TYPES: dict[str, Any] = {
    "text": sa.Text,
    "int": sa.BigInteger,
    "real": sa.Double,
    "bool": sa.Boolean,
    "json": sa.JSON,
    "jsonb": sa.JSON().with_variant(JSONB(), "postgresql"),
    "bytes": sa.LargeBinary,
}

# name:type, where * marks the primary key and ? a column that may be NULL.
_TABLES = {
    "runs": "*name:text status:text problem:text algorithm:text created:text token:text epoch:int "
    "?message:text options:json budget:json description:json outcome:json steps_table:bool",
    "owners": "*run:text token:text machine:text pid:int process_started:real heartbeat:real seconds:real "
    "stop_requested:bool",
    "policies": "*run:text *policy:int parameters:json",
    "batches": "*run:text *iteration:int first_episode:int episodes:int first_policy:int policies:int",
    "iterations": "*run:text *iteration:int episodes:int steps:int ?estimate:real ?stderr:real ?low:real "
    "?high:real ess:real seconds:real ?doubt:text ?finished:text partial:bool details:json parameters:json",
    "episodes": "*run:text *episode:int ?iteration:int ?policy:int length:int total_reward:real "
    "terminated:bool truncated:bool ?log_id:text",
    "chunks": "*run:text *first_episode:int episodes:int steps:int data:bytes",
    "steps": "*run:text *episode:int *t:int observation:jsonb action:jsonb reward:real "
    "?next_observation:jsonb ?log_prob:real",
    "arrays": "*run:text *name:text data:bytes",
}


def upgrade() -> None:
    for table, columns in _TABLES.items():
        rowid = table not in ("batches", "episodes", "steps")
        op.create_table(table, *map(_column, columns.split()), sqlite_with_rowid=rowid)
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE chunks ALTER COLUMN data SET STORAGE EXTERNAL")  # Already compressed.


def _column(spec: str) -> sa.Column[Any]:
    name, kind = spec.lstrip("*?").split(":")
    key = spec[0] == "*"
    optional = spec[0] == "?"
    return sa.Column(name, _TYPES[kind], primary_key=key, nullable=optional, autoincrement=False)
