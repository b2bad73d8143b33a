"""The estimators by name, on one sample, for any number of targets."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.estimators import importance
from isac_dist.estimators.isac import Starts, Systems, isac, window_systems
from isac_dist.estimators.lstd import Lstd
from isac_dist.evaluation import doubt, model, per_decision
from isac_dist.evaluation.critic import Critic, Values
from isac_dist.evaluation.linear import ActionValues, Basis, StateValues
from isac_dist.evaluation.sample import Sample
from isac_dist.evaluation.target import Target
from isac_dist.policies.base import Policy
from isac_dist.weights import effective_sample_size, normalised
from isac_dist.window import Window

Estimator = Literal["is", "wis", "pdis", "wpdis", "isac", "direct", "dr", "wdr"]
DEFAULT_ESTIMATOR: Estimator = "wdr"
_JACKKNIFE = 10


class Result(NamedTuple):
    """The value's error is about the sum of `influence` [episodes] and of noise of `other_variance`."""

    value: float
    influence: Array
    other_variance: float = 0.0


class Answer(NamedTuple):
    """`reason` says why the interval should not be believed, if it should not."""

    value: float
    stderr: float
    margin: float
    ess: float
    tail: float
    reason: str | None


class Evaluator:
    """`features` chooses a linear critic where a counted model would be the default."""

    def __init__(self, sample: Sample, policy: Policy, features: Any = None, lambda_: float = 1.0) -> None:
        self._sample, self._policy, self._features, self._lambda = sample, policy, features, lambda_

    def answer(self, parameters: Array, estimator: Estimator) -> Answer:
        target = Target(self._sample, self._policy, parameters)
        if not self._sample.has_probabilities:
            return self._unweighted(target, estimator)
        if estimator in ("isac", "direct"):
            return self._checked(target, estimator)
        return self._weighted(target, estimator)

    def _weighted(self, target: Target, estimator: Estimator) -> Answer:
        sample, whole = self._sample, estimator in ("is", "wis")
        result: Result = getattr(self, f"_{estimator}")(target)
        log_weights = target.log_weights if whole else target.log_weights_that_count
        ess = effective_sample_size(sample.by_cluster(normalised(log_weights)))
        tail = doubt.tail_index(log_weights, ess)
        margin = doubt.margin(sample.by_cluster(result.influence), result.other_variance, ess, sample.returns)
        reason = doubt.overlap_doubt(target, log_weights, ess, tail)
        return Answer(result.value, self._stderr(result), margin, ess, tail, reason)

    def _checked(self, target: Target, estimator: Estimator) -> Answer:
        """These two keep their critic's bias, so their interval reaches over that of `wdr`."""
        check = self._weighted(target, "wdr")
        if estimator == "direct":
            value = self._start_value(self._whole_critic(target))
            stderr = math.hypot(check.stderr, value - check.value)
            own = check.stderr
        else:
            result = self._isac(target)
            value, stderr = result.value, self._stderr(result)
            own = stderr
        gap = abs(value - check.value)
        biased = gap > 2 * math.hypot(check.margin, 2 * own)
        reason = "the critic disagrees with the episodes' own rewards, so it fits poorly" if biased else None
        margin = max(gap + check.margin, 2 * stderr)
        return check._replace(value=value, stderr=stderr, margin=margin, reason=check.reason or reason)

    def _unweighted(self, target: Target, estimator: Estimator) -> Answer:
        """The direct estimate, with the noise that a jackknife finds in it."""
        if estimator != "direct":
            raise InputError(
                f"the estimator {estimator} needs the probability of each action taken, which these episodes "
                "lack. Only --estimator direct does without."
            )
        value = self._start_value(self._whole_critic(target))
        parts = np.array([self._start_value(critic(target), kept) for critic, kept in self._jackknife])
        influence = (parts - parts.mean()) * math.sqrt(1 - 1 / len(parts))
        margin = doubt.margin(influence, 0.0, len(self._sample), self._sample.returns)
        reason = "the episodes have no probabilities, so neither overlap nor the critic's bias can be checked"
        return Answer(value, float(np.linalg.norm(influence)), margin, 0.0, 0.0, reason)

    def _is(self, target: Target) -> Result:
        estimate = importance.ordinary(target.log_weights, self._sample.returns)
        return Result(estimate.value, estimate.sensitivity - estimate.sensitivity.mean())

    def _wis(self, target: Target) -> Result:
        estimate = importance.weighted(target.log_weights, self._sample.returns)
        return Result(estimate.value, estimate.sensitivity)

    def _pdis(self, target: Target) -> Result:
        return Result(*self._ordinary(target)(self._rewards))

    def _wpdis(self, target: Target) -> Result:
        return Result(*target.step_weights.weighted(self._rewards))

    def _dr(self, target: Target) -> Result:
        return self._doubly_robust(target, self._ordinary(target))

    def _wdr(self, target: Target) -> Result:
        """A critic that only adds noise gives way to the critic zero, with which this is `wpdis`."""
        result = self._doubly_robust(target, target.step_weights.weighted)
        if self._stderr(result) <= self._stderr(self._wis(target)):
            return result
        return min(result, self._wpdis(target), key=self._stderr)

    def _isac(self, target: Target) -> Result:
        estimate = isac(target.log_weights, *self._isac_parts)
        of_starts = max(estimate.stderr**2 - float(estimate.sensitivity @ estimate.sensitivity), 0)
        return Result(estimate.value, estimate.sensitivity, of_starts)

    def _doubly_robust(self, target: Target, average: Callable[[Array], tuple[float, Array]]) -> Result:
        """V at the start plus the weighted residuals (Jiang and Li, 2016).

        Each half of the episodes is judged by the critic of the other, or its residuals would look too small.
        """
        sample, starts = self._sample, self._sample.starts
        residuals, own, others = np.empty(sample.episodes.steps), np.empty(len(sample)), 0 * starts.weights
        for critic, places in self._halves:
            values = critic(target)
            assert values.fill
            values.fill(residuals, places)
            own[places] = values.own_starts[places]
            others += values.other_starts * len(places) / len(sample)
        start = self._start_value(Values(own, others, None))
        correction, influence = average(residuals)
        of_spare_resets = starts.own**2 * float(((others - start) ** 2).sum())
        return Result(start + correction, influence + starts.own * (own - start), of_spare_resets)

    def _ordinary(self, target: Target) -> Callable[[Array], tuple[float, Array]]:
        return lambda terms: per_decision.ordinary(target.log_prefixes, terms, self._sample.episodes.offsets)

    def _start_value(self, values: Values, places: Array | slice = slice(None)) -> float:
        starts = self._sample.starts
        own = starts.own * len(self._sample) * values.own_starts[places].mean()
        return float(own + starts.weights @ values.other_starts)

    def _stderr(self, result: Result) -> float:
        shares = self._sample.by_cluster(result.influence)
        return math.sqrt(shares @ shares + result.other_variance)

    def _critic(self, places: Array) -> Critic:
        if self._features is None and model.suits(self._sample):
            return model.CountedModel(self._sample, places)
        return (StateValues if self._sample.has_probabilities else ActionValues)(self._basis, places)

    def _split(self, count: int) -> list[tuple[Array, Array]]:
        """The places outside and inside each part. A lone part has to stand for both."""
        folds = self._sample.folds(count)
        inside = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        return [(np.flatnonzero(folds != folds[own[0]]) if folds.any() else own, own) for own in inside]

    @functools.cached_property
    def _rewards(self) -> Array:
        episodes = self._sample.episodes
        return np.asarray(episodes.rewards * self._sample.discounts[episodes.times])

    @functools.cached_property
    def _basis(self) -> Basis:
        return Basis(self._sample, self._features)

    @functools.cached_property
    def _whole_critic(self) -> Critic:
        return self._critic(np.arange(len(self._sample)))

    @functools.cached_property
    def _halves(self) -> list[tuple[Critic, Array]]:
        return [(self._critic(outside), inside) for outside, inside in self._split(2)]

    @functools.cached_property
    def _jackknife(self) -> list[tuple[Critic, Array]]:
        return [(self._critic(outside), outside) for outside, _ in self._split(_JACKKNIFE)]

    @functools.cached_property
    def _isac_parts(self) -> tuple[Systems, Starts]:
        sample, starts = self._sample, self._sample.starts
        rows, weights = starts.observations, starts.weights
        if starts.own:
            rows = np.concatenate([sample.episodes.first_observations, rows])
            weights = np.full(len(rows), starts.own)
        lstd = Lstd(self._basis.features, sample.gamma, self._lambda)
        draws = len(rows) if starts.own else math.inf
        window = Window(self._policy, len(sample))
        window.extend(sample.episodes, {})
        return window_systems(window, lstd), Starts(self._basis.at_start(rows), weights, draws)
