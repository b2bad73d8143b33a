"""A simulator written as two plain functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space
from isac_dist.problems.exact import Exact


@dataclass(frozen=True)
class Simulator:
    """`reset(rng) -> state` and `step(state, action, rng) -> (state, reward, terminated)`.

    A step may return a mapping of metrics too, as a fourth value.
    Both draw all their randomness from `rng`, a NumPy generator. They run as Python, unless `compiled`.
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
    compiled: bool = False
    """Play whole episodes as machine code, with Numba. A sample of them is compared with Python."""

    def env(self) -> gymnasium.Env[Any, Any]:
        """The same simulator as a Gymnasium environment."""
        return FunctionEnv(self)


class PlainEnv(gymnasium.Env[Any, Any]):
    """Passes actions and observations on as they are. A player converts and checks them itself."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self._state: Any = None
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        self._state = state = self.simulator.reset(self.np_random)
        return state if self.simulator.observe is None else self.simulator.observe(state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        outcome = simulator.step(self._state, action, self._np_random)
        state, reward, terminated, metrics = outcome if len(outcome) == 4 else (*outcome, {})
        self._state = state
        self._steps += 1
        truncated = self._steps == simulator.max_steps and not terminated
        observation = state if simulator.observe is None else simulator.observe(state)
        return observation, float(reward), bool(terminated), truncated, metrics


class FunctionEnv(PlainEnv):
    """Takes actions, and gives observations, of the spaces' own types, as other libraries expect."""

    def __init__(self, simulator: Simulator) -> None:
        super().__init__(simulator)
        self._seen = Space.of(simulator.observation_space)
        self._done = Space.of(simulator.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed)
        return self._converted(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._done.plain(self._done.flatten(action, "the action"))
        observation, reward, terminated, truncated, info = super().step(action)
        return self._converted(observation), reward, terminated, truncated, info

    def _converted(self, observation: Any) -> Any:
        row = self._seen.flatten(observation)
        if self._seen.outside(row[None])[0]:
            raise InputError(f"the observation {observation} is not finite or not in its space")
        return self._seen.restore(row)
