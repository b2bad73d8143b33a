"""Per-decision importance sampling (Precup, Sutton and Singh, 2000).

A step's term is weighted by the ratios up to that step alone. An episode that has ended goes on with
terms of zero and its last weight, as in Thomas and Brunskill (2016), but is never padded in memory.
"""

import math

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.compiling import kernel
from isac_dist.offpolicy.estimators.importance import LARGEST_LOG_WEIGHT

_LOWEST = -np.finfo(float).max  # Stands for the logarithm of zero where two might be subtracted.


def ordinary(log_prefixes: Array, terms: Array, offsets: Array) -> tuple[float, Array]:
    """(1/N) Σᵢ Σₜ wᵢₜ xᵢₜ, and each episode's share of its error."""
    sums = run_sums(np.exp(np.minimum(log_prefixes, LARGEST_LOG_WEIGHT)) * terms, offsets)
    return float(sums.mean()), (sums - sums.mean()) / len(sums)


class StepWeights:
    """The weights of all episodes at each time, normalised to sum to one."""

    def __init__(self, scaled: Array, offsets: Array, log_last: Array, log_scales: Array | float = 0) -> None:
        """The weights at time t are `scaled` × exp(log_scales[t]); each episode's last is exp(log_last)."""
        self._scaled = scaled
        self._offsets = offsets
        self._last = log_last
        self._ended = _log_ended(log_last, offsets)
        ended = np.exp(self._ended - log_scales)
        self._totals = _by_time(scaled, offsets, len(ended)) + ended
        self._ended_share = ended / self._totals

    @classmethod
    def of_logs(cls, log_prefixes: Array, offsets: Array) -> StepWeights:
        last = log_prefixes[offsets[1:] - 1]
        shifted, peaks = _below_peaks(log_prefixes, offsets, _log_ended(last, offsets))
        return cls(np.exp(shifted), offsets, last, peaks)

    def normalised(self, times: Array) -> Array:
        return np.asarray(self._scaled / self._totals[times])

    def weighted(self, terms: Array) -> tuple[float, Array]:
        """Σₜ Σᵢ wᵢₜ xᵢₜ / Σᵢ wᵢₜ, and each episode's share of its error, by the delta method."""
        means = _products_by_time(self._scaled, terms, self._offsets, len(self._totals)) / self._totals
        influence = _centred(self._scaled, terms, self._offsets, means, 1 / self._totals)
        later = _later(means * self._ended_share, self._ended)
        lengths = np.diff(self._offsets)
        return float(means.sum()), influence - np.exp(self._last - self._ended[lengths]) * later[lengths]


@kernel
def products(target: Array, index: Array, behaviour: Array, offsets: Array) -> Array:
    """For each step, the product of its episode's ratios so far. The target's part is `target[index]`."""
    results = np.empty(len(index))
    for episode in range(len(offsets) - 1):
        steps = slice(offsets[episode], offsets[episode + 1])
        weight = 1.0
        taken = index[steps]
        below = behaviour[steps]
        own = results[steps]
        for t in range(len(own)):
            own[t] = weight = weight * (target[taken[t]] / below[t])
            if weight < 1e-290:  # Subnormal numbers are slow.
                own[t:] = 0.0
                break
    return results


@kernel
def _log_ended(last: Array, offsets: Array) -> Array:
    """For each time, the logarithm of the total weight of the episodes that have ended before it."""
    lengths = offsets[1:] - offsets[:-1]
    peaks = np.full(lengths.max() + 1, _LOWEST)
    sums = np.zeros(lengths.max() + 1)
    for episode in range(len(last)):
        peaks[lengths[episode]] = max(peaks[lengths[episode]], last[episode])
    for episode in range(len(last)):
        sums[lengths[episode]] += math.exp(last[episode] - peaks[lengths[episode]])
    for t in range(1, len(peaks)):
        peaks[t] = np.logaddexp(peaks[t - 1], peaks[t] + math.log(sums[t])) if sums[t] else peaks[t - 1]
    return peaks


@kernel
def _below_peaks(log_prefixes: Array, offsets: Array, ended: Array) -> tuple[Array, Array]:
    peaks = ended.copy()
    shifted = np.empty(len(log_prefixes))
    for episode in range(len(offsets) - 1):
        own = log_prefixes[offsets[episode] : offsets[episode + 1]]
        for t in range(len(own)):
            peaks[t] = max(peaks[t], own[t])
    for episode in range(len(offsets) - 1):
        steps = slice(offsets[episode], offsets[episode + 1])
        own = log_prefixes[steps]
        results = shifted[steps]
        for t in range(len(own)):
            results[t] = own[t] - peaks[t]
    return shifted, peaks


@kernel
def _by_time(values: Array, offsets: Array, size: int) -> Array:
    totals = np.zeros(size)
    for episode in range(len(offsets) - 1):
        own = values[offsets[episode] : offsets[episode + 1]]
        for t in range(len(own)):
            totals[t] += own[t]
    return totals


@kernel
def _products_by_time(weights: Array, terms: Array, offsets: Array, size: int) -> Array:
    totals = np.zeros(size)
    for episode in range(len(offsets) - 1):
        steps = slice(offsets[episode], offsets[episode + 1])
        left, right = weights[steps], terms[steps]
        for t in range(len(left)):
            totals[t] += left[t] * right[t]
    return totals


@kernel
def _centred(weights: Array, terms: Array, offsets: Array, means: Array, scales: Array) -> Array:
    sums = np.empty(len(offsets) - 1)
    for episode in range(len(sums)):
        steps = slice(offsets[episode], offsets[episode + 1])
        left = weights[steps]
        right = terms[steps]
        total = 0.0
        for t in range(len(left)):
            total += left[t] * scales[t] * (right[t] - means[t])
        sums[episode] = total
    return sums


@kernel
def _later(values: Array, ended: Array) -> Array:
    """Σ over u ≥ t of valuesᵤ exp(endedₜ − endedᵤ). No factor exceeds one."""
    sums = values.copy()
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += math.exp(ended[t] - ended[t + 1]) * sums[t + 1]
    return sums
