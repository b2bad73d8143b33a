"""What a judge asks of a policy, and what it answers."""

from abc import ABC, abstractmethod

import numpy as np

CLOSE_ENOUGH = 0.02
"""A policy is "there" within this share of the way from a random policy to the optimum."""


class Instance(ABC):
    """One problem of a family. A learner gets `simulator()` and nothing else."""

    optimum: float
    at_random: float
    """The value of choosing evenly among the allowed actions."""

    @abstractmethod
    def simulator(self):
        """A new Gymnasium environment."""

    @abstractmethod
    def value(self, actor):
        """The mean total reward of an episode. `actor` has the methods of HandedOver."""

    def regret(self, value):
        """0 at the optimum, and 1 for a random policy."""
        return (self.optimum - value) / (self.optimum - self.at_random)

    def is_there(self, value):
        return self.regret(value) <= CLOSE_ENOUGH


class HandedOver:
    """A policy as `TrainedPolicy.act` plays it, for many observations at once."""

    def __init__(self, family, parameters):
        self._family = family
        self._parameters = parameters

    def chances(self, observations, masks):
        """Of discrete actions: [observations, actions]."""
        return self._family.probabilities(self._parameters, self._rows(observations), masks)

    def draws(self, observations, rng):
        """Of continuous actions: [observations, width]."""
        no_masks = np.empty((len(observations), 0), bool)
        return self._family.draws(self._parameters, self._rows(observations), no_masks, rng)

    def _rows(self, observations):
        return np.ascontiguousarray(observations, self._family.observation_space.dtype)
