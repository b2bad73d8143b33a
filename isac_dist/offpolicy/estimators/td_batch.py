"""Action values without a step size: section 6 of the TD paper, and two answers to what it leaves open."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.sparse.linalg import splu

from isac_dist.core.arrays import Array
from isac_dist.features import Matrix
from isac_dist.offpolicy.estimators.td import Corrections, Transitions, accumulate_back, look_ahead
from isac_dist.offpolicy.lstd import accumulate, inverse


def tabular_sums(steps: Transitions, corrected: Corrections, gamma: float) -> Array:
    """For each one-hot feature: Σ wR, Σ w and the number of visits, with w = ρₜ₊₁ ⋯ ρ_{T−1}: [3, features].

    The ordinary estimator of section 6 is the first over the third; the weighted one, over the second.
    """
    visits = corrected.uncorrected(steps.offsets).emphasis
    weights = visits * look_ahead(corrected, 1.0)
    returns = accumulate_back(steps.rewards, gamma * corrected.continues)
    return np.asarray(np.stack([weights * returns, weights, visits]) @ steps.features)


def weighted_system(steps: Transitions, corrected: Corrections, gamma: float, lambda_: float) -> Array:
    """A beside b, [k, k + 1], such that Aθ + b = 0 is a weighted least-squares fit to the n-step returns.

    Figure 1 weights only the return by its ratios. Here each n-step error R⁽ⁿ⁾ − θᵀφ takes them as a
    whole, so they normalise themselves, as in weighted importance sampling; the limit is the same.
    """
    size = steps.features.shape[1]
    system = np.zeros((1, size, size + 1))
    scales, discounts = look_ahead(corrected, lambda_), gamma * corrected.continues
    carries = gamma * lambda_ * corrected.next_ratios
    accumulate(
        system, steps.features, steps.rewards, steps.offsets, corrected.emphasis, scales, discounts, carries
    )
    return np.asarray(system[0])


def least_norm(system: Array) -> Array:
    """The solution of Aθ + b = 0 that TD reaches from zero."""
    inverted = inverse(system[:, :-1])
    solution = -inverted @ system[:, -1]
    onto_null = np.eye(len(solution)) - inverted @ system[:, :-1]
    if np.trace(onto_null) < 0.5:
        return np.asarray(solution)
    null = orth(onto_null, 1e-9)[:, : round(np.trace(onto_null))]
    return np.asarray(solution - null @ (null.T @ solution))


class Chain(NamedTuple):
    """A policy as a Markov chain, on states or on state-action pairs. Rows lack the probability of ending."""

    moves: Matrix  # [n, n], sparse
    rewards: Array
    starts: Array  # [n]; or, under a time limit, [limit, n] with what starts at each time

    def visits(self, gamma: float = 1.0) -> Array:
        """The expected discounted visits, in the shape of `starts`."""
        if self.starts.ndim == 1:
            return _solve(gamma * self.moves.T, self.starts)
        visits, arrivals = self.starts.astype(float), gamma * self.moves.T
        for t in range(1, len(visits)):
            visits[t] += arrivals @ visits[t - 1]
        return visits

    def values(self, gamma: float = 1.0) -> Array:
        """The expected return from each of the n, at an episode's first step."""
        if self.starts.ndim == 1:
            return _solve(gamma * self.moves, self.rewards)
        values = self.rewards
        for _ in range(1, len(self.starts)):
            values = self.rewards + gamma * (self.moves @ values)
        return values


def chain_system(chain: Chain, features: Matrix, gamma: float, lambda_: float) -> Array:
    """The expected system of on-policy TD(λ): ΦᵀD(I − γλP)⁻¹ times (γP − I)Φ, and times the rewards.

    D, the target's expected visits, is what the product of ratios estimates. With a chain fitted to
    counts it is solved for instead, so no product of ratios appears.
    """
    rows = sparse.csr_array(features)
    visits, dense, carries = chain.visits(), rows.toarray(), gamma * lambda_ * chain.moves
    errors = np.column_stack([gamma * (chain.moves @ dense) - dense, chain.rewards])
    if visits.ndim == 1:
        return np.asarray(rows.T @ (visits[:, None] * _solve(carries, errors)))
    returns = np.column_stack([-dense, chain.rewards])  # The last step leads to features of zero.
    total = visits[-1][:, None] * returns
    for earlier in visits[-2::-1]:
        returns = errors + carries @ returns
        total += earlier[:, None] * returns
    return np.asarray(rows.T @ total)


def _solve(moves: Matrix, right: Array) -> Array:
    """(I − moves)⁻¹ right."""
    return np.asarray(splu(sparse.csc_array(sparse.eye_array(len(right)) - moves)).solve(right))
