"""Around a user's simulator: paying an objective, and building it anew for each setting."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from isac_dist.core.errors import InputError
from isac_dist.core.formulas import Formula

if TYPE_CHECKING:
    from isac_dist.problems.loading import Problem


class Scored(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A step's reward is its share of a linear objective, or else 0. The first step pays any constant.

    If the simulator `has_reward`, that becomes the metric `reward`.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], objective: Formula, has_reward: bool) -> None:
        super().__init__(env)
        self._has_reward = has_reward
        origin = np.zeros(len(objective.names))
        self._constant = self._due = float(objective.value(origin)) if objective.is_linear else 0.0
        prices = objective.slopes(origin) if objective.is_linear else origin
        self._prices = list(zip(objective.names, prices.tolist(), strict=True))

    def reset(self, **arguments: Any) -> Any:
        self._due = self._constant
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._has_reward:
            info = {**info, "reward": float(reward)}
        paid = self._due
        self._due = 0.0
        for name, price in self._prices:
            amount = float(info.get(name, 0.0))
            if not math.isfinite(amount):
                raise InputError(f"the metric {name} is {amount}")
            paid += price * amount
        return observation, paid, terminated, truncated, info


class Rebuilt(gymnasium.Env[Any, Any]):
    """What a class or a maker gives for the present settings. `first` was built with `settings`."""

    def __init__(
        self, first: Problem, settings: Mapping[str, Any], build: Callable[[Mapping[str, Any]], Problem]
    ) -> None:
        self._first = first
        self._build = build
        self._present: Problem | None = first
        self._built = self._wanted = settings
        if first.action_masks:
            self.action_masks = lambda: self._problem.action_masks()  # type: ignore[misc]

    def configure(self, settings: Mapping[str, Any]) -> None:
        self._wanted = settings

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if not self._present or any(not np.array_equal(v, self._built[k]) for k, v in self._wanted.items()):
            self.close()
            self._built = self._wanted
            self._present = self._checked(self._build(self._wanted))
        if seed is None:
            self._problem.env.np_random = self.np_random
        return self._problem.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self._problem.env.step(action)

    def close(self) -> None:
        if self._present:
            self._present.close()
            self._present = None

    @property
    def _problem(self) -> Problem:
        assert self._present
        return self._present

    def _checked(self, problem: Problem) -> Problem:
        """A quantity's bounds may differ, as when they are a capacity. Its shape and its choices may not."""
        for name in ("observation_space", "action_space"):
            old, new = getattr(self._first, name), getattr(problem, name)
            if old.width != new.width or not np.array_equal(old.levels, new.levels):
                problem.close()
                raise InputError(
                    f"the simulator's {name.replace('_', ' ')} changes with its keywords; "
                    "give it one that holds for their whole ranges"
                )
        return problem
