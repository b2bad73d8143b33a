"""The tables as they are at REVISION. docs/store.md and docs/queries.md explain them."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

REVISION = "0003"
VERSION_TABLE = "isac_version"

metadata = sa.MetaData()

_COMPARABLE_JSON = sa.JSON().with_variant(JSONB(), "postgresql")
_METRICS = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


def _run() -> sa.Column[str]:
    return sa.Column("run", sa.Text, primary_key=True)


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _asks_for_steps_table(insert: Any) -> bool:
    return bool(insert.get_current_parameters()["options"].get("steps_table"))


runs = sa.Table(
    "runs",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    *_required(sa.Text, "status", "problem", "algorithm", "created", "token"),
    *_required(sa.BigInteger, "epoch"),
    *_optional(sa.Text, "message"),
    *_required(sa.JSON, "options", "budget", "description", "outcome"),
    # Apart from `options`, which never change and are too long to read at every write.
    sa.Column("steps_table", sa.Boolean, nullable=False, default=_asks_for_steps_table),
)

# Apart from `runs`, so that a heartbeat never waits for the locks that writers hold on that row.
owners = sa.Table(
    "owners",
    metadata,
    _run(),
    *_required(sa.Text, "token", "machine"),
    *_required(sa.BigInteger, "pid"),
    *_required(sa.Double, "process_started", "heartbeat", "seconds"),
    *_required(sa.Boolean, "stop_requested"),
    *_optional(sa.Text, "activity"),
)

policies = sa.Table("policies", metadata, _run(), _key("policy"), *_required(sa.JSON, "parameters"))

batches = sa.Table(
    "batches",
    metadata,
    _run(),
    _key("iteration"),
    *_required(sa.BigInteger, "first_episode", "episodes", "first_policy", "policies"),
    *_optional(sa.BigInteger, "scenario"),
    sqlite_with_rowid=False,
)

iterations = sa.Table(
    "iterations",
    metadata,
    _run(),
    _key("iteration"),
    *_required(sa.BigInteger, "episodes", "steps"),
    *_optional(sa.Double, "estimate", "stderr", "low", "high"),
    *_required(sa.Double, "ess", "seconds"),
    *_optional(sa.Text, "doubt", "finished"),
    *_required(sa.Boolean, "partial"),
    *_required(sa.JSON, "details", "parameters"),
)

episodes = sa.Table(
    "episodes",
    metadata,
    _run(),
    _key("episode"),
    *_optional(sa.BigInteger, "iteration", "policy"),
    *_required(sa.BigInteger, "length"),
    *_required(sa.Double, "total_reward"),
    *_required(sa.Boolean, "terminated", "truncated"),
    *_optional(sa.Text, "log_id"),
    *_optional(sa.BigInteger, "scenario"),
    *_optional(_METRICS, "metrics"),
    sqlite_with_rowid=False,
)

metric_names = sa.Table("metric_names", metadata, _run(), sa.Column("name", sa.Text, primary_key=True))

failures = sa.Table(
    "failures",
    metadata,
    _run(),
    _key("episode"),
    _key("attempt"),
    *_required(sa.Text, "handling", "cause"),
    *_optional(sa.BigInteger, "seed", "step"),
)

chunks = sa.Table(
    "chunks",
    metadata,
    _run(),
    _key("first_episode"),
    *_required(sa.BigInteger, "episodes", "steps"),
    *_required(sa.LargeBinary, "data"),
)

# A copy of the chunks' steps for other SQL clients, in the runs that ask for it. Nothing here reads it.
steps = sa.Table(
    "steps",
    metadata,
    _run(),
    _key("episode"),
    _key("t"),
    *_required(_COMPARABLE_JSON, "observation", "action"),
    *_required(sa.Double, "reward"),
    *_optional(_COMPARABLE_JSON, "next_observation"),
    *_optional(sa.Double, "log_prob"),
    *_optional(_METRICS, "metrics"),
    sqlite_with_rowid=False,
)

arrays = sa.Table(
    "arrays",
    metadata,
    _run(),
    sa.Column("name", sa.Text, primary_key=True),
    *_required(sa.LargeBinary, "data"),
)
