"""What a step pays, and where it leads on average, as smooth functions of the state and the action."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.encoding import Encoding, telling_columns
from isac_dist.learners.auto.critics.kernels import Smoother, kernel_scale, similarity, spread_out, thinning
from isac_dist.learners.auto.critics.polynomial import SparseQuadratic
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps


class Forecast(NamedTuple):
    """A row for each decision."""

    rewards: Array
    continues: Array
    following: Array
    """The mean of the next state, encoded."""
    features: Array
    """The decision's similarity to each of the smoother's centres."""
    others: Array


class Model:
    """For each output a sparse quadratic, and a Gaussian process for what that leaves.

    `states`, `following` and `fitted` are of the steps that it was fitted to. `relevance` weighs each
    encoded column of a state.
    """

    def __init__(
        self, steps: DistinctSteps, seen: Space, done: Space, settings: Settings, rng: np.random.Generator
    ) -> None:
        few = thinning(len(steps.counts), settings.subsample)
        columns = telling_columns(steps.observations[few], steps.rewards[few], settings.inputs)
        self.observations = Encoding(seen, steps.observations, columns)
        self._actions = Encoding(done, steps.actions, np.arange(done.width))
        self.states = self.observations(steps.observations)
        self.following = self.observations(steps.following)
        inputs = np.hstack([self.states, self._actions(steps.actions)])
        outputs = np.column_stack([steps.rewards, steps.continues, steps.others, self.following])
        self._paid = paid = 2 + steps.others.shape[1]
        weights = steps.counts / np.maximum(np.abs(inputs).max(axis=1) / settings.outlier, 1) ** 4

        reach = settings.reach * np.ptp(outputs, axis=0)
        reach[1] = 0  # The chance of going on has no room beyond its range.
        self._lowest = outputs.min(axis=0) - reach
        self._lowest[0] = -np.inf  # A floor under rewards would make wild actions look harmless.
        self._highest = outputs.max(axis=0) + reach

        self._trend = SparseQuadratic(inputs, outputs, weights, settings.trend)
        relevance = _relevance(self._trend.uses | (not settings.trend), paid, done.width)
        self.relevance = relevance[: self.states.shape[1]]
        self._scale = kernel_scale(relevance) / settings.length
        points = inputs * self._scale
        places, _ = spread_out(points[few], weights[few], rng.random(settings.centres))
        self.smoother = Smoother(points, weights, steps.counts, points[few][places], few)
        trend = self._trend(inputs)
        self._coefficients = self.smoother.fit(outputs - trend)
        self.fitted = self._forecast(trend, self.smoother.features)

    def __call__(self, states: Array, actions: Array) -> Forecast:
        """From encoded states, and actions as they are played."""
        inputs = np.hstack([states, self._actions(actions)])
        return self._forecast(self._trend(inputs), similarity(inputs * self._scale, self.smoother.centres))

    def _forecast(self, trend: Array, features: Array) -> Forecast:
        outputs = np.clip(trend + features @ self._coefficients, self._lowest, self._highest)
        return Forecast(
            outputs[:, 0], outputs[:, 1], outputs[:, self._paid :], features, outputs[:, 2 : self._paid]
        )


def _relevance(uses: Array, paid: int, actions: int) -> Array:
    """1 for the actions, and for the inputs that bear on rewards or ends, now or through later states.

    The rest share one weight: the more of them have shown no effect, the less likely each is to have any.
    Of the outputs, the first `paid` are no part of the next state.
    """
    states = uses.shape[1] - paid
    matters = uses[:, :paid].any(axis=1)
    for _ in range(states):
        matters |= uses[:, paid:][:, matters[:states]].any(axis=1)
    matters[states : states + actions] = True
    parts = np.split(matters, [states])
    return np.concatenate([np.where(part, 1, 1 / max(int(np.sum(~part)), 1)) for part in parts])
