"""What would this policy have earned? Answered from stored episodes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from isac_dist.api.pooling import Pool
from isac_dist.api.run import Run, as_runs
from isac_dist.arrays import Array
from isac_dist.errors import InputError, nearest
from isac_dist.evaluation.evaluator import DEFAULT_ESTIMATOR, Answer, Estimator, Evaluator
from isac_dist.options import Model, numbers, vectors
from isac_dist.policies.base import Policy
from isac_dist.references import is_object_label
from isac_dist.storage.location import StoreName


class Question(Model):
    estimator: Estimator = DEFAULT_ESTIMATOR
    window: int | None = Field(None, ge=1, le=10**12)
    gamma: float | None = Field(None, ge=0, le=1)
    ratios: Literal["own", "mixture"] = "mixture"
    fresh: int = Field(0, ge=0, le=10**6)
    step_timeout: float | None = Field(None, gt=0)


def evaluate(
    name: str | Run | Sequence[str | Run],
    parameters: Any = None,
    *,
    store: StoreName = None,
    policy: Any = None,
    problem: Any = None,
    features: Any = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """An answer for each policy, from the episodes of one run or of several runs of one problem.

    `parameters` is one vector or a list of vectors; for a policy of one parameter, each number is a
    policy. The default is the first run's result. `policy` is the family, by default the first run's.
    `options` are `estimator`, `window`, `gamma`, `ratios`, `fresh` and `step_timeout`. Only `fresh` loads
    the simulator, which `problem` replaces if it was an object or has moved.
    """
    if unknown := options.keys() - Question.model_fields.keys():
        known = [*Question.model_fields, "parameters", "store", "policy", "problem", "features"]
        raise InputError(f"unknown option {min(unknown)!r}.{nearest(min(unknown), known)}")
    asked, pool = Question.parse(options), Pool(as_runs(name, store), policy)
    family = pool.target_family()
    targets = pool.default_targets() if parameters is None else _targets(parameters, family)
    gamma = pool.gamma() if asked.gamma is None else asked.gamma
    check = None
    if asked.fresh:
        from isac_dist.api.fresh import FreshCheck

        check = FreshCheck(pool.runs[0], problem, family, gamma, asked.fresh, asked.step_timeout)
    sample = pool.sample(asked.window, gamma, mixture=asked.ratios == "mixture")
    lambda_ = 1.0
    if asked.estimator == "isac" and features is None:
        features, lambda_ = _own_critic(pool.records[0].options, pool.runs[0].objects)
    evaluator, rows = Evaluator(sample, family, features, lambda_), []
    shared = {"estimator": asked.estimator, "episodes": len(sample)}
    for target in targets:
        row = _row(evaluator.answer(target, asked.estimator)) | shared | {"parameters": target.tolist()}
        rows.append(check(target, row) if check else row)
    return rows


def _row(answer: Answer) -> dict[str, Any]:
    return {
        "value": answer.value,
        "stderr": answer.stderr,
        "interval": [answer.value - answer.margin, answer.value + answer.margin],
        "ess": answer.ess,
        "tail": answer.tail,
        "reliable": answer.reason is None,
        "reason": answer.reason,
    }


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


def _own_critic(options: Mapping[str, Any], objects: Mapping[str, Any]) -> tuple[Any, float]:
    """The features and λ of a run that learned by the ISAC estimate, so that the two agree."""
    if options.get("algorithm") != "isac":
        return None, 1.0
    stored = None if is_object_label(options["features"]) else options["features"]
    return objects.get("features", stored), options["lambda_"]
