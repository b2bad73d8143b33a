"""Episodes that failed, and what became of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from isac_dist.core.episodes import ATTEMPT_STRIDE, Episodes, Recording
from isac_dist.storage.store import schema
from isac_dist.storage.store.reader import RunReader, columns_of
from isac_dist.storage.store.records import ALL_EPISODES, Failure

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


def recording_of(reader: RunReader, episodes: Episodes) -> Recording:
    """These stored episodes as a replay needs them, given the failures among them."""
    failed = listed(reader, range(int(episodes.numbers[0]), int(episodes.numbers[-1]) + 1))
    tried = attempts(failed)
    offsets = [tried.get(number, 0) * ATTEMPT_STRIDE for number in episodes.numbers.tolist()]
    streams = episodes.numbers + offsets if episodes.scenarios is None else episodes.scenarios
    cut = streams[np.isin(episodes.numbers, [one.episode for one in failed if one.handling == "ended"])]
    versions = range(int(episodes.policies.min()), int(episodes.policies.max()) + 1)
    return Recording(replace(episodes, numbers=streams), set(cut.tolist()), reader.policies(versions))


def _among(reader: RunReader, numbers: range) -> sa.ColumnElement[bool]:
    return sa.and_(
        _failures.run == reader.name, _failures.episode >= numbers.start, _failures.episode < numbers.stop
    )
