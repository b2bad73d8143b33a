"""What would this policy have earned? Answered from stored episodes."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

import numpy as np

from isac_dist.api.families import Families
from isac_dist.api.stored_run import StoredRun, as_runs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_object_label
from isac_dist.core.results import Evaluation
from isac_dist.evaluation.evidence import Evidence
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.pooling import PooledRuns
from isac_dist.evaluation.sameness import common_description
from isac_dist.evaluation.settings import SettingsEvidence
from isac_dist.evaluation.summary import summarise
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR
from isac_dist.options.definitions import checked, documented
from isac_dist.options.keywords import EvaluateOptions, Numbers
from isac_dist.options.parsing import numbers, vectors
from isac_dist.options.settings import Options
from isac_dist.policies.base import Policy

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
    runs = as_runs(name, asked.get("store"), asked.get("trust", False))
    records = [run.record() for run in runs]
    with contextlib.ExitStack() as stack:
        simulator = None
        if asked.get("fresh") or ("problem" in asked and records[0].is_log):  # A log takes its spaces.
            simulator = stack.enter_context(_simulator(runs[0], asked.get("problem"), asked.get("arg")))
        problem = simulator.problem if simulator else None
        facts = common_description(records, problem, asked.get("allow_changes", False))
        families = Families(runs[0], facts, asked.get("policy"))
        behaviours = Behaviours()
        evidence = []
        for run, record in zip(runs, records, strict=True):
            played = None if asked.get("ratios") == "own" else families.played_by(run)
            evidence.append(Evidence(stack.enter_context(run.reader()), record, played, behaviours))
        asking = _Asking(PooledRuns(evidence, facts, asked.get("window")), families, simulator, asked)
        if parameters is not None and "at" in asked:
            raise InputError("give --at or --parameters, not both")
        if records[0].variables and families.is_the_runs:
            return asking.about_settings(parameters)
        if "at" in asked:
            rules = [(families.rule_at(values), values) for values in asked["at"]]
            return [asking.about(rule, np.zeros((1, 0)))[0] | {"settings": values} for rule, values in rules]
        family = families.target
        targets = (
            families.default_targets(evidence[0]) if parameters is None else _targets(parameters, family)
        )
        if asked.get("estimator") == "isac" and "features" not in asked:
            return asking.about(family, targets, _own_critic(runs[0]))
        return asking.about(family, targets)


class _Asking(NamedTuple):
    pool: PooledRuns
    families: Families
    simulator: LoadedSimulator | None
    asked: dict[str, Any]

    def about(
        self, family: Policy, targets: Array, critic: tuple[Any, float] | None = None
    ) -> list[Evaluation]:
        """By importance sampling. `critic` is the features and λ."""
        pool = self.pool
        estimator = self.asked.get("estimator", DEFAULT_ESTIMATOR)
        critic = critic or (self.asked.get("features"), 1.0)
        check = self._fresh_check(family)
        found = {}
        for places, (judging, background, reason) in pool.splits(targets):
            judge = Judge(judging, background, pool.facts, self._gamma, family, pool.objective, critic)
            for place in places:
                answer = judge.answer(targets[place], estimator).doubted(reason)
                shown = self._checked(check, targets[place], answer, background + judging)
                found[place] = shown | {"estimator": estimator, "episodes": len(judge.sample)}
        return [found[place] for place in range(len(targets))]

    def about_settings(self, parameters: Numbers | None) -> list[Evaluation]:
        """No two settings of a deterministic rule overlap, so these are not weighted."""
        first = self.pool.runs[0]
        variables = first.record.variables
        for name in sorted(self.asked.keys() & {"estimator", "features", "ratios", "window"}):
            raise InputError(
                f"a run with --vary is not evaluated by importance sampling, and has no use for {name}"
            )
        result = summarise(first.reader, first.record)["parameters"]
        if parameters is None:
            targets = np.array([variables.changed(result, values) for values in self.asked.get("at", [{}])])
        else:
            targets = _targets(parameters, self.families.target)
        options = replace(Options.from_json(first.record.options), gamma=self._gamma)
        evidence = SettingsEvidence([run.reader for run in self.pool.runs], options)
        check = self._fresh_check(self.families.target) if self.simulator else None
        return [
            self._checked(check, target, evidence.answer(target).doubted(self.pool.caveat), [])
            | {"estimator": "surrogate", "episodes": evidence.episodes, "settings": variables.named(target)}
            for target in targets
        ]

    @property
    def _gamma(self) -> float:
        return float(self.asked["gamma"]) if "gamma" in self.asked else self.pool.gamma()

    def _fresh_check(self, family: Policy) -> FreshCheck | None:
        if not (self.simulator and self.asked.get("fresh")):
            return None
        from isac_dist.evaluation.fresh import FreshCheck

        return FreshCheck(self.pool, self.simulator, family, self._gamma, self.asked.get("step_timeout"))

    def _checked(
        self, check: FreshCheck | None, target: Array, answer: Answer, stored: list[Source]
    ) -> Evaluation:
        fresh = check(target, self.asked["fresh"], answer, stored) if check else None
        if fresh and not fresh["agrees"]:
            answer = answer.doubted("fresh episodes disagree with it")
        shown = {**answer.as_json(), **({"fresh": fresh} if fresh else {}), "parameters": target.tolist()}
        return cast(Evaluation, shown)


@contextlib.contextmanager
def _simulator(run: StoredRun, given: Any, arg: Any) -> Iterator[LoadedSimulator]:
    """`arg` gives again those of the stored arguments that hold a password."""
    from isac_dist.evaluation.fresh import LoadedSimulator
    from isac_dist.experiment.posing import pose

    with run.code("problem", problem=given, arg=arg) as code:
        source = code.source("problem")
        if is_object_label(source):
            raise InputError(
                f"fresh episodes need a simulator, and that of {run.name!r} was {source}. "
                "Name one with --problem, or pass it, in Python, as problem="
            )
        record = run.record()
        problem = pose(code.options, {"problem": source}, None if record.is_log else record.description)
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
