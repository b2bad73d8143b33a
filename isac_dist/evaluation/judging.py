"""A policy's value from weighted episodes, under an objective that need not be linear."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.objective import Objective
from isac_dist.core.results import Estimator
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.target import Target
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR, Evaluator
from isac_dist.offpolicy.weights import normalised
from isac_dist.policies.base import Policy


class Judge:
    """`critic` is the features and λ."""

    def __init__(
        self,
        judging: list[Source],
        background: Sequence[Source],
        facts: Any,
        gamma: float,
        family: Policy,
        objective: Objective | None,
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
        """An objective that is not linear is replaced by its tangent at the policy's own means."""
        if not (objective := self._objective):
            return self._evaluator.answer(parameters, estimator)
        gamma = self.sample.gamma
        weights = normalised(Target(self.sample, self._family, parameters).log_weights)
        means = weights @ objective.totals(self.sample.episodes, gamma)
        if not np.isfinite(objective.value(means)):
            return Answer.unknown("the objective is not a number at this policy's means")
        judging, background = (
            [source._replace(episodes=objective.linearised(source.episodes, means)) for source in part]
            for part in self._parts
        )
        evaluator = Evaluator(Sample(judging, self._facts, gamma), self._family, *self._critic, background)
        return evaluator.answer(parameters, estimator)
