"""Checking a chunk that 0.1.0 wrote, which has no checksum, against what else the store knows of it."""

import numpy as np
import sqlalchemy as sa

from isac_dist.core.episodes import PER_STEP, Episodes
from isac_dist.core.spaces import Space
from isac_dist.storage.store import schema
from isac_dist.storage.store.codec import DamageError
from isac_dist.storage.store.database import Database

_episodes = schema.episodes.c
_DESCRIPTION = sa.select(schema.runs.c.description).where(schema.runs.c.name == sa.bindparam("run"))
_FIRST = sa.bindparam("first", type_=sa.BigInteger)
# Added up by the database, since fetching the rows would take longer than unpacking the chunk.
_TOTALS = sa.select(
    sa.func.sum(_episodes.total_reward),
    sa.func.sum(_episodes.length * (_episodes.episode - _FIRST)),  # Changes if a step changes episode.
    sa.func.sum(sa.func.coalesce(_episodes.policy, -1)),
    sa.func.count().filter(_episodes.terminated),
    sa.func.count().filter(_episodes.truncated),
).where(_episodes.run == sa.bindparam("run"), _episodes.episode.between(_FIRST, sa.bindparam("last")))


class OldChunks:
    """Of one run. A change to an observation, action or probability that stays possible goes unseen."""

    def __init__(self, database: Database, run: str) -> None:
        self._database = database
        self._run = run
        [(description,)] = database.rows(_DESCRIPTION, {"run": run})
        self._observation_space = Space(description["observation_space"])
        self._action_space = Space(description["action_space"])

    def check(self, episodes: Episodes) -> None:
        self._check_steps(episodes)
        self._check_summaries(episodes)

    def _check_steps(self, episodes: Episodes) -> None:
        lengths = {len(getattr(episodes, name)) for name in PER_STEP}
        if lengths != {episodes.lengths.sum()} or (episodes.lengths < 1).any():
            raise DamageError("its columns differ in length")
        for rows, space in (
            (episodes.observations, self._observation_space),
            (episodes.last_observations, self._observation_space),
            (episodes.actions, self._action_space),
        ):
            if rows.shape[1:] != (space.width,):
                raise DamageError("it does not fit the run's spaces")
            if space.outside(rows).any() if space.categorical.any() else not np.isfinite(rows).all():
                raise DamageError("it holds a value outside its space")

    def _check_summaries(self, episodes: Episodes) -> None:
        span = {"run": self._run, "first": int(episodes.numbers[0]), "last": int(episodes.numbers[-1])}
        [(reward, *stated)] = self._database.rows(_TOTALS, span)
        found = (
            episodes.lengths * np.arange(len(episodes)),
            episodes.policies,
            episodes.terminated,
            episodes.truncated,
        )
        if stated != [int(column.sum()) for column in found]:
            raise DamageError("its episodes are not those of the table `episodes`")
        with np.errstate(over="ignore", invalid="ignore"):
            # The database adds in another order, and each addition may round by eps times the terms' size.
            additions = len(episodes) + episodes.lengths.max()
            slack = additions * np.finfo(float).eps * np.abs(episodes.rewards).sum()
            if not abs(episodes.returns().sum() - reward) <= slack < np.inf:
                raise DamageError("its rewards do not add up to the totals in the table `episodes`")
