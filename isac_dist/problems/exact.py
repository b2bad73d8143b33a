"""Exact values of policies, for problems whose model is known."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from isac_dist.core.arrays import Array
from isac_dist.core.errors import IsacError
from isac_dist.policies.base import Policy

_MOST_PRODUCTS = 3 * 10**9  # The multiplications that value iteration may take: a second or two.
_DENSE_STATES = 500  # Up to here, a dense solve takes milliseconds.


class TooLargeError(IsacError):
    """The best policy would take too long to find. A run goes on without it."""


class BestPolicy(NamedTuple):
    """The best value in a family, at `parameters`; or, if those are None, the best of all policies."""

    value: float
    parameters: Array | None


class Exact(Protocol):
    """Either method returns None for a family that it cannot solve."""

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float | None: ...

    def best(self, policy: Policy, gamma: float = 1.0) -> BestPolicy | None: ...


@dataclass(frozen=True)
class TabularModel:
    """A finite decision process. A row of `transitions` lacks the probability that the episode ends."""

    transitions: Array  # [states, actions, states]
    rewards: Array  # [states, actions]
    starts: Array  # [states]
    horizon: int | None = None

    def moves(self, probabilities: Array) -> Array:
        """The chain on states under action probabilities [states, actions]."""
        return np.asarray((probabilities[:, None, :] @ self.transitions)[:, 0])

    def state_values(self, probabilities: Array, gamma: float = 1.0, steps: int | None = None) -> Array:
        """Over the next `steps` steps, or until the episode ends."""
        moves = gamma * self.moves(probabilities)
        rewards = (probabilities * self.rewards).sum(axis=1)
        if steps is None:
            return _solve(np.eye(len(moves)) - moves, rewards)
        if steps > 4 * len(rewards):  # Then repeated squaring is quicker.
            step = np.block([[moves, rewards[:, None]], [np.zeros(len(rewards)), 1]])
            return np.linalg.matrix_power(step, steps)[:-1, -1]
        values = np.zeros(len(rewards))
        for _ in range(steps):
            values = rewards + moves @ values
        return values

    def action_values(self, probabilities: Array, gamma: float = 1.0) -> Array:
        """At an episode's first step."""
        later = self.state_values(probabilities, gamma, self.horizon and self.horizon - 1)
        return np.asarray(self.rewards + gamma * (self.transitions @ later))

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float:
        later = policy.table(parameters)
        first = later if policy.first_action is None else policy.first_action
        return float(self.starts @ (first * self.action_values(later, gamma)).sum(axis=1))

    def best(self, policy: Policy, gamma: float = 1.0) -> BestPolicy:
        """Searched for, in a family of one or two parameters."""
        if policy.size > 2:
            return BestPolicy(self.best_of_all(gamma, policy.first_action), None)
        from scipy.optimize import minimize

        start = policy.initial(0)
        simplex = start + np.vstack([np.zeros(policy.size), np.diag(np.maximum(np.abs(start) / 2, 1))])
        options = {"initial_simplex": simplex, "xatol": 1e-5 if policy.size == 1 else 1e-2, "fatol": np.inf}
        found = minimize(
            lambda x: -self.value(policy, x, gamma), start, method="Nelder-Mead", options=options
        )
        return BestPolicy(-float(found.fun), found.x)

    def best_of_all(self, gamma: float = 1.0, first_action: Array | None = None) -> float:
        """With a horizon, that is over policies that may also look at the time."""
        values = self._value_iteration(gamma, self.horizon) if self.horizon else self._policy_iteration(gamma)
        return float(self.starts @ (values.max(axis=1) if first_action is None else values @ first_action))

    def _policy_iteration(self, gamma: float) -> Array:
        """The best action values. It starts from random actions, under which episodes end if they can."""
        actions = self.rewards.shape[1]
        probabilities = np.full(self.rewards.shape, 1 / actions)
        while True:
            values = self.action_values(probabilities, gamma)
            gains = values.max(axis=1) - (probabilities * values).sum(axis=1)
            improves = gains > 1e-12 * np.abs(values).max()
            if not improves.any():
                return values
            probabilities[improves] = np.eye(actions)[values[improves].argmax(axis=1)]

    def _value_iteration(self, gamma: float, horizon: int) -> Array:
        """The best action values at the first step."""
        transitions = self.transitions.reshape(self.rewards.size, -1)
        never_ends = np.allclose(transitions.sum(axis=1), 1, rtol=0, atol=1e-12)
        values = np.zeros(self.rewards.shape)
        for steps in range(1, _MOST_PRODUCTS // transitions.size + 2):
            previous = values
            values = self.rewards + gamma * (transitions @ values.max(axis=1)).reshape(values.shape)
            change = values - previous
            negligible = 1e-13 * np.abs(values).max()
            if steps == horizon or np.abs(change).max() <= negligible:
                return np.asarray(values)
            if never_ends and np.ptp(change) <= negligible:  # Each further step adds the same to every value.
                return np.asarray(values + change.mean() * (gamma ** np.arange(1, horizon - steps + 1)).sum())
        raise TooLargeError(f"value iteration had not settled after {steps:,} steps")


def _solve(matrix: Array, vector: Array) -> Array:
    if len(vector) <= _DENSE_STATES:
        return np.linalg.solve(matrix, vector)
    try:
        return np.asarray(scipy.sparse.linalg.splu(scipy.sparse.csc_array(matrix)).solve(vector))
    except RuntimeError as error:
        raise np.linalg.LinAlgError("the policy never ends an episode") from error
