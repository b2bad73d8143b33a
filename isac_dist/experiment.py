"""From a run's options to its problem, policy and learner."""

import importlib.metadata
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from isac_dist.core import references
from isac_dist.core.arrays import Array
from isac_dist.core.description import Description, ProblemFacts, Provenance
from isac_dist.core.errors import InputError
from isac_dist.core.results import Optimum
from isac_dist.learners.base import Task
from isac_dist.learners.catalogue import ALGORITHMS, DEFAULT_ALGORITHM, algorithm, learner_class
from isac_dist.options.settings import CODE_OPTIONS, SHARED_OPTIONS, Budget, Options
from isac_dist.policies.catalogue import is_built_in, make_policy, plainest_policy
from isac_dist.policies.determinism import require_learnable
from isac_dist.problems.exact import TooLargeError
from isac_dist.problems.fingerprint import fingerprint
from isac_dist.problems.loading import Problem, load_problem


@dataclass(frozen=True)
class Experiment:
    problem: Problem
    task: Task
    budget: Budget = field(default_factory=Budget)
    """For a new run that is given none."""

    @classmethod
    def new(cls, given: Mapping[str, Any], width: int = 4) -> Experiment:
        """Fill what the user left out from the problem's defaults, then from the algorithm's.

        `width` is the default number of simulators to keep busy, for a learner that sizes its own batches.
        """
        given, objects = named(given)
        asked = Options.parse(given)
        problem = load_problem(objects.get("problem", asked.problem), asked.arg)
        name = asked.algorithm or problem.defaults.get("algorithm", DEFAULT_ALGORITHM)
        learner = learner_class(name)
        usable = SHARED_OPTIONS | learner.OPTIONS
        if unused := given.keys() - usable:
            raise InputError(f"the algorithm {name} has no use for the option {min(unused).rstrip('_')}")
        offered = {"algorithm": name, "width": width} | _problems_defaults(problem, name, given)
        wanted = usable - given.keys() - learner.unsuited(given)
        offered, own_objects = named({key: value for key, value in offered.items() if key in wanted})
        chosen = offered | given
        objects = own_objects | objects
        task = Task.of(Options.parse(chosen), _facts(problem), objects)
        defaults = {"initial": task.policy.initial(task.options.seed), **learner.defaults(task)}
        budget = defaults.pop("budget", Budget(iterations=200))
        options = _with_room(Options.parse(defaults | chosen), given)
        experiment = cls(problem, task._replace(options=options), budget)
        if experiment._optimises:
            require_learnable(task.policy, task.policy.checked(options.initial, "initial"))
        return experiment

    @classmethod
    def of(cls, options: Options, objects: Mapping[str, Any]) -> Experiment:
        """From complete options, as they were stored, and the objects that a store cannot hold."""
        if references.is_object_label(options.problem) and "problem" not in objects:
            raise InputError(
                f"the problem was the object {options.problem}; pass it again, in Python, as problem="
            )
        problem = load_problem(objects.get("problem", options.problem), options.arg)
        offered = named({**problem.defaults, **problem.defaults.get(options.algorithm or "", {})})[1]
        own = {
            key: value
            for key, value in offered.items()
            if getattr(options, key) == references.object_label(value)
        }
        return cls(problem, Task.of(options, _facts(problem), own | dict(objects)))

    def facts(self) -> ProblemFacts:
        return _facts(self.problem)

    def description(self) -> Description:
        shown = {
            "costs": self.problem.costs,
            "optimum": self._optimum(),
            "fingerprint": fingerprint(self.problem),
        }
        return cast(Description, {**self.facts(), **self.provenance(), **shown})

    def provenance(self) -> Provenance:
        libraries = {
            name: importlib.metadata.version(name) for name in ("gymnasium", "numba", "numpy", "scipy")
        }
        return {"code": references.source_digest(self.code()), "libraries": libraries}

    def code(self) -> list[Any]:
        """The functions, classes and objects behind the simulator and the policy."""
        policy = self.task.given("policy")
        if isinstance(policy, str):
            policy = None if is_built_in(policy) else references.resolve(policy)
        return [*self.problem.code, policy, getattr(policy, "log_prob", None)]

    def exact_value(self, parameters: Array) -> float | None:
        exact = self.problem.exact if self._optimises else None
        with np.errstate(all="ignore"):
            try:
                value = exact.value(self.task.policy, parameters, self.task.options.gamma) if exact else None
            except np.linalg.LinAlgError:  # The policy never ends an episode.
                return None
        return value if value is not None and math.isfinite(value) else None

    def _optimum(self) -> Optimum | None:
        exact = self.problem.exact if self._optimises else None
        try:
            best = exact.best(self.task.policy, self.task.options.gamma) if exact else None
        except TooLargeError:
            return None
        if best is None:
            return None
        return {
            "value": best.value,
            "parameters": None if best.parameters is None else best.parameters.tolist(),
        }

    @property
    def _optimises(self) -> bool:
        return algorithm(self.task.options.algorithm).optimises


def named(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options as a store can hold them, and the objects among them, which it cannot."""
    options = dict(given)
    objects = {}
    for key in CODE_OPTIONS & given.keys():
        if isinstance(given[key], str | os.PathLike):
            options[key] = references.absolute(os.fspath(given[key]))
        else:
            options[key] = references.object_label(given[key])
            objects[key] = given[key]
    return options, objects


def _problems_defaults(problem: Problem, algorithm: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those for this algorithm over the general ones. Parameters hold only for the family they came with."""
    general = {key: value for key, value in problem.defaults.items() if key not in ALGORITHMS}
    Options.parse({**general, **given})  # A misspelt one is named, although it would go unused.
    policy = _default_policy(problem, algorithm, given)
    defaults = {"policy": policy, **general, **problem.defaults.get(algorithm, {})}
    if given.get("policy", defaults["policy"]) == defaults["policy"]:
        return defaults
    return {key: value for key, value in defaults.items() if key not in ("initial", "target", "behaviour")}


def _default_policy(problem: Problem, algorithm: str, given: Mapping[str, Any]) -> str:
    """The algorithm's own. But first parameters that people write down are those of the plainest family."""
    spaces = problem.observation_space, problem.action_space
    own = learner_class(algorithm).default_policy(*spaces)
    initial = Options.parse(given).initial
    if initial is None or "policy" in given or len(initial) == make_policy(own, _facts(problem)).size:
        return own
    return plainest_policy(*spaces)


def _with_room(options: Options, given: Mapping[str, Any]) -> Options:
    """A window must hold a batch. Whichever of the two the user did not choose gives way."""
    assert options.window
    if not options.batch or options.window >= options.batch:
        return options
    if "batch" in given and "window" in given:
        raise InputError(f"a window of {options.window} episodes cannot hold a batch of {options.batch}")
    if "window" in given:
        return replace(options, batch=options.window)
    return replace(options, window=options.batch)


def _facts(problem: Problem) -> ProblemFacts:
    def distribution(name: str, count: int | None) -> list[float] | None:
        stated = getattr(problem.functions, name, None)
        if stated is None:
            return None
        stated = np.asarray(stated, float)
        if stated.shape != (count,) or not np.isclose(stated.sum(), 1) or (stated < 0).any():
            raise InputError(f"a simulator's `{name}` must give a probability for each value, summing to 1")
        return list(stated.tolist())

    return {
        "observation_space": problem.observation_space.description,
        "action_space": problem.action_space.description,
        "time_limit": problem.time_limit,
        "starts": distribution("starts", problem.observation_space.count),
        "first_action": distribution(
            "first_action", (problem.action_space.scalar and problem.action_space.count) or None
        ),
    }
