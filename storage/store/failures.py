"""Episodes that failed, and what became of each."""

from typing import NamedTuple

import sqlalchemy as sa

from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.storage.store import schema
from isac_dist.storage.store.reader import RunReader, columns_of
from isac_dist.storage.store.records import ALL_EPISODES, Failure
from isac_dist.storage.store.totals import totals

_failures = schema.failures.c


class Counts(NamedTuple):
    """Failures, by their `handling`."""

    skipped: int = 0
    ended: int = 0
    stopped: int = 0


def counts(reader: RunReader, numbers: range = ALL_EPISODES) -> Counts:
    query = sa.select(_failures.handling, sa.func.count()).where(_among(reader, numbers))
    return Counts(**dict(reader.database.rows(query.group_by(_failures.handling))))


def listed(reader: RunReader, numbers: range = ALL_EPISODES) -> list[Failure]:
    """In order of episode and attempt."""
    query = columns_of(schema.failures, Failure).where(_among(reader, numbers))
    return [
        Failure(*row) for row in reader.database.rows(query.order_by(_failures.episode, _failures.attempt))
    ]


def attempts(failed: list[Failure]) -> dict[int, int]:
    """For each episode that these failures skipped, the attempt that is stored or still to be played."""
    return {failure.episode: failure.attempt + 1 for failure in failed if failure.handling == "skipped"}


def stored_totals(reader: RunReader) -> tuple[int, int]:
    """The episodes and steps stored outside checks, whether or not an update has used them yet."""
    latest = reader.latest()
    learned_episodes, learned_steps = (latest[0].episodes, latest[0].steps) if latest else (0, 0)
    episodes, steps = totals(reader, range(learned_episodes, FIRST_CHECK))
    return learned_episodes + episodes, learned_steps + steps


def _among(reader: RunReader, numbers: range) -> sa.ColumnElement[bool]:
    return sa.and_(
        _failures.run == reader.name, _failures.episode >= numbers.start, _failures.episode < numbers.stop
    )
