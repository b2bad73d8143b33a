"""How much of a run is stored, from its rows of episodes and without reading any steps."""

import sqlalchemy as sa

from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.storage.store import schema
from isac_dist.storage.store.reader import RunReader

_episodes = schema.episodes.c


def lengths(reader: RunReader, numbers: range) -> list[int]:
    """Of those of these episodes that are stored, in order."""
    query = sa.select(_episodes.length).where(_within(reader, numbers)).order_by(_episodes.episode)
    return [length for (length,) in reader.database.rows(query)]


def totals(reader: RunReader, numbers: range) -> tuple[int, int]:
    """How many of these episodes are stored, and their steps."""
    query = sa.select(sa.func.count(), sa.func.sum(_episodes.length)).where(_within(reader, numbers))
    [(episodes, steps)] = reader.database.rows(query)
    return episodes, int(steps or 0)


def stored_totals(reader: RunReader) -> tuple[int, int]:
    """The episodes and steps stored outside checks, whether or not an update has used them yet."""
    latest = reader.latest()
    learned_episodes, learned_steps = (latest[0].episodes, latest[0].steps) if latest else (0, 0)
    episodes, steps = totals(reader, range(learned_episodes, FIRST_CHECK))
    return learned_episodes + episodes, learned_steps + steps


def _within(reader: RunReader, numbers: range) -> sa.ColumnElement[bool]:
    return sa.and_(
        _episodes.run == reader.name, _episodes.episode >= numbers.start, _episodes.episode < numbers.stop
    )
