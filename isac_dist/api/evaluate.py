"""What would this policy have earned? Answered from stored episodes."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from isac_dist.api.families import Families
from isac_dist.api.stored_run import StoredRun, as_runs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_object_label, is_reference
from isac_dist.core.results import Evaluation
from isac_dist.evaluation.asking import Asking, Rival
from isac_dist.evaluation.evidence import Evidence
from isac_dist.evaluation.pooling import PooledRuns
from isac_dist.evaluation.sameness import common_description
from isac_dist.evaluation.summary import summarise
from isac_dist.experiment.posing import pose, require_known_metrics
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.options import ranges
from isac_dist.options.definitions import checked, documented
from isac_dist.options.keywords import EvaluateOptions, Numbers
from isac_dist.options.parsing import numbers, vectors
from isac_dist.options.settings import OBJECTIVES, Options
from isac_dist.policies.base import Policy
from isac_dist.storage.store.records import RunRecord

if TYPE_CHECKING:
    from isac_dist.evaluation.fresh import FreshCheck, LoadedSimulator


@documented
def evaluate(
    name: str | StoredRun | Sequence[str | StoredRun],
    parameters: Numbers | None = None,
    **options: Unpack[EvaluateOptions],
) -> list[Evaluation]:
    """An answer for each policy, from the episodes of one run or of several runs of one problem.

    `parameters` is one vector or a list of vectors; for a policy of one parameter, each number is a
    policy. `at` gives values by name instead. The default is the first run's result.
    """
    asked = checked(EvaluateOptions, options)
    if parameters is not None and "at" in asked:
        raise InputError("give --at or --parameters, not both")
    runs = as_runs(name, asked.get("store"), asked.get("trust", False))
    records = [run.record() for run in runs]
    question = _question(records[0], asked)
    is_rescored = (question.minimize, question.maximize) != tuple(map(records[0].options.get, OBJECTIVES))
    with contextlib.ExitStack() as stack:
        simulator = None
        if asked.get("fresh") or ("problem" in asked and records[0].is_log):  # A log takes its spaces.
            simulator = stack.enter_context(
                _simulator(runs[0], question, asked.get("problem"), asked.get("arg"))
            )
        problem = simulator.problem if simulator else None
        facts = common_description(records, problem, asked.get("allow_changes", False), is_rescored)
        families = Families(runs[0], facts, asked.get("policy"))
        behaviours = Behaviours()
        evidence = []
        for run, record in zip(runs, records, strict=True):
            played = None if asked.get("ratios") == "own" else families.played_by(run)
            objective = question.objective if is_rescored else None
            evidence.append(
                Evidence(stack.enter_context(run.reader()), record, played, behaviours, objective)
            )
        pool = PooledRuns(evidence, facts, asked.get("window"))
        if asked.keys() & {"constraints", *OBJECTIVES}:
            require_known_metrics(question, [*pool.metrics, *["reward"] * ("model" not in facts)])
        question = replace(question, gamma=asked["gamma"] if "gamma" in asked else pool.gamma())
        baseline = _baseline(asked["baseline"], families, evidence[0]) if "baseline" in asked else None
        asking = Asking(pool, question, asked, baseline, None)
        if simulator and asked.get("fresh"):
            asking = asking._replace(check=_fresh_check(asking, families, simulator))
        return _answers(asking, families, parameters, runs[0])


def _question(first: RunRecord, asked: Mapping[str, Any]) -> Options:
    """The run's options, with the objective and the constraints that are asked for."""
    anew = {key: asked.get(key) for key in OBJECTIVES} if asked.keys() & OBJECTIVES else {}
    question = Options.from_json(
        first.options | anew | {key: asked[key] for key in asked.keys() & {"constraints"}}
    )
    if question.constraints and not question.objective:  # So that a constraint may name the reward.
        return replace(question, maximize="reward")
    return question


def _answers(
    asking: Asking, families: Families, parameters: Numbers | None, first: StoredRun
) -> list[Evaluation]:
    asked = asking.asked
    evidence = asking.pool.runs[0]
    if evidence.record.variables and families.is_the_runs:
        for name in sorted(asked.keys() & {"estimator", "features", "ratios", "window"}):
            raise InputError(
                f"a run with --vary is not evaluated by importance sampling, and has no use for {name}"
            )
        family = families.target if asking.check else None
        if parameters is not None:
            return asking.about_settings(family, _targets(parameters, families.target))
        result = summarise(evidence.reader, evidence.record)["parameters"]
        targets = [evidence.record.variables.changed(result, values) for values in asked.get("at", [{}])]
        return asking.about_settings(family, np.array(targets))
    if "at" in asked:
        rules = [(families.rule_at(values), values) for values in asked["at"]]
        return [asking.about(rule, np.zeros((1, 0)))[0] | {"settings": values} for rule, values in rules]
    family = families.target
    chosen = families.default_targets(evidence) if parameters is None else _targets(parameters, family)
    is_isacs = asked.get("estimator") == "isac" and "features" not in asked
    return asking.about(family, chosen, _own_critic(first) if is_isacs else None)


def _baseline(given: Any, families: Families, first: Evidence) -> Rival:
    """Values by name that are left out are those of the run's own baseline, or else of its start."""
    record = first.record
    usual = record.options.get("baseline") or record.options["initial"]
    if callable(given) or (isinstance(given, str) and is_reference(given) and "=" not in given):
        return Rival(*families.other_rule(given, usual))
    try:
        values = ranges.start(given)
    except InputError as error:
        raise InputError(f"baseline cannot be used: {error}") from None
    if not isinstance(values, dict):
        return Rival(None, families.target.checked(values, "baseline"))
    if record.variables and families.is_the_runs:
        return Rival(None, np.array(record.variables.changed(usual, values)))
    return Rival(families.rule_at(values), np.zeros(0))


def _fresh_check(asking: Asking, families: Families, simulator: LoadedSimulator) -> FreshCheck:
    from isac_dist.evaluation.fresh import FreshCheck

    asked = asking.asked
    check = FreshCheck(asking.pool, simulator, asking.options, asked["fresh"], asked.get("step_timeout"))
    if asking.baseline:
        check.compare_with(asking.baseline.family or families.target, asking.baseline.parameters)
    return check


@contextlib.contextmanager
def _simulator(run: StoredRun, question: Options, given: Any, arg: Any) -> Iterator[LoadedSimulator]:
    """`arg` gives again those of the stored arguments that hold a password."""
    from isac_dist.evaluation.fresh import LoadedSimulator

    with run.code("problem", problem=given, arg=arg) as code:
        source = code.source("problem")
        if is_object_label(source):
            raise InputError(
                f"fresh episodes need a simulator, and that of {run.name!r} was {source}. "
                "Name one with --problem, or pass it, in Python, as problem="
            )
        record = run.record()
        options = replace(code.options, minimize=question.minimize, maximize=question.maximize)
        problem = pose(options, {"problem": source}, None if record.is_log else record.description)
        simulator = LoadedSimulator(problem, Path.cwd())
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
