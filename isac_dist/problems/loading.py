"""From what a user names or passes to a problem that can be simulated."""

import dataclasses
import inspect
import logging
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium

from isac_dist.core import references
from isac_dist.core.description import Description, ModelFacts, ProblemFacts, SpaceDescription
from isac_dist.core.errors import InputError, describe, nearest
from isac_dist.core.spaces import Space
from isac_dist.problems.exact import Exact
from isac_dist.problems.models.contract import returned_metrics, taken
from isac_dist.problems.models.env import ModelEnv
from isac_dist.problems.models.trial import Trial
from isac_dist.problems.simulator import PlainEnv, Simulator
from isac_dist.problems.wrappers import Rebuilt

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
    configure: Callable[[Mapping[str, Any]], None] | None = None
    """Gives the next episodes these values of the varied keywords, if there are any."""
    model: ModelFacts | None = None
    metrics: frozenset[str] = frozenset()
    """Those that a model's trial recorded."""
    recorded: Description | None = None
    """What a store says of the simulator, if that stands in for it. Such a problem cannot play."""

    @classmethod
    def as_recorded(cls, description: Description, metrics: frozenset[str]) -> Problem:
        spaces = Space(description["observation_space"]), Space(description["action_space"])
        limit, costs, model = description["time_limit"], description["costs"], description.get("model")
        return cls(
            gymnasium.Env(), None, *spaces, limit, costs, (), True, None, None, model, metrics, description
        )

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


class Start(NamedTuple):
    """How a run that varies keywords, or has a rule, begins."""

    settings: Mapping[str, Any] = {}
    """The first values of the simulator's varied keywords."""
    largest: Mapping[str, Any] = {}
    rule: Callable[[Any], Any] | None = None


_PLAIN = Start()


def load_problem(
    source: Any,
    arguments: Mapping[str, Any],
    start: Start = _PLAIN,
    known: ProblemFacts | None = None,
) -> Problem:
    """As in `gymnasium.make`, the argument `max_episode_steps` sets a time limit on any simulator.

    What a function returns tells a model from a maker, unless a stored run's facts are `known`.
    """
    found = find(source)
    arguments = dict(arguments)
    is_factory = callable(found) and not isinstance(found, gymnasium.Env)
    takes_limit = is_factory and references.takes(found, "max_episode_steps")
    limit = None if takes_limit else arguments.pop("max_episode_steps", None)
    if limit is not None and not (type(limit) is int and limit >= 1):
        raise InputError(f"max_episode_steps must be a whole number from 1, not {limit!r}")
    if not is_factory:
        if arguments:
            raise InputError(
                f"the simulator is already built, so it cannot take the argument {min(arguments)!r}"
            )
        return _as_problem(found, found, limit, found is source, False)
    arguments |= start.settings
    if known and "model" in known:
        facts = known["model"], known["observation_space"], known["action_space"]
        return _as_model(found, arguments, limit, *facts)
    trial = Trial(start.rule, limit)
    ours = [] if known or inspect.isclass(found) else taken(found, arguments)
    made = trial.play(found, ours, arguments) if ours else _built(found, arguments)
    if (returned := returned_metrics(made)) is not None:
        if trial.decides and start.largest:  # More servers may mean more actions.
            trial.play(found, ours, arguments | dict(start.largest))
        problem = _as_model(found, arguments, limit, *trial.facts())
        return dataclasses.replace(problem, metrics=frozenset(trial.metrics | returned.keys()))
    if trial.decides or trial.metrics:
        raise InputError(f"a model returns a mapping of metrics, a number or nothing, not {made!r:.60}")

    def build(settings: Mapping[str, Any]) -> Problem:
        return _as_problem(found, _built(found, arguments | dict(settings)), limit, False, True)

    problem = _as_problem(found, made, limit, False, True)
    if ours:  # A maker's `seed` is its own.
        problem.close()
        problem = build({})
    return _as_varied(problem, Rebuilt(problem, start.settings, build)) if start.settings else problem


def _built(maker: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        return maker(**arguments)
    except (Exception, SystemExit) as error:
        raise InputError(f"the simulator could not be built: {describe(error)}") from error


def _as_model(
    model: Callable[..., Any],
    arguments: Mapping[str, Any],
    limit: int | None,
    facts: ModelFacts,
    seen: SpaceDescription,
    done: SpaceDescription,
) -> Problem:
    own = ModelEnv(model, arguments, facts, Space(done))
    env = own if limit is None else gymnasium.wrappers.TimeLimit(own, limit)
    return Problem(
        env, None, Space(seen), Space(done), limit, False, (model,), configure=own.configure, model=facts
    )


def _as_varied(first: Problem, env: Rebuilt) -> Problem:
    """What was compiled or solved for the first settings holds for no others."""
    functions = first.functions and dataclasses.replace(
        first.functions, compiled=False, exact=None, starts=None
    )
    return dataclasses.replace(first, env=env, functions=functions, origin=env, configure=env.configure)


def _as_problem(found: Any, made: Any, limit: int | None, is_passed: bool, is_ours: bool) -> Problem:
    """`made` is what was `found`, or what that built. Only one that `is_ours` was built here."""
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
        return Problem(env, None, *spaces, _time_limit(env), costs, (found, type(env.unwrapped)), is_passed)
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
        not is_ours,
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


def find(name: Any) -> Any:
    """The simulator, model or maker that a text names. Any other object stands for itself."""
    if not isinstance(name, str):
        return name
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

    vars(make)["spec"] = gymnasium.registry[name]  # It knows the defaults that `make` hides.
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
