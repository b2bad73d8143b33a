"""A run's episodes, filtered and sorted by the database."""

from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from isac_dist.storage.store import schema, tables
from isac_dist.storage.store.reader import RunReader

_ROWS_AT_ONCE = 20_000

_episodes = schema.episodes.c
_batches = schema.batches.c


class Selection(NamedTuple):
    bounds: dict[str, tuple[float | None, float | None]]
    """The least and the greatest value allowed in columns of `episodes`."""
    sort: str
    descending: bool
    limit: int | None
    last: int | None
    """Only the newest so many of those within the bounds."""


def select_episodes(reader: RunReader, selection: Selection) -> pa.Table:
    query = sa.select(schema.episodes).where(_episodes.run == reader.name)
    for name, (least, greatest) in selection.bounds.items():
        query = query if least is None else query.where(_episodes[name] >= least)
        query = query if greatest is None else query.where(_episodes[name] <= greatest)
    query = query.where(*_planned(reader.name, *selection.bounds["iteration"]))
    if selection.last is not None:
        query = sa.select(query.order_by(_episodes.episode.desc()).limit(selection.last).subquery())
    key = query.selected_columns[selection.sort]
    number = query.selected_columns.episode
    order = key.desc() if selection.descending else key.asc()
    query = query.order_by(order) if key is number else query.order_by(order.nulls_last(), number)
    layout = tables.RowLayout(reader.database, schema.episodes, [reader.name])

    def read(connection: sa.Connection) -> pa.Table:
        result = connection.execute(query.limit(selection.limit).execution_options(yield_per=_ROWS_AT_ONCE))
        return pa.Table.from_batches(map(layout.batch, result.partitions()), layout.schema)

    return reader.database.read(read)


def _planned(run: str, first: float | None, last: float | None) -> list[sa.ColumnElement[bool]]:
    """Bounds on iterations as bounds on episodes, which the primary key finds without a scan."""

    def of_batch(number: float, column: sa.ColumnElement[int]) -> sa.ScalarSelect[int]:
        upto = sa.select(column).where(_batches.run == run, _batches.iteration <= max(number, 1))
        return upto.order_by(_batches.iteration.desc()).limit(1).scalar_subquery()

    start, stop = _batches.first_episode, _batches.first_episode + _batches.episodes
    return [
        *([] if first is None else [_episodes.episode >= of_batch(first, start)]),
        *([] if last is None else [_episodes.episode < of_batch(last, stop)]),
    ]
