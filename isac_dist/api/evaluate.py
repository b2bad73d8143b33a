"""What would this policy have earned? Answered from stored episodes."""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from isac_dist.api.run import Run, as_runs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, nearest
from isac_dist.core.references import is_object_label
from isac_dist.evaluation.pooling import Pool
from isac_dist.evaluation.sameness import common_description
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR, Estimator, Evaluator
from isac_dist.options.settings import Model, numbers, vectors
from isac_dist.policies.base import Policy
from isac_dist.storage.store.location import StoreName
from isac_dist.storage.store.records import IMPORTED

if TYPE_CHECKING:
    from isac_dist.evaluation.fresh import LoadedSimulator


class Question(Model):
    estimator: Estimator = DEFAULT_ESTIMATOR
    window: int | None = Field(None, ge=1, le=10**12)
    gamma: float | None = Field(None, ge=0, le=1)
    ratios: Literal["own", "mixture"] = "mixture"
    fresh: int = Field(0, ge=0, le=10**6)
    step_timeout: float | None = Field(None, gt=0)
    allow_changes: bool = False


def evaluate(
    name: str | Run | Sequence[str | Run],
    parameters: Any = None,
    *,
    store: StoreName = None,
    policy: Any = None,
    problem: Any = None,
    features: Any = None,
    arg: Any = None,
    trust: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """An answer for each policy, from the episodes of one run or of several runs of one problem.

    `parameters` is one vector or a list of vectors; for a policy of one parameter, each number is a
    policy. The default is the first run's result. `policy` is the family, by default the first run's.
    `options` are `estimator`, `window`, `gamma`, `ratios`, `fresh`, `step_timeout` and `allow_changes`.
    Only `fresh` runs the simulator, which `problem` replaces if it was an object or has moved. `arg` gives
    it its passwords again. `trust` allows the code that somebody else's run names or holds.
    """
    if unknown := options.keys() - Question.model_fields.keys():
        known = [
            *Question.model_fields,
            "parameters",
            "store",
            "policy",
            "problem",
            "features",
            "arg",
            "trust",
        ]
        raise InputError(f"unknown option {min(unknown)!r}.{nearest(min(unknown), known)}")
    asked, runs = Question.parse(options), as_runs(name, store, trust)
    with _simulation(runs[0], problem, arg, asked) as simulation:
        simulator = simulation.problem if simulation else None
        pool = Pool(runs, common_description(runs, simulator, asked.allow_changes), policy)
        family = pool.target_family
        targets = pool.default_targets() if parameters is None else _targets(parameters, family)
        gamma = pool.gamma() if asked.gamma is None else asked.gamma
        lambda_ = 1.0
        if asked.estimator == "isac" and features is None:
            features, lambda_ = _own_critic(runs[0])
        check = None
        if simulation and asked.fresh:
            from isac_dist.evaluation.fresh import FreshCheck

            check = FreshCheck(pool, simulation, gamma, asked.fresh, asked.step_timeout)
        rows: dict[int, dict[str, Any]] = {}
        for places, split in pool.splits(targets, asked.window, mixture=asked.ratios == "mixture"):
            sample = Sample(split.judging, pool.description, gamma)
            evaluator = Evaluator(sample, family, features, lambda_, split.background)
            for place in places:
                answer = evaluator.answer(targets[place], asked.estimator).doubted(split.reason)
                row = check(targets[place], answer, split) if check else answer.as_json()
                facts = {"estimator": asked.estimator, "episodes": len(sample)}
                rows[place] = row | facts | {"parameters": targets[place].tolist()}
    return [rows[place] for place in range(len(targets))]


def _simulation(
    run: Run, given: Any, arg: Any, asked: Question
) -> AbstractContextManager["LoadedSimulator | None"]:
    """Loaded to play fresh episodes, or to tell a log's spaces."""
    if not (asked.fresh or (given is not None and run.record().algorithm == IMPORTED)):
        return contextlib.nullcontext()
    from isac_dist.evaluation.fresh import simulator_of

    return simulator_of(run, given, arg)


def _targets(given: Any, family: Policy) -> Array:
    """[policies, size]. An array of that shape is a sweep, in a file too; a table of logits is one policy."""
    if isinstance(given, str | Path):
        given = [given]
    if isinstance(given, list | tuple) and any(isinstance(item, str | Path) for item in given):
        listed = [row for item in given for row in _rows_of(item, family.size)]
    else:
        try:
            listed = vectors(given)
        except ValueError as error:
            raise InputError(f"parameters cannot be used: {error}") from None
        if len({len(row) for row in listed}) == 1 and len(listed) * len(listed[0]) == family.size:
            listed = [numbers(listed)]
    if not all(listed):
        raise InputError("parameters holds no numbers")
    return family.checked_many(listed, "parameters")


def _rows_of(item: Any, size: int) -> list[list[float]]:
    flat = numbers(item)
    is_file = isinstance(item, str | Path) and Path(item).suffix.lower() == ".npy"
    if is_file and flat and len(flat) == size * len(np.atleast_1d(np.load(item, mmap_mode="r"))):
        return [flat[start : start + size] for start in range(0, len(flat), size)]
    return [flat]


def _own_critic(run: Run) -> tuple[Any, float]:
    """The features and λ of a run that learned by the ISAC estimate, so that the two agree."""
    options = run.record().options
    if options.get("algorithm") != "isac":
        return None, 1.0
    with run.code("features") as code:
        features = code.source("features")
    return None if is_object_label(features) else features, options["lambda_"]
