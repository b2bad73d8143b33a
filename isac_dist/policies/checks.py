"""A policy's contract as tests. Each returns what is wrong on the given decisions, or None."""

import numpy as np
from scipy import stats

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.policies.base import MAX_PAIRS, Policy

_DRAWS = 4000
_SIGNIFICANCE = 1e-6
_ENOUGH = 100  # Draws of one value, above which being picked as the commonest adds little to its count.
_UNSEEN = 0.005  # Outcomes rarer than this may be missing from the draws, and so from their spread.


def total_fault(policy: Policy, parameters: Array, decisions: Decisions) -> str | None:
    """Discrete probabilities are summed. A density is integrated over a box that its own draws fill."""
    if (policy.action_space.count or np.inf) <= MAX_PAIRS:
        some = decisions.part(slice(None, None, max(len(decisions.first) // 200, 1)))
        totals = policy.probabilities(parameters, some.observations, some.masks).sum(axis=1)
        worst = int(np.nan_to_num(np.abs(totals - 1), nan=np.inf).argmax())
        if np.isclose(totals[worst], 1):
            return None
        return f"the probabilities at {some.observations[worst]} sum to {totals[worst]:.6g}, not 1"
    if policy.action_space.count is not None:
        return None
    drawn = _draws(policy, parameters, decisions)
    # Among draws with the commonest whole numbers, take a box that the real numbers fill. The mean over all
    # draws of 1/p, counted in that box alone, is its volume if p integrates to one.
    whole = policy.action_space.whole
    kinds, counts = np.unique(drawn.actions[:, whole], axis=0, return_counts=True)
    inside = (drawn.actions[:, whole] == kinds[counts.argmax()]).all(axis=1)
    reals = drawn.actions[:, ~whole].astype(float)
    tail = 0.5 - 0.5 * 0.6 ** (1 / max(reals.shape[1], 1))
    low, high = np.quantile(reals[inside], [tail, 1 - tail], axis=0).reshape(2, -1)
    if (low == high).any() or inside.sum() < _ENOUGH:
        return None
    inside &= ((reals > low) & (reals < high)).all(axis=1)
    terms = np.zeros(_DRAWS)
    terms[inside] = np.exp(-policy.log_probs(parameters, drawn)[inside] - np.log(high - low).sum())
    if abs(terms.mean() - 1) > 5 * terms.std() / np.sqrt(_DRAWS) + _UNSEEN:
        return f"the density at {drawn.observations[0]} integrates to about {1 / terms.mean():.2g}, not 1"
    return None


def sampling_fault(policy: Policy, parameters: Array, decisions: Decisions) -> str | None:
    """Discrete draws must have their probabilities; continuous ones, a score whose mean is zero."""
    drawn = _draws(policy, parameters, decisions)
    if (policy.action_space.count or np.inf) <= MAX_PAIRS:
        expected = policy.probabilities(parameters, drawn.observations[:1], drawn.masks[:1])[0].clip(0, 1)
        if policy.action_space.outside(drawn.actions).any():
            return "sample gives an action outside the action space"
        counts = np.bincount(policy.action_space.index(drawn.actions), minlength=len(expected))
        chance = np.minimum(
            stats.binom.cdf(counts, _DRAWS, expected), stats.binom.sf(counts - 1, _DRAWS, expected)
        )
        worst = int(chance.argmin())
        if chance[worst] < _SIGNIFICANCE / len(expected):
            action = policy.action_space.restore(policy.action_space.all_rows()[worst])
            share = counts[worst] / _DRAWS
            return f"sample gives {action} {share:.1%} of the time, but log_prob says {expected[worst]:.1%}"
        return None
    for direction in _directions(policy):
        scores = _difference(policy, parameters, direction, drawn)
        if abs(scores.mean()) > 6 * scores.std() / np.sqrt(_DRAWS) + 1e-9:
            return "sample does not follow log_prob: the mean score of its draws is far from 0"
    return None


def gradient_fault(policy: Policy, parameters: Array, decisions: Decisions) -> str | None:
    linear = policy.linearise(parameters, decisions)
    for j, direction in enumerate(_directions(policy)):
        given = linear.push(direction)
        expected = _difference(policy, parameters, direction, decisions)
        gaps = np.abs(given - expected) * np.isfinite(linear.log_probs)
        if gaps.max() > 1e-3 * np.abs(expected).max() + 1e-7:
            i = int(gaps.argmax())
            along = f"parameter {j}" if np.count_nonzero(direction) == 1 else "a random direction"
            return (
                f"along {along}, for the action {decisions.actions[i]} at {decisions.observations[i]}, "
                f"the gradient is {given[i]:.6g} but finite differences give {expected[i]:.6g}"
            )
    return None


def _directions(policy: Policy) -> Array:
    """Each parameter if they are few, else random mixtures."""
    size = policy.size - policy.fixed
    free = np.eye(size) if size <= 32 else np.random.default_rng(0).normal(size=(8, size)) / np.sqrt(size)
    return np.pad(free, ((0, 0), (policy.fixed, 0)))


def _difference(policy: Policy, parameters: Array, direction: Array, decisions: Decisions) -> Array:
    step = 1e-5 / max(float(np.abs(decisions.observations).max()), 1.0)
    above, below = (policy.log_probs(parameters + sign * step * direction, decisions) for sign in (1, -1))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0))


def _draws(policy: Policy, parameters: Array, decisions: Decisions) -> Decisions:
    """Many actions for the observation at which the policy is least sure."""
    log_probs = np.nan_to_num(policy.log_probs(parameters, decisions), neginf=0)
    drawn = decisions.part(np.full(_DRAWS, np.abs(log_probs + 1).argmin()))._replace(
        first=np.zeros(_DRAWS, bool)
    )
    sampler = policy.direct_sampler(parameters)
    stream = np.zeros(1, np.uint64)
    for i in range(_DRAWS):
        sampler.callable()(sampler.arguments, drawn.observations, drawn.actions, i, drawn.masks[0], stream)
    return drawn
