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
from isac_dist.experiment.posing import Forerunner, pose, pose_new, require_metrics
from isac_dist.learners.base import Task
from isac_dist.learners.catalogue import ALGORITHMS, DEFAULT_ALGORITHM, algorithm, learner_class
from isac_dist.options.settings import CODE_OPTIONS, LEAST_WIDTH, SHARED_OPTIONS, Budget, Options
from isac_dist.policies.catalogue import is_built_in, make_policy, plainest_policy, rule_of
from isac_dist.policies.determinism import require_learnable
from isac_dist.problems.exact import Exact, TooLargeError
from isac_dist.problems.fingerprint import fingerprint
from isac_dist.problems.loading import Problem
from isac_dist.rollout.player import Player


@dataclass(frozen=True)
class Experiment:
    problem: Problem
    task: Task
    budget: Budget = field(default_factory=Budget)
    """For a new run that is given none."""

    @classmethod
    def new(
        cls, given: Mapping[str, Any], width: int = LEAST_WIDTH, forerunner: Forerunner | None = None
    ) -> Experiment:
        """Fill what the user left out from the problem's defaults, then from the algorithm's.

        `width` is the default number of simulators to keep busy, for a learner that sizes its own batches.
        """
        given, objects = named(given)
        asked = Options.parse(given)
        _ = asked.watched  # A formula that does not parse is named before any simulation.
        problem, settled, start = pose_new(asked, objects, forerunner)
        given |= settled
        if start and isinstance(asked.initial, dict):
            del given["initial"]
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
        options = Options.parse(chosen)
        task = Task.of(options, _facts(problem, options, objects), objects)
        first = np.append(start, task.policy.initial(options.seed)[len(start) :])
        if (
            forerunner
            and forerunner.result
            and len(forerunner.result) == len(first)
            and _continues(forerunner.options, options)
        ):
            first[len(start) :] = forerunner.result[len(start) :]
        task = task._replace(options=replace(options, initial=options.initial or first.tolist()))
        defaults = {"initial": first, **learner.defaults(task)}
        budget = defaults.pop("budget", Budget(iterations=200))
        options = _with_room(Options.parse(defaults | chosen), given)
        if name == DEFAULT_ALGORITHM:
            options = replace(options, baseline=_baseline(task), source=None)
        experiment = cls(problem, task._replace(options=options), budget)
        experiment._require_sound()
        return experiment

    @classmethod
    def of(cls, options: Options, objects: Mapping[str, Any], known: ProblemFacts) -> Experiment:
        """From complete options and facts, as they were stored, and the objects that a store cannot hold."""
        if references.is_object_label(options.problem) and "problem" not in objects:
            raise InputError(
                f"the problem was the object {options.problem}; pass it again, in Python, as problem="
            )
        problem = pose(options, objects, known)
        offered = named({**problem.defaults, **problem.defaults.get(options.algorithm or "", {})})[1]
        own = {
            key: value
            for key, value in offered.items()
            if getattr(options, key) == references.object_label(value)
        }
        objects = own | dict(objects)
        return cls(problem, Task.of(options, _facts(problem, options, objects), objects))

    def facts(self) -> ProblemFacts:
        return _facts(self.problem, self.task.options, self.task.objects)

    def description(self) -> Description:
        recorded = self.problem.recorded
        shown: dict[str, Any] = {
            "costs": self.problem.costs,
            "optimum": self._optimum(),
            "fingerprint": recorded.get("fingerprint", {}) if recorded else fingerprint(self.problem),
        }
        if varied := [variable.name for variable in self.task.policy.variables if "simulator" in variable.of]:
            shown["varied"] = varied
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
        exact = self._exact
        with np.errstate(all="ignore"):
            try:
                value = exact.value(self.task.policy, parameters, self.task.options.gamma) if exact else None
            except np.linalg.LinAlgError:  # The policy never ends an episode.
                return None
        return value if value is not None and math.isfinite(value) else None

    def _require_sound(self) -> None:
        options = self.task.options
        policy = self.task.policy
        own = algorithm(options.algorithm)
        first = (
            policy.initial(options.seed) if own.learns_values else policy.checked(options.initial, "initial")
        )
        if not own.varies and (options.vary or (self._optimises and policy.rule(first))):
            raise InputError(
                f"the algorithm {options.algorithm} cannot tune a rule or vary keywords; auto can"
            )
        if options.objective and not options.objective.is_linear and options.algorithm != DEFAULT_ALGORITHM:
            raise InputError(
                f"the algorithm {options.algorithm} needs an objective that is linear; auto does not"
            )
        if self._optimises:
            require_learnable(policy, first)

        def metrics() -> set[str]:
            if self.problem.model:
                return set(self.problem.metrics)
            return set(Player(self.problem, policy, options.seed).play(first, range(1)).metrics)

        require_metrics(self.problem, options, metrics)

    def _optimum(self) -> Optimum | None:
        exact = self._exact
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
    def _exact(self) -> Exact | None:
        """A solver knows the built-in families, and no user's rule."""
        return self.problem.exact if self._optimises and not self.task.policy.variables else None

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


def _continues(theirs: Options, options: Options) -> bool:
    """Whether a source's learned parameters mean the same in this run."""
    return (theirs.policy, list(theirs.vary or ())) == (options.policy, list(options.vary or ()))


def _baseline(task: Task) -> list[float]:
    """Values that it leaves out are the start's."""
    start = task.policy.checked(task.options.initial, "initial").tolist()
    given = task.options.baseline
    if isinstance(given, dict):
        return task.policy.variables.changed(start, given)
    for column, number in zip(task.policy.variables.columns, given or (), strict=False):
        column.checked(number)
    return list(task.policy.checked(start if given is None else given, "baseline").tolist())


def _problems_defaults(problem: Problem, algorithm: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those for this algorithm over the general ones. Parameters hold only for the family they came with."""
    general = {key: value for key, value in problem.defaults.items() if key not in ALGORITHMS}
    Options.parse({**general, **given})  # A misspelt one is named, although it would go unused.
    policy = _default_policy(problem, algorithm, given)
    defaults = {"policy": policy, **general, **problem.defaults.get(algorithm, {})}
    if "vary" in given:
        defaults["policy"] = "flexible"  # It can take the varied numbers as inputs.
    elif given.get("policy", defaults["policy"]) == defaults["policy"]:
        return defaults
    return {key: value for key, value in defaults.items() if key not in ("initial", "target", "behaviour")}


def _default_policy(problem: Problem, algorithm: str, given: Mapping[str, Any]) -> str:
    """The algorithm's own. But first parameters that people write down are those of the plainest family."""
    spaces = problem.observation_space, problem.action_space
    own = learner_class(algorithm).default_policy(*spaces)
    options = Options.parse(given)
    if options.initial is None or given.keys() & {"policy", "vary"}:
        return own
    if len(options.initial) == make_policy(own, _facts(problem, options, {})).size:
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


def _facts(problem: Problem, options: Options, objects: Mapping[str, Any]) -> ProblemFacts:
    def distribution(name: str, count: int | None) -> list[float] | None:
        stated = getattr(problem.functions, name, None)
        if stated is None:
            return None
        stated = np.asarray(stated, float)
        if stated.shape != (count,) or not np.isclose(stated.sum(), 1) or (stated < 0).any():
            raise InputError(f"a simulator's `{name}` must give a probability for each value, summing to 1")
        return list(stated.tolist())

    facts: ProblemFacts = {
        "observation_space": problem.observation_space.description,
        "action_space": problem.action_space.description,
        "time_limit": problem.time_limit,
        "starts": distribution("starts", problem.observation_space.count),
        "first_action": distribution(
            "first_action", (problem.action_space.scalar and problem.action_space.count) or None
        ),
    }
    if problem.recorded:
        facts |= {"starts": problem.recorded["starts"], "first_action": problem.recorded["first_action"]}
    if options.vary or rule_of(objects.get("policy", options.policy)):
        facts["first_action"] = None  # A rule takes every decision.
    if problem.model:
        facts["model"] = problem.model
    return facts
