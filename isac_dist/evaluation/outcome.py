"""What a finished run says of the policy that it hands over."""

from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.results import FreshValue, Outcome, Value
from isac_dist.evaluation.evidence import Evidence, caveat
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.settings import SettingsEvidence
from isac_dist.experiment import Experiment
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.policies.rules import Rule
from isac_dist.problems.fingerprint import fingerprint
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration, RunRecord

_UNCHECKED = (
    "no episode was left to check this policy, and those that it was fitted to would flatter it. "
    "`isac evaluate --fresh 30` plays some"
)


def outcome(reader: RunReader, experiment: Experiment, check: range) -> Outcome:
    """`check` numbers the stored episodes of the final check, of which there may be none."""
    record = reader.record()
    before, after = record.description.get("fingerprint", {}), fingerprint(experiment.problem)
    state = [name for name in before if before[name] != after.get(name)]
    return _values(reader, record, experiment, check) | {"simulator_state": state}


def _values(reader: RunReader, record: RunRecord, experiment: Experiment, check: range) -> Outcome:
    options = experiment.task.options
    latest = next(iter(reader.latest()), None)
    if algorithm(options.algorithm).learns_values:
        return {"value": _learned(latest).doubted(caveat(reader, record)).as_json()}
    parameters = np.array(latest.parameters if latest else options.initial)
    is_fitted = latest is not None and algorithm(options.algorithm).optimises
    family = experiment.task.policy
    evidence = Evidence(reader, record, None if isinstance(family, Rule) else family, Behaviours())
    judged = check if is_fitted else evidence.recent(latest) if latest else range(FIRST_CHECK)
    episodes, steps = reader.totals(judged)
    answer = Answer.unknown(_UNCHECKED if latest else "the run has stored no episode")
    with threadpool_limits(1):  # The number of threads changes how BLAS rounds.
        if episodes and options.vary:
            answer = SettingsEvidence([reader], options).own(parameters) or answer
        elif episodes:
            judging = evidence.source(reader.chunks(judged))
            background = (
                evidence.source(reader.chunks(evidence.recent(latest))) if latest and is_fitted else []
            )
            judge = Judge(judging, background, record.description, options.gamma, family, options.objective)
            answer = judge.answer(parameters)
    value: Value = {**answer.doubted(caveat(reader, record)).as_json(), "episodes": episodes, "steps": steps}
    found: Outcome = {"value": value, "exact": experiment.exact_value(parameters)}
    if is_fitted and options.fresh != 0:
        found["fresh"] = cast(FreshValue, {**value, "estimate": value["value"]})
    return found


def _learned(update: Iteration | None) -> Answer:
    """The value of td's target is what td learns."""
    if update is None or update.estimate is None:
        return Answer.unknown("the run has learned no value")
    stderr = np.nan if update.stderr is None else update.stderr
    margin = np.nan if update.high is None else update.high - update.estimate
    return Answer(update.estimate, stderr, margin, update.ess, 0.0, update.doubt)
