"""A simulator written as two plain functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from isac_dist.problems.exact import Exact
from isac_dist.spaces import Space


@dataclass(frozen=True)
class Simulator:
    """`reset(rng) -> state` and `step(state, action, rng) -> (state, reward, terminated)`.

    Both draw all their randomness from `rng`, a NumPy generator. If Numba can compile them, whole
    episodes run as machine code.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    max_steps: int | None = None
    """Episodes are truncated after this many steps."""
    observe: Callable[..., Any] | None = None
    """`observe(state) -> observation`, if the policy does not see the state itself."""
    costs: bool = False
    """Show people costs, the negatives of the rewards."""
    starts: Any = None
    """The probability that an episode starts at each discrete observation, if it is known."""
    first_action: Any = None
    """The probability of each discrete action as an episode's first, if the policy does not choose it."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Options to use unless the user gives others. Under an algorithm's name, a mapping for it alone."""
    exact: Exact | None = None
    """An exact solver. Only the summary of a run uses it; no learner sees it."""

    def env(self) -> gymnasium.Env[Any, Any]:
        """The same simulator as a Gymnasium environment."""
        return FunctionEnv(self)


class FunctionEnv(gymnasium.Env[Any, Any]):
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self._space = Space.of(simulator.observation_space)
        self._state: Any = None
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self.simulator.reset(self.np_random), 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state, reward, terminated = self.simulator.step(self._state, action, self.np_random)
        self._steps += 1
        truncated = self._steps == self.simulator.max_steps and not terminated
        return self._observation(), float(reward), bool(terminated), truncated, {}

    def _observation(self) -> Any:
        observe = self.simulator.observe
        seen = self._state if observe is None else observe(self._state)
        if self._space.nested or self._space.scalar:
            return seen
        return np.array(seen, self.observation_space.dtype).reshape(self._space.description["shape"])
