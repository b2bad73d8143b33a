"""Answers about policies from pooled runs: values, metrics, constraints, and gains over a baseline."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from isac_dist.core.arrays import Array
from isac_dist.core.results import Evaluation
from isac_dist.evaluation.evidence import UNPLAYED
from isac_dist.evaluation.figures import Estimate, figures, from_nothing
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.pairs import stored_gain
from isac_dist.evaluation.pooling import PooledRuns, Split
from isac_dist.evaluation.settings import SettingsEvidence
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR
from isac_dist.options.settings import Options
from isac_dist.policies.base import Policy

if TYPE_CHECKING:
    from isac_dist.evaluation.fresh import FreshCheck


class Rival(NamedTuple):
    """The baseline."""

    family: Policy | None
    """If it is not that of the policies that are asked about."""
    parameters: Array


class Asking(NamedTuple):
    """`options` are the first run's, with any objective, constraints and discount that were asked for."""

    pool: PooledRuns
    options: Options
    asked: Mapping[str, Any]
    baseline: Rival | None
    check: FreshCheck | None

    def about(
        self, family: Policy, targets: Array, critic: tuple[Any, float] | None = None
    ) -> list[Evaluation]:
        """By importance sampling. `critic` is the features and λ."""
        estimator = self.asked.get("estimator", DEFAULT_ESTIMATOR)
        critic = critic or (self.asked.get("features"), 1.0)
        found = {}
        for places, split in self.pool.splits(targets):
            judge = self._judge(split, family, critic) if split.judging else None
            for place in places:
                target = targets[place]
                answer = (
                    judge.answer(target, estimator).doubted(split.reason)
                    if judge
                    else Answer.unknown(UNPLAYED)
                )
                estimate = judge.estimate(target, answer) if judge else from_nothing(UNPLAYED)
                shown = self._shown(family, target, answer, estimate, split.background + split.judging)
                if self.baseline:
                    shown["gain"] = (self._stored_gain(target) or self._gain(family, target)).as_json()
                found[place] = shown | {"estimator": estimator, "episodes": len(judge.sample) if judge else 0}
        return [found[place] for place in range(len(targets))]

    def about_settings(self, family: Policy | None, targets: Array) -> list[Evaluation]:
        """No two settings of a rule overlap, so these are not weighted. Only a fresh check needs `family`."""
        evidence = SettingsEvidence([run.reader for run in self.pool.runs], self.options)
        found = []
        for target in targets:
            answer, estimate = evidence.answer(target)
            shown = self._shown(family, target, answer.doubted(self.pool.caveat), estimate, [])
            if (baseline := self.baseline) and not baseline.family:
                gain = self._stored_gain(target) or evidence.gain(target, baseline.parameters)
                shown["gain"] = gain.doubted(self.pool.caveat).as_json()
            elif baseline:
                shown["gain"] = Answer.unknown(UNPLAYED).as_json()
            named = self.pool.runs[0].record.variables.named(target)
            found.append(shown | {"estimator": "surrogate", "episodes": evidence.episodes, "settings": named})
        return found

    def _judge(self, split: Split, family: Policy, critic: tuple[Any, float] = (None, 1.0)) -> Judge:
        options = self.options
        return Judge(*split[:2], self.pool.facts, options.gamma, family, options.objective, critic)

    def _stored_gain(self, target: Array) -> Answer | None:
        assert self.baseline
        options = self.options
        if self.baseline.family:
            return None
        reader = self.pool.runs[0].reader
        gain = stored_gain(reader, target, self.baseline.parameters, options.objective, options.gamma)
        return gain and gain.doubted(self.pool.caveat)

    def _gain(self, family: Policy, target: Array) -> Answer:
        assert self.baseline
        other, parameters = self.baseline
        ((_, split),) = self.pool.splits(target[None], parameters)
        if not split.judging:
            return Answer.unknown(UNPLAYED)
        judge = self._judge(split, family)
        return judge.gain(target, self._judge(split, other) if other else judge, parameters).doubted(
            split.reason
        )

    def _shown(
        self, family: Policy | None, target: Array, answer: Answer, estimate: Estimate, stored: list[Source]
    ) -> Evaluation:
        fresh = self.check(family, target, answer, stored) if self.check and family else None
        if fresh and not fresh["agrees"]:
            answer = answer.doubted("fresh episodes disagree with it")
        others = figures(estimate, self.pool.metrics, self.options.conditions, self.pool.caveat)
        shown = {
            **answer.as_json(),
            **others,
            **({"fresh": fresh} if fresh else {}),
            "parameters": target.tolist(),
        }
        return cast(Evaluation, shown)
