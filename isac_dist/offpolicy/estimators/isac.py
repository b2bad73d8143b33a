"""The ISAC estimate: an importance-sampled critic's value at the start of an episode."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.features import Features, Matrix
from isac_dist.offpolicy.estimators.importance import Estimate
from isac_dist.offpolicy.lstd import Lstd, inverse
from isac_dist.offpolicy.starts import StartDistribution
from isac_dist.offpolicy.weights import effective_sample_size, normalised
from isac_dist.offpolicy.window import Window

_CACHED_NUMBERS = 2**25


class Systems(NamedTuple):
    """The episodes' LSTD systems, through the two products that the estimate needs."""

    total: Callable[[Array], Array]  # weights to Σ wᵢ [A(xᵢ), b(xᵢ)]
    residuals: Callable[[Array, Array], Array]  # y, r to yᵀ(A(xᵢ) r + b(xᵢ)) for each i


class StartFeatures(NamedTuple):
    distribution: StartDistribution
    features: Matrix

    @classmethod
    def of(cls, distribution: StartDistribution, features: Features) -> StartFeatures:
        rows = distribution.observations
        return cls(distribution, features.function(rows, np.zeros(len(rows), np.int64)))


def isac(log_weights: Array, systems: Systems, starts: StartFeatures) -> Estimate:
    """φ̄ᵀr with r = −Â⁻¹b̂ (Eq. 11 and 19, with the sign of Eq. 4), whose gradient is Eq. 18.

    With y = Â⁻ᵀφ̄, episode i's sensitivity is −wᵢ yᵀ(A(xᵢ) r + b(xᵢ)), so no tensor is needed. The
    weights' scale cancels in r, so they are normalised, which keeps them finite.
    """
    weights = normalised(log_weights)
    probabilities = starts.distribution.probabilities
    system = systems.total(weights)
    inverted = inverse(system[:, :-1])
    solution = -inverted @ system[:, -1]
    start_values = starts.features @ solution
    value = float(probabilities @ start_values)
    sensitivity = -weights * systems.residuals((probabilities @ starts.features) @ inverted, solution)
    variance = (
        sensitivity @ sensitivity + probabilities @ (start_values - value) ** 2 / starts.distribution.draws
    )
    return Estimate(value, math.sqrt(variance), effective_sample_size(weights), sensitivity)


def window_systems(window: Window, lstd: Lstd) -> Systems:
    """From a cached system for each episode if a full window of them fits, otherwise from the steps."""
    size = lstd.features.size
    if window.capacity * size * (size + 1) > _CACHED_NUMBERS:
        return Systems(
            lambda weights: lstd.total(window.episodes, weights),
            lambda left, solution: lstd.residuals(window.episodes, left, solution),
        )
    each = window.cached(lstd, lstd.each).reshape(len(window), -1)
    return Systems(
        lambda weights: (weights @ each).reshape(size, -1),
        lambda left, solution: each @ np.outer(left, np.append(solution, 1.0)).ravel(),
    )


def window_starts(window: Window, features: Features, stated: Array | None = None) -> StartFeatures:
    space = window.policy.observation_space
    return StartFeatures.of(StartDistribution.of(window.episodes, space, stated, window.starts), features)
