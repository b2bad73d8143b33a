"""Ways to time a simulator's steps, and to cut them short."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import gymnasium

from isac_dist.problems.loading import Problem

_FEWEST_STEPS = 2  # A replay leaves out the last step of an episode that was cut.
_SLOW_STEP_SECONDS = 0.001  # Quicker steps soon reach the limit on an episode's length.


class Stalled(SystemExit):
    """Raised inside a step to end it. Not an Exception, so that a simulator's own handlers let it through."""


class Announcing(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Calls `announce` as each reset and step begins."""

    def __init__(self, env: gymnasium.Env[Any, Any], announce: Callable[[], None]) -> None:
        super().__init__(env)
        self._announce = announce

    def reset(self, **arguments: Any) -> Any:
        self._announce()
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self._announce()
        return self.env.step(action)


class Hurried(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Truncates an episode of slow steps that is still going `seconds` after the first reset."""

    def __init__(self, env: gymnasium.Env[Any, Any], seconds: float, clock: Callable[[], float]) -> None:
        super().__init__(env)
        self.has_cut = False
        self._seconds = seconds
        self._clock = clock
        self._began: float | None = None
        self._steps = 0

    def relax(self) -> None:
        """Cut nothing from now on."""
        self._seconds = math.inf

    def reset(self, **arguments: Any) -> Any:
        self._began = self._began or self._clock()
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        spent = self._clock() - (self._began or 0)
        late = spent > max(self._seconds, self._steps * _SLOW_STEP_SECONDS)
        if late and self._steps >= _FEWEST_STEPS and not (terminated or truncated):
            self.has_cut = truncated = True
        return observation, reward, terminated, truncated, info


def with_env(problem: Problem, env: gymnasium.Env[Any, Any]) -> Problem:
    return dataclasses.replace(problem, env=env)
