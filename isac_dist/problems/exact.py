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
    horizon: int | None = None

    def moves(self, probabilities: Array) -> Array:
        """The chain on states under action probabilities [states, actions]."""
        return np.asarray((probabilities[:, None, :] @ self.transitions)[:, 0])

    def state_values(self, probabilities: Array, gamma: float = 1.0, steps: int | None = None) -> Array:
        """Over the next `steps` steps, or until the episode ends."""
        moves, rewards = gamma * self.moves(probabilities), (probabilities * self.rewards).sum(axis=1)
        if steps is None:
            return np.linalg.solve(np.eye(len(moves)) - moves, rewards)
        values = np.zeros(len(rewards))
        for _ in range(steps):
            values = rewards + moves @ values
        return values

    def action_values(self, probabilities: Array, gamma: float = 1.0) -> Array:
        """At an episode's first step."""
        later = self.state_values(probabilities, gamma, self.horizon and self.horizon - 1)
        return np.asarray(self.rewards + gamma * (self.transitions @ later))

    def long_run_reward(self, probabilities: Array) -> float:
        """The average for each step, in a process that never ends."""
        count = len(self.starts)
        balance = np.vstack([self.moves(probabilities).T - np.eye(count), np.ones(count)])
        stationary = np.linalg.lstsq(balance, np.eye(count + 1)[-1])[0]
        return float(stationary @ (probabilities * self.rewards).sum(axis=1))

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float:
        later = policy.table(parameters)
        first = later if policy.first_action is None else policy.first_action
        return float(self.starts @ (first * self.action_values(later, gamma)).sum(axis=1))

    def best(self, policy: Policy, gamma: float = 1.0) -> Optimum:
        """Searched for, in a family of one or two parameters."""
        if policy.size > 2:
            return Optimum(self.best_of_all(gamma, policy.first_action), None)
        from scipy.optimize import minimize

        start = policy.initial(0)
        simplex = start + np.vstack([np.zeros(policy.size), np.diag(np.maximum(np.abs(start) / 2, 1))])
        options = {"initial_simplex": simplex, "xatol": 1e-5 if policy.size == 1 else 1e-2, "fatol": np.inf}
        found = minimize(
            lambda x: -self.value(policy, x, gamma), start, method="Nelder-Mead", options=options
        )
        return Optimum(-float(found.fun), found.x)

    def best_of_all(self, gamma: float = 1.0, first_action: Array | None = None) -> float:
        """By value iteration. With a horizon, that is over policies that may also look at the time."""
        values, steps = np.zeros(self.rewards.shape), 0
        while steps != self.horizon:
            values, previous, steps = (
                self.rewards + gamma * (self.transitions @ values.max(axis=1)),
                values,
                steps + 1,
            )
            if np.abs(values - previous).max() <= 1e-13 * np.abs(values).max():
                break
        return float(self.starts @ (values.max(axis=1) if first_action is None else values @ first_action))
