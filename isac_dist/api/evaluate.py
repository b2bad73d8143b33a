"""What would this policy have earned? Answered from stored episodes."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from isac_dist.api.families import Families
from isac_dist.api.stored_run import StoredRun, as_runs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_object_label
from isac_dist.core.results import Evaluation
from isac_dist.evaluation.evidence import Evidence
from isac_dist.evaluation.pooling import PooledRuns
from isac_dist.evaluation.sameness import common_description
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR, Evaluator
from isac_dist.options.definitions import checked, documented
from isac_dist.options.keywords import EvaluateOptions, Numbers
from isac_dist.options.parsing import numbers, vectors
from isac_dist.policies.base import Policy

if TYPE_CHECKING:
    from isac_dist.evaluation.fresh import LoadedSimulator


@documented
def evaluate(
    name: str | StoredRun | Sequence[str | StoredRun],
    parameters: Numbers | None = None,
    **options: Unpack[EvaluateOptions],
) -> list[Evaluation]:
    """An answer for each policy, from the episodes of one run or of several runs of one problem.

    `parameters` is one vector or a list of vectors; for a policy of one parameter, each number is a
    policy. The default is the first run's result.
    """
    asked = checked(EvaluateOptions, options)
    runs = as_runs(name, asked.get("store"), asked.get("trust", False))
    records = [run.record() for run in runs]
    with contextlib.ExitStack() as stack:
        simulator = None
        if asked.get("fresh") or ("problem" in asked and records[0].is_log):  # A log takes its spaces.
            simulator = stack.enter_context(_simulator(runs[0], asked.get("problem"), asked.get("arg")))
        problem = simulator.problem if simulator else None
        facts = common_description(records, problem, asked.get("allow_changes", False))
        families = Families(runs[0], facts, asked.get("policy"))
        family = families.target
        behaviours = Behaviours()
        evidence = []
        for run, record in zip(runs, records, strict=True):
            played = None if asked.get("ratios") == "own" else families.played_by(run)
            evidence.append(Evidence(stack.enter_context(run.reader()), record, played, behaviours))
        targets = (
            families.default_targets(evidence[0]) if parameters is None else _targets(parameters, family)
        )
        critic = asked.get("features"), 1.0
        if asked.get("estimator") == "isac" and "features" not in asked:
            critic = _own_critic(runs[0])
        pool = PooledRuns(evidence, facts, asked.get("window"))
        found = dict(_evaluations(pool, family, targets, critic, simulator, asked))
    return [found[place] for place in range(len(targets))]


def _evaluations(
    pool: PooledRuns,
    family: Policy,
    targets: Array,
    critic: tuple[Any, float],
    simulator: LoadedSimulator | None,
    asked: dict[str, Any],
) -> Iterator[tuple[int, Evaluation]]:
    """Each with its target's place. `critic` is the features and λ."""
    gamma = asked["gamma"] if "gamma" in asked else pool.gamma()
    estimator = asked.get("estimator", DEFAULT_ESTIMATOR)
    check = None
    if simulator and asked.get("fresh"):
        from isac_dist.evaluation.fresh import FreshCheck

        check = FreshCheck(pool, simulator, family, gamma, asked.get("step_timeout"))
    for places, split in pool.splits(targets):
        sample = Sample(split.judging, pool.facts, gamma)
        evaluator = Evaluator(sample, family, *critic, split.background)
        for place in places:
            answer = evaluator.answer(targets[place], estimator).doubted(split.reason)
            fresh = check(targets[place], asked["fresh"], answer, split) if check else None
            if fresh and not fresh["agrees"]:
                answer = answer.doubted("fresh episodes disagree with it")
            facts = {"estimator": estimator, "episodes": len(sample), "parameters": targets[place].tolist()}
            yield (
                place,
                cast(Evaluation, {**answer.as_json(), **({"fresh": fresh} if fresh else {}), **facts}),
            )


@contextlib.contextmanager
def _simulator(run: StoredRun, given: Any, arg: Any) -> Iterator[LoadedSimulator]:
    """`arg` gives again those of the stored arguments that hold a password."""
    from isac_dist.evaluation.fresh import LoadedSimulator
    from isac_dist.problems.loading import load_problem

    with run.code("problem", problem=given, arg=arg) as code:
        source = code.source("problem")
        if is_object_label(source):
            raise InputError(
                f"fresh episodes need a simulator, and that of {run.name!r} was {source}. "
                "Name one with --problem, or pass it, in Python, as problem="
            )
        simulator = LoadedSimulator(load_problem(source, code.options.arg), Path.cwd())
    with contextlib.closing(simulator.problem):
        yield simulator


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


def _own_critic(run: StoredRun) -> tuple[Any, float]:
    """The features and λ of a run that learned by the ISAC estimate, so that the two agree."""
    options = run.record().options
    if not algorithm(run.record().algorithm).has_isac_critic:
        return None, 1.0
    with run.code("features") as code:
        features = code.source("features")
    return None if is_object_label(features) else features, options["lambda_"]
