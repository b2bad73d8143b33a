"""From a run's options to its problem, policy and learner."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.learners.base import Learner, Task
from isac_dist.learners.gradient import GradientLearner, IsacLearner
from isac_dist.options import Options
from isac_dist.policies.catalogue import default_policy, make_policy
from isac_dist.problems.loading import Problem, load_problem

LEARNERS: dict[str, Any] = {"isac": IsacLearner, "is": GradientLearner}


@dataclass(frozen=True)
class Experiment:
    problem: Problem
    task: Task

    @classmethod
    def new(cls, given: Mapping[str, Any]) -> "Experiment":
        """Fill what the user left out from the problem's defaults, then from the algorithm's."""
        asked = Options.parse(given)
        problem = load_problem(asked.problem, asked.arg)
        general = {key: value for key, value in problem.defaults.items() if key not in LEARNERS}
        algorithm = Options.parse({**general, **given}).algorithm
        chosen = {
            "policy": default_policy(problem.observation_space, problem.action_space),
            **general,
            **problem.defaults.get(algorithm, {}),
            **given,
        }
        task = _task(Options.parse(chosen), problem)
        initial = task.policy.initial(task.options.seed)
        options = Options.parse({**LEARNERS[algorithm].defaults(task), "initial": initial, **chosen})
        task.policy.checked(options.initial, "initial")
        assert options.window and options.batch
        if options.window < options.batch:
            shrunk = {"batch": options.window} if "batch" not in given else {"window": options.batch}
            if shrunk.keys() <= given.keys():
                raise InputError(
                    f"a window of {options.window} episodes cannot hold a batch of {options.batch}"
                )
            options = options.model_copy(update=shrunk)
        return cls(problem, task._replace(options=options))

    @classmethod
    def of(cls, options: Options) -> "Experiment":
        """From complete options, as they were stored."""
        problem = load_problem(options.problem, options.arg)
        return cls(problem, _task(options, problem))

    def description(self) -> dict[str, Any]:
        """What readers of the store need to know of the problem, so that they need not load it."""
        problem = self.problem
        best = problem.exact.best(self.task.policy, self.task.options.gamma) if problem.exact else None
        return {
            "observation_space": problem.observation_space.description,
            "action_space": problem.action_space.description,
            "time_limit": problem.time_limit,
            "costs": problem.costs,
            "optimum": best
            and {
                "value": best.value,
                "parameters": None if best.parameters is None else best.parameters.tolist(),
            },
        }

    def exact_value(self, parameters: Array) -> float | None:
        exact = self.problem.exact
        value = exact.value(self.task.policy, parameters, self.task.options.gamma) if exact else None
        return value if value is not None and math.isfinite(value) else None


def make_learner(task: Task) -> Learner:
    learner: Learner = LEARNERS[task.options.algorithm](task)
    return learner


def _task(options: Options, problem: Problem) -> Task:
    assert options.policy
    policy = make_policy(options.policy, problem.observation_space, problem.action_space)
    stated = problem.functions.starts if problem.functions else None
    if stated is not None:
        stated = np.asarray(stated, float)
        if stated.shape != (problem.observation_space.count,) or not np.isclose(stated.sum(), 1):
            raise InputError(
                "a simulator's `starts` must give a probability for each observation, summing to 1"
            )
    return Task(options, policy, problem.time_limit, stated)
