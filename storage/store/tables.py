"""The store's tables as streams of Arrow batches, with the steps unpacked from their chunks."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from isac_dist.core.arrays import Array
from isac_dist.core.description import Description
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space
from isac_dist.storage.store import schema
from isac_dist.storage.store.database import Database, Row
from isac_dist.storage.store.metrics import MetricsColumn
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import ALL_EPISODES, RunRecord

Spans = Mapping[str, Sequence[range]]
"""For each run, the stretches of its rows to read, by the table's second key."""

ROW_TABLES = ("policies", "iterations", "episodes", "failures")
"""The tables that a query sees row for row."""

_ROWS_AT_ONCE = 20_000
_TYPES = {sa.Text: pa.string(), sa.BigInteger: pa.int64(), sa.Double: pa.float64(), sa.Boolean: pa.bool_()}


def runs_table(runs: Sequence[RunRecord]) -> pa.Table:
    records = [[json.dumps(value) if isinstance(value, dict) else value for value in run] for run in runs]
    return pa.table(
        {name: pa.array([r[i] for r in records], pa.string()) for i, name in enumerate(RunRecord._fields)}
    )


class RowLayout:
    """One of the ROW_TABLES as queries see it, for some runs.

    `details` is text and `parameters` a list. `metrics` and `settings` are there if any of the runs has them.
    """

    def __init__(self, database: Database, table: sa.Table, runs: Collection[str]) -> None:
        self._metrics = MetricsColumn(database, runs) if "metrics" in table.c else None
        self._variables = {}
        if "parameters" in table.c:
            records = (run for run in list_runs(database) if run.name in runs)
            self._variables = {run.name: run.variables for run in records}
        kinds = {c.name: _TYPES.get(type(c.type), pa.list_(pa.float64())) for c in table.c}
        kinds.pop("metrics", None)
        self._stored = pa.schema(kinds | ({"details": pa.string()} if "details" in kinds else {}))
        added = self._metrics.fields if self._metrics else []
        if any(self._variables.values()):
            added.append(pa.field("settings", pa.json_()))  # A structure could not tell s from S.
        self.schema = pa.schema([*self._stored, *added])

    def batch(self, rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
        """From whole rows of one run."""
        run = rows[0][0]
        columns = [list(column) for column in zip(*rows, strict=True)]
        last = columns[-1]
        del columns[len(self._stored) :]
        if self._metrics and self._metrics.names:
            columns.append(self._metrics.of_episodes(run, last))
        if any(self._variables.values()):
            variables = self._variables[run]
            texts = [json.dumps(variables.named(parameters)) if variables else None for parameters in last]
            columns.append(pa.array(texts, pa.json_()))
        return pa.record_batch(columns, schema=self.schema)


def row_stream(database: Database, name: str, runs: Spans | Sequence[str]) -> pa.RecordBatchReader:
    """The rows of one of the ROW_TABLES for these runs, in order."""
    table = schema.metadata.tables[name]
    key = table.primary_key.columns[1]
    layout = RowLayout(database, table, runs)
    columns = [sa.cast(c, sa.Text).label(c.name) if c.name == "details" else c for c in table.c]
    spans = runs if isinstance(runs, Mapping) else {run: [ALL_EPISODES] for run in runs}
    size = _ROWS_AT_ONCE if name == "episodes" else 500

    def batches(run: str, span: range) -> Iterator[pa.RecordBatch]:
        query = sa.select(*columns).where(table.c.run == run, key < span.stop)
        return map(layout.batch, pages(database, table, query, size, key >= span.start))

    every = (batch for run in spans for span in spans[run] for batch in batches(run, span))
    return pa.RecordBatchReader.from_batches(layout.schema, every)


def pages(
    database: Database, table: sa.Table, query: sa.Select[Any], size: int, start: sa.ColumnElement[bool]
) -> Iterator[list[Row]]:
    """The answer to a query for whole rows of one run, in order. `start` narrows the first page."""
    keys = list(table.primary_key.columns)[1:]
    while rows := database.rows(query.where(start).order_by(*keys).limit(size)):
        yield rows
        start = sa.tuple_(*keys) > tuple(rows[-1][1 : 1 + len(keys)])


def step_stream(database: Database, runs: Sequence[RunRecord], spans: Spans) -> pa.RecordBatchReader:
    """The steps within `spans`, in columns that suit all these runs."""
    layout = step_layout([run.description for run in runs])
    metrics = MetricsColumn(database, [run.name for run in runs])

    def batch(run: RunRecord, episodes: Episodes) -> pa.RecordBatch:
        steps = step_batch(run.name, run.description, episodes, layout)
        for field in metrics.fields:
            steps = steps.append_column(field, metrics.of_steps(run.name, episodes.steps, episodes.metric))
        return steps

    batches = (
        batch(run, episodes)
        for run in runs
        for span in spans.get(run.name, ())
        for episodes in RunReader(database, run.name).stretches(span)
    )
    return pa.RecordBatchReader.from_batches(pa.schema([*layout, *metrics.fields]), batches)


def step_layout(descriptions: Sequence[Description]) -> pa.Schema:
    """A column is a number if it is one in all of these runs, otherwise a list in all of them."""
    seen = _common_type([Space(description["observation_space"]) for description in descriptions])
    done = _common_type([Space(description["action_space"]) for description in descriptions])
    return pa.schema(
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


def step_batch(run: str, description: Description, episodes: Episodes, layout: pa.Schema) -> pa.RecordBatch:
    """What an imported log did not record is null."""
    seen, done = layout.field("observation").type, layout.field("action").type
    unknown = None if description.get("last_observations", True) else on_last_steps(episodes, True)
    columns = [
        pa.DictionaryArray.from_arrays(np.zeros(episodes.steps, np.int8), [run]),
        np.repeat(episodes.numbers, episodes.lengths),
        episodes.times,
        column_of(episodes.observations, seen),
        column_of(episodes.actions, done),
        episodes.rewards,
        column_of(episodes.next_observations(), seen, unknown),
        pa.array(episodes.log_probs, from_pandas=True),
    ]
    return pa.record_batch(columns, schema=layout)


def on_last_steps(episodes: Episodes, flags: Array | bool) -> Array:
    """A flag a step: each episode's own on its last step, and false before."""
    steps = np.zeros(episodes.steps, bool)
    steps[episodes.offsets[1:] - 1] = flags
    return steps


def column_of(rows: Array, kind: Any, null: Array | None = None) -> pa.Array:
    if not pa.types.is_list(kind):
        return pa.array(rows[:, 0], mask=null)
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    values = pa.array(rows.ravel()).cast(kind.value_type, safe=False)
    lists = pa.ListArray.from_arrays(offsets, values)
    # Taken, since Parquet refuses a null list that has values behind it.
    return lists if null is None else lists.take(pa.array(np.arange(len(rows)), mask=null))


def _common_type(spaces: list[Space]) -> Any:
    if all(space.scalar for space in spaces):
        return pa.int64()
    return pa.list_(pa.int64() if all(space.dtype.kind == "i" for space in spaces) else pa.float64())
