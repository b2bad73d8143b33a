"""The episodes that an evaluation rests on, with all that does not depend on the target."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.description import ProblemFacts
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space
from isac_dist.offpolicy.decisions import DistinctDecisions
from isac_dist.offpolicy.starts import StartDistribution
from isac_dist.offpolicy.step_mixture import Behaviour, StepMixture


class Source(NamedTuple):
    """One run's share. Episodes with the same `seed` and number drew the same random numbers."""

    episodes: Episodes
    seed: int
    behaviours: Mapping[int, Behaviour]
    """By policy version. The episodes of any other version keep their logged probabilities."""
    spare_starts: Array | None = None


class Sample:
    def __init__(self, sources: Sequence[Source], description: ProblemFacts, gamma: float) -> None:
        self.episodes = episodes = Episodes.join([source.episodes for source in sources])
        self.gamma = gamma
        self._description = description
        self._sources = sources
        self.observation_space = Space(description["observation_space"])
        self.action_space = Space(description["action_space"])
        given_first = description.get("first_action") is not None
        self.choices = DistinctDecisions(
            episodes.decisions, self.observation_space, self.action_space, given_first
        )
        self.mixture = StepMixture(
            episodes,
            self.choices,
            [source.behaviours.get(p) for source in sources for p in source.episodes.policies.tolist()],
        )
        self.has_probabilities = bool(np.isfinite(episodes.log_probs).all())
        self.returns = episodes.returns(gamma)
        self.discounts = gamma ** np.arange(episodes.lengths.max() + 1.0)

    def __len__(self) -> int:
        return len(self.episodes)

    def after(self, earlier: Sequence[Source]) -> Sample:
        """Those episodes and then these, for a critic. It needs no mixture, and values these ones' starts."""
        sources = [source._replace(behaviours={}) for source in (*earlier, *self._sources)]
        whole = Sample(sources, self._description, self.gamma)
        whole.starts = self.starts
        return whole

    @property
    def has_logs(self) -> bool:
        """Whether some probabilities are taken on trust, there being no policy to compute them from."""
        return any(not source.behaviours for source in self._sources)

    @cached_property
    def clusters(self) -> Array:
        """A number for each episode, the same for those that are not independent."""
        seeds = list(dict.fromkeys(source.seed for source in self._sources))
        keys = [source.episodes.streams * len(seeds) + seeds.index(source.seed) for source in self._sources]
        return np.unique(np.concatenate(keys), return_inverse=True)[1]

    def by_cluster(self, values: Array) -> Array:
        return np.bincount(self.clusters, values)

    def folds(self, count: int) -> Array:
        """Which of `count` independent parts each episode is in, by no pattern that the data could share."""
        size = int(self.clusters.max()) + 1
        return np.asarray(np.random.default_rng(0).permutation(size)[self.clusters] % count)

    @cached_property
    def time_limit(self) -> int | None:
        """The stated one; else the greatest length, if episodes look cut off there."""
        lengths = self.episodes.lengths
        longest = lengths == lengths.max()
        cut = (longest.mean() > 0.01 and longest.sum() >= 5) or not self.episodes.terminated[longest].all()
        stated = self._description.get("time_limit")
        return max(stated or 0, int(lengths.max())) if stated or cut else None

    @cached_property
    def starts(self) -> StartDistribution:
        listed = self._description.get("starts")
        stated = None if listed is None else np.array(listed)
        by_seed = {s.seed: s.spare_starts for s in self._sources if s.spare_starts is not None}
        spare = np.concatenate(list(by_seed.values())) if by_seed else None
        return StartDistribution.for_acting(self.episodes, self.observation_space, stated, spare).possible()
