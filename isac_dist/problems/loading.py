"""From what a user names or passes to a problem that can be simulated."""

import dataclasses
import inspect
import logging
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import gymnasium

from isac_dist.core import references
from isac_dist.core.errors import InputError, describe, nearest
from isac_dist.core.spaces import Space
from isac_dist.problems.exact import Exact
from isac_dist.problems.simulator import PlainEnv, Simulator

BUILT_IN = ("queue", "gridworld", "inventory", "lqr")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Problem:
    """Any simulator, in one form. `functions` is there if it was written as plain functions."""

    env: gymnasium.Env[Any, Any]
    functions: Simulator | None
    observation_space: Space
    action_space: Space
    time_limit: int | None
    costs: bool
    code: tuple[Any, ...]
    """The functions and classes that define it."""
    borrowed: bool = False
    """Whether the environment is the user's own object, which they may go on using."""
    origin: Any = None
    """The object that `functions` were taken from."""

    def close(self) -> None:
        """A fault in closing must not hide a result, or another error."""
        owner = self.env if self.functions is None else self.origin
        if self.borrowed or not callable(close := getattr(owner, "close", None)):
            return
        try:
            close()
        except Exception as error:
            _log.warning("the simulator could not be closed: %s", describe(error))
        if not callable(self.code[0]):
            references.forget_files()  # Its file made it, and would hand it out again, closed.

    @property
    def action_masks(self) -> Callable[[], Any] | None:
        """The method that tells which actions are allowed now, looked for as sb3-contrib does."""
        if self.functions is None and self.env.has_wrapper_attr("action_masks"):
            method = self.env.get_wrapper_attr("action_masks")
        else:
            method = getattr(self.origin, "action_masks", None)
        return method if callable(method) and self.action_space.categorical.any() else None

    @property
    def exact(self) -> Exact | None:
        return self.functions.exact if self.functions else None

    @property
    def defaults(self) -> Mapping[str, Any]:
        return self.functions.defaults if self.functions else {}


def load_problem(source: Any, arguments: Mapping[str, Any]) -> Problem:
    """As in `gymnasium.make`, the argument `max_episode_steps` sets a time limit on any simulator."""
    found = _find(source) if isinstance(source, str) else source
    arguments = dict(arguments)
    is_factory = callable(found) and not isinstance(found, gymnasium.Env)
    takes_limit = is_factory and references.takes(found, "max_episode_steps")
    limit = None if takes_limit else arguments.pop("max_episode_steps", None)
    if arguments and not is_factory:
        raise InputError(f"the simulator is already built, so it cannot take the argument {min(arguments)!r}")
    try:
        made = found(**arguments) if is_factory else found
    except (Exception, SystemExit) as error:
        raise InputError(f"the simulator could not be built: {describe(error)}") from error
    if limit is not None and not (type(limit) is int and limit >= 1):
        raise InputError(f"max_episode_steps must be a whole number from 1, not {limit!r}")
    needed = ("reset", "step", "observation_space", "action_space")
    if lacking := [name for name in needed if getattr(made, name, None) is None]:
        raise InputError(
            f"a simulator needs {', '.join(needed)}; this {type(made).__name__} lacks {lacking[0]}"
        )
    if isinstance(made, gymnasium.vector.VectorEnv):
        raise InputError("give one environment, not a vector of them: the workers play episodes in parallel")
    spaces = Space.of(made.observation_space), Space.of(made.action_space)
    if isinstance(made, gymnasium.Env) and not isinstance(made, PlainEnv):
        env = made if limit is None else gymnasium.wrappers.TimeLimit(made, limit)
        costs = bool(env.metadata.get("costs"))
        return Problem(
            env, None, *spaces, _time_limit(env), costs, (found, type(env.unwrapped)), made is source
        )
    simulator = _as_functions(made)
    simulator = dataclasses.replace(simulator, max_steps=limit or simulator.max_steps)
    code = found, simulator.reset, simulator.step
    problem = Problem(
        PlainEnv(simulator),
        simulator,
        *spaces,
        simulator.max_steps,
        simulator.costs,
        code,
        not is_factory,
        made,
    )
    if simulator.compiled is True and (problem.action_masks or not all(space.flat for space in spaces)):
        raise InputError(
            "the simulator cannot be compiled: that needs spaces of one number or one row, and no "
            "action_masks. Remove compiled=True to run it as Python."
        )
    return problem


def _as_functions(made: Any) -> Simulator:
    """Any module or object with a Simulator's attributes is one."""
    if isinstance(made, PlainEnv):
        return made.simulator
    if references.takes(made.reset, "seed"):
        raise InputError(
            f"{type(made).__name__} looks like an environment: make it a subclass of gymnasium.Env"
        )
    names = (field.name for field in dataclasses.fields(Simulator))
    return Simulator(**{name: getattr(made, name) for name in names if hasattr(made, name)})


def _time_limit(env: Any) -> int | None:
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _find(name: str) -> Any:
    if name in BUILT_IN:
        name = f"isac_dist.problems.{name}:{name}"
    if references.is_reference(name):
        module, attribute = references.module_of(name)
        if not attribute:
            return _only_simulator(module, name)
        if attribute not in gymnasium.registry:
            if not attribute.isidentifier():
                raise InputError(
                    f"importing {name.rpartition(':')[0]} registers no {attribute!r}."
                    f"{nearest(attribute, gymnasium.registry)}"
                )
            return references.resolve(name)
        name = attribute  # Importing the module registered it.
    if name not in gymnasium.registry:
        raise InputError(
            f"unknown problem {name!r}.{nearest(name, [*BUILT_IN, *gymnasium.registry])} If a package "
            f"registers this id when it is imported, write module:id, as in my_package:{name}"
        )

    def make(max_episode_steps: int | None = None, **arguments: Any) -> Any:
        return gymnasium.make(name, max_episode_steps, disable_env_checker=True, **arguments)

    return make


def _only_simulator(module: ModuleType, file: str) -> Any:
    found = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, Simulator)
        or (
            inspect.isclass(value)
            and issubclass(value, gymnasium.Env)
            and value.__module__ == module.__name__
        )
    }
    if len(found) == 1:
        return next(iter(found.values()))
    if not found and hasattr(module, "step"):
        return module
    raise InputError(f"say which simulator to use, as in {file}:NAME.{nearest('', found)}")
