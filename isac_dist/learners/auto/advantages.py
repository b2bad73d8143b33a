"""Advantages that lean on the critic (λ < 1), and ones that are right whatever it says (λ = 1)."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.critic import RidgeCritic, StepValues
from isac_dist.learners.auto.sample import WeightedSteps, Weights
from isac_dist.offpolicy.estimators.td import accumulate_back


class Advantages(NamedTuple):
    """For each step. The weights sum to one, and the advantages' weighted mean is zero."""

    weights: Array
    values: Array

    @property
    def terms(self) -> Array:
        return np.asarray(self.weights * self.values)

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self.terms @ self.values))


def bootstrapped(
    sample: WeightedSteps, critic: RidgeCritic, values: StepValues, weights: Weights, lambda_: float
) -> Advantages:
    estimates = critic.advantages(values, weights, lambda_)
    return Advantages(weights.steps, sample.centred(estimates, weights.steps))


def whole_returns(sample: WeightedSteps, values: StepValues, episode_weights: Array) -> Advantages:
    """The critic is only a baseline here, and so is the other episodes' mean at the same time."""
    episodes = sample.episodes
    weights = np.repeat(episode_weights, episodes.lengths) * sample.discounts
    weights /= max(weights.sum(), 1e-300)
    excess = accumulate_back(episodes.rewards, sample.gamma * ~sample.last) - values.now
    # A trace of every episode keeps the mean of the others defined where one has nearly all the weight.
    shares = weights + 1e-3 / len(weights)
    totals, counts = (
        np.bincount(episodes.times, column)[episodes.times] - column for column in (shares * excess, shares)
    )
    excess -= totals / np.maximum(counts, 1e-3 / len(weights))
    return Advantages(weights, excess - weights @ excess)
