"""Questions about a whole store. None of them runs code that the store names."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isac_dist.api.run import summarise
from isac_dist.storage.database import Database
from isac_dist.storage.location import DEFAULT_STORE, Location, StoreName
from isac_dist.storage.reader import RunReader, list_runs

if TYPE_CHECKING:
    import pyarrow as pa


def runs(*, store: StoreName = None) -> list[dict[str, Any]]:
    """A summary of every run, oldest first."""
    location = Location.of(store)
    if location == Location.of(DEFAULT_STORE) and not Path(DEFAULT_STORE).exists():
        return []
    with Database(location) as database:
        return [summarise(RunReader(database, record.name), record) for record in list_runs(database)]


def sql(query: str, *, store: StoreName = None) -> "pa.Table":
    """Answer one SELECT, in DuckDB's dialect, over runs, policies, iterations, episodes and steps."""
    with sql_batches(query, store=store) as batches:
        return batches.read_all()


@contextlib.contextmanager
def sql_batches(query: str, *, store: StoreName = None) -> "Iterator[pa.RecordBatchReader]":
    """The same as a stream, for answers too large to hold."""
    from isac_dist.storage.query import run_query

    with Database(Location.of(store)) as database, run_query(database, query) as batches:
        yield batches
