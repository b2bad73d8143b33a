"""One update: refit the critic, take a natural-gradient step as long as the evidence allows, and repeat."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto import evidence
from isac_dist.learners.auto.advantages import Advantages, bootstrapped, whole_returns
from isac_dist.learners.auto.critic import RidgeCritic
from isac_dist.learners.auto.geometry import Geometry, geometry
from isac_dist.learners.auto.sample import WeightedSteps

# The rate of a step is _CAUTIOUS where groups of episodes disagree, and up to _BOLD more where they agree.
_CAUTIOUS, _BOLD = 0.05, 0.5
_OWN_AGREEMENT = 0.7  # The weight of agreement on a coordinate itself, beside that on the whole gradient.
_STEP_DIVERGENCE, _UPDATE_DIVERGENCE = 0.08, 0.5
_REFITS, _STEPS = 3, 2
# The weight of the stored actions' mean log-probability, in standard errors of the mean advantage. It keeps a
# policy over discrete actions from becoming surer than the data, after which it would learn little more.
_BARRIER = 2.0


class Position(NamedTuple):
    """A policy, with the critic fitted for it."""

    parameters: Array
    log_probs: Array
    geometry: Geometry
    advantages: Callable[[float], Advantages]
    gradients: Callable[[float], Array]
    """For a λ: each group's gradient, [groups, parameters]."""

    def correlations(self, lambda_: float) -> Array:
        """Of the advantages with each whitened score."""
        return np.asarray(
            self.geometry.whiten(self.gradients(lambda_).sum(axis=0))
            / max(self.advantages(lambda_).deviation, 1e-300)
        )


class Update:
    def __init__(
        self,
        sample: WeightedSteps,
        critic: RidgeCritic,
        initial: Array,
        episode_weights: Callable[[Array], Array],
    ) -> None:
        self._sample, self._critic, self._initial = sample, critic, initial
        self._episode_weights, policy = episode_weights, sample.policy
        # Tables and Gaussians have exact means to the same end, in exploration.py.
        is_barred = policy.action_space.count is not None and not (policy.is_table or critic.trusted)
        self._barrier = is_barred * _BARRIER * sample.episodes.steps**-1.5

    def at(self, parameters: Array) -> Position:
        sample = self._sample
        log_probs, pull = sample.linearise_groups(parameters)
        weights = sample.weigh(log_probs)
        values = self._critic.fit(weights)

        @functools.cache
        def advantages(lambda_: float) -> Advantages:
            if lambda_ == 1:
                return whole_returns(sample, values, self._episode_weights(parameters))
            return bootstrapped(sample, self._critic, values, weights, lambda_)

        gradients = functools.cache(lambda lambda_: pull(advantages(lambda_).terms))
        shape = geometry(sample, parameters, self._initial, weights.steps)
        return Position(parameters, weights.log_probs, shape, advantages, gradients)

    def improve(self, start: Position, lambda_: float, new_steps: int, gain: float) -> Array:
        """Follows the natural gradient for a time that grows with the root of the new steps.

        The time is in units of the advantages' deviation, so the rewards' scale is irrelevant, and the
        distance covered is proportional to the gradient's z-score. It is longer if the groups agree.
        """
        position, advantages = start, start.advantages(lambda_)
        if not advantages.deviation > 1e-9 * np.abs(self._sample.episodes.rewards).max():
            return start.parameters
        groups = start.geometry.whiten(start.gradients(lambda_))
        agreement = _OWN_AGREEMENT * evidence.agreement(groups[:, :, None]) + (
            1 - _OWN_AGREEMENT
        ) * evidence.agreement(groups)
        rates, remaining = (
            _CAUTIOUS + _BOLD * agreement**2,
            gain * math.sqrt(new_steps) / advantages.deviation,
        )
        for refit in range(_REFITS):
            parameters, remaining = self._climb(position, position.advantages(lambda_), rates, remaining)
            moved = _divergence(advantages.weights, self._sample.log_probs(parameters) - start.log_probs)
            if remaining <= 0 or refit == _REFITS - 1 or moved > gain * _UPDATE_DIVERGENCE:
                break
            position = self.at(parameters)
        return parameters

    def gain_over(self, position: Position, lambda_: float, other: Array) -> float:
        """How much more an episode earns at `position` than at the parameters `other`, by the critic."""
        advantages = position.advantages(lambda_)
        weights = _moved(advantages.weights, self._sample.log_probs(other) - position.log_probs)
        return float(-weights @ advantages.values * self._sample.discounts.sum() / len(self._sample.episodes))

    def _climb(
        self, position: Position, advantages: Advantages, rates: Array, time: float
    ) -> tuple[Array, float]:
        """With the critic held still. Returns the time that is left, which is none once the top is near."""
        sample, shape = self._sample, position.geometry
        parameters, weights, log_probs = position.parameters, advantages.weights, position.log_probs
        barrier = self._barrier * advantages.deviation
        for _ in range(_STEPS):
            terms = weights * (advantages.values - weights @ advantages.values) + barrier
            gradient = sample.policy.linearise(parameters, sample.decisions).pull(sample.gather(terms))
            whitened = shape.whiten(gradient) * rates
            if not (length := float(np.linalg.norm(whitened))) > 0:
                return parameters, 0.0
            duration = min(time, math.sqrt(2 * _STEP_DIVERGENCE) / length)
            for fraction in (1, 0.5, 0.25, 0.1, 0.03):
                move = np.clip(fraction * duration * shape.direction(whitened), -shape.reach, shape.reach)
                trial = sample.log_probs(parameters + move)
                moved = _moved(advantages.weights, trial - position.log_probs)
                gained = (moved - weights) @ advantages.values + barrier * np.sum(trial - log_probs)
                enough = gained > 0.3 * max(float(gradient @ move), 0)
                if enough and _divergence(weights, trial - log_probs) < 2 * _STEP_DIVERGENCE:
                    break
            else:
                return parameters, 0.0
            parameters, weights, log_probs, time = parameters + move, moved, trial, time - duration
            if time <= 0 or fraction < 0.25:
                return parameters, 0.0
        return parameters, time


def _divergence(weights: Array, log_ratios: Array) -> float:
    """Kullback-Leibler, for each step, by an estimate whose every term is positive."""
    change = np.clip(log_ratios, -50, 5)
    return float(weights @ (np.expm1(change) - change))


def _moved(weights: Array, log_ratios: Array) -> Array:
    """The weights of the same states, with their actions chosen by another policy."""
    moved = weights * np.exp(np.minimum(np.nan_to_num(log_ratios, nan=-np.inf), 5))
    return np.asarray(moved / max(moved.sum(), 1e-300))
