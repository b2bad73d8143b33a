"""A policy for a simulator that chooses each episode's first action itself."""

from functools import cached_property

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.policies.base import Linearisation, Policy, Sampler


class GivenFirstAction(Policy):
    """The first action has the same probability at all parameters, so it cancels from every ratio."""

    def __init__(self, inner: Policy, probabilities: Array) -> None:
        super().__init__(inner.observation_space, inner.action_space)
        self.inner = inner
        self.size = inner.size
        self.first_action = probabilities
        self.fixed = inner.fixed
        self.is_table = inner.is_table
        self.is_unitless = inner.is_unitless
        with np.errstate(divide="ignore"):
            self._given = np.log(probabilities)

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        return self._with_given(self.inner.log_probs(parameters, decisions), decisions)

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        inner = self.inner.linearise(parameters, decisions)
        chosen = ~decisions.first
        return Linearisation(
            self._with_given(inner.log_probs, decisions),
            lambda weights: inner.pull(weights * chosen),
            lambda direction: inner.push(direction) * chosen,
        )

    def direct_sampler(self, parameters: Array) -> Sampler:
        return self.inner.direct_sampler(parameters)

    def draws(self, parameters: Array, observations: Array, masks: Array, rng: np.random.Generator) -> Array:
        return self.inner.draws(parameters, observations, masks, rng)

    def initial(self, seed: int) -> Array:
        return self.inner.initial(seed)

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        return self.inner.calibrated(parameters, observations)

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        return self.inner.rescaled(parameters, centre, spread)

    def sharpened(self, parameters: Array, factor: float) -> Array:
        return self.inner.sharpened(parameters, factor)

    @cached_property
    def pairs(self) -> Decisions | None:
        """The inner policy's, then each action as a first one."""
        if (inner := self.inner.pairs) is None:
            return None
        firsts = inner.part(slice(len(self._given)))._replace(first=np.ones(len(self._given), bool))
        return Decisions(*map(np.concatenate, zip(inner, firsts, strict=True)))

    def pair_index(self, decisions: Decisions) -> Array:
        assert self.observation_space.count
        index = self.inner.pair_index(decisions)
        first = np.flatnonzero(decisions.first)
        index[first] = self.observation_space.count * len(self._given) + self.action_space.index(
            decisions.actions[first]
        )
        return index

    def _with_given(self, log_probs: Array, decisions: Decisions) -> Array:
        return np.where(decisions.first, self._given[self.action_space.index(decisions.actions)], log_probs)
