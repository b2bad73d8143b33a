"""Action values without a step size: section 6 of the TD paper, and two answers to what it leaves open."""

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.features import Matrix
from isac_dist.offpolicy.counting import Chain, sum_of_powers
from isac_dist.offpolicy.estimators.td import Corrections, accumulate_back, look_ahead
from isac_dist.offpolicy.lstd import Traces, Transitions, system_of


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
    traces = Traces(
        weights=corrected.emphasis,
        scales=look_ahead(corrected, lambda_),
        discounts=gamma * corrected.continues,
        carries=gamma * lambda_ * corrected.next_ratios,
    )
    return system_of(steps, traces)


def chain_system(chain: Chain, features: Matrix, gamma: float, lambda_: float) -> Array:
    """The expected system of on-policy TD(λ): ΦᵀD(I − γλP)⁻¹ times (γP − I)Φ, and times the rewards.

    D, the target's expected visits, is what the product of ratios estimates. With a chain fitted to
    counts it is solved for instead, so no product of ratios appears.
    """
    rows = sparse.csr_array(features)
    visits = chain.visits()
    dense = rows.toarray()
    carries = gamma * lambda_ * chain.moves
    errors = np.column_stack([gamma * (chain.moves @ dense) - dense, chain.rewards])
    if visits.ndim == 1:
        return np.asarray(rows.T @ (visits[:, None] * sum_of_powers(carries, errors)))
    returns = np.column_stack([-dense, chain.rewards])  # The last step leads to features of zero.
    total = visits[-1][:, None] * returns
    for earlier in visits[-2::-1]:
        returns = errors + carries @ returns
        total += earlier[:, None] * returns
    return np.asarray(rows.T @ total)
