"""Off-policy TD(λ) for action values with linear features.

Figures and equations are those of Precup, Sutton and Dasgupta, "Off-Policy Temporal-Difference Learning
with Function Approximation". Arrays have a row for each step t, unless they say otherwise.
"""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.compiling import kernel
from isac_dist.offpolicy.lstd import Rows, Transitions


class Corrections(NamedTuple):
    """After an artificial end, all three are zero."""

    emphasis: Array  # cₜ = Σₖ gₖ ρₖ₊₁ ⋯ ρₜ, the weight of step t's increment (Eq. 3)
    next_ratios: Array  # ρₜ₊₁, or 0 where step t is the last
    continues: Array  # False where step t is the last

    def naive(self, offsets: Array) -> Corrections:
        """Every increment of on-policy TD, weighted by the whole episode's ρ₁ ⋯ ρ_{T−1}."""
        last = offsets[:-1] + run_sums(self.continues.astype(np.int64), offsets)
        alive = self.continues.copy()
        alive[last] = True
        whole = np.repeat(self.emphasis[last], np.diff(offsets))
        return Corrections(np.where(alive, whole, 0.0), self.continues * 1.0, self.continues)

    def uncorrected(self, offsets: Array) -> Corrections:
        """The target's returns, but updated where the behaviour goes: the method that can diverge."""
        alive = np.roll(self.continues, 1)
        alive[offsets[:-1]] = True
        return self._replace(emphasis=alive * 1.0)


def corrections(
    ratios: Array, restarts: Array, offsets: Array, longest: int | None = None, largest: float | None = None
) -> Corrections:
    """From ρₜ and the restart weights gₜ of section 3. The first action is given, so ρ₀ is not used.

    An episode ends artificially (section 2) after `longest` steps, or before cₜ would exceed `largest`.
    """
    return Corrections(*_corrections(ratios, restarts, offsets, longest or 2**62, largest or np.inf))


def sweep(
    weights: Array,
    steps: Transitions,
    corrected: Corrections,
    gamma: float,
    lambda_: float,
    step_sizes: Array,
    order: Array,
) -> Array:
    """The weights after Figure 1 has been applied to the episodes in `order`, each with its step size."""
    matrix = steps.features
    weights = weights.astype(float)
    rows = matrix.data, matrix.indices, matrix.indptr
    episodes = steps.rewards, steps.offsets, order, step_sizes
    _sweep(weights, rows, episodes, corrected, float(gamma), float(lambda_))
    return weights


def halving_schedule(first: float, period: float, steps_before: Array) -> Array:
    """α for `period` steps, α/2 for twice as many, α/4 for four times as many, and so on (section 5)."""
    return np.asarray(first / 2 ** np.floor(np.log2(steps_before / period + 1)))


def largest_step_sizes(steps: Transitions) -> Array:
    """1 / Σₜ |φₜ|² for each episode. Its increments add up before θ moves, so a larger α can overshoot."""
    squares = np.append(steps.features.data**2, 0.0)  # The last episodes may have no entries.
    edges = steps.features.indptr[steps.offsets]
    return np.asarray(1 / np.maximum(np.where(np.diff(edges), run_sums(squares, edges), 0), 1e-300))


def look_ahead(corrected: Corrections, lambda_: float) -> Array:
    """uₜ = Σₙ (1 − λ) λⁿ⁻¹ ρₜ₊₁ ⋯ ρₜ₊ₙ, whose expectation is 1. At λ = 1 it is ρₜ₊₁ ⋯ ρ_{T−1}."""
    factors = np.where(corrected.continues, (1 - lambda_) * corrected.next_ratios, 1.0)
    return accumulate_back(factors, lambda_ * corrected.next_ratios)


@kernel
def accumulate_back(terms: Array, carries: Array) -> Array:
    """xₜ = termsₜ + carriesₜ xₜ₊₁. A carry of zero ends the sum, even an infinite one."""
    totals = np.empty(len(terms))
    total = 0.0
    for t in range(len(terms) - 1, -1, -1):
        totals[t] = total = terms[t] + (carries[t] * total if carries[t] != 0 else 0.0)
    return totals


@kernel
def _corrections(
    ratios: Array, restarts: Array, offsets: Array, longest: int, largest: float
) -> tuple[Array, Array, Array]:
    emphasis = np.zeros(len(ratios))
    next_ratios = np.zeros(len(ratios))
    continues = np.zeros(len(ratios), np.bool_)
    for episode in range(len(offsets) - 1):
        start = offsets[episode]
        emphasis[start] = restarts[start]
        for t in range(start + 1, min(offsets[episode + 1], start + longest)):
            following = ratios[t] * emphasis[t - 1] + restarts[t]
            if following > largest:
                break
            emphasis[t] = following
            next_ratios[t - 1] = ratios[t]
            continues[t - 1] = True
    return emphasis, next_ratios, continues


@kernel
def _sweep(
    weights: Array,
    rows: Rows,
    episodes: tuple[Array, ...],
    corrected: Corrections,
    gamma: float,
    lambda_: float,
) -> None:
    """Σₜ δₜ eₜ, summed as Σₜ cₜ φₜ (R̄ₜ − θᵀφₜ) as in Theorem 4: no dense trace has to decay at each step."""
    values, columns, edges = rows
    rewards, offsets, order, step_sizes = episodes
    emphasis, next_ratios, _ = corrected
    errors = np.empty(np.diff(offsets).max())
    for place, episode in enumerate(order):
        start, stop = offsets[episode], offsets[episode + 1]
        error, next_value = 0.0, 0.0
        for t in range(stop - 1, start - 1, -1):
            value = 0.0
            for entry in range(edges[t], edges[t + 1]):
                value += values[entry] * weights[columns[entry]]
            error = rewards[t] - value + gamma * next_ratios[t] * (next_value + lambda_ * error)
            errors[t - start] = error
            next_value = value
        for t in range(start, stop):
            if emphasis[t] != 0:
                increment = step_sizes[place] * emphasis[t] * errors[t - start]
                for entry in range(edges[t], edges[t + 1]):
                    weights[columns[entry]] += increment * values[entry]
