"""A policy's figures from weighted episodes, under an objective that need not be linear."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.formulas import Formula
from isac_dist.core.measures import Tangent, Totals
from isac_dist.core.results import Estimator
from isac_dist.evaluation.figures import Estimate, from_nothing
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.target import Target
from isac_dist.offpolicy.value import doubt
from isac_dist.offpolicy.value.answer import Answer, too_thin
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR, Evaluator
from isac_dist.offpolicy.weights import normalised
from isac_dist.policies.base import Policy

_UNDEFINED = "it is not a number at this policy's means"


class Judge:
    """`critic` is the features and λ."""

    def __init__(
        self,
        judging: list[Source],
        background: Sequence[Source],
        facts: Any,
        gamma: float,
        family: Policy,
        objective: Formula | None,
        critic: tuple[Any, float] = (None, 1.0),
    ) -> None:
        self.sample = Sample(judging, facts, gamma)
        self._parts = judging, background
        self._facts = facts
        self._family = family
        self._objective = None if objective is None or objective.is_linear else objective
        self._critic = critic
        self._evaluator = Evaluator(self.sample, family, *critic, background)

    def answer(self, parameters: Array, estimator: Estimator = DEFAULT_ESTIMATOR) -> Answer:
        if not (evaluator := self._evaluator_at(parameters)):
            return Answer.unknown(_UNDEFINED)
        answer = evaluator.answer(parameters, estimator)
        return answer.doubted(too_thin(self._objective, answer.ess))

    def gain(self, first: Array, other: Judge, second: Array) -> Answer:
        """Both judges have the same episodes, so the luck of each cancels as far as it counts for both."""
        if not self.sample.has_probabilities:
            return Answer.unknown("the episodes have no probabilities, so they cannot be paired")
        answers = self.answer(first), other.answer(second)
        evaluators = self._evaluator_at(first), other._evaluator_at(second)
        reason = answers[0].reason or (answers[1].reason and f"for the baseline, {answers[1].reason}")
        if not (evaluators[0] and evaluators[1] and all(answer.ess for answer in answers)):
            return Answer.unknown(reason or _UNDEFINED)
        one, two = evaluators[0].result(first), evaluators[1].result(second)
        ess = min(answer.ess for answer in answers)
        influence = self.sample.by_cluster(one.influence - two.influence)
        spare = one.other_variance + two.other_variance
        margin = doubt.margin(influence, spare, ess, float(self.sample.returns.std()))
        return Answer(
            one.value - two.value, math.sqrt(influence @ influence + spare), margin, ess, 0.0, reason
        )

    def estimate(self, parameters: Array, answer: Answer) -> Estimate:
        """By `wpdis`, which needs no critic. Each figure shares the doubts about the objective's `answer`."""
        if not answer.ess:
            return from_nothing(answer.reason or _UNDEFINED)
        sample = self.sample
        episodes = sample.episodes

        target = Target(sample, self._family, parameters) if episodes.metrics else None

        def estimate(subject: Formula | str) -> Answer:
            own = target or Target(sample, self._family, parameters)
            formula = None if isinstance(subject, str) else subject
            paid = (
                self._tangent(own, formula).paid(episodes, sample.gamma)
                if formula
                else episodes.metric(str(subject))
            )
            if not np.isfinite(paid).all():
                return Answer.unknown(_UNDEFINED)
            paid = paid * sample.discounts[episodes.times]
            value, influence = own.step_weights.weighted(paid)
            influence = sample.by_cluster(influence)
            spread = float(run_sums(paid, episodes.offsets).std()) or abs(value)
            margin = doubt.margin(influence, 0.0, answer.ess, spread)
            found = answer._replace(value=value, stderr=math.sqrt(influence @ influence), margin=margin)
            return found.doubted(too_thin(formula, answer.ess))

        return estimate

    @cached_property
    def _totals(self) -> Totals:
        return Totals.of(self.sample.episodes, self.sample.gamma)

    def _tangent(self, target: Target, formula: Formula) -> Tangent:
        weights = normalised(target.log_weights) if self.sample.has_probabilities else np.zeros(1)
        even = np.full(len(self.sample), 1 / len(self.sample))
        return Tangent(formula, self._totals.table(formula), weights if weights.sum() > 0 else even)

    def _evaluator_at(self, parameters: Array) -> Evaluator | None:
        """An objective that is not linear is replaced by its tangent at the policy's own means."""
        if not self._objective:
            return self._evaluator
        gamma = self.sample.gamma
        tangent = self._tangent(Target(self.sample, self._family, parameters), self._objective)
        if not math.isfinite(tangent.constant):
            return None

        def linearised(source: Source) -> Source:
            episodes = source.episodes
            return source._replace(
                episodes=replace(episodes, rewards=episodes.rewards + tangent.paid(episodes, gamma))
            )

        judging, background = (list(map(linearised, part)) for part in self._parts)
        return Evaluator(Sample(judging, self._facts, gamma), self._family, *self._critic, background)
