"""A learned policy beside varied keywords of the simulator. It sees their values, and so suits each."""

from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions, Episodes
from isac_dist.core.spaces import Space, leaf_description
from isac_dist.core.variables import Variables
from isac_dist.policies.base import Linearisation, Policy, Sampler


def with_settings(space: Space, variables: Variables) -> Space:
    """Its values, each followed by the varied numbers."""
    low, high = np.transpose([column.ends for column in variables.columns])
    return Space(
        {"type": "tuple", "parts": [space.description, leaf_description("box", "float64", low, high)]}
    )


class Adaptive(Policy):
    """The parameters are the varied numbers, then those of `inner`, which sees them too."""

    def __init__(self, inner: Policy, seen: Space, variables: Variables) -> None:
        super().__init__(seen, inner.action_space)
        self.inner = inner
        self.variables = variables
        self.size = variables.size + inner.size
        self.fixed = variables.size + inner.fixed
        self.pairs = None

    def split(self, parameters: Array) -> tuple[Array, Array]:
        return parameters[: self.variables.size], parameters[self.variables.size :]

    def as_inner(self, episodes: Episodes, settings: Array) -> Episodes:
        """As the inner policy saw them. `settings` has a row for each."""
        return replace(
            episodes,
            observations=np.hstack([episodes.observations, settings.repeat(episodes.lengths, axis=0)]),
            last_observations=np.hstack([episodes.last_observations, settings]),
        )

    def initial(self, seed: int) -> Array:
        return np.append([column.ends[0] for column in self.variables.columns], self.inner.initial(seed))

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        return self.inner.log_probs(*self._for_inner(parameters, decisions))

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        inner = self.inner.linearise(*self._for_inner(parameters, decisions))
        return Linearisation(
            inner.log_probs,
            lambda weights: np.pad(inner.pull(weights), (self.variables.size, 0)),
            lambda direction: inner.push(self.split(direction)[1]),
        )

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        settings, own = self.split(parameters)
        return self.inner.greedy(own, _extended(observations, settings), masks)

    def direct_sampler(self, parameters: Array) -> Sampler:
        settings, own = self.split(parameters)
        inner = self.inner.direct_sampler(own)
        sample_inner = inner.callable()
        width = self.observation_space.width
        row = _extended(np.zeros((1, width)), settings)

        def sample(
            arguments: object, seen: Array, actions: Array, i: int, mask: Array, stream: Array
        ) -> None:
            row[0, :width] = seen[i]
            sample_inner(arguments, row, actions[i : i + 1], 0, mask, stream)

        return Sampler(sample, inner.arguments, compilable=False)

    def _for_inner(self, parameters: Array, decisions: Decisions) -> tuple[Array, Decisions]:
        settings, own = self.split(parameters)
        return own, decisions._replace(observations=_extended(decisions.observations, settings))


def _extended(observations: Array, settings: Array) -> Array:
    return np.hstack([observations, np.tile(settings, (len(observations), 1))])
