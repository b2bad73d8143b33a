"""Where episodes start. The more that is known of it, the less noise the starts add to an estimate."""

import math
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space


class StartDistribution(NamedTuple):
    """First observations with their probabilities. The first `own` rows are the episodes' own, in order."""

    observations: Array
    probabilities: Array
    own: int

    @classmethod
    def of(
        cls, episodes: Episodes, space: Space, stated: Array | None, spare: Array | None
    ) -> StartDistribution:
        """The one that the simulator states; else the episodes' own starts and any spare resets."""
        if stated is not None:
            return cls(space.all_rows(), stated, 0)
        rows = np.concatenate([episodes.first_observations, *([] if spare is None else [spare])])
        return cls(rows, np.full(len(rows), 1 / len(rows)), len(episodes))

    @classmethod
    def for_acting(
        cls, episodes: Episodes, space: Space, stated: Array | None, spare: Array | None
    ) -> StartDistribution:
        """For a critic that needs the first action's probabilities. Only episodes say what a mask allowed."""
        if episodes.masks.shape[1]:
            return cls.of(episodes, space, None, None)
        return cls.of(episodes, space, stated, spare)

    @property
    def draws(self) -> float:
        """How many resets it rests on. A stated one is exact."""
        return len(self.observations) if self.own else math.inf

    @property
    def own_weight(self) -> float:
        """The probability of each episode's own start."""
        return float(self.probabilities[0]) if self.own else 0.0

    @property
    def others(self) -> StartDistribution:
        """Without the episodes' own."""
        return StartDistribution(self.observations[self.own :], self.probabilities[self.own :], 0)

    def possible(self) -> StartDistribution:
        kept = self.probabilities > 0
        return StartDistribution(self.observations[kept], self.probabilities[kept], self.own)
