"""The store's tables as streams of Arrow batches, with the steps unpacked from their chunks."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from isac_dist.arrays import Array
from isac_dist.episodes import Episodes
from isac_dist.spaces import Space
from isac_dist.storage import schema
from isac_dist.storage.database import Database
from isac_dist.storage.reader import RunReader, list_runs
from isac_dist.storage.records import RunRecord

ALL_EPISODES = range(2**62)

_ROWS_AT_ONCE = 20_000
_TYPES = {sa.Text: pa.string(), sa.BigInteger: pa.int64(), sa.Double: pa.float64(), sa.Boolean: pa.bool_()}


def runs_table(database: Database) -> pa.Table:
    records = [
        [json.dumps(value) if isinstance(value, dict) else value for value in record]
        for record in list_runs(database)
    ]
    return pa.table(
        {name: pa.array([r[i] for r in records], pa.string()) for i, name in enumerate(RunRecord._fields)}
    )


def row_stream(database: Database, name: str, runs: Sequence[str]) -> pa.RecordBatchReader:
    """The rows of `policies`, `iterations` or `episodes` for these runs, in order."""
    table = schema.metadata.tables[name]
    key = table.primary_key.columns[1]
    columns = [sa.cast(c, sa.Text).label(c.name) if c.name == "details" else c for c in table.c]
    layout = pa.schema([(c.name, _TYPES.get(type(c.type), pa.list_(pa.float64()))) for c in columns])
    page = _ROWS_AT_ONCE if name == "episodes" else 500

    def batches() -> Iterator[pa.RecordBatch]:
        for run in runs:
            query = sa.select(*columns).where(table.c.run == run, key > sa.bindparam("after")).order_by(key)
            after = -1
            while rows := database.rows(query.limit(page), {"after": after}):
                yield pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=layout)
                after = rows[-1][1]

    return pa.RecordBatchReader.from_batches(layout, batches())


def step_stream(
    database: Database, runs: Sequence[RunRecord], numbers: range = ALL_EPISODES
) -> pa.RecordBatchReader:
    """A column is a number if it is one in all of these runs, otherwise a list in all of them."""
    seen, done = (
        _common_type([Space(run.description[space]) for run in runs])
        for space in ("observation_space", "action_space")
    )
    layout = pa.schema(
        {
            "run": pa.dictionary(pa.int8(), pa.string()),
            "episode": pa.int64(),
            "t": pa.int64(),
            "observation": seen,
            "action": done,
            "reward": pa.float64(),
            "next_observation": seen,
            "log_prob": pa.float64(),
        }
    )

    def batch(run: str, episodes: Episodes) -> pa.RecordBatch:
        columns = [
            pa.DictionaryArray.from_arrays(np.zeros(episodes.steps, np.int8), [run]),
            np.repeat(episodes.numbers, episodes.lengths),
            episodes.times,
            _column(episodes.observations, seen),
            _column(episodes.actions, done),
            episodes.rewards,
            _column(episodes.next_observations(), seen),
            episodes.log_probs,
        ]
        return pa.record_batch(columns, schema=layout)

    batches = (
        batch(run.name, chunk) for run in runs for chunk in RunReader(database, run.name).chunks(numbers)
    )
    return pa.RecordBatchReader.from_batches(layout, batches)


def _common_type(spaces: list[Space]) -> Any:
    if all(space.scalar for space in spaces):
        return pa.int64()
    return pa.list_(pa.int64() if all(space.dtype.kind == "i" for space in spaces) else pa.float64())


def _column(rows: Array, kind: Any) -> pa.Array:
    if not pa.types.is_list(kind):
        return pa.array(rows[:, 0])
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(rows.ravel()).cast(kind.value_type, safe=False))
