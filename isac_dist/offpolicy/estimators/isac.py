"""The ISAC estimate: an importance-sampled critic's value at the start of an episode."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.features import Features, Matrix
from isac_dist.offpolicy.estimators.estimate import Estimate
from isac_dist.offpolicy.lstd import Lstd, inverse
from isac_dist.offpolicy.weights import effective_sample_size, normalised
from isac_dist.offpolicy.window import Window

_CACHED_NUMBERS = 2**25


class Systems(NamedTuple):
    """The episodes' LSTD systems, through the two products that the estimate needs."""

    total: Callable[[Array], Array]  # weights to Σ wᵢ [A(xᵢ), b(xᵢ)]
    residuals: Callable[[Array, Array], Array]  # y, r to yᵀ(A(xᵢ) r + b(xᵢ)) for each i


class Starts(NamedTuple):
    """Features of first observations, with their probabilities, from `draws` resets (infinite if exact)."""

    features: Matrix
    probabilities: Array
    draws: float


def isac(log_weights: Array, systems: Systems, starts: Starts) -> Estimate:
    """φ̄ᵀr with r = −Â⁻¹b̂ (Eq. 11 and 19, with the sign of Eq. 4), whose gradient is Eq. 18.

    With y = Â⁻ᵀφ̄, episode i's sensitivity is −wᵢ yᵀ(A(xᵢ) r + b(xᵢ)), so no tensor is needed. The
    weights' scale cancels in r, so they are normalised, which keeps them finite.
    """
    weights = normalised(log_weights)
    system = systems.total(weights)
    inverted = inverse(system[:, :-1])
    solution = -inverted @ system[:, -1]
    start_values = starts.features @ solution
    value = float(starts.probabilities @ start_values)
    sensitivity = -weights * systems.residuals((starts.probabilities @ starts.features) @ inverted, solution)
    variance = sensitivity @ sensitivity + starts.probabilities @ (start_values - value) ** 2 / starts.draws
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


def window_starts(window: Window, features: Features, stated: Array | None = None) -> Starts:
    """The stated start distribution if there is one; else the window's own starts and any spare resets."""
    if stated is not None:
        observations, probabilities, draws = window.policy.observation_space.all_rows(), stated, math.inf
    else:
        spare = [] if window.starts is None else [window.starts]
        observations = np.concatenate([window.episodes.first_observations, *spare])
        probabilities, draws = np.full(len(observations), 1 / len(observations)), len(observations)
    return Starts(
        features.function(observations, np.zeros(len(observations), np.int64)), probabilities, draws
    )
