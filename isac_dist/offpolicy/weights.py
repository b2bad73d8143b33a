"""Importance weights against a mixture of policies, in log space.

Equations are those of Williams, Fisher and Willsky, "Importance Sampling Actor-Critic Algorithms".
"""

import math
from collections.abc import Sequence

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel

_LIMB = 2.0**36  # 2²⁷ limbs can be added in 64 bits, and no window holds more episodes.
_LARGEST_LOG_RATIO = 24.0  # Its ratio fits a limb.
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds a number to a whole one, which lands in the sum's low bits.
_LOG_2 = 0.693359375, -2.1219444005469057e-4  # In two parts, so that multiples of the first are exact.
_TAYLOR = np.array([1 / math.factorial(n) for n in range(13)])


def log_mixture(log_probs: Sequence[Array], counts: Sequence[int]) -> Array:
    """log q(x) = log Σⱼ (nⱼ/N) pⱼ(x): the denominator of Eq. 7, for nⱼ episodes of policy j.

    `log_probs` holds one array [episodes] for each policy. Returns [episodes].
    """
    peak = np.full(len(log_probs[0]), -np.finfo(float).max)
    for column in log_probs:
        np.maximum(peak, column, out=peak)
    total = np.zeros_like(peak)
    for column, count in zip(log_probs, counts, strict=True):
        _add_share(total, column, peak, count)
    with np.errstate(divide="ignore"):
        return np.asarray(peak + np.log(total / sum(counts)))


def log_ratio_sums(sums: Array, episodes: int) -> Array:
    """log q(x) − `own` from the sums of `add_ratios`, or NaN where they lack a ratio that was too large."""
    total = sums[:, 0] + (sums[:, 1] + sums[:, 2] / _LIMB) / _LIMB
    return np.asarray(np.log(np.where(sums[:, 3], np.nan, total) / episodes))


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


@kernel
def add_ratios(sums: Array, log_probs: Array, own: Array, counts: Array) -> None:
    """Add Σⱼ countsⱼ exp(log_probsᵢⱼ − ownᵢ) to row i of `sums`, [episodes, 4] of int64.

    A row is a fixed-point number in three limbs, then a count of the ratios too large for it. Whole numbers
    add alike in any order, and a negative count takes away exactly what a positive one added.
    """
    zero = _bits(_ROUNDER)
    for i in range(len(own)):
        high = middle = low = large = 0
        row = log_probs[i]
        reference = own[i]
        for j in range(len(counts)):
            log_ratio = row[j] - reference
            fits = log_ratio <= _LARGEST_LOG_RATIO
            ratio = _exp(log_ratio if fits else 0.0)
            first = ratio + _ROUNDER
            rest = (ratio - (first - _ROUNDER)) * _LIMB
            second = rest + _ROUNDER
            third = (rest - (second - _ROUNDER)) * _LIMB + _ROUNDER
            high += counts[j] * (_bits(first) - zero)
            middle += counts[j] * (_bits(second) - zero)
            low += counts[j] * (_bits(third) - zero)
            large += 0 if fits else counts[j]
        sums[i, 0] += high
        sums[i, 1] += middle
        sums[i, 2] += low
        sums[i, 3] += large


@kernel
def _add_share(total: Array, log_probs: Array, peak: Array, count: int) -> None:
    for i in range(len(total)):
        total[i] += count * _exp(log_probs[i] - peak[i])


@kernel
def _exp(x: float) -> float:
    """eˣ for x up to 700, and 0 below −600. Unlike a call to the C library's, a loop over it vectorises."""
    bounded = x if x > -600.0 else -600.0
    rounded = bounded * (1 / math.log(2.0)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = bounded - twos * _LOG_2[0] - twos * _LOG_2[1]
    series = _TAYLOR[12]
    square = rest * rest
    for n in range(8, -1, -4):  # Four terms at a time, which do not wait for each other.
        terms = _TAYLOR[n] + _TAYLOR[n + 1] * rest + (_TAYLOR[n + 2] + _TAYLOR[n + 3] * rest) * square
        series = series * (square * square) + terms
    power = np.int64((_bits(rounded) + 1023) << 52).view(np.float64)
    return float(series * power) if x > -600.0 else 0.0


@kernel
def _bits(x: float) -> np.int64:
    return np.float64(x).view(np.int64)
