"""The estimators by name, on one sample, for any number of targets."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.errors import InputError
from isac_dist.core.results import Estimator
from isac_dist.offpolicy.critics import counted
from isac_dist.offpolicy.critics.base import Critic
from isac_dist.offpolicy.critics.linear import ActionValues, Basis, StateValues
from isac_dist.offpolicy.estimators import importance, per_decision
from isac_dist.offpolicy.estimators.isac import StartFeatures, Systems, isac, window_systems
from isac_dist.offpolicy.lstd import Lstd
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.target import Target
from isac_dist.offpolicy.value import doubt, logged
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.background import Background, rare_variance
from isac_dist.offpolicy.window import Window
from isac_dist.policies.base import Policy

DEFAULT_ESTIMATOR: Estimator = "wdr"
_JACKKNIFE = 10


class Result(NamedTuple):
    """The value's error is about the sum of `influence` [episodes] and of noise of `other_variance`."""

    value: float
    influence: Array
    other_variance: float = 0.0
    totals: Array | None = None
    """What a critic leaves of each return, the background's too. Without a critic that is all of it."""
    start_values: Array | float = 0.0
    """The part of each return that a known start distribution takes out of the noise."""


class Evaluator:
    """`features` chooses a linear critic where a counted model would be the default.

    The `background` trains the critic and widens intervals, but enters no value.
    """

    def __init__(
        self,
        sample: Sample,
        policy: Policy,
        features: Any = None,
        lambda_: float = 1.0,
        background: Sequence[Source] = (),
    ) -> None:
        self._sample = sample
        self._policy = policy
        self._features = features
        self._lambda = lambda_
        self._background = Background(sample, background)
        self._whole = self._background.whole
        self._on_whole = functools.lru_cache(1)(self._target_on_whole)
        self._neighbours = functools.lru_cache(1)(self._background.neighbours)

    def answer(self, parameters: Array, estimator: Estimator = DEFAULT_ESTIMATOR) -> Answer:
        target = Target(self._sample, self._policy, parameters)
        if not self._sample.has_probabilities:
            return self._unweighted(target, estimator)
        if estimator in ("isac", "direct"):
            return self._checked(target, estimator)
        return self._weighted(target, estimator)

    def result(self, parameters: Array) -> Result:
        """Of the default estimator."""
        target = Target(self._sample, self._policy, parameters)
        return self._widened(target, self._wdr(target))

    def _weighted(self, target: Target, estimator: Estimator) -> Answer:
        sample = self._sample
        log_weights = target.log_weights if estimator in ("is", "wis") else target.log_weights_that_count
        ess = target.effective_sample_size(log_weights)
        tail = doubt.tail_index(log_weights, ess)
        reason = self._contradiction or doubt.overlap_doubt(target, log_weights, ess, tail)
        if not ess:
            return Answer.unknown(reason or "the policy could have played none of the episodes")
        result = self._widened(target, getattr(self, f"_{estimator}")(target))
        spread = _spread(sample.returns, result.start_values)
        margin = doubt.margin(sample.by_cluster(result.influence), result.other_variance, ess, spread)
        nearby = self._whole.returns[self._neighbours(self._on_whole(target))]
        reason = reason or doubt.sameness_doubt(np.append(sample.returns, nearby))
        return Answer(result.value, self._stderr(result), margin, ess, tail, reason)

    def _widened(self, target: Target, result: Result) -> Result:
        """A few episodes may lack the rare ones that their neighbours show, so room is left for those."""
        if not self._background.episodes:
            return result
        totals = self._whole.returns if result.totals is None else result.totals
        nearby = rare_variance(totals[self._neighbours(self._on_whole(target))])
        own = rare_variance(totals[self._background.episodes :])
        missed = max(nearby - own, 0.0) / max(target.effective_sample_size(target.log_weights_that_count), 1)
        return result._replace(other_variance=result.other_variance + missed)

    def _checked(self, target: Target, estimator: Estimator) -> Answer:
        """These two keep their critic's bias, so their interval reaches over that of `wdr`."""
        check = self._weighted(target, "wdr")
        if not check.ess:
            return check
        if estimator == "direct":
            value = self._direct(self._whole_critic, target)
            stderr = math.hypot(check.stderr, value - check.value)
            own = check.stderr
        else:
            result = self._isac(target)
            value = result.value
            stderr = self._stderr(result)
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
        value = self._direct(self._whole_critic, target)
        parts = np.array([self._direct(critic, target, kept) for critic, kept in self._jackknife])
        influence = (parts - parts.mean()) * math.sqrt(1 - 1 / len(parts))
        margin = doubt.margin(influence, 0.0, len(self._sample), _spread(self._sample.returns))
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

        def noise(result: Result) -> float:
            return self._stderr(self._widened(target, result))

        if noise(result) <= noise(self._wis(target)):
            return result
        return min(result, self._wpdis(target), key=noise)

    def _isac(self, target: Target) -> Result:
        estimate = isac(target.log_weights, *self._isac_parts)
        of_starts = max(estimate.stderr**2 - float(estimate.sensitivity @ estimate.sensitivity), 0)
        return Result(estimate.value, estimate.sensitivity, of_starts)

    def _doubly_robust(self, target: Target, average: Callable[[Array], tuple[float, Array]]) -> Result:
        """V at the start plus the weighted residuals (Jiang and Li, 2016).

        Each half of the episodes is judged by the critic of the other, or its residuals would look too small.
        """
        sample = self._sample
        whole = self._whole
        background = self._background
        starts = sample.starts
        residuals = np.empty(whole.episodes.steps)
        own = np.empty(len(whole))
        others = 0 * starts.others.probabilities
        for half, (critic, inside) in enumerate(self._halves):
            values = critic(self._on_whole(target))
            assert values.fill
            places = background.episodes + inside if half else self._with_background(inside)
            values.fill(residuals, places)
            own[places] = values.own_starts[places]
            others += values.other_starts * len(inside) / len(sample)
        # Only an episode's own start adds noise, so spare resets and a stated distribution take some out.
        removed = (1 - starts.own_weight * len(sample)) * own
        totals = run_sums(residuals, whole.episodes.offsets) + own - removed if background.episodes else None
        own = own[background.episodes :]
        removed = removed[background.episodes :]
        start = self._start_value(own, others)
        correction, influence = average(residuals[background.steps :])
        of_spare_resets = starts.own_weight**2 * float(((others - start) ** 2).sum())
        influence = influence + starts.own_weight * (own - start)
        return Result(start + correction, influence, of_spare_resets, totals, removed)

    def _ordinary(self, target: Target) -> Callable[[Array], tuple[float, Array]]:
        return lambda terms: per_decision.ordinary(target.log_prefixes, terms, self._sample.episodes.offsets)

    def _direct(self, critic: Critic, target: Target, places: Array | slice = slice(None)) -> float:
        values = critic(self._on_whole(target))
        return self._start_value(values.own_starts[self._background.episodes :][places], values.other_starts)

    def _start_value(self, at_own_starts: Array, at_other_starts: Array) -> float:
        starts = self._sample.starts
        return float(
            starts.own_weight * len(self._sample) * at_own_starts.mean()
            + starts.others.probabilities @ at_other_starts
        )

    def _stderr(self, result: Result) -> float:
        shares = self._sample.by_cluster(result.influence)
        return math.sqrt(shares @ shares + result.other_variance)

    def _target_on_whole(self, target: Target) -> Target:
        return Target(self._whole, self._policy, target.parameters) if self._background.episodes else target

    def _with_background(self, places: Array) -> Array:
        """From places in the sample to places in the whole, after all of the background's."""
        return np.append(np.arange(self._background.episodes), self._background.episodes + places)

    def _critic(self, places: Array) -> Critic:
        """Fitted to the background, and to these of the sample's episodes."""
        whole = self._whole
        places = self._with_background(places)
        if self._features is None and counted.suits(whole):
            return counted.CountedModel(whole, places)
        return (StateValues if whole.has_probabilities else ActionValues)(self._basis, places)

    def _split(self, count: int) -> list[tuple[Array, Array]]:
        """The places outside and inside each part. A lone part with no background stands for both."""
        folds = self._sample.folds(count)
        inside = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        if len(inside) == 1 and not self._background.episodes:
            return [(inside[0], inside[0])]
        return [(np.flatnonzero(folds != folds[own[0]]), own) for own in inside]

    @functools.cached_property
    def _contradiction(self) -> str | None:
        return logged.contradiction(self._sample) if self._sample.has_logs else None

    @functools.cached_property
    def _rewards(self) -> Array:
        episodes = self._sample.episodes
        return np.asarray(episodes.rewards * self._sample.discounts[episodes.times])

    @functools.cached_property
    def _basis(self) -> Basis:
        return Basis(self._whole, self._features)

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
    def _isac_parts(self) -> tuple[Systems, StartFeatures]:
        sample = self._sample
        features = self._basis.features
        window = Window(self._policy, len(sample))
        window.extend(sample.episodes, {})
        systems = window_systems(window, Lstd(features, sample.gamma, self._lambda))
        return systems, StartFeatures.of(sample.starts, features)


def _spread(returns: Array, start_values: Array | float = 0.0) -> float:
    """How far one more episode might differ. Where none did, by all that it earns."""
    if not np.ptp(returns):
        return float(abs(returns[0]))
    return float(min(returns.std(), (returns - start_values).std()))
