"""Steps as ordinary rows, for SQL clients that cannot unpack a chunk. An episode has all its rows or none."""

import functools
import itertools
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from isac_dist.core.episodes import Episodes
from isac_dist.storage.store import metrics, reader, schema, tables
from isac_dist.storage.store.database import Database, insert_rows
from isac_dist.storage.store.records import ALL_EPISODES

_STEPS_AT_ONCE = 50_000  # So that a run's own writes never wait long.

_runs = schema.runs.c
_steps = schema.steps.c


def add(connection: sa.Connection, run: str, episodes: Episodes) -> None:
    description = connection.execute(sa.select(_runs.description).where(_runs.name == run)).scalar_one()
    batch = tables.step_batch(run, description, episodes, tables.step_layout([description]))
    columns = [_values(batch[column.name], column) for column in list(_steps)[1:-1]]
    if episodes.metrics:
        columns.append(metrics.as_json(episodes.metrics))
    insert_rows(connection, schema.steps, list(zip(itertools.repeat(run), *columns)))


def fill(database: Database, run: str) -> dict[str, int]:
    """Have the run's writers add rows from now on, add those of earlier episodes, and count them all."""
    switch_on = schema.runs.update().where(_runs.name == run).values(steps_table=True)
    database.write(lambda connection: connection.execute(switch_on))
    episodes = steps = 0
    for stretch in reader.RunReader(database, run).stretches(ALL_EPISODES):
        for _, piece in stretch.pieces(_STEPS_AT_ONCE):
            database.write(functools.partial(_add_lacking, run=run, episodes=piece))
        episodes, steps = episodes + len(stretch), steps + stretch.steps
    return {"episodes": episodes, "steps": steps}


def _add_lacking(connection: sa.Connection, run: str, episodes: Episodes) -> None:
    """Episodes that were pruned or deleted since they were read get no rows."""
    connection.execute(sa.select(_runs.name).where(_runs.name == run).with_for_update(read=True))
    numbers = range(int(episodes.numbers[0]), int(episodes.numbers[-1]) + 1)
    among = _steps.run == run, _steps.episode.between(numbers[0], numbers[-1]), _steps.t == 0
    present = connection.execute(sa.select(_steps.episode).where(*among)).scalars()
    skipped = set(itertools.chain(present, *reader.missing(connection, run, numbers)))
    for skip, group in itertools.groupby(range(len(numbers)), lambda place: numbers[place] in skipped):
        if not skip:
            places = list(group)
            add(connection, run, episodes.part(places[0], places[-1] + 1))


def _values(column: pa.Array, target: sa.Column[Any]) -> list[Any]:
    if pa.types.is_list(column.type):
        items = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        column = pc.binary_join_element_wise("[", items, "]", "")
    return list((column.cast(pa.string()) if isinstance(target.type, sa.JSON) else column).to_pylist())
