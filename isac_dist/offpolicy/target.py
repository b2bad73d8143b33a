"""One policy to be evaluated, and its importance weights on a sample."""

import math
from functools import cached_property

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.offpolicy.estimators.per_decision import StepWeights, products
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.weights import effective_sample_size, normalised, prefix_sums
from isac_dist.policies.base import Policy

_NEGLIGIBLE_DISCOUNT = 1e-3
_SAFE = 1e50
_IMPOSSIBLE = math.log(1e-300)


class Target:
    def __init__(self, sample: Sample, policy: Policy, parameters: Array) -> None:
        self.sample = sample
        self.policy = policy
        self.parameters = parameters
        with np.errstate(all="ignore"):
            self._log_probs = sample.choices.log_probs(policy, parameters)
        if not (self._log_probs < np.inf).all():
            raise InputError(f"the policy's probabilities are not numbers at the parameters {parameters}")
        if policy.action_space.count:  # Else episodes that are all equally impossible would seem to overlap.
            self._log_probs = np.where(self._log_probs < _IMPOSSIBLE, -np.inf, self._log_probs)

    @cached_property
    def probabilities(self) -> Array:
        """Of each distinct decision."""
        return np.exp(self._log_probs)

    @cached_property
    def remainder(self) -> Array:
        return self.sample.choices.remainder(self.probabilities)

    @cached_property
    def log_ratios(self) -> Array:
        """Of each step."""
        ratios = self._log_probs.take(self.sample.choices.index)
        ratios -= self.sample.mixture.log_probs
        return np.asarray(ratios)

    @cached_property
    def log_prefixes(self) -> Array:
        """Each step's log-weight: that of its episode up to and including its action."""
        return prefix_sums(self.log_ratios, self.sample.episodes.offsets)

    @cached_property
    def log_weights(self) -> Array:
        """Of each whole episode."""
        return self._log_weights_at(self.sample.episodes.offsets[1:] - 1)

    @cached_property
    def log_weights_that_count(self) -> Array:
        """Of each episode, as far as the discount leaves its rewards any say."""
        episodes = self.sample.episodes
        gamma = self.sample.gamma
        if gamma == 1:
            return self.log_weights
        horizon = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, gamma)) if gamma else 1
        return self._log_weights_at(episodes.offsets[:-1] + episodes.lengths.clip(0, horizon) - 1)

    def effective_sample_size(self, log_weights: Array) -> float:
        """Episodes that drew the same random numbers count as one."""
        return effective_sample_size(self.sample.by_cluster(normalised(log_weights)))

    @cached_property
    def step_weights(self) -> StepWeights:
        if self._products is None:
            return StepWeights.of_logs(self.log_prefixes, self.sample.episodes.offsets)
        return StepWeights(self._products, self.sample.episodes.offsets, self.log_weights)

    @cached_property
    def _products(self) -> Array | None:
        """Each step's weight, if those that matter are far from overflow and underflow.

        Multiplying takes a third of the time of adding logarithms and exponentiating them.
        """
        offsets = self.sample.episodes.offsets
        behaviour = self.sample.mixture.probabilities
        with np.errstate(over="ignore"):
            weights = products(self.probabilities, self.sample.choices.index, behaviour, offsets)
        return weights if weights.max() < _SAFE and weights[offsets[1:] - 1].max() > 1 / _SAFE else None

    def _log_weights_at(self, steps: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(
                self.log_prefixes[steps] if self._products is None else np.log(self._products[steps])
            )
