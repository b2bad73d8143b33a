"""A noisy linear system with quadratic costs: two masses on springs, each pushed by a control."""

import math
import sys
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import MAX_EPISODE_STEPS
from isac_dist.policies.base import Policy
from isac_dist.policies.composed import ComposedPolicy
from isac_dist.policies.networks import Linear
from isac_dist.problems.exact import BestPolicy
from isac_dist.problems.simulator import Simulator

# The state is both positions, then both velocities; a step lasts 0.2.
DYNAMICS = np.array([[1, 0, 0.2, 0], [0, 1, 0, 0.2], [-0.2, 0.1, 0.9, 0], [0.1, -0.2, 0, 0.9]])
CONTROL = np.array([[0, 0], [0, 0], [0.2, 0], [0, 0.2]])


def lqr(noise: float = 0.1, effort: float = 0.1, steps: int = 50) -> Simulator:
    """x′ = Ax + Bu + noise from a standard normal x, at a cost of |x|² + effort·|u|² a step."""
    if not (noise >= 0 and effort > 0 and isinstance(steps, int) and 1 <= steps <= MAX_EPISODE_STEPS):
        raise ValueError(
            "noise must not be negative, effort must be positive, "
            f"and steps a whole number from 1 to {MAX_EPISODE_STEPS:,}"
        )

    def reset(rng: np.random.Generator) -> Array:
        return rng.standard_normal(4)

    def step(state: Array, push: Array, rng: np.random.Generator) -> tuple[Array, float, bool]:
        following = np.empty(4)
        cost = effort * (push[0] ** 2 + push[1] ** 2)
        for i in range(4):
            following[i] = noise * rng.standard_normal() + CONTROL[i, 0] * push[0] + CONTROL[i, 1] * push[1]
            for j in range(4):
                following[i] += DYNAMICS[i, j] * state[j]
            cost += state[i] ** 2
        return following, -cost, False

    return Simulator(
        reset,
        step,
        observation_space=Box(-np.inf, np.inf, (4,), np.float64),
        action_space=Box(-np.inf, np.inf, (2,), np.float64),
        max_steps=steps,
        costs=True,
        defaults={"policy": "gaussian"},
        exact=LinearModel(noise, effort, steps),
        compiled=True,
    )


@dataclass(frozen=True)
class LinearModel:
    """Solves the linear Gaussian policy, by following the second moments of (x, 1)."""

    noise: float
    effort: float
    steps: int

    def value(self, policy: Policy, parameters: Array, gamma: float = 1.0) -> float | None:
        if not _is_linear(policy):
            return None
        return self._value(parameters[:10].reshape(2, 5), np.exp(2 * parameters[10:]), gamma)

    def best(self, policy: Policy, gamma: float = 1.0) -> BestPolicy | None:
        """The limit as the deviations go to zero; their logarithms are given as −20."""
        from scipy.optimize import minimize

        if not _is_linear(policy):
            return None

        def log_cost(gains: Array) -> float:
            with np.errstate(all="ignore"):
                cost = -self._value(gains.reshape(2, 5), np.zeros(2), gamma)
            return math.log(cost if 0 < cost < math.inf else sys.float_info.max)  # Unstable gains overflow.

        found = minimize(log_cost, np.zeros(10))
        return BestPolicy(-float(np.exp(found.fun)), np.append(found.x.round(6), [-20.0, -20.0]))

    def _value(self, gains: Array, variances: Array, gamma: float) -> float:
        closed = np.eye(5)
        added = np.zeros((5, 5))
        moments = np.eye(5)
        closed[:4] = np.column_stack([DYNAMICS, np.zeros(4)]) + CONTROL @ gains
        added[:4, :4] = self.noise**2 * np.eye(4) + (CONTROL * variances) @ CONTROL.T
        cost = np.diag([1.0, 1, 1, 1, self.effort * variances.sum()]) + self.effort * gains.T @ gains
        # One step is a linear map of (the discounted moments, the discount, the total), so all are its power.
        step = np.zeros((27, 27))
        step[:25, :25], step[:25, 25] = gamma * np.kron(closed, closed), gamma * added.ravel()
        step[25, 25] = gamma
        step[26, :25], step[26, 26] = -cost.ravel(), 1
        return float(np.linalg.matrix_power(step, self.steps)[26] @ np.append(moments, [1, 0]))


def _is_linear(policy: Policy) -> bool:
    return isinstance(policy, ComposedPolicy) and isinstance(policy.network, Linear) and policy.size == 12
