"""From a run's options to its problem, policy and learner."""

import importlib.metadata
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from isac_dist.core import references
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.learners.auto import AutoLearner
from isac_dist.learners.base import Learner, Task
from isac_dist.learners.collect import Collector
from isac_dist.learners.gradient.learner import GradientLearner, IsacLearner
from isac_dist.learners.td.learner import TdLearner
from isac_dist.options.settings import CODE_OPTIONS, SHARED_OPTIONS, Budget, Options
from isac_dist.policies.catalogue import default_policy, is_built_in
from isac_dist.policies.determinism import require_learnable
from isac_dist.problems.exact import TooLargeError
from isac_dist.problems.fingerprint import fingerprint
from isac_dist.problems.loading import Problem, load_problem

DEFAULT_ALGORITHM = "auto"
LEARNERS: dict[str, Any] = {
    "auto": AutoLearner,
    "isac": IsacLearner,
    "is": GradientLearner,
    "td": TdLearner,
    "collect": Collector,
}


@dataclass(frozen=True)
class Experiment:
    problem: Problem
    task: Task
    budget: Budget = field(default_factory=Budget)
    """For a new run that is given none."""

    @classmethod
    def new(cls, given: Mapping[str, Any], width: int = 4) -> "Experiment":
        """Fill what the user left out from the problem's defaults, then from the algorithm's.

        `width` is the default number of simulators to keep busy, for a learner that sizes its own batches.
        """
        given, objects = named(given)
        asked = Options.parse(given)
        problem = load_problem(objects.get("problem", asked.problem), asked.arg)
        general = {key: value for key, value in problem.defaults.items() if key not in LEARNERS}
        algorithm = Options.parse({**general, **given}).algorithm or DEFAULT_ALGORITHM
        learner = LEARNERS[algorithm]
        usable = SHARED_OPTIONS | learner.OPTIONS
        if unused := given.keys() - usable:
            raise InputError(f"the algorithm {algorithm} has no use for the option {min(unused).rstrip('_')}")
        policy = default_policy(problem.observation_space, problem.action_space)
        offered = {
            "policy": policy,
            "algorithm": algorithm,
            "width": width,
            **general,
            **problem.defaults.get(algorithm, {}),
        }
        if given.get("policy", offered["policy"]) != offered["policy"]:  # Those were another family's.
            offered = {
                key: value for key, value in offered.items() if key not in ("initial", "target", "behaviour")
            }
        if given.get("method") in ("ordinary", "weighted"):
            offered.pop("features", None)
        offered, own_objects = named(
            {key: value for key, value in offered.items() if key in usable and key not in given}
        )
        chosen, objects = offered | given, own_objects | objects
        task = Task.of(Options.parse(chosen), _facts(problem), objects)
        defaults = {"initial": task.policy.initial(task.options.seed), **learner.defaults(task)}
        budget = defaults.pop("budget", Budget(iterations=200))
        options = _with_room(Options.parse(defaults | chosen), given)
        experiment = cls(problem, task._replace(options=options), budget)
        if experiment._optimises:
            require_learnable(task.policy, task.policy.checked(options.initial, "initial"))
        return experiment

    @classmethod
    def of(cls, options: Options, objects: Mapping[str, Any]) -> "Experiment":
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

    def facts(self) -> dict[str, Any]:
        """What must hold of the problem for as long as the run lives."""
        return _facts(self.problem)

    def description(self) -> dict[str, Any]:
        """What readers of the store need to know of the problem, so that they need not load it."""
        exact = self.problem.exact if self._optimises else None
        try:
            best = exact.best(self.task.policy, self.task.options.gamma) if exact else None
        except TooLargeError:
            best = None
        at = None if best is None or best.parameters is None else best.parameters.tolist()
        optimum = best and {"value": best.value, "parameters": at}
        shown = {"costs": self.problem.costs, "optimum": optimum, "fingerprint": fingerprint(self.problem)}
        return self.facts() | self.provenance() | shown

    def provenance(self) -> dict[str, Any]:
        """What tells an edit of the user's code from an upgrade of the libraries."""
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

    @property
    def _optimises(self) -> bool:
        return self.task.options.algorithm not in ("td", "collect")


def make_learner(task: Task) -> Learner:
    learner: Learner = LEARNERS[task.options.algorithm or DEFAULT_ALGORITHM](task)
    return learner


def named(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options as a store can hold them, and the objects among them, which it cannot."""
    options, objects = dict(given), {}
    for key in CODE_OPTIONS & given.keys():
        if isinstance(given[key], str | os.PathLike):
            options[key] = references.absolute(os.fspath(given[key]))
        else:
            options[key], objects[key] = references.object_label(given[key]), given[key]
    return options, objects


def _with_room(options: Options, given: Mapping[str, Any]) -> Options:
    """A window must hold a batch. Whichever of the two the user did not choose gives way."""
    assert options.window
    if not options.batch or options.window >= options.batch:
        return options
    if "batch" in given and "window" in given:
        raise InputError(f"a window of {options.window} episodes cannot hold a batch of {options.batch}")
    return options.model_copy(
        update={"batch": options.window} if "window" in given else {"window": options.batch}
    )


def _facts(problem: Problem) -> dict[str, Any]:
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
