"""Exact values of policies, for problems whose model is known."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from isac_dist.arrays import Array
from isac_dist.policies.base import Policy


class Optimum(NamedTuple):
    """The best value in a family, at `parameters`; or, if those are None, the best of all policies."""

    value: float
    parameters: Array | None


class Exact(Protocol):
    """Either method returns None for a family that it cannot solve."""

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float | None: ...

    def best(self, policy: Policy, gamma: float = 1.0) -> Optimum | None: ...


@dataclass(frozen=True)
class TabularModel:
    """A finite decision process. A row of `transitions` lacks the probability that the episode ends."""

    transitions: Array  # [states, actions, states]
    rewards: Array  # [states, actions]
    starts: Array  # [states]

    def state_values(self, probabilities: Array, gamma: float = 1.0) -> Array:
        """The solution of Bellman's equation for action probabilities [states, actions]."""
        moves = np.einsum("sa,sat->st", probabilities, self.transitions)
        return np.linalg.solve(np.eye(len(moves)) - gamma * moves, (probabilities * self.rewards).sum(axis=1))

    def action_values(self, probabilities: Array, gamma: float = 1.0) -> Array:
        return np.asarray(self.rewards + gamma * self.transitions @ self.state_values(probabilities, gamma))

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float:
        states = policy.observation_space.all_rows()
        probabilities = policy.probabilities(parameters, states, np.empty((len(states), 0), bool))
        return float(self.starts @ self.state_values(probabilities, gamma))

    def best(self, policy: Policy, gamma: float = 1.0) -> Optimum:
        if policy.size > 1:
            return Optimum(self.best_of_all(gamma), None)
        from scipy.optimize import minimize_scalar

        found = minimize_scalar(
            lambda parameter: -self.value(policy, np.array([parameter]), gamma),
            bounds=(policy.observation_space.low[0], policy.observation_space.high[0]),
        )
        return Optimum(-float(found.fun), np.array([found.x]))

    def best_of_all(self, gamma: float = 1.0) -> float:
        """By policy iteration, from the uniform policy."""
        actions = self.rewards.shape[1]
        probabilities = np.full(self.rewards.shape, 1 / actions)
        while True:
            values = self.action_values(probabilities, gamma)
            current = (probabilities * values).sum(axis=1)
            better = values.max(axis=1) > current + 1e-9 * np.abs(values).max()
            if not better.any():
                return float(self.starts @ current)
            probabilities[better] = np.eye(actions)[values.argmax(axis=1)[better]]
