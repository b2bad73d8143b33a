"""What a finished run says of the policy that it hands over, and of its gain over the baseline."""

from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK
from isac_dist.core.results import Baseline, FreshValue, Outcome, Value
from isac_dist.evaluation import pairs
from isac_dist.evaluation.evidence import UNPLAYED, Evidence, caveat
from isac_dist.evaluation.figures import Estimate, figures, from_nothing, from_own
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.settings import SettingsEvidence
from isac_dist.experiment import Experiment
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.own import own_value
from isac_dist.policies.rules import Rule
from isac_dist.problems.fingerprint import fingerprint
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration

_UNCHECKED = (
    "no episode was left to check this policy, and those that it was fitted to would flatter it. "
    "`isac evaluate --fresh 30` plays some"
)
_UNPAIRED = (
    "too few episodes were left to play the baseline; `isac evaluate --baseline` with `--fresh 30` plays some"
)


def outcome(reader: RunReader, experiment: Experiment, check: range) -> Outcome:
    """`check` numbers the stored episodes of the final check, of which there may be none."""
    record = reader.record()
    before = record.description.get("fingerprint", {})
    after = before if experiment.problem.recorded else fingerprint(experiment.problem)
    found: Outcome = {"simulator_state": [name for name in before if before[name] != after.get(name)]}
    latest = next(iter(reader.latest()), None)
    if algorithm(record.algorithm).learns_values:
        return found | {"value": _learned(latest).doubted(caveat(reader, record)).as_json()}
    with threadpool_limits(1):  # The number of threads changes how BLAS rounds.
        return found | _Ending(reader, experiment, latest, check).outcome()


class _Ending:
    def __init__(
        self, reader: RunReader, experiment: Experiment, latest: Iteration | None, check: range
    ) -> None:
        record = reader.record()
        self._reader = reader
        self._experiment = experiment
        self._latest = latest
        self._options = options = experiment.task.options
        self._family = family = experiment.task.policy
        self._facts = record.description
        self._caveat = caveat(reader, record)
        self._evidence = Evidence(reader, record, None if isinstance(family, Rule) else family, Behaviours())
        self._result = np.array(latest.parameters if latest else options.initial)
        self._is_fitted = latest is not None and algorithm(options.algorithm).optimises
        self._judged = (
            check if self._is_fitted else self._evidence.recent(latest) if latest else range(FIRST_CHECK)
        )
        self._is_offline = latest is not None and not latest.episodes and not check
        self._settings = SettingsEvidence([reader], options) if options.vary else None

    def outcome(self) -> Outcome:
        episodes, steps = self._reader.totals(self._judged)
        answer, estimate = (
            self._from_sources(self._result) if self._is_offline else self._from_own_episodes(episodes)
        )
        value: Value = {**answer.doubted(self._caveat).as_json(), "episodes": episodes, "steps": steps}
        found: Outcome = {"value": value, "exact": self._experiment.exact_value(self._result)}
        found |= cast(Outcome, figures(estimate, self._names, self._options.conditions, self._caveat))
        if self._is_fitted and self._options.fresh != 0 and not self._is_offline:
            found["fresh"] = cast(FreshValue, {**value, "estimate": value["value"]})
        if self._latest and self._options.baseline is not None:
            found["gain"], found["baseline"] = self._compared(
                np.array(self._options.baseline), answer, estimate
            )
        return found

    @property
    def _names(self) -> list[str]:
        inherited = self._experiment.task.inheritance
        return sorted({*self._reader.metric_names(), *(inherited.episodes.metrics if inherited else ())})

    def _from_own_episodes(self, count: int) -> tuple[Answer, Estimate]:
        if not count:
            reason = _UNCHECKED if self._latest else "the run has stored no episode"
            return Answer.unknown(reason), from_nothing(reason)
        if self._settings:
            return self._settings.answer(self._result)
        evidence = self._evidence
        background = evidence.recent(self._latest) if self._latest and self._is_fitted else range(0)
        judge = self._judge(
            *(evidence.source(self._reader.chunks(part)) for part in (self._judged, background))
        )
        answer = judge.answer(self._result)
        return answer, judge.estimate(self._result, answer)

    def _from_sources(self, parameters: Array) -> tuple[Answer, Estimate]:
        if self._settings and self._settings.episodes:
            return self._settings.answer(parameters)
        if not (held_out := self._evidence.held_out()):
            return Answer.unknown(UNPLAYED), from_nothing(UNPLAYED)
        judge = self._judge(held_out, [])
        answer = judge.answer(parameters)
        return answer, judge.estimate(parameters, answer)

    def _compared(self, baseline: Array, answer: Answer, estimate: Estimate) -> tuple[Value, Baseline]:
        """`answer` and `estimate` are the result's."""
        assert self._latest
        options = self._options
        gain = pairs.stored_gain(self._reader, self._result, baseline, options.objective, options.gamma)
        played = self._reader.played_by(FIRST_BASELINE + self._latest.episodes)
        if np.array_equal(baseline, self._result):
            pass
        elif totals := pairs.checked(self._reader, played, options.objective, options.gamma):
            answer, estimate = own_value(totals.objective(options.objective)), from_own(totals)
        elif self._is_offline:
            answer, estimate = self._from_sources(baseline)
        else:
            answer, estimate = Answer.unknown(_UNPAIRED), from_nothing(_UNPAIRED)
        others = figures(estimate, self._names, options.conditions, self._caveat)
        shown = cast(Baseline, {"value": answer.doubted(self._caveat).as_json(), **others})
        if variables := self._family.variables:
            shown["settings"] = variables.named(baseline)
        gain = gain or self._unpaired(baseline)
        return {**gain.doubted(self._caveat).as_json(), "episodes": len(played)}, shown

    def _unpaired(self, baseline: Array) -> Answer:
        if self._settings and self._settings.episodes:
            return self._settings.gain(self._result, baseline)
        if not self._is_offline:
            return Answer.unknown(_UNPAIRED)
        if not (held_out := self._evidence.held_out()):
            return Answer.unknown(UNPLAYED)
        judge = self._judge(held_out, [])
        return judge.gain(self._result, judge, baseline)

    def _judge(self, judging: list[Source], background: list[Source]) -> Judge:
        options = self._options
        return Judge(judging, background, self._facts, options.gamma, self._family, options.objective)


def _learned(update: Iteration | None) -> Answer:
    """The value of td's target is what td learns."""
    if update is None or update.estimate is None:
        return Answer.unknown("the run has learned no value")
    stderr = np.nan if update.stderr is None else update.stderr
    margin = np.nan if update.high is None else update.high - update.estimate
    return Answer(update.estimate, stderr, margin, update.ess, 0.0, update.doubt)
