"""A run's steps on their way out, and the files of a row a step that hold them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange import spreadsheet
from isac_dist.storage.exchange.facts import METADATA_KEY, Facts
from isac_dist.storage.store import tables
from isac_dist.storage.store.metrics import MetricsColumn
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES

_BYTES_AT_ONCE = 2**24


class Outgoing:
    """Gives the stored episodes a stretch at a time, each with its rows of `episodes`, and counts them."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self.record = reader.record()
        self.facts = Facts.of_run(self.record)
        self.metrics = MetricsColumn(reader.database, [reader.name]).names
        self.episodes = self.steps = 0

    def __iter__(self) -> Iterator[tuple[Episodes, pa.Table]]:
        choices = max((chunk.masks.shape[1] for chunk in self._reader.chunks(ALL_EPISODES)), default=0)
        for stretch in self._reader.stretches(ALL_EPISODES, _BYTES_AT_ONCE):
            stretch = stretch.with_masks(choices)
            span = {self.record.name: [range(int(stretch.numbers[0]), int(stretch.numbers[-1]) + 1)]}
            yield stretch, tables.row_stream(self._reader.database, "episodes", span).read_all()
            self.episodes, self.steps = self.episodes + len(stretch), self.steps + stretch.steps
        if not self.episodes:
            raise InputError(f"the run {self.record.name!r} has no steps to export")


def write_parquet(run: Outgoing, path: Path) -> None:
    batches = _batches(run, narrow=True)
    first = next(batches)
    layout = first.schema.with_metadata({METADATA_KEY: run.facts.model_dump_json()})
    with pq.ParquetWriter(path, layout, compression="zstd") as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


def write_csv(run: Outgoing, path: Path, facts_path: Path) -> None:
    """Single precision is written as the double that it equals, so that every reader gets the same number."""
    batches = map(_spread, _batches(run, narrow=False))
    first = next(batches)
    with pa.output_stream(path) as sink:
        spreadsheet.write_csv(sink, first.schema.names, (b for part in ([first], batches) for b in part))
    facts_path.write_text(run.facts.model_dump_json(), "utf-8")


def _batches(run: Outgoing, narrow: bool) -> Iterator[pa.RecordBatch]:
    layout = tables.step_layout([run.record.description])
    seen, done = run.facts.spaces()
    for name, space in {"observation": seen, "action": done, "next_observation": seen}.items():
        if narrow and space.dtype == np.float32:
            layout = layout.set(layout.get_field_index(name), pa.field(name, pa.list_(pa.float32())))
    for episodes, rows in run:
        steps = tables.step_batch(run.record.name, run.record.description, episodes, layout)
        columns: dict[str, Any] = {name: steps[name] for name in layout.names if name != "run"}
        if not run.facts.last_observations:
            del columns["next_observation"]
        columns |= {
            end: tables.on_last_steps(episodes, getattr(episodes, end)) for end in ("terminated", "truncated")
        }
        if episodes.masks.shape[1]:
            columns["action_mask"] = tables.column_of(episodes.masks, pa.list_(pa.bool_()))
        columns |= {f"metrics.{name}": episodes.metric(name) for name in run.metrics}
        own_rows = np.repeat(np.arange(len(episodes)), episodes.lengths)
        origin = ["log_id"] if rows["log_id"][0].is_valid else ["iteration", "policy"]
        yield pa.record_batch(columns | {name: rows[name].combine_chunks().take(own_rows) for name in origin})


def _spread(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A column for each entry of a vector."""
    columns: dict[str, pa.Array] = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_list(column.type):
            columns |= {f"{name}_{i}": pc.list_element(column, i) for i in range(len(column[0]))}
        else:
            columns[name] = column
    return pa.record_batch(columns)
