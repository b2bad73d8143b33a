"""From what a user names or passes to a problem that can be simulated."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from isac_dist.errors import InputError, describe, nearest
from isac_dist.problems.exact import Exact
from isac_dist.problems.simulator import Simulator
from isac_dist.spaces import Space

BUILT_IN = ("queue",)


@dataclass(frozen=True)
class Problem:
    """Any simulator, in one form. `functions` is there if it was written as plain functions."""

    env: gymnasium.Env[Any, Any]
    functions: Simulator | None
    observation_space: Space
    action_space: Space
    time_limit: int | None
    costs: bool
    defaults: Mapping[str, Any]

    @property
    def exact(self) -> Exact | None:
        return self.functions.exact if self.functions else None


def load_problem(source: Any, arguments: Mapping[str, Any]) -> Problem:
    factory = _find(source)
    try:
        made = factory(**arguments)
    except Exception as error:
        raise InputError(f"the problem {source!r} could not be built: {describe(error)}") from error
    functions = made if isinstance(made, Simulator) else None
    env = functions.env() if functions else made
    spaces = Space.of(env.observation_space), Space.of(env.action_space)
    if functions:
        return Problem(env, functions, *spaces, functions.max_steps, functions.costs, functions.defaults)
    return Problem(env, None, *spaces, env.spec.max_episode_steps if env.spec else None, False, {})


def _find(name: str) -> Callable[..., Any]:
    if name in BUILT_IN:
        factory: Callable[..., Any] = getattr(importlib.import_module(f"isac_dist.problems.{name}"), name)
        return factory
    if name not in gymnasium.registry:
        raise InputError(f"unknown problem {name!r}.{nearest(name, [*BUILT_IN, *gymnasium.registry])}")
    return lambda **arguments: gymnasium.make(name, disable_env_checker=True, **arguments)
