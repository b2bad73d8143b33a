"""Importance weights against a mixture of policies, in log space.

Equations are those of Williams, Fisher and Willsky, "Importance Sampling Actor-Critic Algorithms".
"""

from collections.abc import Sequence

import numpy as np

from isac_dist.arrays import Array
from isac_dist.compiling import kernel


def log_mixture(log_probs: Sequence[Array], counts: Sequence[int]) -> Array:
    """log q(x) = log Σⱼ (nⱼ/N) pⱼ(x): the denominator of Eq. 7, for nⱼ episodes of policy j.

    `log_probs` holds one array [episodes] for each policy. Returns [episodes].
    """
    peak = np.full(len(log_probs[0]), -np.finfo(float).max)
    for column in log_probs:
        np.maximum(peak, column, out=peak)
    total, term = np.zeros_like(peak), np.empty_like(peak)
    for column, count in zip(log_probs, counts, strict=True):
        np.exp(np.subtract(column, peak, out=term), out=term)
        total += np.multiply(term, count, out=term)
    with np.errstate(divide="ignore"):
        return np.asarray(peak + np.log(total / sum(counts)))


def normalised(log_weights: Array) -> Array:
    """Weights that sum to one, or zeros if the target could have produced none of the episodes."""
    peak = log_weights.max()
    if peak == -np.inf:
        return np.zeros_like(log_weights)
    weights = np.exp(log_weights - peak)
    return np.asarray(weights / weights.sum())


def effective_sample_size(weights: Array) -> float:
    """(Σw)² / Σw²: how many on-policy episodes the weighted ones are worth."""
    peak = weights.max()
    if peak == 0:
        return 0.0
    relative = weights / peak
    return float(relative.sum() ** 2 / (relative @ relative))


@kernel
def prefix_sums(log_probs: Array, offsets: Array) -> Array:
    """For each step, the log-probability of its episode's actions up to and including its own."""
    totals = np.empty(len(log_probs))
    for episode in range(len(offsets) - 1):
        total = 0.0
        for step in range(offsets[episode], offsets[episode + 1]):
            totals[step] = total = total + log_probs[step]
    return totals
