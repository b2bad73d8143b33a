"""Metrics as the store's rows hold them, and as queries see them."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from isac_dist.core.arrays import Array
from isac_dist.storage.store import schema
from isac_dist.storage.store.database import Database, insert_rows

_names = schema.metric_names.c


def add_names(connection: sa.Connection, run: str, names: Iterable[str]) -> None:
    """In order, so that two writers cannot wait for each other."""
    rows = [(run, name) for name in sorted(names)]
    insert_rows(connection, schema.metric_names, rows, " ON CONFLICT DO NOTHING")


def as_json(columns: Mapping[str, Array]) -> list[str]:
    """An object for each row. JSON has no infinity or NaN, so those are null."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [json.dumps(dict(zip(columns, map(_finite, row), strict=True))) for row in rows]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


class MetricsColumn:
    """The structure `metrics` of some runs. One that a run has is 0 wherever it was not recorded."""

    def __init__(self, database: Database, runs: Iterable[str]) -> None:
        self.of_run: dict[str, list[str]] = {run: [] for run in runs}
        for run, name in sorted(map(tuple, database.rows(sa.select(_names.run, _names.name)))):
            self.of_run.get(run, []).append(name)
        self.names = sorted({name for names in self.of_run.values() for name in names})

    @property
    def fields(self) -> list[pa.Field]:
        """The column, if there are any metrics."""
        return [pa.field("metrics", pa.struct(self._parts()))] if self.names else []

    def of_steps(self, run: str, steps: int, metric: Any) -> pa.Array:
        """`metric` gives a name's values."""
        own = self.of_run[run]
        arrays = [pa.array(metric(name)) if name in own else pa.nulls(steps, "double") for name in self.names]
        return pa.StructArray.from_arrays(arrays, fields=self._parts())

    def of_episodes(self, run: str, totals: Sequence[dict[str, float] | None]) -> pa.Array:
        def metric(name: str) -> pa.Array:
            return pa.array([(row or {}).get(name, 0.0) for row in totals], pa.float64())

        return self.of_steps(run, len(totals), metric)

    def _parts(self) -> list[pa.Field]:
        """SQL ignores case, so of `Sold` and `sold` the second becomes `sold_1`."""
        met = Counter[str]()
        parts = []
        for name in self.names:
            parts.append(pa.field(f"{name}_{met[name.lower()]}" if met[name.lower()] else name, pa.float64()))
            met[name.lower()] += 1
        return parts
