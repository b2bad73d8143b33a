"""Importance sampling of whole episodes' returns. Both arguments are [episodes]."""

import math
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.weights import effective_sample_size, normalised

LARGEST_LOG_WEIGHT = 300.0  # Squares of larger weights would overflow. A mixture's never come near.


class Estimate(NamedTuple):
    """`sensitivity[i]` is the derivative of the value with respect to episode i's log-weight.

    Only the weights depend on the policy, so the gradient is Σᵢ sensitivity[i] ∇ log p(xᵢ).
    """

    value: float
    stderr: float
    ess: float
    sensitivity: Array


def ordinary(log_weights: Array, returns: Array) -> Estimate:
    """(1/N) Σ wᵢ Jᵢ (Eq. 10), whose gradient is Eq. 9."""
    terms = np.exp(np.minimum(log_weights, LARGEST_LOG_WEIGHT)) * returns
    stderr = float(terms.std()) / math.sqrt(len(terms))
    ess = effective_sample_size(normalised(log_weights))
    return Estimate(float(terms.mean()), stderr, ess, terms / len(terms))


def weighted(log_weights: Array, returns: Array) -> Estimate:
    """Σ wᵢ Jᵢ / Σ wᵢ, the normalised estimate of Eq. 5."""
    weights = normalised(log_weights)
    value = float(weights @ returns)
    sensitivity = weights * (returns - value)
    return Estimate(value, float(np.linalg.norm(sensitivity)), effective_sample_size(weights), sensitivity)
