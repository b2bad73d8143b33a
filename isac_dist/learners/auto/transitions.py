"""The window's steps as distinct transitions, each with its count."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.episodes import Episodes
from isac_dist.learners.auto.settings import LARGEST


class DistinctSteps(NamedTuple):
    """A row for each, in the order in which they were last seen. Any policy may have played them."""

    observations: Array
    masks: Array
    actions: Array
    rewards: Array
    following: Array
    continues: Array
    """False where the episode terminated. What a time limit cut off would have gone on."""
    counts: Array
    others: Array
    """[rows, quantities], which are paid at each step as the rewards are."""

    @classmethod
    def each(cls, episodes: Episodes, others: Array | None = None) -> DistinctSteps:
        """A row for every step, however many are alike."""
        others = np.empty((episodes.steps, 0)) if others is None else others.clip(-LARGEST, LARGEST)
        continues = np.ones(episodes.steps, bool)
        continues[episodes.offsets[1:] - 1] = ~episodes.terminated
        return cls(
            episodes.observations,
            episodes.masks,
            episodes.actions,
            episodes.rewards.clip(-LARGEST, LARGEST),
            episodes.next_observations(),
            continues,
            np.ones(episodes.steps),
            others,
        )

    @classmethod
    def of(cls, episodes: Episodes, others: Array | None = None) -> DistinctSteps:
        every = cls.each(episodes, others)
        keys = row_keys(
            every.observations, every.actions, every.rewards, every.following, every.continues, every.others
        )
        _, from_end, counts = np.unique(keys[::-1], return_index=True, return_counts=True)
        order = np.argsort(-from_end)
        return every.part(episodes.steps - 1 - from_end[order])._replace(counts=counts[order].astype(float))

    def part(self, rows: Array) -> DistinctSteps:
        return DistinctSteps(*(column[rows] for column in self))

    def within(self, reach: Array) -> DistinctSteps:
        """Those whose observations are no larger than this, in each column where it is not 0."""
        return self.part(((np.abs(self.observations) <= reach) | (reach == 0)).all(axis=1))

    def sample(self, size: int, rng: np.random.Generator) -> DistinctSteps:
        """At most `size` rows that stand for all, by priority sampling (Duffield, Lund and Thorup, 2007)."""
        if len(self.counts) <= size:
            return self
        priorities = self.counts / (1 - rng.random(len(self.counts)))
        threshold = np.partition(priorities, -size - 1)[-size - 1]
        kept = self.part(priorities > threshold)
        return kept._replace(counts=np.maximum(kept.counts / threshold, 1))
